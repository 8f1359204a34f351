import numpy as np
import pytest
import torch
from oracles import enumerate_marginals, list_segmentations

from tpner.inference.semi_crf import compute_marginals
from tpner.inference.span_arithmetic import pool_spans, sum_parts
from tpner.methods.span.objective import compute_span_loss
from tpner.text.examples import Example
from tpner.text.spans import Span
from tpner.text.tokens import tokenize

TOKENS = tuple(tokenize("查电费吧"))


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("max_width", [1, 3, 6])
def test_span_probabilities_equal_enumeration(max_width, convert):
    lengths = [6, 1, 4]
    scores = np.random.default_rng(0).normal(scale=3, size=(3, 6, max_width, 2))

    marginals = compute_marginals(convert(scores), lengths)

    spans, probabilities = marginals.select_spans(0.01)
    for text, length in enumerate(lengths):
        expected, log_partition = enumerate_marginals(scores[text], length)
        assert np.asarray(marginals.compute_probabilities()[text]) == pytest.approx(expected)
        assert marginals.log_partition[text] == pytest.approx(log_partition)
        assert probabilities[spans[:, 0] == text] == pytest.approx(expected[expected >= 0.01])


def test_huge_scores_do_not_overflow():
    marginals = compute_marginals(np.full((1, 400, 4, 2), 900.0, np.float32), [400])
    assert marginals.compute_probabilities()[0, :, 0] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(("annotated", "type_count"), [(None, 2), (frozenset("A"), 1)])
def test_loss_and_gradient_equal_autograd_over_the_annotated_types(annotated, type_count):
    torch.manual_seed(0)
    scores = torch.randn(1, 4, 3, 2, dtype=torch.float64, requires_grad=True)
    lowered = scores[0].clone()
    lowered[1, 1, 0] -= 3
    segmentations = list_segmentations(4, 3, type_count)
    totals = [sum((lowered[s] for s in spans), lowered.sum() * 0) for spans in segmentations]
    expected = torch.stack(totals).logsumexp(0) - lowered[1, 1, 0]
    example = Example(TOKENS, (Span(1, 3, "A"),), annotated_labels=annotated)

    actual = compute_span_loss(scores, [example], ["AB"], margin=3).loss

    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, scores) for loss in (actual, expected)))


def test_each_span_is_scored_by_its_formula():
    rng = np.random.default_rng(0)
    parts, width_bias = rng.normal(size=(5, 2, 3)), rng.normal(size=3)

    scores = sum_parts(parts[None], width_bias)[0]

    for start in range(5):
        for end in range(start + 1, min(start + 3, 5) + 1):
            inside = parts[start:end, :, 2].sum(0) / (end - start) ** 0.5
            expected = (
                parts[start, :, 0] + parts[end - 1, :, 1] + inside + width_bias[end - start - 1]
            )
            assert scores[start, end - start - 1] == pytest.approx(expected)


def test_pooling_takes_first_last_and_mean_states():
    states, first_indices = np.arange(8.0)[:, None] ** 2, np.array([[1, 2, 4], [6, 7, 0]])
    pooled = pool_spans(states, first_indices, np.array([[0, 0, 3], [1, 1, 2]]))
    assert pooled[..., 0] == pytest.approx(np.array([[1, 16, 7], [49, 49, 49]]))
