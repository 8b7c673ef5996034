"""The valid configs of a space, as rows of value indices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dse.space.errors import InputError
from dse.space.expression import Expression
from dse.space.operators import truth
from dse.space.records import Config, Point, Problem, Value
from dse.space.space import Facts, Space

Rows = NDArray[np.uint16]  # a row for each config, a column for each parameter

LIST_CELLS = 100_000_000  # past this many indices, or this many rows, a space is sampled
LIST_ROWS = 10_000_000
SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class Listing:
    """All the valid configs if `complete`; else a near-uniform sample, and `count` is an estimate."""

    rows: Rows
    count: int
    complete: bool


class Configs:
    """The configs of a space for one device and one set of traits."""

    def __init__(self, space: Space, facts: Facts, traits: Mapping[str, Value]) -> None:
        self.space = space
        self.scope = {**facts, **traits}
        self._values = {name: _column(values) for name, values in space.params.items()}
        self._places = {name: place for place, name in enumerate(space.params)}
        known = [*self.scope, *space.params, *space.sizes]
        for expression in (*space.constraints, *space.features.values()):
            expression.require_names(known)
        self._folded: dict[Expression, Expression] = {}
        self._defaults: dict[Problem, Config | None] = {}
        self.sized = [c for c in space.constraints if c.names.intersection(space.sizes)]
        self.unsized = [c for c in space.constraints if not c.names.intersection(space.sizes)]

    @cached_property
    def listing(self) -> Listing:
        """The configs that pass every constraint that names no size."""
        return self.enumerate(self.unsized)

    def config(self, row: Sequence[int] | Rows) -> Config:
        return Point(
            {name: values[i] for (name, values), i in zip(self.space.params.items(), row, strict=True)}
        )

    def row(self, config: Mapping[str, Value]) -> Rows | None:
        """None for a config that the space's values cannot spell."""
        try:
            indices = [values.index(config[name]) for name, values in self.space.params.items()]
        except (KeyError, ValueError):
            return None
        return np.array(indices, np.uint16) if len(config) == len(indices) else None

    def evaluate(self, expression: Expression, rows: Rows, problem: Mapping[str, Any]) -> NDArray[Any]:
        """A value for each row. The problem's sizes may be columns too."""
        return np.broadcast_to(self._evaluate(expression, rows, problem), len(rows))

    def passes(
        self, constraints: Sequence[Expression], rows: Rows, problem: Mapping[str, Any]
    ) -> NDArray[np.bool_]:
        """With sizes that are columns of shape (n, 1), there is a row of answers for each of those."""
        mask = np.ones(len(rows), bool)
        for constraint in constraints:
            if constraint not in self._folded:  # the traits settle most of it
                self._folded[constraint] = constraint.substitute(self.scope)
            mask = mask & truth(self._evaluate(self._folded[constraint], rows, problem))
        return mask

    def _evaluate(self, expression: Expression, rows: Rows, problem: Mapping[str, Any]) -> Any:
        names = expression.names.intersection(self._values)
        columns = {name: self._values[name][rows[:, self._places[name]]] for name in names}
        return expression.evaluate({**self.scope, **problem, **columns})

    def fits(self, rows: Rows, problem: Problem) -> NDArray[np.bool_]:
        """Which of the listed rows may run on a problem."""
        mask = self.passes(self.sized, rows, problem)
        recorded = self.space.kernel.recorded_rows(self.space, problem)
        return mask if recorded is None else mask & np.isin(row_keys(rows), row_keys(recorded))

    def valid(self, rows: Rows, problem: Problem) -> NDArray[np.bool_]:
        """Which of any rows may run on a problem."""
        return self.passes(self.unsized, rows, {}) & self.fits(rows, problem)

    def default(self, problem: Problem) -> Config | None:
        """The first of the space's default configs that may run on the problem."""
        if (defaults := self.space.defaults) and problem not in self._defaults:
            valid = self.valid(np.array(list(map(self.row, defaults))), problem)
            self._defaults[problem] = next(compress(defaults, valid), None)
        return self._defaults.get(problem)

    def generality(self, rows: Rows) -> NDArray[np.float64]:
        """The share of assorted sizes, odd and huge ones among them, that each row's constraints admit."""
        # Constraints that tie sizes to each other would refuse them all, and do not tell rows apart.
        telling = [constraint for constraint in self.sized if not constraint.names.isdisjoint(self._values)]
        if not (telling and len(rows)):
            return np.ones(len(rows))
        assorted = assorted_sizes(self.space.sizes)
        sizes = {name: np.array([[one[name]] for one in assorted]) for name in self.space.sizes}
        parts = np.array_split(rows, -(-len(rows) // 4096))
        return np.concatenate([np.atleast_2d(self.passes(telling, part, sizes)).mean(0) for part in parts])

    def removals(self, problem: Mapping[str, Value] | None) -> list[tuple[Expression, int | None]]:
        """How many configs each constraint removes, in their order; None where it waits for a problem."""
        applied: list[Expression] = []
        removed: list[tuple[Expression, int | None]] = []
        left = self.enumerate([], counting=True).count
        for constraint in self.space.constraints:
            if problem is None and constraint in self.sized:
                removed.append((constraint, None))
                continue
            applied.append(constraint)
            before, left = left, min(left, self.enumerate(applied, problem, counting=True).count)
            removed.append((constraint, before - left))
        return removed

    def require_some(self, problem: Problem) -> None:
        """Refuses a problem that no config can run, naming the constraint that removed the last."""
        rows = self.listing.rows
        if self.fits(rows[:1000], problem).any() or self.fits(rows, problem).any():
            return
        constraints, where = self.space.constraints, f" for {problem}" if problem else ""
        for rule in (one for one in constraints if one.names.isdisjoint(self._values)):
            asked = Point({n: v for n, v in {**problem, **self.scope}.items() if n in rule.names})
            if asked and not rule.value({**self.scope, **problem}):
                raise InputError(f'{self.space.name} does not support {asked}: it needs "{rule.text}"')
        for index, constraint in enumerate(constraints):
            if not self.enumerate(constraints[: index + 1], problem, counting=True).count:
                raise constraint.error(
                    f"it removes the last config{where}; loosen it or add parameter values"
                )
        raise InputError(
            f'space "{self.space.name}" has no config{where}; see `dse spaces` for what it covers'
        )

    def enumerate(
        self,
        constraints: Sequence[Expression],
        problem: Mapping[str, Value] | None = None,
        counting: bool = False,
    ) -> Listing:
        """Adds one parameter at a time, and filters as soon as a constraint's names are bound.

        When the rows outgrow the limit they are thinned at random, which turns the listing into a sample.
        """
        sizes, params = problem or {}, self.space.params
        recorded = self.space.kernel.recorded_rows(self.space, None)
        if recorded is not None:
            rows = recorded[self.passes(constraints, recorded, sizes)]
            return Listing(rows, len(rows), True)
        rng = np.random.default_rng(0)
        waiting = {constraint: constraint.names.intersection(params) for constraint in constraints}
        constrained = frozenset().union(*waiting.values())
        rows = np.zeros((1, len(params)), np.uint16)
        rows = rows[self.passes([c for c, names in waiting.items() if not names], rows, sizes)]
        limit, scale, free = min(LIST_ROWS, LIST_CELLS // max(1, len(params))), 1.0, 1
        for name in _binding_order(list(params), list(waiting.values())):
            width = len(params[name])
            if counting and name not in constrained:
                free *= width
                continue
            due = [constraint for constraint, names in waiting.items() if names == {name}]
            waiting = {constraint: names - {name} for constraint, names in waiting.items()}
            if len(rows) * width > 20 * limit:
                scale *= len(rows) / (kept := 20 * limit // width)
                rows, limit = rows[rng.choice(len(rows), kept, replace=False)], SAMPLE_ROWS
            cells = np.flatnonzero(self._extensions(due, rows, name, sizes))
            if len(cells) > limit:
                scale, limit = scale * len(cells) / SAMPLE_ROWS, SAMPLE_ROWS
                cells = np.sort(rng.choice(cells, limit, replace=False))
            rows = rows[cells // width]
            rows[:, self._places[name]] = cells % width
        return Listing(rows, round(min(len(rows) * scale, 1e300)) * free, scale == 1)

    def _extensions(
        self, constraints: Sequence[Expression], rows: Rows, name: str, sizes: Mapping[str, Value]
    ) -> NDArray[np.bool_]:
        """For each row and each value of one more parameter, whether the constraints hold."""
        values = self._values[name]
        mask = np.ones((len(rows), len(values)), bool)
        step = math.ceil(2**20 / len(values))
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            for constraint in constraints:
                others = constraint.names.intersection(self._values)
                columns = {other: self._values[other][part[:, self._places[other]], None] for other in others}
                mask[start : start + step] &= truth(
                    constraint.evaluate({**self.scope, **sizes, **columns, name: values})
                )
        return mask


def row_keys(rows: Rows) -> NDArray[np.uint64]:
    """A 64-bit hash for each row, for set operations."""
    keys = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        keys = (keys ^ (keys >> np.uint64(29)) ^ column) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return keys


def assorted_sizes(names: Sequence[str]) -> list[Point]:
    """A fixed spread of sizes from 1 to a million: odd ones, round ones and mixtures."""
    spread = [1, 2, 3, 7, 16, 33, 64, 127, 256, 1000, 1021, 4096, 8191, 65536, 65537, 2**20, 2**20 + 7]
    rng = np.random.default_rng(0)
    mixed = rng.choice(spread, (15 if len(names) > 1 else 0, len(names))).tolist()
    return [
        Point(zip(names, sizes, strict=True)) for sizes in [[size] * len(names) for size in spread] + mixed
    ]


def _column(values: Sequence[Value]) -> NDArray[Any]:
    words = sum(isinstance(value, str) for value in values)
    return np.array(values, dtype=object if 0 < words < len(values) else None)


def _binding_order(names: list[str], needs: list[frozenset[str]]) -> list[str]:
    """Parameters in an order that completes constraints early; those that none names come last."""
    order: list[str] = []
    while needs := [need for need in (need.difference(order) for need in needs) if need]:
        smallest = min(needs, key=len)
        order += sorted(smallest, key=names.index)
    return order + [name for name in names if name not in order]
