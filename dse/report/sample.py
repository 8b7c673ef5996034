"""Trials as columns of numbers, which is what the analysis of parameters works on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dse.space.records import Point, Problem, Trial, Value

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Axis:
    """A parameter or problem field: its values in order, and each trial's place among them."""

    values: list[Value]
    codes: Indices


@dataclass(frozen=True)
class Sample:
    """`speed` is each trial's share of the best speed on its problem, and 0 for a failure."""

    problems: list[Problem]
    problem: Indices
    speed: NDArray[np.float64]
    params: dict[str, Axis]
    fields: dict[str, Axis]

    @property
    def varied(self) -> list[str]:
        return [name for name, axis in self.params.items() if len(axis.values) > 1]


def make_sample(trials: Sequence[Trial]) -> Sample:
    problems, problem = numbered([trial.problem for trial in trials])
    configs, config = numbered([trial.config for trial in trials])
    time_ms = np.array([trial.time_ms or np.inf for trial in trials])
    best_ms = np.full(len(problems), np.finfo(float).max)
    np.minimum.at(best_ms, problem, time_ms)
    return Sample(
        problems, problem, best_ms[problem] / time_ms, _axes(configs, config), _axes(problems, problem)
    )


def numbered(points: list[Point]) -> tuple[list[Point], Indices]:
    places: dict[Point, int] = {}
    codes = np.array([places.setdefault(point, len(places)) for point in points], np.intp)
    return list(places), codes


def _axes(points: list[Point], codes: Indices) -> dict[str, Axis]:
    axes = {}
    for name in points[0] if points else ():
        column = [point[name] for point in points]
        values = sorted(set(column), key=lambda value: (isinstance(value, str), value))
        places = {value: place for place, value in enumerate(values)}
        axes[name] = Axis(values, np.array([places[value] for value in column], np.intp)[codes])
    return axes
