"""Turns configs and problems into the numbers that the model measures distances in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dse.search.base import Task
from dse.space.configs import Rows
from dse.space.expression import Expression
from dse.space.records import Value

Features = NDArray[np.float32]
Indices = NDArray[np.intp]
Keys = NDArray[np.uint64]

MOST_LABELS = 32  # a number with more values than this is known by its magnitude alone
WEIGHTS = {"magnitude": 0.5, "label": 0.05, "switch": 0.12, "round": 0.4, "feature": 0.1, "size": 0.5}


class Encoder:
    """Columns come in groups, each with one weight to fit: a parameter's magnitude, its labels, and so on.

    The columns of the config come first, then those of the problem, then the space's own features.
    """

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self.task = task
        self.problems = list(task.weights)
        traits = [problem.only(task.space.traits) for problem in self.problems]
        self.traits = list(dict.fromkeys(traits))
        self.traits_of = np.array([self.traits.index(each) for each in traits])
        self.sizes = {name: np.array([p[name] for p in self.problems]) for name in task.space.sizes}
        self._multipliers = rng.integers(2**63, size=len(task.space.params), dtype=np.uint64) * 2 + 1
        self.weights: list[float] = []  # what each group is expected to weigh
        self.groups: list[int] = []  # the group of each column
        self._describe_parameters()
        self._describe_problems()
        self._describe_features(rng)

    def keys(self, rows: Rows) -> Keys:
        keys: Keys = rows.astype(np.uint64) @ self._multipliers
        return keys

    def of_configs(self, rows: Rows) -> Features:
        features = np.empty((len(rows), len(self.places)), np.float32)
        for place, columns, table in self._tables:
            features[:, columns] = table.take(rows[:, place], axis=0)
        return features

    def of_pairs(self, rows: Rows, problems: Indices) -> Features:
        """The columns that follow those of the config."""
        if not self._features:
            return self.of_problems[problems]
        values = self._evaluate(rows, problems)
        values = np.where(self._positive, np.log(np.maximum(values, 1e-30)), np.arcsinh(values))
        scaled = np.clip((values - self._centres) / self._spreads, -2, 2)
        return np.hstack([self.of_problems[problems], scaled], dtype=np.float32)

    def _add_group(self, kind: str, width: int) -> None:
        self.groups += [len(self.weights)] * width
        self.weights.append(WEIGHTS[kind])

    def _describe_parameters(self) -> None:
        self._tables: list[tuple[int, slice, Features]] = []
        places: list[int] = []
        for place, values in enumerate(self.task.space.params.values()):
            if blocks := _describe(values):
                for kind, block in blocks.items():
                    self._add_group(kind, len(block))
                table = np.vstack(list(blocks.values())).T.astype(np.float32, order="C")
                columns = slice(len(places), len(places) + table.shape[1])
                self._tables.append((place, columns, table - table.mean(axis=0)))
                places += [place] * table.shape[1]
        self.places = np.array(places, int)  # the parameter behind each column

    def _describe_problems(self) -> None:
        columns = []
        for sizes in self.sizes.values():
            if np.ptp(logs := np.log2(np.maximum(sizes, 0.5))):
                self._add_group("size", 1)
                columns.append((logs - logs.mean()) / 6)
        for name in self.task.space.traits:
            values = list(dict.fromkeys(problem[name] for problem in self.problems))
            if len(values) > 1:
                self._add_group("size", len(values))
                columns += [np.array([p[name] == value for p in self.problems]) * 0.7 for value in values]
        self.of_problems = np.array(columns, np.float32).reshape(len(columns), len(self.problems)).T

    def _describe_features(self, rng: np.random.Generator) -> None:
        self._features: list[Expression] = list(self.task.space.features.values())
        problems = rng.integers(len(self.problems), size=512 if self._features else 1)
        rows = np.zeros((len(problems), len(self._multipliers)), np.uint16)
        for index, traits in enumerate(self.traits):
            listed, own = self.task.configs[traits].listing.rows, self.traits_of[problems] == index
            rows[own] = listed[rng.integers(len(listed), size=own.sum())] if len(listed) else 0
        values = self._evaluate(rows, problems)
        varying = np.ptp(values, axis=0) > 0
        self._features = [feature for feature, kept in zip(self._features, varying, strict=True) if kept]
        values = values[:, varying]
        self._positive = (values > 0).all(axis=0)
        values = np.where(self._positive, np.log(np.maximum(values, 1e-30)), np.arcsinh(values))
        self._centres, self._spreads = values.mean(axis=0), 3 * values.std(axis=0) + 1e-9
        for _ in self._features:
            self._add_group("feature", 1)

    def _evaluate(self, rows: Rows, problems: Indices) -> NDArray[np.float64]:
        values = np.zeros((len(rows), len(self._features)))
        if not self._features:
            return values
        for index in np.unique(self.traits_of[problems]):
            own = self.traits_of[problems] == index
            configs, part = self.task.configs[self.traits[index]], rows[own]
            sizes = {name: column[problems[own]] for name, column in self.sizes.items()}
            for place, feature in enumerate(self._features):
                column = configs.evaluate(feature, part, sizes)
                if column.dtype.kind in "biuf":
                    values[own, place] = column
        return np.where(np.isfinite(values), values, 0)


def is_round(value: Value) -> bool:
    """Hardware comes in powers of two, and so, more often than not, do the best values."""
    return not isinstance(value, int) or value & (value - 1) == 0


def _describe(values: Sequence[Value]) -> Mapping[str, NDArray[Any]]:
    """Blocks of columns for one parameter, with an entry for each value. Distances in each reach about 1."""
    if len(values) <= 2:
        return {"switch": np.array([[0.0, 1.0]])} if len(values) == 2 else {}
    blocks = {}
    numbers = np.array([np.nan if isinstance(value, str) else value for value in values], float)
    is_word = np.isnan(numbers)
    if (~is_word).sum() > 2:
        known = numbers[~is_word]
        if known.min() >= 0:
            numbers = np.log(np.maximum(numbers, known[known > 0].min() / 2))
        numbers[is_word] = numbers[~is_word].mean()
        if np.ptp(numbers):
            blocks["magnitude"] = numbers[None] / np.ptp(numbers)
    if len(values) <= MOST_LABELS:
        blocks["label" if blocks else "switch"] = np.eye(len(values)) * 0.5**0.5
    elif is_word.any():  # random signs keep any two values about equally far apart in few columns
        signs = np.random.default_rng(0).choice([-1, 1], (MOST_LABELS, len(values)))
        blocks["switch"] = signs * is_word / (2 * MOST_LABELS) ** 0.5
    rounds = np.array([[is_round(value) for value in values]], float)
    if len(values) > 3 and np.ptp(rounds):
        blocks["round"] = rounds
    return blocks
