"""Learning from labelled texts, and then from the model's own pseudo-labels of unlabelled ones.

The model labels clean text and learns on text with tokens masked, so it must come to find each
entity by its context alone and by its words alone (noisy student: Xie et al. 2020).
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, chain
from random import Random

from tpner.progress import create_progress_bar
from tpner.settings import NetworkSettings
from tpner.text.examples import Example
from tpner.text.spans import Span, decode_spans
from tpner.text.tokens import Tokens, detokenize_text
from tpner.training.augmentation import collect_mentions, mask_tokens
from tpner.training.batching import Step, generate_epochs, plan_steps, shuffle_batches
from tpner.training.inputs import TrainingInputs
from tpner.training.label_shift import correct_label_shift
from tpner.training.trainer import Trainer

log = logging.getLogger(__name__)

type SpanPredictor = Callable[[Sequence[Tokens], float], list[list[Span]]]
"""Returns each text's spans, with their probabilities, down to a minimum."""

PSEUDO_BATCH_SIZE = 16
_MIN_PROBABILITY = 0.01
_MIN_SWAP_PROBABILITY = 0.95
"""A pseudo-labelled mention of this probability may be swapped into labelled texts."""
_TEXTS_PER_CALL = 256
_SEED_TEXT_COUNT = 1000


def run_training(
    trainer: Trainer, inputs: TrainingInputs, settings: NetworkSettings, predict: SpanPredictor
) -> None:
    rng = Random(inputs.seed)
    with trainer.open_session():
        if inputs.examples:
            mentions = collect_mentions(inputs.examples, inputs.schema)
            _, step_count = plan_steps(len(inputs.examples), settings)
            trainer.run_steps(
                generate_epochs(inputs, mentions, settings, rng), step_count, "Training"
            )
        if not (texts := _sample_unlabelled(inputs, settings.self_training_texts, rng)):
            return
        log.info("Self-training on %d unlabelled texts.", len(texts))
        trainer.restore_best()
        with trainer.enable_autocast():
            pseudo_labelled = generate_pseudo_labels(texts, predict, progress=trainer.progress)
        pseudo_labelled = correct_label_shift(pseudo_labelled, inputs.examples)
        steps = build_pseudo_steps(pseudo_labelled, settings, rng)
        if inputs.examples:
            confident = (harden_labels(e, _MIN_SWAP_PROBABILITY) for e in pseudo_labelled)
            mentions = collect_mentions([*inputs.examples, *confident], inputs.schema)
            labelled = chain.from_iterable(generate_epochs(inputs, mentions, settings, rng))
            # Labelled texts join every other step, and keep the pseudo-labels from drifting.
            steps = [[*step, *next(labelled)] if i % 2 else step for i, step in enumerate(steps)]
        trainer.run_steps([steps], len(steps), "Self-training")


def generate_pseudo_labels(
    texts: Sequence[Tokens], predict: SpanPredictor, *, progress: bool
) -> list[Example]:
    texts = sorted(texts, key=len)
    with create_progress_bar(shown=progress) as bar:
        chunks = bar.track(
            list(batched(texts, _TEXTS_PER_CALL, strict=False)), description="Labelling"
        )
        results = [spans for chunk in chunks for spans in predict(chunk, _MIN_PROBABILITY)]
    return [
        Example(tuple(tokens), tuple(spans), is_pseudo_labelled=True)
        for tokens, spans in zip(texts, results, strict=True)
    ]


def label_confidently(inputs: TrainingInputs, predict: SpanPredictor) -> list[Example]:
    """Return some unlabelled texts with their likely spans, to seed topics without labels."""
    texts = _sample_unlabelled(inputs, _SEED_TEXT_COUNT, Random(inputs.seed))
    examples = map(harden_labels, generate_pseudo_labels(texts, predict, progress=inputs.progress))
    return [example for example in examples if example.spans]


def build_pseudo_steps(
    examples: Iterable[Example], settings: NetworkSettings, rng: Random
) -> list[Step]:
    """Return one epoch."""
    masked = [mask_tokens(example, settings.mask_rate, rng) for example in examples]
    return [[batch] for batch in shuffle_batches(masked, PSEUDO_BATCH_SIZE, rng)]


def harden_labels(example: Example, min_probability: float = 0.5) -> Example:
    """Return a pseudo-labelled example as a labelled one, with only its likely spans."""
    likely = decode_spans(span for span in example.spans if span.score > min_probability)
    spans = sorted((s._replace(score=1.0) for s in likely), key=lambda s: (s.start, s.depth))
    return Example(example.tokens, tuple(spans))


def split_distinct(texts: Iterable[Tokens], size: int) -> Iterator[Tokens]:
    """Yield windows of `size` tokens, without repeats: logs have many, and they teach nothing."""
    seen = set()
    for tokens in texts:
        for start in range(0, len(tokens), size):
            if (key := detokenize_text(tokens[start : start + size])) not in seen:
                seen.add(key)
                yield tokens[start : start + size]


def _sample_unlabelled(inputs: TrainingInputs, max_count: int, rng: Random) -> list[Tokens]:
    labelled = {detokenize_text(example.tokens) for example in inputs.examples}
    windows = split_distinct(inputs.unlabelled, inputs.window_size)
    texts = [tokens for tokens in windows if detokenize_text(tokens) not in labelled]
    return rng.sample(texts, min(max_count, len(texts)))
