"""Chooses the kernels of a receipt from measured times."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count

import numpy as np

from dse.search.cover import Cover, Matrix
from dse.space.errors import NegativeAnswer
from dse.space.records import Kernel, Minimize, Point, Problem

Times = Mapping[Problem, Mapping[Kernel, float]]

EVERY_COUNT_UP_TO = 16
TIE = 0.002  # sets whose geometric means differ by less are equally good, as far as timing can tell


@dataclass(frozen=True)
class Choice:
    """`loss` is against each problem's best measured time: 0.02 is 2%. `fallbacks` is keyed by traits."""

    kernels: list[Kernel]
    assignment: dict[Problem, Kernel]
    fallbacks: dict[Point, Kernel]
    loss: float


def choose(
    times: Times,
    weights: Mapping[Problem, float],
    minimize: Minimize,
    general: Collection[Kernel],
    kernels: int | None = None,
    within: float | None = None,
) -> Choice:
    """The best `kernels` kernels, or the fewest `within` a loss; given both, the limit prevails.

    Each set of traits that has a kernel in `general` holds one of them, counted in the limit.
    """
    table = _Table(times, weights, minimize, general)
    fastest = table.choice(table.fastest())
    if not times or (within is None and (kernels is None or len(fastest.kernels) <= kernels)):
        return fastest
    if within is not None:
        fewest = table.choice(table.fewest_within(within))
        if kernels is None or len(fewest.kernels) <= kernels:
            return fewest
    assert kernels is not None
    start = table.cover.smallest(enough=max(kernels, 1))
    if len(start) > kernels:
        raise NegativeAnswer(
            f"a limit of {kernels} kernel(s) is too low: {len(start)} are needed to serve every problem "
            f"with a measured kernel and to hold a fallback for each set of traits; give --kernels "
            f"{len(start)}, or run more trials"
        )
    return table.choice(table.evened(table.cover.best(kernels, start)))


def choice_curve(
    times: Times, weights: Mapping[Problem, float], minimize: Minimize, general: Collection[Kernel]
) -> list[Choice]:
    """A choice for each feasible number of kernels, up to no loss. Past 16 it skips some numbers."""
    table = _Table(times, weights, minimize, general)
    if not times:
        return [table.choice([])]
    chosen = table.cover.smallest()
    size, curve = len(chosen), list[Choice]()
    while not curve or (curve[-1].loss > 0 and size <= 2 * len(table.cover.costs)):
        chosen = table.cover.best(size, chosen, restarts=24 if size <= EVERY_COUNT_UP_TO else 0)
        choice = table.choice(chosen)
        curve = [*(other for other in curve if len(other.kernels) < len(choice.kernels)), choice]
        size += 1 if size < EVERY_COUNT_UP_TO else size // 4
    return curve


