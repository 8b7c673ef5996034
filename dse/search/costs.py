"""What a build and a trial cost, in whatever the budget counts."""

import math

import numpy as np

from dse.search.encoding import Encoder
from dse.search.gaussian import Array
from dse.space.configs import Rows
from dse.space.records import Build, Trial

ASSUMED_RUN_MS = 3.0  # a recorded table does not say
ASSUMED_BUILD_MS = 500.0
BUILD_IN_TRIALS = 0.25  # a budget of trials does not count builds, but the user still waits for them


class Costs:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.task = encoder, encoder.task
        # A ridge regression of the logarithm of the compile time; the last column is the constant.
        self._squares = np.eye(len(encoder.places) + 1)
        self._moments = np.zeros(len(self._squares))
        self._run_ms = dict.fromkeys(self.task.weights, 0.0)
        self._build_ms, self._builds = 0.0, 0

    def built(self, build: Build, row: Rows | None) -> None:
        if build.compile_ms > 0:
            if row is not None:
                features = np.append(self.encoder.of_configs(row[None])[0], 10.0)
                self._squares += np.outer(features, features)
                self._moments += features * math.log(build.compile_ms)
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

    def dearness(self, rows: Rows) -> Array:
        """Each config's expected compile time, against a usual one's."""
        if self.task.trials is not None:
            return np.ones(len(rows), np.float32)
        logs = self.encoder.of_configs(rows) @ np.linalg.solve(self._squares, self._moments)[:-1]
        dearness: Array = np.exp(logs.clip(-2, 2), dtype=np.float32)
        return dearness

    @property
    def runs(self) -> Array:
        """For each problem."""
        if self.task.trials is not None:
            return np.ones(len(self._run_ms), np.float32)
        return np.array([run_ms or ASSUMED_RUN_MS for run_ms in self._run_ms.values()], np.float32)
