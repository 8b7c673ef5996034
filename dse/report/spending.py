"""Where a study's time went, and how soon it found what it found."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from dse.space.records import OK, Kernel, Problem, Trial, Value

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


def spending(trials: Sequence[Trial], kernels: Sequence[Kernel]) -> Spending:
    """`kernels` has each trial's. One build serves many trials, and counts once."""
    compile_ms: defaultdict[Kernel, float] = defaultdict(float)
    run_ms: defaultdict[str, float] = defaultdict(float)
    by_problem: defaultdict[Problem, float] = defaultdict(float)
    useful = set()
    for trial, kernel in zip(trials, kernels, strict=True):
        compile_ms[kernel] = max(compile_ms[kernel], trial.compile_ms)
        run_ms[trial.status] += trial.run_ms
        by_problem[trial.problem] += trial.run_ms
        if trial.status == OK:
            useful.add(kernel)
    counts, wasted = Counter(trial.status for trial in trials), compile_ms.keys() - useful
    expenses = [
        Expense("compiling", len(useful), math.fsum(compile_ms[kernel] for kernel in useful)),
        Expense(
            "compiling kernels that never passed", len(wasted), math.fsum(map(compile_ms.__getitem__, wasted))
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
