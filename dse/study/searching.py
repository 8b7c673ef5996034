"""The search loop: ask, build, measure, tell."""

import math
import time
from collections import deque
from statistics import median

from dse.backends.worker import Interrupted
from dse.search.base import Search
from dse.search.costs import ASSUMED_RUN_MS
from dse.space.records import Kernel, Problem
from dse.study.events import Activity
from dse.study.lab import Lab
from dse.study.reserve import Reserve

BATCH_LIMIT = 2000
BACKLOG = 400  # with this many pairs waiting for each device, more builds would be chosen blindly
SLICE_S = 0.1  # of timing, between looks at the compilers
GLANCE_S = 0.01  # of waiting for the compilers, while trials are in flight too
RECENT = 33  # builds and trials from which their usual times are taken
LEAST_ATTEMPTS = 10  # on a problem with no passed trial, even past a time budget


class Searching:
    """On a CPU, building and timing take turns, since they share cores. Elsewhere they overlap."""

    def __init__(self, lab: Lab, search: Search, finals_share: float = 0.25) -> None:
        self._lab, self._search = lab, search
        self._reserve = Reserve(lab, lab.plan.options.seconds or math.inf, finals_share)
        self._waiting: dict[Kernel, list[Problem]] = {}
        self._ready: deque[tuple[Kernel, Problem]] = deque()
        self._overlap = lab.backend.builds_overlap_timing
        self._budgeted = lab.plan.options.trials is not None or lab.plan.options.seconds is not None
        self._verdict: str | None = None
        self._looked_at = -math.inf
        self._search_s = 0.0
        self._builds_ms: deque[float] = deque(maxlen=RECENT)
        self._runs_ms: deque[float] = deque(maxlen=RECENT)

    def run(self) -> str:
        """Why it stopped."""
        lab = self._lab
        lab.runner.interrupted = lambda: self._halt() is not None
        try:
            while not (reason := self._halt()):
                self._ask()
                if not self._waiting and not self._queued():
                    return self._verdict or (
                        "the trial budget is spent" if lab.trials_left <= 0 else "no config is left"
                    )
                self._collect()
                self._measure()
        except Interrupted:
            reason = self._halt()
        finally:
            lab.runner.interrupted = bool
            lab.abandon()
            lab.builder.stop()
        return reason or "interrupted"

    def _halt(self) -> str | None:
        lab = self._lab
        if lab.interrupted:
            return "interrupted"
        if self._progress() < 1:
            return None
        bare = any(p not in lab.best_ms and lab.attempts[p] < LEAST_ATTEMPTS for p in lab.task.weights)
        return None if bare else "the time budget is spent"

    def _progress(self) -> float:
        """A time budget includes the finals, so the search leaves them what they are likely to need."""
        lab, seconds = self._lab, self._lab.plan.options.seconds
        if seconds is None:
            return 0.0
        if lab.elapsed_s > self._looked_at + 1:
            self._looked_at, self._search_s = lab.elapsed_s, seconds - self._reserve.seconds()
        return lab.elapsed_s / self._search_s

    def _queued(self) -> int:
        """The pairs that are built, and not yet told."""
        return len(self._ready) + len(self._lab.flying)

    def _builds_wanted(self) -> int | None:
        """How many new kernels to ask for; None if it is not yet time to ask."""
        lab, builder, width = self._lab, self._lab.builder, self._lab.stations.width
        builder.jobs = lab.plan.site.build_jobs if lab.plan.site else builder.jobs
        if self._overlap:
            lead = self._lead(width)
            builds = max(0, min(2 * builder.jobs, width + lead - self._queued()) - len(builder.pending))
            return builds if self._queued() < width or builds > min(builder.jobs, lead) // 2 else None
        if self._queued() or self._waiting:
            return None
        if not lab.space.kernel.runnable:
            return 1
        # Compilers idle at the end of each batch, so one that learns nothing from it may be large.
        blind = lab.plan.options.sampler in ("exhaustive", "random") and lab.plan.options.seconds is None
        return (8 if blind and lab.best_ms else 2) * max(builder.jobs, width)

    def _lead(self, width: int) -> int:
        """The pairs that keep the stations busy for the time of two builds. More would be chosen blindly."""
        if not self._builds_ms:
            return BACKLOG * width
        trials = 2 * median(self._builds_ms) / median(self._runs_ms or [ASSUMED_RUN_MS])
        return math.ceil(width * min(max(trials, 0.5), BACKLOG))

    def _ask(self) -> None:
        lab, builder = self._lab, self._lab.builder
        if self._verdict or (builds := self._builds_wanted()) is None:
            return
        limit = min(BATCH_LIMIT, lab.trials_left - self._queued() - sum(map(len, self._waiting.values())))
        if limit <= 0 or (not self._budgeted and self._is_finished()):
            return
        for config, problem in self._search.ask(builds, int(limit), min(1.0, self._progress())):
            kernel = lab.space.kernel_for(config, problem)
            if kernel in builder.builds:
                self._ready.append((kernel, problem))
            else:
                self._waiting.setdefault(kernel, []).append(problem)
                builder.submit(kernel)

    def _is_finished(self) -> bool:
        self._verdict = self._search.finished()
        return self._verdict is not None

    def _can_measure(self) -> bool:
        return bool(self._ready) and (self._lab.runner.start() if self._overlap else not self._waiting)

    def _collect(self) -> None:
        lab = self._lab
        lab.emit(Activity("searching", len(self._waiting)))
        wait_s = 0 if self._can_measure() else GLANCE_S if lab.flying and self._waiting else SLICE_S
        if not self._waiting and wait_s:
            self._land(wait_s) if lab.flying else time.sleep(wait_s)  # for the worker to start
        for kernel in lab.builder.collect(wait_s):
            problems, build = self._waiting.pop(kernel), lab.builder.builds[kernel]
            self._builds_ms.append(build.compile_ms)
            if self._search.built(kernel, build):
                self._ready.extend((kernel, problem) for problem in problems)

    def _measure(self) -> None:
        until = time.monotonic() + SLICE_S
        self._land()
        while self._can_measure() and time.monotonic() < until and not self._halt():
            self._lab.begin(*self._ready.popleft())
            if self._lab.flying[-1].done():
                self._land()

    def _land(self, wait_s: float = 0.0) -> None:
        for trial in self._lab.land(wait_s):
            self._search.tell(trial)
            if trial.time_ms and trial.run_ms:
                self._runs_ms.append(trial.run_ms)
                self._reserve.hear(trial)
