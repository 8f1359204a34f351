"""The feature CRF's fast paths against dense arithmetic, finite differences and scikit-learn."""

import tracemalloc

import numpy as np
import pytest
from samples import POWER
from sklearn.linear_model import ElasticNet

import tpner
from tpner.baselines.lattice import Lattice
from tpner.baselines.owlqn import minimize_with_l1
from tpner.baselines.settings import FeatureCrfSettings
from tpner.baselines.tags import TagSet
from tpner.baselines.train_feature_crf import CrfObjective
from tpner.baselines.transitions import Transitions
from tpner.text.examples import build_examples


def create_tags(type_count, scheme="BMES"):
    return TagSet([f"T{index}" for index in range(type_count)], scheme)


@pytest.mark.parametrize("density", [0, 0.002, 1])
@pytest.mark.parametrize(("type_count", "scheme"), [(1, "BIO"), (100, "BIO"), (60, "BMES")])
def test_transition_steps_equal_dense_arithmetic(type_count, scheme, density):
    rng, tags = np.random.default_rng(0), create_tags(type_count, scheme)
    shape = tags.allowed.shape
    scores = 5 * rng.normal(size=shape) * (rng.random(shape) < density)
    transitions = Transitions(scores, tags)
    expected_scores = np.where(tags.allowed, scores, -np.inf)
    expected_scores[-1, -1] = 0
    path_scores = 5 * rng.normal(size=(30, shape[0]))
    messages, weights = np.exp(path_scores), np.exp(expected_scores)

    np.testing.assert_allclose(transitions.sum_predecessors(messages), messages @ weights)
    np.testing.assert_allclose(transitions.sum_successors(messages), messages @ weights.T)
    np.testing.assert_array_equal(
        transitions.maximize_predecessors(path_scores),
        (path_scores[:, :, None] + expected_scores).max(axis=1),
    )


def test_decoding_memory_is_linear_in_the_number_of_types():
    tags = create_tags(200)
    emissions = np.random.default_rng(0).normal(size=(40, 4, len(tags)))
    transitions = Transitions(np.zeros(tags.allowed.shape), tags)
    tracemalloc.start()
    Lattice(emissions, [4] * 40, transitions, tags).decode_spans()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 20 * emissions.nbytes  # A (texts, tags, tags) array is 200 times as large.


def test_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr("tpner.baselines.train_feature_crf.BATCH_EMISSIONS", 300)  # Several batches
    labels = sorted({entity.label for record in POWER for entity in record.entities})
    objective = CrfObjective(build_examples(POWER), TagSet(labels, "BMES"), FeatureCrfSettings())
    parameters, *directions = np.random.default_rng(0).normal(size=(4, objective.parameter_count))
    _, gradient = objective.compute_loss(parameters)
    for direction in directions:
        above, below = (
            objective.compute_loss(parameters + h * direction)[0] for h in (1e-6, -1e-6)
        )
        assert gradient @ direction == pytest.approx((above - below) / 2e-6, rel=1e-4)


def test_owlqn_finds_the_lasso_solution():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(50, 20))
    targets = inputs[:, :4] @ [3, -2, 1, 0.5] + rng.normal(size=50)
    expected = ElasticNet(alpha=0.2, l1_ratio=1, fit_intercept=False, tol=1e-10).fit(
        inputs, targets
    )

    def compute_loss(weights):
        residuals = inputs @ weights - targets
        return residuals @ residuals / 100, residuals @ inputs / 50

    actual = minimize_with_l1(compute_loss, 20, l1=0.2, max_iterations=200)

    assert 4 <= np.count_nonzero(expected.coef_) < 20
    np.testing.assert_array_equal(actual != 0, expected.coef_ != 0)
    np.testing.assert_allclose(actual, expected.coef_, atol=1e-3)


@pytest.mark.parametrize(("l1", "is_fitted"), [(0, True), (0.02, True), (1e6, False)])
def test_saved_model_predicts_as_trained(tmp_path, l1, is_fitted):
    model = tpner.train(POWER, method="crf", settings={"l1": l1, "min_texts": 0})
    model.save(tmp_path / "model")
    texts = [*(record.text for record in POWER), "龘"]
    predicted = tpner.load(tmp_path / "model").predict(texts)
    assert predicted == model.predict(texts)
    assert (tpner.score(predicted[:-1], POWER).overall.f1 == 1) == is_fitted
