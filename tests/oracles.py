"""Slow, obvious versions of what the product does fast. They share no scoring code with it."""

import math
from tempfile import TemporaryDirectory

import numpy as np
import torch

import tpner


def reload_in_torch(model):
    """Return the model running the weights that its 8-bit graphs came from."""
    with TemporaryDirectory() as directory:
        model.save(directory)
        return tpner.load(directory, device="cpu", full_precision=True)


def list_segmentations(token_count, max_width, type_count, start=0):
    """Every set of (start, width - 1, type) spans that do not overlap."""
    if start == token_count:
        yield []
        return
    yield from list_segmentations(token_count, max_width, type_count, start + 1)
    for width in range(1, min(max_width, token_count - start) + 1):
        for rest in list_segmentations(token_count, max_width, type_count, start + width):
            for type_id in range(type_count):
                yield [(start, width - 1, type_id), *rest]


def enumerate_marginals(scores, token_count):
    mass, total = np.zeros(scores.shape), 0.0
    for spans in list_segmentations(token_count, *scores.shape[1:]):
        weight = math.exp(sum(scores[span] for span in spans))
        total += weight
        for span in spans:
            mass[span] += weight
    return mass / total, math.log(total)


@torch.no_grad()
def compute_stock_log_likelihood(recognizer, tokens, prompt, start, end):
    """One prompt through Hugging Face's own forward, with the text encoded afresh."""
    backend, is_span_model = recognizer.backend, hasattr(recognizer, "heads")
    bart, special = backend.bart, backend.subwords.special_ids
    token_ids = backend.subwords.encode_tokens(tokens)
    source = torch.tensor([[special.bos, *sum(token_ids, ()), special.eos]])
    slot = prompt.ids.index(-1)
    span_ids = () if is_span_model else sum(token_ids[start:end], ())
    target = [*prompt.ids[:slot], *span_ids, *prompt.ids[slot + 1 :]]
    inputs = torch.tensor([[bart.config.decoder_start_token_id, *target[:-1]]])
    if is_span_model:
        heads, pointer = recognizer.heads, backend.decoder.pointer
        states = bart.model.encoder(input_ids=source).last_hidden_state[0]
        span = states[[1 + len(sum(token_ids[:i], ())) for i in range(start, end)]] - pointer.center
        addend = pointer.projection(torch.cat([span[0], span[-1], span.mean(dim=0)]))
        addend += torch.tensor(heads.context[recognizer.schema.labels.index(prompt.label)])
        embeddings = bart.model.decoder.embed_tokens(inputs) + addend
        states = bart.model(input_ids=source, decoder_inputs_embeds=embeddings).last_hidden_state[0]
        rows = bart.model.shared.weight[heads.output_ids.tolist()] + torch.tensor(
            heads.output_delta
        )
        logits, target = states @ rows.T, [heads.output_ids.tolist().index(i) for i in target]
    else:
        logits = bart(input_ids=source, decoder_input_ids=inputs).logits[0]
    return sum(row[i].item() for row, i in zip(logits.log_softmax(-1), target, strict=True))


def select_best_first(candidates):
    """Of (score, start, end, ...) tuples, those that no better kept one overlaps, by start."""
    kept = []
    for candidate in sorted(candidates, reverse=True):
        if all(candidate[2] <= other[1] or other[2] <= candidate[1] for other in kept):
            kept.append(candidate)
    return sorted(kept, key=lambda candidate: candidate[1])
