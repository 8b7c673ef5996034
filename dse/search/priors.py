"""What trials from other devices or workloads suggest about this task's configs."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from dse.search.encoding import Encoder, Features
from dse.search.gaussian import Array, Evidence, Metric, Posterior
from dse.space.configs import Rows
from dse.space.fields import match_value
from dse.space.records import Config, Point, Problem, Trial, Value

MOST_TRIALS = 256  # of one prior, for one problem
MOST_PEAKS = 16
PEAK_RADIUS = 0.25  # the share of the parameters in which two peaks differ


class Prior:
    """One other study, read in this space's terms. Only the parameters that both have are compared."""

    def __init__(self, trials: Sequence[Trial], encoder: Encoder, rng: np.random.Generator) -> None:
        self.encoder, self.rng = encoder, rng
        params = encoder.task.space.params
        names = {name.lower() for config in {trial.config for trial in trials} for name in config}
        self.shared = np.array([name.lower() in names for name in params], bool)
        self._mask = self.shared[encoder.places]
        self._read(trials if self._mask.any() else [])
        groups = np.array(encoder.groups[: len(encoder.places)], int)
        self.metric = Metric(groups, np.array(encoder.weights[: groups.max(initial=-1) + 1]))
        self._posteriors: dict[int, Posterior] = {}
        if self:
            self.nearest = [int(self._distances(problem).argmin()) for problem in encoder.problems]
            self.metric.fit(self._evidence(self.nearest[0]), steps=15)

    def __bool__(self) -> bool:
        return bool(self._speeds.any())

    def winners(self, problem: int, count: int) -> Rows:
        """The fastest configs on the nearest problem. Only the `shared` columns mean anything."""
        own = np.flatnonzero((self._problems == self.nearest[problem]) & (self._speeds > 0))
        return self._rows[own[np.argsort(-self._speeds[own], kind="stable")[:count]]]

    def peaks(self, problem: int) -> Rows:
        """Winners that differ from every faster one listed in several parameters: the top of each hill."""
        rows = self.winners(problem, MOST_TRIALS)
        radius = max(1, PEAK_RADIUS * np.count_nonzero(np.ptp(self._rows, axis=0)))
        peaks: list[Rows] = []
        while len(rows) and len(peaks) < MOST_PEAKS:
            peaks.append(rows[0])
            rows = rows[(rows != rows[0]).sum(axis=1) >= radius]
        return np.array(peaks)

    def merits(self, features: Features, problem: int) -> Array:
        """The expected merit of configs, given as `Encoder.of_configs` encodes them."""
        nearest = self.nearest[problem]
        if nearest not in self._posteriors:
            self._posteriors[nearest] = Posterior(self.metric, self._evidence(nearest))
        return self._posteriors[nearest].mean(self.metric.scale(features * self._mask))

    def _read(self, trials: Sequence[Trial]) -> None:
        params = self.encoder.task.space.params

        @cache
        def index_of(name: str, value: Value | None) -> int | None:
            return None if value is None else _nearest_value(value, params[name])

        @cache
        def row_of(config: Config) -> list[int | None]:
            lowered = {name.lower(): value for name, value in config.items()}
            return [
                index_of(name, config.get(name, lowered.get(name.lower()))) if shared else 0
                for name, shared in zip(params, self.shared, strict=True)
            ]

        trials = [trial for trial in trials if None not in row_of(trial.config)]
        self._sources = list(dict.fromkeys(trial.problem for trial in trials if trial.time_ms))
        places = {problem: place for place, problem in enumerate(self._sources)}
        trials = [trial for trial in trials if trial.problem in places]
        self._rows = np.array([row_of(t.config) for t in trials], np.uint16).reshape(len(trials), len(params))
        self._problems = np.array([places[trial.problem] for trial in trials], np.intp)
        times = np.array([trial.time_ms or math.inf for trial in trials])
        best = np.full(len(places), np.inf)
        np.minimum.at(best, self._problems, times)
        self._speeds = best[self._problems] / times

    def _distances(self, problem: Problem) -> Array:
        """To each of the prior's problems: doublings of a size, and 3 for any other difference."""
        wanted = Point({name.lower(): value for name, value in problem.items()})
        return np.array(
            [
                sum(_gap(value, wanted.get(name.lower(), value)) for name, value in source.items())
                for source in self._sources
            ],
            float,
        )

    def _evidence(self, source: int) -> Evidence:
        """Each config as the nearest problem saw it; of too many, the fastest and a sample of the rest."""
        distances = self._distances(self._sources[source])[self._problems]
        order = np.lexsort((-self._speeds, distances))
        order = order[np.sort(np.unique(self.encoder.keys(self._rows[order]), return_index=True)[1])]
        if len(order) > MOST_TRIALS:
            top, rest = order[: MOST_TRIALS // 2], order[MOST_TRIALS // 2 :]
            lots = distances[rest] + self.rng.random(len(rest))
            order = np.append(top, rest[np.argsort(lots)[: MOST_TRIALS // 2]])
        features = self.encoder.of_configs(self._rows[order]) * self._mask
        return Evidence(features, np.sqrt(self._speeds[order]), np.diag(0.05 * distances[order]))


def _gap(first: Value, second: Value) -> float:
    if isinstance(first, str) or isinstance(second, str):
        return 0.0 if str(first).lower() == str(second).lower() else 3.0
    return abs(math.log2((abs(first) + 1) / (abs(second) + 1)))


def _nearest_value(value: Value, choices: Sequence[Value]) -> int | None:
    """A number that the space lacks stands for the nearest one within a factor of about two."""
    match = match_value(value, choices)
    if match is None:
        match = min(choices, key=lambda choice: _gap(value, choice))
    return choices.index(match) if _gap(value, match) <= 1 or str(value) == str(match) else None
