"""Optuna's distributions as the finite lists of values that a space has."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from dse.space.records import Value

MOST_VALUES = 1025  # a range with more values is searched on a grid of this many


@dataclass(frozen=True)
class Grid:
    """`values` are what the search sees, and `choices` are what Optuna does, in the same order."""

    values: list[Value]
    choices: list[Any]

    def value(self, choice: Any) -> Value | None:
        """A number between two of the grid's stands for the nearer."""
        if choice in self.choices:
            return self.values[self.choices.index(choice)]
        numbers = [value for value in self.values if not isinstance(value, str)]
        if isinstance(choice, int | float) and numbers and min(numbers) <= choice <= max(numbers):
            return min(numbers, key=lambda number: abs(number - choice))
        return None

    def choice(self, value: Value) -> Any:
        return self.choices[self.values.index(value)]

    def joined(self, other: "Grid | None") -> "Grid":
        pairs = dict(zip(other.values, other.choices, strict=True)) if other else {}
        pairs |= zip(self.values, self.choices, strict=True)
        return Grid(list(pairs), list(pairs.values()))


def grid_of(distribution: BaseDistribution) -> Grid:
    if isinstance(distribution, CategoricalDistribution):
        choices = list(dict.fromkeys(distribution.choices))
        return Grid([_plain(choice) for choice in choices], choices)
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step
    if step and (high - low) / step < MOST_VALUES:
        numbers = low + step * np.arange(round((high - low) / step) + 1)
    else:
        numbers = (np.geomspace if distribution.log else np.linspace)(low, high, MOST_VALUES)
        numbers = low + np.round((numbers - low) / step) * step if step else numbers
    kind = int if isinstance(distribution, IntDistribution) else float
    values: list[Value] = sorted({kind(min(max(number, low), high)) for number in numbers})
    return Grid(values, values)


def _plain(choice: Any) -> Value:
    is_number = isinstance(choice, int | float) and abs(choice) < 2**63
    is_word = isinstance(choice, str) and choice.isprintable() and not choice.endswith("\\")
    return choice if is_number or is_word else repr(choice)
