"""How many steps training takes, and which texts go into each."""

import math
from collections.abc import Iterator, Sequence
from random import Random

from tpner.settings import NetworkSettings
from tpner.text.examples import Example
from tpner.training.augmentation import Mentions, augment_examples
from tpner.training.inputs import TrainingInputs

type Batch = Sequence[Example]
type Step = Sequence[Batch]
"""Batches whose mean losses are added."""

_BATCHES_PER_POOL = 8
"""Drawn from one length-sorted pool, so that attention has little padding."""


def plan_steps(example_count: int, settings: NetworkSettings) -> tuple[int, int]:
    """Return the batch size and the number of steps."""
    batch_size = settings.batch_size or min(max(example_count // 50, 4), 32)
    step_count = settings.epochs * math.ceil(example_count / batch_size)
    return batch_size, min(max(step_count, settings.min_steps), settings.max_steps)


def generate_epochs(
    inputs: TrainingInputs, mentions: Mentions, settings: NetworkSettings, rng: Random
) -> Iterator[list[Step]]:
    """Yield augmented, shuffled epochs indefinitely."""
    batch_size, _ = plan_steps(len(inputs.examples), settings)
    while True:
        examples = augment_examples(inputs.examples, mentions, settings, inputs.window_size, rng)
        yield [[batch] for batch in shuffle_batches(examples, batch_size, rng)]


def shuffle_batches(examples: Sequence[Example], batch_size: int, rng: Random) -> list[Batch]:
    examples, pool_size = rng.sample(examples, len(examples)), batch_size * _BATCHES_PER_POOL
    batches: list[Batch] = []
    for start in range(0, len(examples), pool_size):
        pool = sorted(examples[start : start + pool_size], key=lambda e: len(e.tokens))
        batches += [pool[i : i + batch_size] for i in range(0, len(pool), batch_size)]
    rng.shuffle(batches)
    return batches
