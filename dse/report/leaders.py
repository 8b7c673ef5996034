"""What trials alone say about winners, where no receipt has timed them again."""

from collections.abc import Sequence
from dataclasses import dataclass

from dse.receipt.parts import CurvePoint, KernelEntry, ProblemEntry
from dse.search.choice import choice_curve
from dse.space.records import CRASH, WRONG, Kernel, Problem, Trial


@dataclass(frozen=True)
class Leaders:
    problems: list[ProblemEntry]
    unserved: list[Problem]
    kernels: list[KernelEntry]
    curve: list[CurvePoint]


def leaders(space: str, trials: Sequence[Trial], kernels: Sequence[Kernel]) -> Leaders:
    """`kernels` has each trial's. As in a study, one that was wrong or crashed anywhere wins nowhere."""
    pairs = list(zip(trials, kernels, strict=True))
    barred = {kernel for trial, kernel in pairs if trial.status in (WRONG, CRASH)}
    passed: dict[Problem, dict[Kernel, Trial]] = {trial.problem: {} for trial in trials}
    builds: dict[Kernel, Trial] = {}
    for trial, kernel in pairs:
        if trial.time_ms and kernel not in barred:
            passed[trial.problem][kernel] = trial
        if trial.compile_ms >= builds.get(kernel, trial).compile_ms:
            builds[kernel] = trial
    times = {p: {k: trial.time_ms or 0.0 for k, trial in own.items()} for p, own in passed.items() if own}
    winners = {problem: min(own, key=own.__getitem__) for problem, own in times.items()}
    names = {kernel: f"kernel_{n}" for n, kernel in enumerate(dict.fromkeys(winners.values()), start=1)}
    return Leaders(
        [
            ProblemEntry(
                problem=dict(p), weight=1, kernel=names[k], time_ms=times[p][k], samples=passed[p][k].samples
            )
            for p, k in winners.items()
        ],
        [problem for problem in passed if problem not in times],
        [
            KernelEntry(
                name=name,
                space=space,
                traits=dict(kernel.traits),
                config=dict(kernel.config),
                compile_ms=builds[kernel].compile_ms,
                resources=builds[kernel].resources,
            )
            for kernel, name in names.items()
        ],
        [
            CurvePoint(
                kernels=len(choice.kernels),
                loss=round(choice.loss, 4),
                compile_ms=round(sum(builds[kernel].compile_ms for kernel in choice.kernels), 1),
                binary_bytes=int(sum(builds[k].resources.get("binary_bytes", 0) for k in choice.kernels))
                or None,
            )
            for choice in (choice_curve(times, {}, "relative", []) if times else [])
        ],
    )
