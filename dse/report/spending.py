"""Where a study's time went, and how soon it found what it found."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from dse.report.builds import Builds
from dse.space.records import OK, Problem, Trial, Value

COSTLIEST = 3
PROGRESS_POINTS = 400


class Expense(Struct, frozen=True):
    """`count` is of kernels for compiling, and otherwise of trials."""

    activity: str
    count: int
    time_ms: float


class Spending(Struct, frozen=True):
    """`progress` pairs a number of trials with the best speed by then, as a share of the final best."""

    expenses: list[Expense]
    costliest: list[tuple[dict[str, Value], float]]
    progress: list[tuple[int, float]]


def spending(trials: Sequence[Trial], builds: Builds) -> Spending:
    run_ms: defaultdict[str, float] = defaultdict(float)
    by_problem: defaultdict[Problem, float] = defaultdict(float)
    for trial in trials:
        run_ms[trial.status] += trial.run_ms
        by_problem[trial.problem] += trial.run_ms
    counts = Counter(trial.status for trial in trials)
    useful = np.bincount(builds.kernel, [trial.status == OK for trial in trials]) > 0
    expenses = [
        *(
            Expense(activity, int(kept.sum()), float(builds.compile_ms[kept].sum()))
            for activity, kept in (("compiling", useful), ("compiling kernels that never passed", ~useful))
        ),
        *(
            Expense("checking and timing" if status == OK else f"failing: {status}", counts[status], time_ms)
            for status, time_ms in run_ms.items()
        ),
    ]
    costliest = sorted(by_problem.items(), key=lambda item: -item[1])[:COSTLIEST]
    return Spending(
        sorted((expense for expense in expenses if expense.time_ms >= 1), key=lambda e: -e.time_ms),
        [(dict(problem), time_ms) for problem, time_ms in costliest if time_ms and len(by_problem) > 1],
        _progress(trials),
    )


def _progress(trials: Sequence[Trial]) -> list[tuple[int, float]]:
    """By geometric mean, from the trial with which every problem that is ever solved has a time."""
    solved = len({trial.problem for trial in trials if trial.time_ms})
    best: dict[Problem, float] = {}
    steps, log_sum = [], 0.0
    for number, trial in enumerate(trials, start=1):
        if trial.time_ms and trial.time_ms < best.get(trial.problem, math.inf):
            log_sum += math.log(trial.time_ms / best.get(trial.problem, 1.0))
            best[trial.problem] = trial.time_ms
            if len(best) == solved:
                steps.append((number, log_sum))
    thinned = steps[:-1][:: 1 + len(steps) // PROGRESS_POINTS] + steps[-1:]
    return [(number, round(math.exp((log_sum - then) / solved), 4)) for number, then in thinned]
