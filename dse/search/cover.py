"""Picks the few columns of a cost matrix whose row-wise minimum has the least sum.

Rows are problems and columns are kernels. An infinite cost is a pair that may not be used.
"""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

COVER_STEPS = 100_000  # how many columns the exact search for a smallest cover may weigh
SWAP_CELLS = 30_000_000  # how many cells the swaps of one answer may read


class Cover:
    """Every row needs a finite cost, and none may be negative."""

    def __init__(self, costs: Matrix) -> None:
        self.allowed = np.isfinite(costs)
        self.penalty = 2 * float(costs.max(axis=1, where=self.allowed, initial=0).sum()) + 1
        self.costs = np.where(self.allowed, costs, self.penalty)
        self.tolerance = self.penalty * 1e-13

    def total(self, chosen: list[int]) -> float:
        return float(self._served(chosen).sum())

    def covers(self, chosen: list[int]) -> bool:
        return bool(self.allowed[:, chosen].any(axis=1).all())

    def best(self, count: int, start: list[int], restarts: int = 24) -> list[int]:
        """At most `count` columns that do no worse than `start`."""
        best = self.swap(self.grow(start, count))
        rng = np.random.default_rng(0)
        for attempt in range(min(restarts, SWAP_CELLS // (12 * self.costs.size))):
            # Single swaps stall where two columns must change together.
            kept = rng.permutation(best)[: len(best) - 1 - attempt % 3].tolist() if attempt % 4 else []
            entering = int(self.costs[rng.integers(len(self.costs))].argmin())
            other = self.swap(self.grow(list(dict.fromkeys([*kept[: count - 1], entering])), count))
            if self.total(other) < self.total(best) - self.tolerance:
                best = other
        return best

    def grow(self, chosen: list[int], count: int, target: float = 0.0) -> list[int]:
        """Adds the most useful column until there are `count`, or the total is down to `target`."""
        chosen, served = list(chosen), self._served(chosen)
        gains = np.maximum(served[:, None] - self.costs, 0).sum(axis=0)
        while len(chosen) < count and served.sum() > target:
            column = int(gains.argmax())
            rows = np.flatnonzero(self.costs[:, column] < served)
            if not len(rows):
                break
            part = self.costs[rows]
            gains -= (np.maximum(served[rows, None], part) - np.maximum(part[:, [column]], part)).sum(axis=0)
            served[rows] = part[:, column]
            chosen.append(column)
        return chosen

    def swap(self, chosen: list[int]) -> list[int]:
        """Exchanges one column at a time while that helps."""
        chosen = list(chosen)
        for _ in range(max(4, SWAP_CELLS // self.costs.size) if chosen else 0):
            owner, first, second = self._two_best(chosen)
            added = np.minimum(self.costs, first[:, None])
            extra = np.minimum(self.costs, second[:, None])
            extra -= added
            totals = np.stack([extra[owner == place].sum(axis=0) for place in range(len(chosen))])
            totals += added.sum(axis=0)
            place, column = divmod(int(totals.argmin()), totals.shape[1])
            if totals[place, column] >= first.sum() - self.tolerance:
                break
            chosen[place] = column
        return chosen

    def without_least_useful(self, chosen: list[int]) -> list[int]:
        owner, first, second = self._two_best(chosen)
        place = int(np.bincount(owner, second - first, len(chosen)).argmin())
        return chosen[:place] + chosen[place + 1 :]

    def smallest(self, enough: int = 1) -> list[int]:
        """The fewest columns found that serve every row. It looks no further once `enough` do."""
        best = self.grow([], len(self.costs), target=self.penalty * 0.75)
        while len(best) > enough and self.covers(fewer := self.swap(self.without_least_useful(best))):
            best = fewer
        return best if len(best) <= enough else _smaller_cover(self.allowed, best, enough)

    def _served(self, chosen: list[int]) -> Matrix:
        served: Matrix = self.costs[:, chosen].min(axis=1, initial=self.penalty)
        return served

    def _two_best(self, chosen: list[int]) -> tuple[NDArray[np.intp], Matrix, Matrix]:
        part = np.column_stack([self.costs[:, chosen], np.full(len(self.costs), self.penalty)])
        lowest = np.partition(part, 1, axis=1)
        return part.argmin(axis=1), lowest[:, 0], lowest[:, 1]


def _smaller_cover(allowed: NDArray[np.bool_], best: list[int], enough: int) -> list[int]:
    """Branches on the row with the fewest columns; exact unless it runs out of steps."""
    allowed = allowed[np.argsort(allowed.sum(axis=1), kind="stable")]
    packed = np.packbits(allowed.T, axis=1, bitorder="little")
    columns = {int.from_bytes(bits.tobytes(), "little"): column for column, bits in enumerate(packed)}
    widest = max(mask.bit_count() for mask in columns)
    stack: list[tuple[int, list[int]]] = [((1 << len(allowed)) - 1, [])]
    steps = 0
    while stack and steps < COVER_STEPS and len(best) > enough:
        left, chosen = stack.pop()
        if len(chosen) - (-left.bit_count() // widest) >= len(best):
            continue
        if not left:
            best = chosen
            continue
        options = {left & ~mask: column for mask, column in columns.items() if mask & left & -left}
        stack += [(rest, [*chosen, options[rest]]) for rest in sorted(options, key=int.bit_count)[::-1]]
        steps += len(options) + len(columns) // 16
    return best
