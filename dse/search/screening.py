"""Rules a kernel out by its compiler's report, once like reports have only ever led to waste."""

import math

from dse.space.records import OK, OUT_OF_RESOURCES, Build, Kernel, Problem, Trial

WITNESSES = 3  # how many wasted kernels it takes
# A kernel is waste below this share of the best speed. Many registers or much shared memory also mark the
# large tiles that often win, so there only a failure to launch counts.
WASTE_BELOW = {"spills": 0.5, "registers": 1e-9, "shared_bytes": 1e-9}


class Screen:
    def __init__(self) -> None:
        self._reports: dict[Kernel, dict[str, float]] = {}
        self._trials: dict[Kernel, list[Trial]] = {}
        self._best_ms: dict[Problem, float] = {}
        self._speeds: dict[Kernel, float] = {}
        self._limits: dict[str, float] = {}
        self._judged = 0

    def built(self, kernel: Kernel, build: Build) -> None:
        if build.resources and build.status == OK:
            self._reports[kernel] = build.resources

    def tell(self, kernel: Kernel, trial: Trial) -> None:
        if trial.resources:
            self._reports.setdefault(kernel, trial.resources)
        if trial.time_ms:
            self._best_ms[trial.problem] = min(trial.time_ms, self._best_ms.get(trial.problem, math.inf))
        if trial.status in (OK, OUT_OF_RESOURCES) and kernel in self._reports:
            self._trials.setdefault(kernel, []).append(trial)

    def rules_out(self, build: Build) -> bool:
        if len(self._trials) > self._judged * 1.05:
            self._judged = len(self._trials)
            # Against the best of now: a problem's first trial was its best, however slow.
            self._speeds = {
                kernel: max((self._best_ms[t.problem] / t.time_ms for t in trials if t.time_ms), default=0.0)
                for kernel, trials in self._trials.items()
            }
            self._limits = {name: self._limit(name, below) for name, below in WASTE_BELOW.items()}
        return any(build.resources.get(name, 0) >= limit for name, limit in self._limits.items())

    def _limit(self, name: str, below: float) -> float:
        """The amount that `WITNESSES` wasted kernels did not exceed, all past any that was worth its run."""
        amounts = [(self._reports[kernel].get(name, 0), speed) for kernel, speed in self._speeds.items()]
        good = max((amount for amount, speed in amounts if speed >= below), default=float("inf"))
        wasted = sorted(amount for amount, _ in amounts if amount > good)
        return wasted[WITNESSES - 1] if len(wasted) >= WITNESSES else float("inf")
