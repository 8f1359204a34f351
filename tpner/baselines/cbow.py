"""CBOW vectors for the taggers' lookup tables (Mikolov et al., 2013), with negative sampling."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from tpner.baselines.embeddings import Lookup

# word2vec's default hyperparameters.
_WINDOW_RADIUS = 5
_NEGATIVE_COUNT = 5
_NOISE_EXPONENT = 0.75
_SUBSAMPLING_THRESHOLD = 1e-3
_LEARNING_RATE = 0.025

_MAX_BATCH_SIZE = 1024
_MAX_UPDATES_PER_KEY = 4
"""Bounds the batch size: gradients are summed, so many updates to one vector would diverge."""


def initialize_from_cbow(
    lookup: Lookup, corpus: list[list[str]], *, epochs: int, seed: int
) -> None:
    """Overwrite the vocabulary's rows in `lookup` with whitened CBOW vectors from `corpus`."""
    indices = {key: index for index, key in enumerate(lookup.ids)}
    texts = [[indices[key] for key in keys if key in indices] for keys in corpus]
    vectors = train_cbow(texts, key_count=len(indices), size=lookup.size, epochs=epochs, seed=seed)
    # From little text, all vectors lie along a few directions that only tell frequency. Giving
    # every direction the same variance lets the network tell tokens apart from its first step.
    left, _, right = torch.linalg.svd(vectors - vectors.mean(dim=0), full_matrices=False)
    whitened = nn.functional.normalize(left @ right, dim=1) * lookup.size**0.5
    lookup.table.weight[list(lookup.ids.values())] = whitened


def train_cbow(
    texts: list[list[int]], *, key_count: int, size: int, epochs: int, seed: int
) -> Tensor:
    """Return input vectors (keys, size), trained by SGD with a linearly decaying rate."""
    generator = torch.Generator().manual_seed(seed)
    key_ids = torch.tensor([key_id for text in texts for key_id in text])
    text_ids = torch.repeat_interleave(torch.tensor([len(text) for text in texts]))
    frequencies = torch.bincount(key_ids, minlength=key_count) / len(key_ids)
    rarity = _SUBSAMPLING_THRESHOLD / frequencies
    keep_probabilities = (rarity.sqrt() + rarity)[key_ids]
    noise = nn.functional.normalize(frequencies**_NOISE_EXPONENT, p=1, dim=0)
    cumulative_noise = noise.cumsum(dim=0)[:-1]
    batch_size = min(_MAX_BATCH_SIZE, int(_MAX_UPDATES_PER_KEY / noise.max()))

    input_vectors = torch.empty(key_count, size).uniform_(-1 / size, 1 / size, generator=generator)
    output_vectors = torch.zeros(key_count, size)
    for epoch in range(epochs):
        kept = torch.rand(len(key_ids), generator=generator) < keep_probabilities
        learning_rate = _LEARNING_RATE * (1 - (epoch + 0.5) / epochs)
        batches = _generate_batches(key_ids[kept], text_ids[kept], batch_size, generator)
        for center_ids, context_ids, context_mask in batches:
            draws = torch.rand(len(center_ids), _NEGATIVE_COUNT, generator=generator)
            target_ids = torch.column_stack([center_ids, torch.bucketize(draws, cumulative_noise)])
            _update_vectors(
                input_vectors, output_vectors, context_ids, context_mask, target_ids, learning_rate
            )
    return input_vectors


def _generate_batches(
    key_ids: Tensor, text_ids: Tensor, batch_size: int, generator: torch.Generator
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield shuffled centre ids (batch,), context ids (batch, window) and the contexts' mask."""
    offsets = torch.tensor([i for i in range(-_WINDOW_RADIUS, _WINDOW_RADIUS + 1) if i])
    for centers in torch.randperm(len(key_ids), generator=generator).split(batch_size):
        radii = torch.randint(1, _WINDOW_RADIUS + 1, (len(centers), 1), generator=generator)
        unclamped = centers[:, None] + offsets
        positions = unclamped.clamp(0, len(key_ids) - 1)
        same_text = (positions == unclamped) & (text_ids[positions] == text_ids[centers, None])
        yield key_ids[centers], key_ids[positions], same_text & (offsets.abs() <= radii)


def _update_vectors(
    input_vectors: Tensor,
    output_vectors: Tensor,
    context_ids: Tensor,
    context_mask: Tensor,
    target_ids: Tensor,
    learning_rate: float,
) -> None:
    """Take one SGD step in place. `target_ids` is (batch, 1 + negatives), the centre first."""
    weights = context_mask / context_mask.sum(dim=1, keepdim=True).clamp(min=1)
    hidden = nn.functional.embedding_bag(
        context_ids, input_vectors, per_sample_weights=weights, mode="sum"
    )
    targets = nn.functional.embedding(target_ids, output_vectors)  # (batch, targets, size)
    errors = -(targets * hidden[:, None]).sum(dim=-1).sigmoid()
    errors[:, 0] += 1
    errors[:, 1:] *= target_ids[:, 1:] != target_ids[:, :1]
    errors = learning_rate * errors[..., None]
    output_vectors.index_add_(0, target_ids.flatten(), (errors * hidden[:, None]).flatten(0, 1))
    # As in word2vec, every context vector takes the whole gradient of their mean.
    rows, columns = context_mask.nonzero(as_tuple=True)
    input_vectors.index_add_(0, context_ids[rows, columns], (errors * targets).sum(dim=1)[rows])
