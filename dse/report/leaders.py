"""What trials alone say about winners, where no receipt has timed them again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dse.receipt.parts import CurvePoint, KernelEntry, ProblemEntry
from dse.report.builds import Builds
from dse.report.sample import Indices, numbered
from dse.search.choice import choice_curve
from dse.space.records import CRASH, WRONG, Kernel, Problem, Trial

ALL_ROUNDERS, SPECIALISTS = 200, 3  # the kernels that libraries are made from: in all, and for each problem


@dataclass(frozen=True)
class Leaders:
    problems: list[ProblemEntry]
    unserved: list[Problem]
    kernels: list[KernelEntry]
    curve: list[CurvePoint]


def leaders(space: str, trials: Sequence[Trial], builds: Builds) -> Leaders:
    """As in a study, a kernel that was wrong or crashed on any problem wins on none."""
    problems, problem = numbered([trial.problem for trial in trials])
    time_ms = np.array([trial.time_ms or np.inf for trial in trials])
    time_ms[np.isin(builds.kernel, builds.kernel[[t.status in (WRONG, CRASH) for t in trials]])] = np.inf
    order = np.lexsort((time_ms, problem))
    order = order[np.isfinite(time_ms[order])]
    firsts = np.searchsorted(problem[order], problem[order])
    ranks = np.arange(len(order)) - firsts
    winners = {trials[index].problem: index for index in order[ranks == 0].tolist()}
    kernels = dict.fromkeys(builds.kernel[list(winners.values())].tolist())
    names = {kernel: f"kernel_{number}" for number, kernel in enumerate(kernels, start=1)}
    merits = np.bincount(builds.kernel[order], time_ms[order[firsts]] / time_ms[order])
    listed = np.union1d(np.argsort(-merits)[:ALL_ROUNDERS], builds.kernel[order[ranks < SPECIALISTS]])
    return Leaders(
        [
            ProblemEntry(
                problem=dict(one),
                weight=1,
                kernel=names[builds.kernel[index]],
                time_ms=float(time_ms[index]),
                samples=trials[index].samples,
            )
            for one, index in winners.items()
        ],
        [one for one in problems if one not in winners],
        [
            KernelEntry(
                name=name,
                space=space,
                traits=dict(builds.kernels[kernel].traits),
                config=dict(builds.kernels[kernel].config),
                compile_ms=float(builds.compile_ms[kernel]),
                resources={"binary_bytes": size} if (size := int(builds.binary_bytes[kernel])) else {},
            )
            for kernel, name in names.items()
        ],
        _curve(trials, builds, order[np.isin(builds.kernel[order], listed)]) if winners else [],
    )


def _curve(trials: Sequence[Trial], builds: Builds, among: Indices) -> list[CurvePoint]:
    times: dict[Problem, dict[Kernel, float]] = {}
    for index, kernel in zip(among.tolist(), builds.kernel[among].tolist(), strict=True):
        times.setdefault(trials[index].problem, {})[builds.kernels[kernel]] = trials[index].time_ms or 0.0
    places = {builds.kernels[kernel]: kernel for kernel in np.unique(builds.kernel[among]).tolist()}
    curve = []
    for choice in choice_curve(times, {}, "relative", []):
        chosen = [places[kernel] for kernel in choice.kernels]
        curve.append(
            CurvePoint(
                kernels=len(chosen),
                loss=round(choice.loss, 4),
                compile_ms=round(float(builds.compile_ms[chosen].sum()), 1),
                binary_bytes=int(builds.binary_bytes[chosen].sum()) or None,
            )
        )
    return curve
