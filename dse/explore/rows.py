"""A study's trials as NumPy columns, so that 100,000 of them sort and filter at once."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dse.space import records
from dse.space.errors import InputError
from dse.space.expression import Expression
from dse.space.operators import truth
from dse.space.records import Kernel, Point, Problem, Trial, Value
from dse.space.space import Facts, Space

Column = NDArray[Any]
STATUSES = (
    *(records.OK, records.COMPILE_ERROR, records.OUT_OF_RESOURCES),
    *(records.CRASH, records.TIMEOUT, records.WRONG),
)
MEASURES = ("trial", "time_ms", "speed", "status", "compile_ms")


class TrialRows:
    """A trial's index is its row in `dse trials`, from 0. `shown` has those that pass the filter, in order.

    `speed` is a share of the problem's best. `barred` is kept up to date by whoever made it.
    """

    def __init__(self, space: Space, facts: Facts, barred: set[Kernel]) -> None:
        self.space, self._facts, self._barred = space, facts, barred
        self.trials: list[Trial] = []
        self.problems: dict[Problem, int] = {}
        self.statuses: dict[str, int] = {}
        self.resources: dict[str, None] = {}
        self.filter: Expression | None = None
        self.order, self.descending = "speed", True
        self.shown: Column = np.zeros(0, int)
        self.speeds: Column = np.zeros(0)
        self._traits: list[Point] = []  # of each problem
        self._kernels: dict[Kernel, int] = {}
        self._indices: dict[tuple[int, int], int] = {}  # by problem and kernel
        self._links: list[tuple[int, int]] = []
        self._columns: dict[object, Column] = {}
        self._varying: set[str] = set()
        self._is_stale = False

    def add(self, trials: Iterable[Trial]) -> None:
        """A pair that is there already takes its new verdict in its old place."""
        for trial in trials:
            problem = self.problems.setdefault(trial.problem, len(self.problems))
            if problem == len(self._traits):
                self._traits.append(trial.problem.only(self.space.traits))
            kernel = self._kernels.setdefault(Kernel(self._traits[problem], trial.config), len(self._kernels))
            if len(self._varying) < len(trial.config) and self.trials:
                self._varying.update(name for name, _ in trial.config.items() - self.trials[0].config.items())
            index = self._indices.setdefault((problem, kernel), len(self.trials))
            if index == len(self.trials):
                self.trials.append(trial)
                self._links.append((problem, kernel))
            else:
                self.trials[index] = trial
                self._columns.clear()
            self.statuses.setdefault(trial.status, len(self.statuses))
            self.resources.update(dict.fromkeys(trial.resources))
            self._is_stale = True

    def index(self, trial: Trial) -> int:
        problem = self.problems[trial.problem]
        return self._indices[problem, self._kernels[Kernel(self._traits[problem], trial.config)]]

    def varying(self) -> list[str]:
        """The parameters, with those that have one value in all trials last."""
        return sorted(self.space.params, key=lambda name: name not in self._varying)

    def filter_by(self, text: str) -> None:
        """A filter that cannot be evaluated is refused, and the old one stays."""
        self.refresh()
        condition = self._parse(text) if text.strip() else None
        self._passing(condition)
        self.filter, self._is_stale = condition, True

    def sort_by(self, name: str) -> None:
        """The same column again turns the order round."""
        self.descending = not self.descending if name == self.order else name == "speed"
        self.order, self._is_stale = name, True

    def refresh(self) -> None:
        if not self._is_stale:
            return
        self._is_stale = False
        self.speeds = self._speeds()
        try:
            kept = self._passing(self.filter)
        except InputError:  # on a value that has only now turned up
            self.filter, self._is_stale = None, True
            raise
        keys = self._sort_keys()[kept]
        # Failures have no number, and come last either way. Among equals, the faster comes first.
        self.shown = kept[np.lexsort((-self.speeds[kept], -keys if self.descending else keys))]

    def _parse(self, text: str) -> Expression:
        """Beyond the language of constraints, it takes = for ==, and words without their quotes."""
        space = self.space
        spelled = re.sub(r"""("[^"]*"|'[^']*'|[=<>!]=)|=""", lambda match: match[1] or "==", text)
        condition = Expression(spelled, "filter")
        choices: dict[str, Sequence[Value]] = {"status": [*dict.fromkeys([*STATUSES, *self.statuses])]}
        choices |= {**space.traits, **space.params}
        names = [*MEASURES, *self.resources, *space.params, *space.sizes, *space.traits, *space.features]
        words = {w: w for own in choices.values() for w in own if isinstance(w, str) and w not in names}
        condition.require_names([*names, *self._facts, *words])
        condition = condition.substitute(words).substitute(space.features)
        condition.require_words(choices)
        return condition

    def _passing(self, condition: Expression | None) -> Column:
        if condition is None or not self.trials:
            return np.arange(len(self.trials))
        columns = {name: self._column(name) for name in condition.names - self._facts.keys()}
        verdicts = truth(condition.evaluate({**self._facts, **columns}))
        return np.flatnonzero(np.broadcast_to(verdicts, len(self.trials)))

    def _column(self, name: str) -> Column:
        """The space's own names come before ours."""
        if name in self.space.params:
            per_kernel = self._grown(("kernel", name), list(self._kernels), lambda k: k.config[name])
            return per_kernel[self._link(1)]
        if name in self.space.sizes or name in self.space.traits:
            return _array([problem[name] for problem in self.problems])[self._link(0)]
        if name == "status":
            statuses = self._grown(name, self.trials, lambda trial: self.statuses[trial.status])
            return _array(list(self.statuses))[statuses]
        if name in ("trial", "speed"):
            return np.arange(1, len(self.trials) + 1) if name == "trial" else self.speeds
        if name in MEASURES:
            return self._measure(name)
        return self._grown(name, self.trials, lambda trial: trial.resources.get(name, np.nan))

    def _measure(self, name: str) -> Column:
        return self._grown(name, self.trials, lambda trial: getattr(trial, name) or np.nan)

    def _link(self, side: int) -> Column:
        return self._grown(side, self._links, lambda link: link[side]).astype(int, copy=False)

    def _grown(self, key: object, items: Sequence[Any], value: Callable[[Any], Value]) -> Column:
        """Only what is new since the last call is read."""
        known = self._columns.get(key)
        if known is None or not len(known):
            known = _array([value(item) for item in items])
        elif len(known) < len(items):
            new = _array([value(item) for item in items[len(known) :]])
            is_mixed = (known.dtype.kind == "U") != (new.dtype.kind == "U")
            known = np.concatenate([known, new], dtype=object if is_mixed else None)
        self._columns[key] = known
        return known

    def _speeds(self) -> Column:
        barred = [self._kernels[kernel] for kernel in self._barred if kernel in self._kernels]
        times_ms = np.where(np.isin(self._link(1), barred), np.nan, self._measure("time_ms"))
        best_ms = np.full(len(self.problems), np.nan)
        np.fmin.at(best_ms, self._link(0), times_ms)
        speeds: Column = best_ms[self._link(0)] / times_ms
        return speeds

    def _sort_keys(self) -> Column:
        if self.order == "problem" and self.order not in self.space.params:
            return self._link(0)
        column = self._column(self.order)
        if column.dtype.kind in "biuf":
            return column.astype(float)
        values = column.tolist()
        ranks: Mapping[Value, int] = {
            value: rank for rank, value in enumerate(sorted(set(values), key=lambda v: (type(v) is str, v)))
        }
        return np.array([ranks[value] for value in values], int)


def _array(values: Sequence[Value]) -> Column:
    """NumPy would turn the numbers among words into words."""
    array = np.array(values)
    is_mixed = array.dtype.kind == "U" and not all(isinstance(value, str) for value in values)
    return np.array(values, object) if is_mixed else array
