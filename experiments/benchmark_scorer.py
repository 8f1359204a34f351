"""`tpner-paper`'s prefix trees and bounds, beside scoring one prompt a row.

    python experiments/benchmark_scorer.py MODEL TEXTS

Use a trained model: what the bounds prune depends on the weights.
"""

import argparse
import statistics
from random import Random

import torch
from benchmark import measure_seconds

import tpner
from tpner.inference.prompts import fill_slot
from tpner.inference.subwords import pad_rows
from tpner.methods.generative.decoding import enumerate_spans
from tpner.text.tokens import tokenize

TEXTS = 20
ROW_BATCH = 32


def format_spread(values):
    return f"{statistics.median(values):.3g} ({min(values):.3g}-{max(values):.3g})"


def compare_with_rows(model, texts, rounds):
    """Every prompt as a row of the stock forward. A sample of the rows is timed and scaled up."""
    recognizer = model.recognizer
    bart, subwords = recognizer.backend.bart, recognizer.backend.subwords
    special_ids, prompts = subwords.special_ids, recognizer.prompts.list_prompts()
    rows = [
        (
            (special_ids.bos, *sum(token_ids, ()), special_ids.eos),
            fill_slot(p.ids, sum(token_ids[start:end], ())),
        )
        for token_ids in (subwords.encode_tokens(tokenize(text)) for text in texts)
        for start, end in enumerate_spans(len(token_ids), max_width=recognizer.max_width)
        for p in prompts
    ]
    sample = sorted(Random(0).sample(rows, 8 * ROW_BATCH), key=lambda row: sum(map(len, row)))

    @torch.inference_mode()
    def score_sample():
        for start in range(0, len(sample), ROW_BATCH):
            sources, targets = zip(*sample[start : start + ROW_BATCH], strict=True)
            ids = torch.from_numpy(pad_rows(sources, special_ids.pad))
            bart(ids, ids != special_ids.pad, labels=torch.from_numpy(pad_rows(targets, -100)))

    model.predict(texts[:1])
    scale = len(rows) / len(sample)
    times = [
        (measure_seconds(model.predict, texts), scale * measure_seconds(score_sample))
        for _ in range(rounds)
    ]
    print(f"  {len(prompts)} prompts a span, {len(rows) / len(texts):.0f} a text")
    print(f"  tpner-paper: {format_spread([ours / len(texts) for ours, _ in times])} s a text")
    print(print(f"CPU, float32, {torch.get_num_threads()} threads; median (range) of the rounds"))
    print(f"  ratio: {format_spread([theirs / ours for ours, theirs in times])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("texts")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"CPU, float32, {torch.get_num_threads()} threads; median (range) of {arguments.rounds}")
    texts = list(dict.fromkeys(record.text for record in tpner.read(arguments.texts)))[:TEXTS]
    compare_with_rows(tpner.load(arguments.model, device="cpu"), texts, arguments.rounds)


if __name__ == "__main__":
    main()
