"""One Transformer layer, with absolute or signed relative positions. Equations are CB-BRTC's."""

import torch
from torch import Tensor, nn

_DROPOUT = 0.1


def compute_sinusoids(positions: Tensor, size: int) -> Tensor:
    """(...) to (..., size), sines and cosines in turn (eq. 6, 7 and 9)."""
    rates = 10000 ** (-torch.arange(0, size, 2, device=positions.device) / size)
    angles = positions[..., None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)


class Attention(nn.Module):
    """Multi-head self-attention (eq. 1). Subclasses say how a query scores a key."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.value, self.output = (nn.Linear(size, size, bias=False) for _ in range(3))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """`states` is (texts, tokens, hidden), and `mask` (texts, tokens) is False at padding."""
        scores = self.compute_scores(states).masked_fill(~mask[:, None, None], -torch.inf)
        mixed = scores.softmax(dim=-1) @ self.split_heads(self.value(states))  # Eq. 2 and 11.
        output: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return output

    def compute_scores(self, states: Tensor) -> Tensor:
        """(texts, heads, tokens, tokens)"""
        raise NotImplementedError

    def split_heads(self, states: Tensor) -> Tensor:
        """(texts, tokens, hidden) to (texts, heads, tokens, hidden / heads)."""
        return torch.unflatten(states, -1, (self.heads, -1)).transpose(1, 2)


class ScaledAttention(Attention):
    """Eq. 2 and 3."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__(size, heads)
        self.key = nn.Linear(size, size, bias=False)

    def compute_scores(self, states: Tensor) -> Tensor:
        queries, keys = self.split_heads(self.query(states)), self.split_heads(self.key(states))
        scores: Tensor = queries @ keys.mT * queries.shape[-1] ** -0.5
        return scores


class RelativeAttention(Attention):
    """Eq. 8-10: keys are not projected, scores are not scaled, and distance has a sign."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__(size, heads)
        self.u, self.v = (nn.Parameter(torch.zeros(heads, 1, size // heads)) for _ in range(2))

    def compute_scores(self, states: Tensor) -> Tensor:
        queries, keys = self.split_heads(self.query(states)), self.split_heads(states)
        indices = torch.arange(states.shape[1], device=states.device)
        distances = torch.arange(1 - len(indices), len(indices), device=states.device)
        relative = compute_sinusoids(distances, keys.shape[-1])[
            indices[:, None] - indices + len(indices) - 1
        ]
        by_position = torch.einsum("bhtd,tjd->bhtj", queries + self.v, relative)
        return (queries + self.u) @ keys.mT + by_position


class Transformer(nn.Module):
    def __init__(self, input_size: int, size: int, *, heads: int, relative: bool) -> None:
        super().__init__()
        self.relative = relative
        self.project = nn.Linear(input_size, size)
        self.attention = (RelativeAttention if relative else ScaledAttention)(size, heads)
        self.feed_forward = nn.Sequential(  # Eq. 5.
            nn.Linear(size, 2 * size), nn.ReLU(), nn.Linear(2 * size, size)
        )
        self.attention_norm, self.final_norm = nn.LayerNorm(size), nn.LayerNorm(size)
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        states = self.project(states)
        if not self.relative:
            _, tokens, size = states.shape
            states = states + compute_sinusoids(torch.arange(tokens, device=states.device), size)
        states = self.attention_norm(states + self.dropout(self.attention(states, mask)))  # Eq. 4.
        output: Tensor = self.final_norm(states + self.dropout(self.feed_forward(states)))
        return output
