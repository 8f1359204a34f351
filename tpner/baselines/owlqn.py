"""OWL-QN (Andrew and Gao, 2007): L-BFGS for a smooth loss plus an L1 penalty. SciPy has none."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from tpner.inference.arrays import Floats

_HISTORY_SIZE = 6
_MAX_BACKTRACKS = 20
_ARMIJO_FACTOR = 1e-4
_CONVERGENCE_PERIOD = 10
_CONVERGENCE_TOLERANCE = 1e-5
"""Relative decrease of the objective over `_CONVERGENCE_PERIOD` iterations."""


def minimize_with_l1(
    compute_loss: Callable[[Floats], tuple[float, Floats]],
    parameter_count: int,
    *,
    l1: float,
    max_iterations: int,
    on_iteration: Callable[[], None] = lambda: None,
) -> Floats:
    """Minimise `loss + l1 * |weights|` from zero. `compute_loss` returns loss and gradient."""
    weights = np.zeros(parameter_count)
    loss, gradient = compute_loss(weights)
    objectives = [loss]
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_HISTORY_SIZE)
    for _ in range(max_iterations):
        # The smallest subgradient. At zero, the penalty cancels up to l1 of the gradient.
        slope = gradient + np.where(weights, l1 * np.sign(weights), -gradient.clip(-l1, l1))
        if not slope.any():
            break
        direction = -_apply_inverse_hessian(slope, history)
        orthant = np.sign(np.where(weights, weights, -slope))
        if l1:
            direction *= direction * slope < 0

        for backtrack in range(_MAX_BACKTRACKS):
            candidate = weights + 0.5**backtrack * direction
            if l1:
                candidate *= candidate * orthant > 0
            loss, new_gradient = compute_loss(candidate)
            objective = loss + l1 * float(np.abs(candidate).sum())
            step = candidate - weights
            if objective <= objectives[-1] + _ARMIJO_FACTOR * (slope @ step):
                break
        else:
            break

        if step @ (gradient_change := new_gradient - gradient) > 0:
            history.append((step, gradient_change))
        weights, gradient = candidate, new_gradient
        objectives.append(objective)
        on_iteration()
        earlier = objectives[-1 - _CONVERGENCE_PERIOD :][0]
        if earlier - objective < _CONVERGENCE_TOLERANCE * abs(objective):
            break
    return weights


def _apply_inverse_hessian(vector: Floats, history: Sequence[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion over (step, gradient change) pairs. With none, normalise `vector`."""
    if not history:
        return vector / float(np.linalg.norm(vector))
    result = vector.copy()
    terms = []
    for step, change in reversed(history):
        curvature = step @ change
        coefficient = step @ result / curvature
        result -= coefficient * change
        terms.append((step, change, curvature, coefficient))
    _, latest_change, latest_curvature, _ = terms[0]
    result *= latest_curvature / (latest_change @ latest_change)
    for step, change, curvature, coefficient in reversed(terms):
        result += (coefficient - change @ result / curvature) * step
    return result
