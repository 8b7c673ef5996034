import numpy as np

from dse.report.parameters import importances
from dse.report.sample import make_sample
from dse.space.records import OK, Point, Trial


def ranked(rows, times_ms):
    trials = [
        Trial(Point(), Point(zip("abc", row, strict=True)), OK, time_ms)
        for row, time_ms in zip(rows.tolist(), times_ms.tolist(), strict=True)
    ]
    return {parameter.name: parameter.importance for parameter in importances(make_sample(trials)).parameters}


def test_a_parameter_that_only_moves_with_another_gets_no_credit():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 8, (600, 3))
    rows[:500, 0] = rows[:500, 1]
    assert ranked(rows, np.exp(0.2 * rows[:, 1] + rng.normal(0, 0.05, 600)))["b"] > 0.95


def test_two_parameters_that_matter_only_together_are_found():
    rows = np.random.default_rng(0).integers(0, 4, (400, 3))
    found = ranked(rows, 1.0 + abs(rows[:, 0] - rows[:, 2]))
    assert min(found["a"], found["c"]) > 0.4


def test_noise_is_not_ranked():
    rng = np.random.default_rng(0)
    assert set(ranked(rng.integers(0, 8, (200, 3)), rng.uniform(1, 2, 200)).values()) == {None}
