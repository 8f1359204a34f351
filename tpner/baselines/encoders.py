"""The layers between a tagger's embedding and its decoder.

Each maps states (texts, tokens, input) and a mask (texts, tokens), False at padding, to states
(texts, tokens, hidden). What lies at padding never reaches a real token.
"""

import torch
from torch import Tensor, nn

from tpner.baselines.attention import Transformer
from tpner.baselines.settings import Layer
from tpner.baselines.softsign import SoftsignLstms

_CNN_WIDTHS = (1, 3, 5)
_POOL_WIDTH = 3
_DILATIONS = (1, 1, 2)
_IDCNN_ITERATIONS = 4


def build_layer(name: Layer, input_size: int, size: int, *, heads: int) -> nn.Module:
    match name:
        case "cnn" | "pooled-cnn":
            return Cnn(input_size, size, pooled=name == "pooled-cnn")
        case "idcnn":
            return Idcnn(input_size, size)
        case "lstm":
            return Recurrent(
                TorchRnns(nn.LSTM, input_size, size, directions=1), bidirectional=False
            )
        case "bilstm":
            return Recurrent(TorchRnns(nn.LSTM, input_size, size // 2, directions=2))
        case "bigru":
            return Recurrent(TorchRnns(nn.GRU, input_size, size // 2, directions=2))
        case "softsign-bilstm":
            return Recurrent(SoftsignLstms(input_size, size // 2, directions=2))
        case "transformer" | "relative-transformer":
            return Transformer(input_size, size, heads=heads, relative=name != "transformer")


class Recurrent(nn.Module):
    """Reads right to left by reversing each text in place, so padding always comes last.

    Packed sequences would do the same, but on a CPU they lose torch's fused LSTM kernel.
    """

    def __init__(self, cells: nn.Module, *, bidirectional: bool = True) -> None:
        super().__init__()
        self.cells = cells
        self.bidirectional = bidirectional

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        if not self.bidirectional:
            ahead: Tensor = self.cells(states[None])[0]
            return ahead
        places = torch.arange(mask.numel(), device=mask.device).view_as(mask)
        last = places[:, :1] + mask.sum(dim=1, keepdim=True) - 1
        mirrored = torch.where(mask, last - places[:1], places).flatten()

        def reverse_texts(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirrored).view(values.shape)

        ahead, back = self.cells(torch.stack([states, reverse_texts(states)]))
        return torch.cat([ahead, reverse_texts(back)], dim=-1)


class TorchRnns(nn.ModuleList):
    """One of torch's own left-to-right networks for each direction."""

    def __init__(
        self, kind: type[nn.LSTM | nn.GRU], input_size: int, size: int, *, directions: int
    ) -> None:
        super().__init__(kind(input_size, size, batch_first=True) for _ in range(directions))

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """(directions, texts, tokens, input) to (texts, tokens, hidden) for each direction."""
        return [network(each)[0] for network, each in zip(self, inputs, strict=True)]


class Convolution(nn.Module):
    """Keeps the length, reads padding as the zeros beyond a text's end, and applies ReLU."""

    def __init__(self, input_size: int, size: int, *, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.filters = nn.Conv1d(input_size, size, width, padding="same", dilation=dilation)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        output: Tensor = self.filters((states * mask[..., None]).mT)
        return output.mT.relu()


class Cnn(nn.Module):
    """Windows of several widths, then a dense layer. BiLSTM-CNN-CRF has no pooling between."""

    def __init__(self, input_size: int, size: int, *, pooled: bool) -> None:
        super().__init__()
        self.pooled = pooled
        self.windows = nn.ModuleList(
            Convolution(input_size, size // 2, width=w) for w in _CNN_WIDTHS
        )
        self.dense = nn.Linear(len(_CNN_WIDTHS) * (size // 2), size)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        states = torch.cat([window(states, mask) for window in self.windows], dim=-1)
        if self.pooled:
            # Stride 1 leaves a state for each token. No feature is below the zeros of padding.
            states = (states * mask[..., None]).mT
            states = nn.functional.max_pool1d(states, _POOL_WIDTH, 1, _POOL_WIDTH // 2).mT
        output: Tensor = self.dense(states)
        return output


class Idcnn(nn.Module):
    """An iterated dilated CNN: one block of widening windows, applied several times."""

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.project = nn.Linear(input_size, size)
        self.block = nn.ModuleList(Convolution(size, size, width=3, dilation=d) for d in _DILATIONS)
        self.norm = nn.LayerNorm(size)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        output: Tensor = self.project(states)
        for _ in range(_IDCNN_ITERATIONS):
            features = output
            for convolution in self.block:
                features = convolution(features, mask)
            output = self.norm(output + features)
        return output
