"""The CRF against an enumeration of every tag sequence."""

import itertools
import re

import pytest
import torch

from tpner.baselines.decoder import Decoder
from tpner.baselines.tags import TagSet
from tpner.text.examples import Example
from tpner.text.spans import Span
from tpner.text.tokens import tokenize

# An entity in a sequence written as "Ba" "Ia" "O-" ...
ENTITY = {
    "BIO": r"B(.)(?:I\1)*",
    "BMES": r"S.|B(.)(?:M\1)*E\1",
    "BIOES": r"S.|B(.)(?:I\1)*E\1",
}
LENGTHS = [4, 1, 3, 2]


def legal_paths(tags, scheme, length):
    """Each legal path, with its entities."""
    names = [prefix + (label or "-") for prefix, label in tags.tags]
    for path in itertools.product(range(len(names)), repeat=length):
        written = "".join(names[tag] for tag in path)
        if re.fullmatch(f"(?:O-|{ENTITY[scheme]})*", written):
            matches = re.finditer(ENTITY[scheme], written)
            yield path, [(m.start() // 2, m.end() // 2, m[0][1]) for m in matches]


def enumerated(decoder, scheme, emissions):
    paths, entities = zip(*legal_paths(decoder.tags, scheme, len(emissions)), strict=True)
    ids = torch.tensor(paths)
    scores = sum(emissions[t, ids[:, t]] for t in range(len(emissions)))
    if (moves := decoder.transitions) is not None:
        scores = scores + moves[-1, ids[:, 0]] + moves[ids[:, -1], -1]
        scores = scores + moves[ids[:, :-1], ids[:, 1:]].sum(dim=1)
    return paths, entities, scores.log_softmax(dim=0)


def random_case(scheme, *, crf=True, scale=1.0, seed=0):
    torch.manual_seed(seed)
    decoder = Decoder(1, TagSet(["a", "b"], scheme), crf=crf).double()
    if crf:
        torch.nn.init.normal_(decoder.transitions)
    emissions = scale * torch.randn(len(LENGTHS), max(LENGTHS), len(decoder.tags)).double()
    return decoder, emissions.requires_grad_()


@pytest.mark.parametrize("scale", [1, 30])
@pytest.mark.parametrize("scheme", ENTITY)
def test_loss_and_gradients_of_a_padded_batch(scheme, scale):
    decoder, emissions = random_case(scheme, scale=scale)
    gold, expected = [], 0
    for row, length in zip(emissions, LENGTHS, strict=True):
        paths, _, log_probabilities = enumerated(decoder, scheme, row[:length])
        choice = torch.randint(len(paths), ()).item()
        gold.append(paths[choice])
        expected = expected - log_probabilities[choice]

    actual = decoder.compute_loss(emissions, gold)

    torch.testing.assert_close(actual, expected)
    inputs = [emissions, decoder.transitions]
    gradients = [torch.autograd.grad(loss, inputs) for loss in (actual, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("crf", [True, False])
@pytest.mark.parametrize("scheme", ENTITY)
def test_best_entities_and_their_probabilities(scheme, crf, seed):
    decoder, emissions = random_case(scheme, crf=crf, seed=seed)

    found = decoder.build_lattice(emissions, LENGTHS).decode_spans()

    assert any(found)
    for spans, row, length in zip(found, emissions, LENGTHS, strict=True):
        _, entities, log_probabilities = enumerated(decoder, scheme, row[:length])
        assert [span[:3] for span in spans] == entities[log_probabilities.argmax()]
        for span in spans:
            holds = [span[:3] in each for each in entities]
            assert span.score == pytest.approx(log_probabilities[holds].exp().sum().item())


@pytest.mark.parametrize("scheme", ENTITY)
def test_gold_tags_spell_their_entities(scheme):
    tags = TagSet(["a", "b"], scheme)
    for path, entities in legal_paths(tags, scheme, 4):
        example = Example(tuple(tokenize("一二三四")), tuple(Span(*e) for e in entities))
        assert tags.encode(example) == list(path)


def test_softmax_loss_ignores_padding():
    decoder, emissions = random_case("BIO", crf=False)
    gold = [[1, 2, 0, 3], [0], [3, 4, 4], [0, 1]]
    logs = emissions.log_softmax(dim=-1)
    expected = -sum(logs[i, t, tag] for i, path in enumerate(gold) for t, tag in enumerate(path))

    torch.testing.assert_close(decoder.compute_loss(emissions, gold), expected)


@pytest.mark.parametrize("scheme", ENTITY)
def test_extreme_scores_for_an_illegal_path_stay_finite(scheme):
    decoder, _ = random_case(scheme)
    emissions = torch.zeros(1, 480, len(decoder.tags)).double()
    emissions[0, 0::2, 0] = emissions[0, 1::2, 2] = 1e4  # O, then the inside of an entity.

    (spans,) = decoder.build_lattice(emissions, [480]).decode_spans()

    assert decoder.compute_loss(emissions, [[0] * 480]).isfinite()
    assert all(0 <= span.score <= 1 for span in spans)
