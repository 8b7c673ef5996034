"""Chooses the terms that all kernels of one set of traits share, one term at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dse.receipt.cost_data import Array, Indices
from dse.receipt.cost_regression import (
    BRANCHES,
    NOISE,
    SHRINKAGE,
    Observations,
    Solution,
    predict,
    robust_weights,
    solve,
)
from dse.receipt.cost_terms import Factors, Term

TERMS = 6  # besides the constant
FINALISTS = 4
LEAST_GAIN = 0.03  # the share of the loss that a further term must remove
INTRICACY = 0.01  # the share of the loss that a further factor must remove


@dataclass(frozen=True)
class Formula:
    """Each term has a branch, 0 for those always added. `budget` limits their operations."""

    budget: int
    terms: tuple[Term, ...] = ((),)
    branches: tuple[int, ...] = (0,)

    def extended(self, term: Term, branch: int) -> "Formula":
        return Formula(self.budget, (*self.terms, term), (*self.branches, branch))

    def values(self, factors: Factors) -> Array:
        """By kernel, term and problem."""
        return factors.products(self.terms).swapaxes(0, 1)

    def times(self, factors: Factors, log_coefficients: Array) -> Array:
        times, _ = predict(self.values(factors)[None], np.array([self.branches]), log_coefficients[None])
        return np.asarray(times[0])

    def fit(self, factors: Factors, seen: Observations, start: Array, rounds: int) -> Solution:
        return solve(seen, self.values(factors)[None], np.array([self.branches]), start[None], rounds)


def choose_formula(factors: Factors, seen: Observations, budget: int) -> tuple[Formula, Array]:
    """A formula and its log coefficients, by kernel and term."""
    formula, measured = Formula(budget), seen.weights > 0
    fastest = np.where(measured, seen.log_times, seen.log_times[measured].max()).min(axis=1, keepdims=True)
    fitted = formula.fit(factors, seen, fastest, 0)
    problems = int(measured.any(axis=0).sum())
    for count in range(min(TERMS, problems - 1, 1 + problems // 4) if factors.items else 0):
        terms = (
            _promising(factors, seen, formula, fitted) if count else _leading(factors, seen, formula, fastest)
        )
        if not terms:
            break
        longer, refitted = _best_extension(factors, seen, formula, fitted, terms)
        if count and refitted.loss[0] > (1 - LEAST_GAIN) * fitted.loss[0] - 0.1 * len(fastest):
            break
        formula, fitted = longer, refitted
    return formula, fitted.log_coefficients[0]


def _leading(factors: Factors, seen: Observations, formula: Formula, fastest: Array) -> list[Term]:
    """First terms: those most nearly proportional to what the times have above their least."""
    least = np.exp(fastest - seen.log_times)
    weights = seen.weights * (1 - np.minimum(least, 1)) ** 2 + 1e-9 * seen.weights + 1e-30
    excess = seen.log_times + np.log(1.02 - np.minimum(least, 1))

    def loss(terms: Sequence[Term]) -> Array:
        errors = excess - np.log(np.maximum(factors.products(terms), 1e-9))
        errors -= (errors * weights).sum(axis=2, keepdims=True) / weights.sum(axis=1, keepdims=True)
        return np.asarray((np.abs(errors) * weights).sum(axis=(1, 2)) + 1e-6)

    return _climb(factors, formula, loss)


def _promising(factors: Factors, seen: Observations, formula: Formula, fitted: Solution) -> list[Term]:
    """Further terms, judged by one linear step in which the present coefficients may adjust too."""
    errors = seen.log_times - np.log(fitted.times[0])
    roots = np.sqrt(seen.weights * robust_weights(errors, 2 * NOISE))
    shares, errors = fitted.shares[0] * roots[:, None], errors * roots
    ridge = SHRINKAGE * np.eye(shares.shape[1])
    projector = shares.swapaxes(1, 2) @ np.linalg.inv(shares @ shares.swapaxes(1, 2) + ridge)
    errors = errors - (projector @ (shares @ errors[..., None]))[..., 0]

    def loss(terms: Sequence[Term]) -> Array:
        columns = (factors.products(terms) * (roots / fitted.times[0])).swapaxes(0, 1)
        squares = np.einsum("ktp,ktp->kt", columns, columns)
        explained = np.einsum("ktj,ktj->kt", columns @ projector, columns @ shares.swapaxes(1, 2))
        agreement = np.maximum(columns @ errors[..., None], 0)[..., 0]
        gains = agreement**2 / np.maximum(1.01 * squares - explained, 1e-300)
        return np.asarray(np.square(errors).sum() - gains.sum(axis=0))

    return _climb(factors, formula, loss)


def _climb(factors: Factors, formula: Formula, loss: Callable[[Sequence[Term]], Array]) -> list[Term]:
    """The best few terms that fit in the budget of operations, by a local search from the seeds."""
    scores: dict[Term, float] = dict.fromkeys(formula.terms, np.inf)
    fresh, best = factors.seeds(), list[Term]()
    for _ in range(3):
        fresh = factors.tame([term for term in dict.fromkeys(fresh) if term not in scores])
        if not fresh:
            break
        penalties = 1 + INTRICACY * np.array([factors.intricacy(term) for term in fresh])
        scores.update(zip(fresh, (loss(fresh) * penalties).tolist(), strict=True))
        best = []
        for term in sorted(scores, key=scores.__getitem__):
            if scores[term] < np.inf and factors.operations([*formula.terms, term]) <= formula.budget:
                best.append(term)
                if len(best) == FINALISTS:
                    break
        fresh = [neighbour for term in best[:2] for neighbour in factors.neighbours(term)]
    return best


def _best_extension(
    factors: Factors, seen: Observations, formula: Formula, fitted: Solution, terms: Sequence[Term]
) -> tuple[Formula, Solution]:
    """Tries each term as an addition to the whole, to the first branch and as a branch of its own."""
    used = max(formula.branches)
    options = [1] if not used else [0, *([1] if used > 1 else []), *([used + 1] if used < BRANCHES else [])]
    formulas = [formula.extended(term, branch) for term in terms for branch in options]
    values = np.array([longer.values(factors) for longer in formulas])
    branches: Indices = np.array([longer.branches for longer in formulas])
    # The new term starts as large as it can be while it exceeds a given share of no measured time.
    reach = (values[:, :, -1] * seen.weights / np.exp(seen.log_times)).max(axis=2)
    reach = np.where(reach > 0, reach, np.maximum(reach.max(axis=1, keepdims=True), 1e-9))
    share = np.where(branches[:, -1] > used, 0.9, 0.3)[:, None]
    old = np.broadcast_to(fitted.log_coefficients, (*reach.shape, len(formula.terms)))
    solved = solve(seen, values, branches, np.dstack([old, np.log(share / reach)]), 6)
    penalties = 1 + INTRICACY * np.array([factors.intricacy(longer.terms[-1]) for longer in formulas])
    best = int(np.argmin((solved.loss + 0.1) * penalties))
    return formulas[best], formulas[best].fit(factors, seen, solved.log_coefficients[best], 4)