class _Table:
    """The times as a matrix of costs. The need for a fallback is one more row, served by general kernels."""

    def __init__(
        self, times: Times, weights: Mapping[Problem, float], minimize: Minimize, general: Collection[Kernel]
    ) -> None:
        self.problems, self.minimize = list(times), minimize
        self.kernels, self.times = _matrix(times, general)
        best = self.times.min(axis=1, initial=np.inf)
        shares = np.array([weights.get(problem, 1.0) for problem in times], float)
        shares = (shares if shares.any() else shares + 1) * (best if minimize == "total" else 1)
        self.ratios = self.times / best[:, None]
        excess = self.ratios - 1 if minimize == "total" else np.log(self.ratios)
        # A problem of no weight still prefers its fastest kernel.
        self.costs = excess * np.maximum(shares / (shares.sum() or 1), 1e-12)[:, None]
        self.general: dict[Point, list[int]] = {}
        wanted = set(general)
        for column, kernel in enumerate(self.kernels):
            if kernel in wanted:
                self.general.setdefault(kernel.traits, []).append(column)
        needs = np.full((len(self.general), len(self.kernels)), np.inf)
        for row, columns in zip(needs, self.general.values(), strict=True):
            row[columns] = 0
        self.cover = Cover(np.vstack([self.costs, needs]))

    def fastest(self) -> list[int]:
        """Enough columns for no loss. Where times tie, a kernel that is already in is preferred."""
        ties = Cover(np.where(self.cover.costs == 0, 0.0, np.inf))
        return ties.grow([], len(ties.costs))

    def fewest_within(self, within: float) -> list[int]:
        cover = self.cover
        target = (within if self.minimize == "total" else math.log1p(within)) + 1e-12
        target = min(target, cover.penalty * 0.75)
        chosen = cover.swap(cover.grow([], len(cover.costs), target))
        while len(chosen) > 1:
            fewer = cover.without_least_useful(chosen)
            if cover.total(fewer) > target:
                fewer = cover.best(len(fewer), fewer if cover.covers(fewer) else cover.smallest(len(fewer)))
            if len(fewer) >= len(chosen) or cover.total(fewer) > target:
                break
            chosen = fewer
        return cover.best(len(chosen), chosen) if len(chosen) <= EVERY_COUNT_UP_TO else chosen

    def evened(self, chosen: list[int]) -> list[int]:
        """Of the sets that tie with `chosen`, one that serves its worst problem better."""
        if self.minimize == "total":
            return chosen
        options, needs = [chosen], self.cover.allowed[len(self.costs) :]
        for power in (2, 6, 16):
            costs = self.costs * np.minimum(self.ratios, 1.5) ** power
            options.append(Cover(np.vstack([costs, np.where(needs, 0, np.inf)])).swap(chosen))
        ties = [option for option in options if self.cover.total(option) <= self.cover.total(chosen) + TIE]
        return min(ties, key=lambda option: self.costs[:, option].min(axis=1).max())

    def choice(self, chosen: list[int]) -> Choice:
        columns = np.array(sorted(chosen), int)
        assigned = columns[self.times[:, columns].argmin(axis=1)].tolist() if self.problems else []
        used = dict.fromkeys(assigned)
        fallbacks = {
            traits: self._steadiest([column for column in options if column in used] or options)
            for traits, options in self.general.items()
        }
        total = float(self.costs[range(len(assigned)), assigned].sum())
        return Choice(
            [self.kernels[column] for column in dict.fromkeys([*used, *fallbacks.values()])],
            {problem: self.kernels[column] for problem, column in zip(self.problems, assigned, strict=True)},
            {traits: self.kernels[column] for traits, column in fallbacks.items()},
            total if self.minimize == "total" else math.expm1(total),
        )

    def _steadiest(self, columns: list[int]) -> int:
        """The best on all problems alike. Where one was not measured it counts as worse than any that was."""
        ratios = self.ratios[:, columns]
        worst = ratios.max(axis=1, where=np.isfinite(ratios), initial=1, keepdims=True)
        return columns[int(np.log(np.minimum(ratios, 2 * worst)).sum(axis=0).argmin())]


def _matrix(times: Times, general: Collection[Kernel]) -> tuple[list[Kernel], Matrix]:
    """Kernels are sorted, so that ties do not depend on the order of the trials."""
    places: defaultdict[Kernel, int] = defaultdict(count().__next__)
    found = [np.fromiter(map(places.__getitem__, row), int, len(row)) for row in times.values()]
    kernels = [*places, *(kernel for kernel in set(general) if kernel not in places)]
    matrix = np.full((len(times), len(kernels)), np.inf)
    for line, columns, (problem, row) in zip(matrix, found, times.items(), strict=True):
        if not row:
            raise NegativeAnswer(f"no kernel passed on {problem}; run more trials, or leave the problem out")
        line[columns] = np.fromiter(row.values(), float, len(row))
    order = sorted(range(len(kernels)), key=lambda i: [str(sorted(part.items())) for part in kernels[i]])
    return [kernels[i] for i in order], matrix.take(order, axis=1)
