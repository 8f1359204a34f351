"""A bidirectional LSTM with softsign, x / (1 + |x|), in place of both tanh.

Equations are those of the place-name paper. torch has no fused kernel for this cell, so the time
loop is kept small: the two directions share each operation, inputs are projected before the loop,
and the backward pass is written out, with all that does not recur computed outside its loop.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softsign


class SoftsignLstms(nn.Module):
    """Independent left-to-right LSTMs. Gates are in the order input, forget, output, candidate."""

    def __init__(self, input_size: int, size: int, *, directions: int) -> None:
        super().__init__()

        def create_weight(rows: int) -> nn.Parameter:  # As nn.LSTM starts.
            bound = size**-0.5
            return nn.Parameter(torch.empty(directions, rows, 4 * size).uniform_(-bound, bound))

        self.input_weight, self.state_weight, self.bias = map(create_weight, (input_size, size, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        """(directions, texts, tokens, input) to (directions, texts, tokens, hidden)."""
        projected = torch.baddbmm(self.bias, inputs.flatten(1, 2), self.input_weight)
        steps = projected.unflatten(1, inputs.shape[1:3]).permute(2, 0, 1, 3)
        with torch.autocast(inputs.device.type, enabled=False):
            states: Tensor = _Recurrence.apply(steps, self.state_weight)
        return states.permute(1, 2, 0, 3)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, weight: Tensor) -> Tensor:
        """(tokens, directions, texts, 4 * hidden) to (tokens, directions, texts, hidden)."""
        size = weight.shape[1]
        gates = weight.new_empty(projected.shape).copy_(projected)
        # Both begin with the zero state before the first token.
        states, cells = weight.new_zeros(2, len(gates) + 1, *gates.shape[1:3], size)
        h, c = states.unbind(), cells.unbind()
        views = zip(gates, gates[..., : 3 * size], *gates.chunk(4, dim=-1), strict=True)
        for t, (step, sigmoids, enter, forget, output, candidate) in enumerate(views):
            step.baddbmm_(h[t], weight)
            sigmoids.sigmoid_()  # Eq. 4, 5 and 9.
            candidate.div_(candidate.abs().add_(1))  # Eq. 7.
            torch.mul(forget, c[t], out=c[t + 1]).addcmul_(enter, candidate)  # Eq. 8.
            torch.mul(output, softsign(c[t + 1]), out=h[t + 1])  # Eq. 10.
        ctx.save_for_backward(weight, gates, states, cells)
        outputs: Tensor = states[1:]
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        weight, gates, states, cells = ctx.saved_tensors
        enter, forget, output, candidate = gates.chunk(4, dim=-1)
        squashed = softsign(cells[1:])
        # Where y = softsign(x), dy/dx = (1 - |y|)².
        state_by_cell = output * (1 - squashed.abs()).square()
        # Each gate's effect on the cell, or for the output gate on the state. The loop turns these
        # into the gradients of the loss.
        d_gates = torch.cat(
            [
                candidate * enter * (1 - enter),
                cells[:-1] * forget * (1 - forget),
                squashed * output * (1 - output),
                enter * (1 - candidate.abs()).square(),
            ],
            dim=-1,
        )
        transposed = weight.mT.contiguous()
        d_cell, d_next = torch.zeros_like(cells[0]), torch.zeros_like(gates[0])
        views = zip(gradients[0], state_by_cell, forget, d_gates, strict=True)
        for d_output, through, kept, d_step in reversed(list(views)):
            d_state = torch.baddbmm(d_output, d_next, transposed)
            d_cell.addcmul_(d_state, through)
            d_next = d_step.mul_(torch.cat([d_cell, d_cell, d_state, d_cell], dim=-1))
            d_cell.mul_(kept)
        return d_gates, torch.einsum("tdbh,tdbg->dhg", states[:-1], d_gates)
