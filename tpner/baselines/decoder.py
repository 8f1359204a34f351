"""From a token's state to its tag: a softmax for each token, or a CRF over the text."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tpner.baselines.lattice import Lattice
from tpner.baselines.tags import TagSet
from tpner.inference.arrays import to_numpy
from tpner.inference.subwords import pad_rows


class Decoder(nn.Module):
    """The two forms differ in their loss. A softmax predicts as a CRF with no transition scores."""

    def __init__(self, size: int, tags: TagSet, *, crf: bool) -> None:
        super().__init__()
        self.tags = tags
        self.emit = nn.Linear(size, len(tags))
        self.transitions = nn.Parameter(torch.zeros(tags.allowed.shape)) if crf else None

    def forward(self, states: Tensor) -> Tensor:
        """(texts, tokens, hidden) to emissions (texts, tokens, tags)."""
        # Half precision is too coarse for scores that are summed along a text.
        with torch.autocast(states.device.type, enabled=False):
            emissions: Tensor = self.emit(states.to(self.emit.weight.dtype))
        return emissions

    def build_lattice(self, emissions: Tensor, lengths: Sequence[int]) -> Lattice:
        learnt = self.transitions
        transitions = (
            np.zeros(self.tags.allowed.shape) if learnt is None else to_numpy(learnt.double())
        )
        return Lattice(to_numpy(emissions.double()), lengths, transitions, self.tags)

    def compute_loss(self, emissions: Tensor, paths: Sequence[Sequence[int]]) -> Tensor:
        """-log P(path), summed over texts (CB-BRTC eq. 12, BiLSTM-CNN-CRF eq. 7-9).

        Args:
            emissions: (texts, tokens, tags)
            paths: Each text's gold tags, without padding.
        """
        border = self.tags.border
        gold = pad_rows([[border, *path, border] for path in paths], border)
        targets = torch.from_numpy(gold[:, 1:-1]).to(emissions.device)
        real = targets != border
        if self.transitions is None:
            return nn.functional.cross_entropy(emissions[real], targets[real], reduction="sum")

        uses = np.zeros(self.tags.allowed.shape)
        np.add.at(uses, (gold[:, :-1], gold[:, 1:]), 1)
        uses[border, border] = 0
        score = emissions[real].gather(1, targets[real][:, None]).sum()
        score = score + (self.transitions * emissions.new_tensor(uses)).sum()

        # The gradient of log Z is the expected counts, so autograd never sees the time loop.
        expected = self.build_lattice(emissions, list(map(len, paths))).compute_expectations()
        linear = (emissions * emissions.new_tensor(expected.tags)).sum()
        linear = linear + (self.transitions * emissions.new_tensor(expected.transitions)).sum()
        return float(expected.log_partition.sum()) + (linear - linear.detach()) - score
