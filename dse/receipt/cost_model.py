"""The costs of the kernels of one set of traits: a shared formula, with steps and a risk for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dse.receipt.cost_data import Array, Indices, Mask, Timings, describe_configs
from dse.receipt.cost_formula import Formula, choose_formula
from dse.receipt.cost_regression import BRANCHES, Observations, observe
from dse.receipt.cost_risk import risks_ms
from dse.receipt.cost_steps import Step, apply_steps, find_steps
from dse.receipt.cost_terms import Factors
from dse.space.records import Value

OPERATIONS = 32  # in one kernel's formula
ALL_OPERATIONS = 320  # in all kernels' formulas, of which a dispatch evaluates every one
FEWEST_OPERATIONS = 14
STEP_OPERATIONS = 3
FORMULA_KERNELS = 16  # terms are chosen on at most this many kernels and problems, for speed
FORMULA_PROBLEMS = 72
DOUBT = 0.3  # a kernel with one trial is charged this share more, so that a guess loses to a measurement
UNMEASURED = 1e300


@dataclass(frozen=True)
class Model:
    """Arrays have a row for each kernel. A cost is in milliseconds."""

    formula: Formula
    log_coefficients: Array
    risks_ms: Array
    is_measured: Mask
    steps: Sequence[Step] = ()

    def costs(self, factors: Factors, sizes: Mapping[str, Array]) -> Array:
        """By kernel and problem; what `text` gives, but for rounding."""
        times = self.formula.times(factors, self.log_coefficients) + self.risks_ms[:, None]
        costs = apply_steps(times, self.steps, sizes)
        return np.where(self.is_measured[:, None], costs, UNMEASURED)

    def text(self, row: int, factors: Factors, bindings: Mapping[str, Value]) -> str:
        if not self.is_measured[row]:
            return repr(UNMEASURED)
        coefficients = np.exp(self.log_coefficients[row])
        coefficients[0] += self.risks_ms[row]
        sums: list[list[str]] = [[] for _ in range(BRANCHES + 1)]
        for place, term in enumerate(self.formula.terms):
            sums[self.formula.branches[place]].append(factors.text(coefficients[place], term, bindings))
        limits = [" + ".join(terms) for terms in sums[1:] if terms]
        text = " + ".join(sums[0] + ([f"max({', '.join(limits)})"] if len(limits) > 1 else limits))
        steps = [step.text() for step in self.steps if step.row == row]
        return " * ".join([*steps, f"({text})" if steps else text])


def fit_model(timings: Timings, factors: Factors, columns: Indices) -> Model:
    """Fits to the problems in `columns` alone."""
    times_ms, described = timings.times_ms[:, columns], describe_configs(timings.configs)
    factors = factors.part(np.arange(len(times_ms)), columns)
    seen = observe(times_ms, described)
    budget = max(FEWEST_OPERATIONS, min(OPERATIONS, ALL_OPERATIONS // timings.chosen))
    formula, start = _start(times_ms, described, factors, budget)
    fitted = formula.fit(factors, seen, start, 8)
    relative = seen.log_times - _common_errors(seen.log_times - np.log(fitted.times[0]), seen)
    fitted = formula.fit(factors, replace(seen, log_times=relative), fitted.log_coefficients[0], 6)
    errors = np.where(seen.weights > 0, relative - np.log(fitted.times[0]), np.nan)
    counts = np.count_nonzero(seen.weights, axis=1)
    doubts = DOUBT * (1 / np.maximum(counts, 1) - 1 / counts.max())
    risks = risks_ms(errors, fitted.times[0], described, timings.chosen)
    model = Model(formula, fitted.log_coefficients[0] + doubts[:, None], risks, counts > 0)
    sizes = {name: values[columns] for name, values in timings.sizes.items()}
    costs = np.where(timings.allowed[:, columns], model.costs(factors, sizes), np.inf)
    most = 2 + (OPERATIONS - factors.operations(formula.terms)) // STEP_OPERATIONS
    steps = find_steps(costs[: timings.chosen], (times_ms + risks[:, None])[: timings.chosen], sizes, most)
    return replace(model, steps=steps)


def _start(times_ms: Array, described: Array, factors: Factors, budget: int) -> tuple[Formula, Array]:
    """A formula from the best-measured kernels, whose coefficients the other kernels start from."""
    counts = np.isfinite(times_ms).sum(axis=1)
    rows = np.argsort(-np.minimum(counts, 0.7 * counts.max()), kind="stable")[:FORMULA_KERNELS]
    rows = rows[counts[rows] > 0]
    columns = np.flatnonzero(np.isfinite(times_ms[rows]).any(axis=0))
    columns = np.sort(np.random.default_rng(0).permutation(columns)[:FORMULA_PROBLEMS])
    seen = observe(times_ms[rows][:, columns], described[rows])
    formula, known = choose_formula(factors.part(rows, columns), seen, budget)
    log_coefficients = np.tile(np.median(known, axis=0), (len(times_ms), 1))
    log_coefficients[rows] = known
    return formula, log_coefficients


def _common_errors(errors: Array, seen: Observations) -> Array:
    """The error that the kernels share on each problem. It changes no ranking, so no cost need follow it."""
    # The extra zero keeps one kernel's outlier from being shared with the only other.
    errors = np.vstack([np.where(seen.weights > 0, errors, np.nan), np.zeros(errors.shape[1])])
    ranked, counts = np.sort(errors, axis=0), np.count_nonzero(seen.weights, axis=0)
    middle = np.take_along_axis(ranked, np.array([counts // 2, (counts + 1) // 2]), axis=0)
    return np.asarray(middle[np.abs(middle).argmin(axis=0), np.arange(len(counts))])
