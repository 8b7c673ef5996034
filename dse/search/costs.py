"""What a build and a trial cost, in whatever the budget counts."""

import numpy as np

from dse.search.base import Task
from dse.search.gaussian import Array
from dse.space.records import Build, Trial

ASSUMED_RUN_MS = 3.0  # a recorded table does not say
ASSUMED_BUILD_MS = 500.0
BUILD_IN_TRIALS = 0.25  # a budget of trials does not count builds, but the user still waits for them


class Costs:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._run_ms = dict.fromkeys(task.weights, 0.0)
        self._build_ms, self._builds = 0.0, 0

    def built(self, build: Build) -> None:
        if build.compile_ms > 0:
            self._build_ms += build.compile_ms
            self._builds += 1

    def tell(self, trial: Trial) -> None:
        if trial.run_ms > 0 and trial.time_ms:
            earlier = self._run_ms[trial.problem] or trial.run_ms
            self._run_ms[trial.problem] = 0.7 * earlier + 0.3 * trial.run_ms

    @property
    def build(self) -> float:
        if self.task.trials is not None:
            return BUILD_IN_TRIALS
        return (self._build_ms / self._builds if self._builds else ASSUMED_BUILD_MS) / self.task.build_jobs

    @property
    def runs(self) -> Array:
        """For each problem."""
        if self.task.trials is not None:
            return np.ones(len(self._run_ms), np.float32)
        return np.array([run_ms or ASSUMED_RUN_MS for run_ms in self._run_ms.values()], np.float32)
