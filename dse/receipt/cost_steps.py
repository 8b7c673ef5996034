"""Mends a smooth formula where it picks the wrong kernel on one side of a threshold of one size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dse.receipt.cost_data import Array

EVIDENCE = 10.0  # for each size that varies: the least problems * log(regret before / after) of a step
RESOLUTION = 0.002  # a mean regret below this is not worth a step
LARGEST_REGRET = 0.3  # in log time; more counts no more, so that one wild time cannot buy a step
LONE_PROBLEMS = 8  # with more problems than this, one that stands apart is taken for an outlier
MARGIN = 0.08  # a lead in log cost below this is partly luck
STEPS = 12


@dataclass(frozen=True)
class Step:
    """One kernel's cost is multiplied by `factor` above the threshold, or else up to it."""

    row: int
    size: str
    threshold: int
    is_above: bool
    factor: float

    def text(self) -> str:
        return f"({self.factor!r} if {self.size} {'>' if self.is_above else '<='} {self.threshold} else 1.0)"


def apply_steps(costs: Array, steps: Sequence[Step], sizes: Mapping[str, Array]) -> Array:
    costs = costs.copy()
    for step in steps:
        costs[step.row, (sizes[step.size] > step.threshold) == step.is_above] *= step.factor
    return costs


def find_steps(costs: Array, times_ms: Array, sizes: Mapping[str, Array], most: int) -> list[Step]:
    """At most `most` for each kernel. A cost is infinite where the kernel may not run."""
    known = np.isfinite(times_ms).any(axis=0) & (np.isfinite(costs).sum(axis=0) > 1)
    if not known.any():
        return []
    costs, times_ms = costs[:, known], times_ms[:, known]
    sizes = {name: values[known] for name, values in sizes.items()}
    # Where a kernel was not timed its cost stands in, though it cannot then be the best.
    ratios = np.where(np.isfinite(times_ms), times_ms, 1.1 * costs) / np.nanmin(times_ms, axis=0)
    regrets, count = np.log(ratios).clip(0, LARGEST_REGRET), int(known.sum())
    steps: list[Step] = []
    scores = []
    price = min(EVIDENCE, count / 2) * sum(np.ptp(values) > 0 for values in sizes.values())
    # One step alone may not pay where several ranges are wrong, so the best count of steps wins.
    while True:
        regret = regrets[costs.argmin(axis=0), np.arange(count)].mean()
        scores.append(count * math.log(1 + regret / RESOLUTION) + price * len(steps))
        if len(steps) == STEPS or price * (len(steps) + 1) >= min(scores):
            break
        rows = [row for row in range(len(costs)) if sum(step.row == row for step in steps) < most]
        log_costs = np.log(costs)
        offers = [offer for row in rows for offer in _offers(row, log_costs, regrets, sizes)]
        if not offers:
            break
        steps.append(max(offers, key=lambda offer: offer[0])[1])
        costs = apply_steps(costs, steps[-1:], sizes)
    return steps[: int(np.argmin(scores))]


def _offers(
    row: int, log_costs: Array, regrets: Array, sizes: Mapping[str, Array]
) -> list[tuple[float, Step]]:
    """One kernel's best step for each size and side, where it removes regret, and how much."""
    places = np.arange(log_costs.shape[1])
    rivals = np.where(np.arange(len(log_costs))[:, None] == row, np.inf, log_costs).argmin(axis=0)
    leads, benefits = log_costs[rivals, places] - log_costs[row], regrets[rivals, places] - regrets[row]
    mistaken = np.sort(leads[(np.sign(leads) * benefits < 0) & (np.abs(leads) < 30)])
    if not len(mistaken):
        return []
    shifts = (mistaken + MARGIN * np.sign(mistaken))[:: -1 - len(mistaken) // 16]
    changes = ((leads - shifts[:, None]) / MARGIN).clip(-1, 1) - (leads / MARGIN).clip(-1, 1)
    changes *= benefits / 2
    fewest, offers = 2 if len(places) > LONE_PROBLEMS else 1, []
    for name, values in sizes.items():
        order = np.argsort(values, kind="stable")
        ranked, running = values[order], changes[:, order].cumsum(axis=1)
        cuts = np.flatnonzero(np.diff(ranked))
        cuts = cuts[(cuts + 1 >= fewest) & (len(places) - cuts - 1 >= fewest)]
        for is_above, gains in (False, running[:, cuts]), (True, running[:, -1:] - running[:, cuts]):
            # Of equal steps, the smallest and narrowest disturbs the formula least.
            gains = gains - 1e-4 * np.abs(shifts)[:, None] - 1e-7 * (len(places) - cuts if is_above else cuts)
            if gains.max(initial=0) > 0.01:
                shift, cut = divmod(int(gains.argmax()), len(cuts))
                threshold = _between(*ranked[cuts[cut] : cuts[cut] + 2])
                factor = float(f"{math.exp(shifts[shift]):.3g}")
                offers.append((float(gains.max()), Step(row, name, threshold, is_above, factor)))
    return offers


def _between(low: float, high: float) -> int:
    """The geometric middle, to two digits where that stays between the two."""
    middle = math.sqrt(low * high)
    rounded = int(float(f"{middle:.2g}"))
    return rounded if low <= rounded < high else max(int(low), min(int(middle), int(high) - 1))
