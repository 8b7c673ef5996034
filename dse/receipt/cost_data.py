"""The trials of one set of traits, as the matrix that costs are fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dse.space.operators import truth
from dse.space.records import Config, Problem, Trial, Value
from dse.space.space import Space

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

FAILURE_SLOWDOWN = 10.0  # a failure counts as this many times the problem's best time
WITNESS_TRIALS = 6  # a kernel that was not chosen needs this many to say anything about sizes
WITNESSES = 32


@dataclass(frozen=True)
class Timings:
    """A row for each config and a column for each problem.

    The first `chosen` rows are the receipt's kernels. The others are witnesses: well-measured kernels that
    show how times depend on sizes and which parameters go with erratic times.
    """

    configs: Sequence[Config]
    chosen: int
    problems: Sequence[Problem]
    sizes: Mapping[str, Array]
    times_ms: Array  # NaN where there is no trial
    best_ms: Array  # of all kernels tried, for each problem
    allowed: Mask  # by the constraints
    scope: Mapping[str, Any]  # in which an expression gives a matrix of this shape


def gather(
    space: Space, fixed: Mapping[str, Value], chosen: Sequence[Config], trials: Sequence[Trial]
) -> Timings:
    """`fixed` has the traits and device facts. Problems on which nothing passed are left out."""
    best: dict[Problem, float] = {}
    measured: dict[Config, dict[Problem, float | None]] = {config: {} for config in chosen}
    for trial in trials:
        measured.setdefault(trial.config, {})[trial.problem] = trial.time_ms
    for times in measured.values():
        for problem, time_ms in times.items():
            if time_ms and time_ms < best.get(problem, np.inf):
                best[problem] = time_ms
    problems = sorted(best, key=lambda problem: [problem[name] for name in space.sizes])
    configs = [*chosen, *_witnesses(space, dict(list(measured.items())[len(chosen) :]))]
    places = {problem: place for place, problem in enumerate(problems)}
    times_ms = np.full((len(configs), len(problems)), np.nan)
    for row, config in enumerate(configs):
        for problem, time_ms in measured[config].items():
            if problem in places and (time_ms or row < len(chosen)):
                times_ms[row, places[problem]] = time_ms or FAILURE_SLOWDOWN * best[problem]
    sizes = {name: np.array([problem[name] for problem in problems], float) for name in space.sizes}
    scope = {**fixed, **make_scope(space, configs, problems)}
    allowed = admitted(space, scope, times_ms.shape)
    best_ms = np.array([best[problem] for problem in problems])
    return Timings(configs, len(chosen), problems, sizes, times_ms, best_ms, allowed, scope)


def make_scope(space: Space, configs: Sequence[Config], problems: Sequence[Problem]) -> dict[str, Any]:
    """Parameters down the rows and sizes along the columns."""
    scope: dict[str, Any] = {}
    for name in space.params:
        values = [config[name] for config in configs]
        is_mixed = len({isinstance(value, str) for value in values}) > 1
        scope[name] = np.array(values, object if is_mixed else None)[:, None]
    for name in space.sizes:
        scope[name] = np.array([[problem[name] for problem in problems]], np.int64)
    return scope


def admitted(space: Space, scope: Mapping[str, Any], shape: tuple[int, ...]) -> Mask:
    allowed = np.ones(shape, bool)
    for constraint in space.constraints if allowed.size else ():
        allowed &= truth(constraint.evaluate(scope))
    return allowed


def _witnesses(space: Space, measured: Mapping[Config, Mapping[Problem, float | None]]) -> list[Config]:
    counts = {
        config: count
        for config, times in measured.items()
        if (count := sum(map(bool, times.values()))) >= WITNESS_TRIALS
        and config.keys() == space.params.keys()
    }
    return sorted(counts, key=lambda config: (-counts[config], sorted(map(str, config.items()))))[:WITNESSES]


def describe_configs(configs: Sequence[Config]) -> Array:
    """A centred column for each parameter that varies, spanning about 1; one for each value of a word."""
    columns = [np.zeros(len(configs))]
    for name in sorted(configs[0]):
        values = [config[name] for config in configs]
        distinct = list(dict.fromkeys(values))
        if any(isinstance(value, str) for value in distinct):
            columns += [np.array([value == other for value in values]) * 0.7 for other in distinct]
        elif len(distinct) > 1:
            ranks = np.unique(np.array(values, float), return_inverse=True)[1]
            columns.append(ranks / ranks.max())
    described = np.stack(columns, axis=1)
    return np.asarray(described - described.mean(axis=0))
