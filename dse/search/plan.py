"""Picks a round's pairs: the most expected gain for the cost, and unlike each other."""

from dataclasses import dataclass, field

import numpy as np

from dse.search.base import Pair
from dse.search.gaussian import Array, correlation
from dse.search.outlook import Outlook

SHORTLIST = 256  # kernels
OVERLAP = 0.8  # how much of a pair's gain an identical pending pair would take away
RIVALRY = 0.15  # and how much any other on the same problem takes
LOCAL_EVERY = 4  # one new kernel in this many differs from a leader in one parameter only

Step = tuple[int, list[int]]  # a config's place in the pool, and the problems to run it on


@dataclass
class Round:
    pairs: list[Pair] = field(default_factory=list)
    spares: list[Pair] = field(default_factory=list)  # of built kernels, for a device that would idle
    unfinished: list[Pair] = field(default_factory=list)  # what the leading kernels still lack
    promise: float = 1.0  # the share of gain that is expected from the most promising config


@dataclass(frozen=True)
class Demand:
    """A round ends at `builds` new kernels. It takes at most `reuses` pairs of kernels built before."""

    builds: int
    reuses: int
    turn: int  # how many kernels came before, to alternate local and global steps
    build_costs: Array  # for each config of the pool
    run_costs: Array


def plan(outlook: Outlook, gains: Array, demand: Demand) -> list[Step]:
    kernels = _Kernels(outlook, gains, demand)
    steps: list[Step] = []
    builds = reuses = 0
    while builds < demand.builds:
        rates = kernels.rates()
        new = np.where(kernels.built, 0, rates)
        if (demand.turn + builds) % LOCAL_EVERY == 0 and (new * kernels.near).any():
            new = new * kernels.near
        old = np.where(kernels.built & (reuses < demand.reuses), rates, 0)
        price = float(new.max(initial=0))
        if old.max(initial=0) > price:
            steps.append(kernels.take(int(old.argmax()), max(price, float(old.max()) * kernels.breadth)))
            reuses += len(steps[-1][1])
        elif price > 0:
            steps.append(kernels.take(int(new.argmax()), price))
            builds += 1
        else:
            break
    return steps


def count_pairs(steps: list[Step]) -> int:
    return sum(len(problems) for _, problems in steps)


class _Kernels:
    """The most promising kernels, each with its gain on each problem."""

    def __init__(self, outlook: Outlook, gains: Array, demand: Demand) -> None:
        self.outlook, self.demand = outlook, demand
        # When runs are what is scarce, a kernel proves itself on a few problems before it goes to more.
        self.breadth = 0.7 if demand.build_costs.mean() < demand.run_costs.mean() else 0.1
        members = np.arange(outlook.traits_of.max() + 1)[:, None] == outlook.traits_of
        gains = np.where(outlook.open, np.maximum(gains, 1e-20), 0).astype(np.float32)
        totals = np.array([gains[:, own].sum(axis=1) + 3 * gains[:, own].max(axis=1) for own in members])
        built = outlook.built[:, members.argmax(axis=1)].T
        count = max(SHORTLIST, 4 * demand.builds)
        kinds = (built, ~built, ~built & outlook.pool.near)
        shortlist = np.unique(np.concatenate([_largest(totals * kind, count // 2) for kind in kinds]))
        traits, self.places = np.divmod(shortlist, len(gains))
        self.gains = gains[self.places] * members[traits]
        self.built, self.near = built[traits, self.places], outlook.pool.near[self.places]
        self.points = outlook.points[self.places]
        for place in np.flatnonzero(outlook.pending.any(axis=1))[:64]:
            self._discount(place, np.flatnonzero(outlook.pending[place]), rivalry=0)

    def rates(self) -> Array:
        """Gain for cost, if each kernel runs on just those problems that raise its rate."""
        runs, fixed = self.demand.run_costs, np.where(self.built, 0, self.demand.build_costs[self.places])
        rates: Array = (self.gains / (fixed[:, None] + runs)).max(axis=1)
        for _ in range(2 * (len(runs) > 1)):
            worth = self.gains >= 0.999 * rates[:, None] * runs
            rates = (self.gains * worth).sum(axis=1) / np.maximum(fixed + worth @ runs, runs.min())
        return rates

    def take(self, kernel: int, price: float) -> Step:
        rates = self.gains[kernel] / self.demand.run_costs
        problems = np.flatnonzero((rates >= min(price, rates.max())) & (rates > 0))
        self.gains[kernel] = 0
        self._discount(self.places[kernel], problems, RIVALRY)
        return int(self.places[kernel]), problems[np.argsort(-rates[problems], kind="stable")].tolist()

    def _discount(self, place: int, problems: Array, rivalry: float) -> None:
        configs = correlation(self.points, self.outlook.points[[place]])
        likeness = self.outlook.likeness[problems].max(axis=0)
        self.gains *= 1 - np.minimum(rivalry + (OVERLAP - rivalry) * configs**2, OVERLAP) * likeness**2


def _largest(values: Array, count: int) -> Array:
    """Flat indices of the largest positive values."""
    positive = np.flatnonzero(values)
    if len(positive) <= count:
        return positive
    return positive[np.argpartition(-values.ravel()[positive], count)[:count]]
