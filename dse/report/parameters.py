"""Which parameters matter, and what each value or pair of values can reach."""

import numpy as np
from msgspec import Struct

from dse.report.sample import Indices, Sample
from dse.report.trees import binned, fit, predict
from dse.space.errors import InputError, suggestion
from dse.space.records import Value

FEWEST_TRIALS = 20
MOST_TRIALS = 8000  # more would cost time and not change the order
FOLDS = 5
LEAST_EXPLAINED = 0.25


class Reach(Struct, frozen=True):
    """The best trial that has some values, as a share of its problem's best speed.

    Over several problems it is the geometric mean of those on which one passed. It is null if none did.
    """

    speed: float | None
    trials: int
    problems: int


class Parameter(Struct, frozen=True):
    name: str
    importance: float | None
    values: list[Value]
    reaches: list[Reach]


class Importances(Struct, frozen=True):
    """`explained` is the model's R² on held-out trials. Where it is too low, there are no importances."""

    trials: int
    problems: int
    explained: float | None
    parameters: list[Parameter]
    constant: dict[str, Value]


class HeatCell(Struct, frozen=True):
    row: Value
    column: Value
    reach: Reach


class HeatMap(Struct, frozen=True):
    """It has a cell for each pair of values that was tried."""

    rows: str
    columns: str
    row_values: list[Value]
    column_values: list[Value]
    cells: list[HeatCell]


def importances(sample: Sample) -> Importances:
    explained, shares = _permutation_shares(sample)
    parameters = [
        Parameter(name, shares.get(name), axis.values, list(_reaches(sample, axis.codes).values()))
        for name, axis in sample.params.items()
        if len(axis.values) > 1
    ]
    parameters.sort(key=lambda p: (-(p.importance or 0), min(reach.speed or 0 for reach in p.reaches)))
    constant = {name: axis.values[0] for name, axis in sample.params.items() if len(axis.values) == 1}
    solved = len(np.unique(sample.problem[sample.speed > 0]))
    return Importances(len(sample.speed), solved, explained, parameters, constant)


def heat_map(sample: Sample, names: list[str]) -> HeatMap:
    if len(names) != 2 or names[0] == names[1]:
        raise InputError(f"--heatmap takes two parameters, such as {','.join(list(sample.params)[:2])}")
    for name in (name for name in names if name not in sample.params):
        raise InputError(f'--heatmap: unknown parameter "{name}"; {suggestion(name, sample.params)}')
    rows, columns = (sample.params[name] for name in names)
    width = len(columns.values)
    cells = [
        HeatCell(rows.values[code // width], columns.values[code % width], reach)
        for code, reach in _reaches(sample, rows.codes * width + columns.codes).items()
    ]
    return HeatMap(names[0], names[1], rows.values, columns.values, cells)


def _reaches(sample: Sample, codes: Indices) -> dict[int, Reach]:
    """For each code, in order. assets/report.js does the same for whichever pair the reader selects."""
    groups, group, trials = np.unique(codes, return_inverse=True, return_counts=True)
    pairs, pair = np.unique(group * len(sample.problems) + sample.problem, return_inverse=True)
    best = np.zeros(len(pairs))
    np.maximum.at(best, pair, sample.speed)
    owners = pairs[best > 0] // len(sample.problems)
    solved = np.bincount(owners, minlength=len(groups))
    speeds = np.exp(np.bincount(owners, np.log(best[best > 0]), len(groups)) / np.maximum(solved, 1))
    return {
        int(code): Reach(round(float(speed), 4) if problems else None, int(count), int(problems))
        for code, speed, count, problems in zip(groups, speeds, trials, solved, strict=True)
    }


def _permutation_shares(sample: Sample) -> tuple[float | None, dict[str, float]]:
    """How much worse boosted trees predict held-out times once a parameter's column is shuffled.

    A search changes many parameters at once, so a plain mean for each value would credit the wrong ones.
    """
    rng, names = np.random.default_rng(0), sample.varied
    passed = np.flatnonzero(sample.speed > 0)
    problem, logs = sample.problem[passed], np.log(sample.speed[passed])
    counts = np.bincount(problem)[problem]
    logs -= np.bincount(problem, logs)[problem] / counts
    kept = rng.permutation(np.flatnonzero(counts > 1))[:MOST_TRIALS]
    if len(kept) < FEWEST_TRIALS or not names or logs[kept].var() < 1e-12:
        return None, {}
    axes = [*(sample.params[name] for name in names), *sample.fields.values()]
    columns = np.stack([binned(a.codes[passed[kept]], len(a.values)) for a in axes if len(a.values) > 1])
    target, errors, variance = logs[kept], np.zeros(1 + len(names)), 0.0
    for fold in range(min(FOLDS, MOST_TRIALS // len(kept))):
        held = np.arange(len(kept)) % FOLDS == fold
        model = fit(np.ascontiguousarray(columns[:, ~held]), target[~held])
        variance += float(np.square(target[held]).sum())
        for column in range(-1, len(names)):
            shuffled = columns[:, held]
            if column >= 0:
                shuffled[column] = rng.permutation(shuffled[column])
            errors[1 + column] += np.square(predict(model, shuffled) - target[held]).sum()
    explained, rises = round(float(1 - errors[0] / (variance or 1)), 3), np.maximum(errors[1:] - errors[0], 0)
    if explained < LEAST_EXPLAINED or not rises.any():
        return explained, {}
    return explained, dict(zip(names, (rises / rises.sum()).round(4).tolist(), strict=True))
