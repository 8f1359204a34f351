"""Each layer against its equations, worked one token at a time."""

import math
from typing import get_args

import pytest
import torch
from torch.nn.functional import softsign

from tpner.baselines.attention import RelativeAttention, ScaledAttention
from tpner.baselines.encoders import build_layer
from tpner.baselines.settings import Layer

LENGTHS = [7, 1, 4]
MASK = torch.arange(7) < torch.tensor(LENGTHS)[:, None]


@pytest.fixture
def states():
    torch.manual_seed(0)
    return torch.randn(len(LENGTHS), max(LENGTHS), 8, requires_grad=True)


@pytest.mark.parametrize("name", get_args(Layer))
def test_padding_reaches_no_token(name, states):
    layer = build_layer(name, 8, 12, heads=2).eval()

    together = layer(states, MASK)

    for text, length in enumerate(LENGTHS):
        alone = layer(states[text : text + 1, :length], MASK[text : text + 1, :length])
        assert alone.shape == (1, length, 12)
        torch.testing.assert_close(together[text, :length], alone[0])


@pytest.mark.parametrize(
    ("name", "reach"), [("cnn", range(18, 23)), ("pooled-cnn", range(17, 24)), ("lstm", range(21))]
)
def test_which_tokens_a_state_reads(name, reach):
    torch.manual_seed(0)
    states = torch.randn(1, 41, 8, requires_grad=True)

    build_layer(name, 8, 64, heads=2)(states, torch.ones(1, 41).bool())[0, 20].sum().backward()

    assert states.grad[0].any(dim=1).nonzero().flatten().tolist() == list(reach)


def softsign_lstm(cells, direction, inputs):
    state = cell = torch.zeros(cells.state_weight.shape[1])
    outputs = []
    for x in inputs:
        gates = x @ cells.input_weight[direction] + state @ cells.state_weight[direction]
        enter, forget, output, candidate = (gates + cells.bias[direction, 0]).chunk(4)
        cell = forget.sigmoid() * cell + enter.sigmoid() * softsign(candidate)
        state = output.sigmoid() * softsign(cell)
        outputs.append(state)
    return torch.stack(outputs)


def test_softsign_states_and_gradients(states):
    layer = build_layer("softsign-bilstm", 8, 12, heads=2)
    rows = []
    for text, length in zip(states, LENGTHS, strict=True):
        ahead = softsign_lstm(layer.cells, 0, text[:length])
        back = softsign_lstm(layer.cells, 1, text[:length].flip(0)).flip(0)
        rows.append(torch.cat([ahead, back], dim=1))
    expected = torch.cat(rows)

    actual = layer(states, MASK)[MASK]

    torch.testing.assert_close(actual, expected)
    inputs, upstream = [states, *layer.parameters()], torch.randn_like(expected)
    gradients = [torch.autograd.grad(each, inputs, upstream) for each in (actual, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("name", "kind"), [("bilstm", torch.nn.LSTM), ("bigru", torch.nn.GRU)])
def test_both_directions_match_torch(name, kind, states):
    layer = build_layer(name, 8, 12, heads=2)
    stock = kind(8, 6, bidirectional=True)
    ahead, back = (cells.state_dict() for cells in layer.cells)
    stock.load_state_dict(ahead | {f"{key}_reverse": value for key, value in back.items()})

    torch.testing.assert_close(layer(states, MASK)[2, :4], stock(states[2, :4])[0])


def test_relative_scores_follow_equation_10(states):
    attention = RelativeAttention(8, 2)
    torch.nn.init.normal_(attention.u)
    torch.nn.init.normal_(attention.v)
    text = states[0]
    expected = torch.zeros(2, 7, 7)
    for head, part in enumerate([slice(0, 4), slice(4, 8)]):
        u, v = attention.u[head, 0], attention.v[head, 0]
        for t in range(7):
            for j in range(7):
                q, k = attention.query(text[t])[part], text[j, part]
                angles = [(t - j) / 10000 ** (2 * i / 4) for i in range(2)]
                r = torch.tensor([wave(a) for a in angles for wave in (math.sin, math.cos)])
                expected[head, t, j] = q @ k + q @ r + u @ k + v @ r

    torch.testing.assert_close(attention.compute_scores(states)[0], expected)


def test_plain_attention_matches_torch(states):
    attention = ScaledAttention(8, 2)
    stock = torch.nn.MultiheadAttention(8, 2, bias=False, batch_first=True)
    weights = [attention.query.weight, attention.key.weight, attention.value.weight]
    stock.load_state_dict(
        {"in_proj_weight": torch.cat(weights), "out_proj.weight": attention.output.weight}
    )

    expected, _ = stock(states, states, states, key_padding_mask=~MASK)

    torch.testing.assert_close(attention(states, MASK)[MASK], expected[MASK])
