"""One model of speed over all pairs of config and problem.

It models merit: a power of a pair's speed as a share of its problem's best so far. For one problem that is
the square root, which spends less on the slow end than a logarithm would and still sees the slopes there. In
a workload most kernels also run on problems that they do not suit, and the square keeps those cliffs from
hiding the peaks beside them.

The weights of the features are fitted once for all problems. Each problem is then predicted from the trials
that bear most on it, so the cost of a prediction does not grow with the study.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from dse.search.encoding import Encoder, Features, Indices
from dse.search.gaussian import Array, Evidence, Metric, Posterior, Running, correlation
from dse.search.history import History
from dse.search.priors import Prior
from dse.space.configs import Rows

MOST_TRIALS = 256  # that one prediction or one fit reads
REFIT_GROWTH = 1.35  # the weights are fitted again when the trials have grown by this factor
FLOOR_QUANTILE = 0.1  # failures and the slowest trials all count as this slow, which keeps cliffs low
POWER_ALONE, POWER_SHARED = 0.5, 2.0  # for one problem, and for several
TEAMS = 8  # how many groups of problems get their own selection of trials
PRIOR_WEIGHT = 0.3  # of the priors' merits, as features
PRIOR_SLOPE = 0.5  # the merit here that is expected for each unit of it there
PRIOR_VARIANCE = 1.0  # of that slope
BORROW = 1.2  # how far the priors' fitted weights replace the expected ones


@dataclass(frozen=True)
class Warp:
    """A power of the speed, scaled so that the best has a merit of 1 and 2% less speed costs 0.01 there."""

    power: float

    def merit(self, speeds: Array) -> Array:
        merits: Array = 1 + (speeds**self.power - 1) / (2 * self.power)
        return merits

    def speed(self, merits: Array) -> Array:
        speeds: Array = np.maximum(1 + 2 * self.power * (merits - 1), 0.01**self.power) ** (1 / self.power)
        return speeds


@dataclass(frozen=True)
class Forecast:
    """Merits, with a row for each config and a column per problem."""

    mean: Array
    deviation: Array
    best: Array  # for each problem, without the luck of a noisy sample
    running: Running | None  # of the last problem's wanted configs
    warp: Warp

    def speeds(self, deviations: float = 0.0) -> Array:
        """As shares of the best so far, this many standard deviations above what is expected."""
        return self.warp.speed(self.mean + deviations * self.deviation)

    def improvement(self, over: Array) -> Array:
        return expected_excess(self.mean, self.deviation, over)


def expected_excess(mean: Array, deviation: Array, over: Array | float) -> Array:
    score = np.maximum((mean - over) / deviation, -12)
    excess: Array = deviation * (score * ndtr(score) + np.exp(score * score * -0.5) * 0.3989423)
    return np.maximum(excess, 0)


class Surrogate:
    def __init__(self, history: History, priors: list[Prior], rng: np.random.Generator) -> None:
        self.history, self.priors, self.rng = history, priors, rng
        self.encoder: Encoder = history.encoder
        count = len(self.encoder.weights)
        groups = np.array([*self.encoder.groups, *range(count, count + len(priors))], int)
        weights = [*self.encoder.weights, *(PRIOR_WEIGHT / len(priors) for _ in priors)]
        self.metric = Metric(groups, np.array(weights))
        if priors:
            # Which parameters matter carries over between devices even where their best values do not.
            shifts = np.mean([(prior.metric.logs - prior.metric.expected)[:-1] for prior in priors], axis=0)
            self.metric.expected[: len(shifts)] += BORROW * shifts
            self.metric.logs = self.metric.expected.copy()
        self._context = np.zeros((0, len(groups) - len(self.encoder.places)), np.float32)
        self._lots = np.zeros(0)
        self._fitted = 0
        self.warp = Warp(POWER_ALONE if len(self.encoder.problems) == 1 else POWER_SHARED)
        self._most = MOST_TRIALS if len(self.encoder.problems) <= 100 else MOST_TRIALS // 2

    def forecast(self, rows: Rows, wanted: Array) -> Forecast:
        """Predicts the pairs that are `wanted`; the others get a merit of 0."""
        self._catch_up()
        features = self.encoder.of_configs(rows)
        mean, deviation = np.zeros(wanted.shape, np.float32), np.full(wanted.shape, 1e-6, np.float32)
        best, likeness = np.ones(wanted.shape[1], np.float32), self.problem_likeness()
        problems, places = np.nonzero(wanted.T)
        contexts = self._context_of(rows[places], features[places], problems)
        starts = np.searchsorted(problems, np.arange(wanted.shape[1] + 1))
        running = None
        for team in self._teams(likeness, np.flatnonzero(wanted.any(axis=0))):
            trials = self._bearing_on(team, likeness[team].mean(axis=0))
            evidence = self._evidence(trials)
            posterior = Posterior(self.metric, evidence)
            smoothed = posterior.smoothed + self._trend(evidence.features)
            for problem in team.tolist():
                span = slice(starts[problem], starts[problem + 1])
                own, context = places[span], contexts[span]
                is_own = self.history.problems[trials] == problem
                running = posterior.predict(
                    self.metric.scale(np.hstack([features[own], context])),
                    self._trend(context),
                    self._terms(context, np.ones(len(own), bool), problem),
                    self._terms(evidence.features, is_own, problem),
                )
                mean[own, problem], deviation[own, problem] = running.mean, running.deviation
                best[problem] = smoothed.max(where=is_own, initial=0)
        return Forecast(mean, deviation, best, running, self.warp)

    def merit(self, speeds: Array) -> Array:
        return self.warp.merit(np.maximum(speeds, self.floor))

    def config_points(self, rows: Rows) -> Array:
        """Coordinates between which `correlation` tells how alike configs are."""
        return self.metric.scale(self.encoder.of_configs(rows))

    def problem_likeness(self) -> Array:
        points = self.metric.scale(self.encoder.of_problems, len(self.encoder.places))
        return correlation(points, points)

    def _catch_up(self) -> None:
        history, new = self.history, slice(len(self._lots), None)
        rows = history.rows[history.configs[new]]
        context = self._context_of(rows, self.encoder.of_configs(rows), history.problems[new])
        self._context = np.vstack([self._context, context])
        self._lots = np.append(self._lots, self.rng.random(len(rows)))
        counts = np.bincount(history.problems, minlength=len(history.best_ms))
        # The fewer trials a problem has, the less its best so far says about its scale.
        self._offsets = ((len(counts) > 1) * (0.02 + 2 / np.maximum(counts, 1) ** 2)).astype(np.float32)
        passed = np.sort(history.speeds[history.speeds > 0])
        self.floor = passed[int(FLOOR_QUANTILE * len(passed))] if len(passed) > 3 else 0.0
        if len(history) >= self._fitted * REFIT_GROWTH:
            self._fitted = len(history)
            self.metric.fit(self._evidence(self._for_fitting()))

    def _context_of(self, rows: Rows, features: Features, problems: Indices) -> Features:
        """The columns that depend on the problem, with each prior's expected merit at the end."""
        hints = np.zeros((len(rows), len(self.priors)), np.float32)
        for problem in np.unique(problems).tolist() if self.priors else ():
            own = problems == problem
            hints[own] = np.transpose([prior.merits(features[own], problem) for prior in self.priors]) - 0.7
        return np.hstack([self.encoder.of_pairs(rows, problems), hints])

    def _hints(self, features: Features) -> Array:
        """Each prior's slope is learnt, and may come out negative."""
        count = len(self.priors)
        scale: float = (PRIOR_VARIANCE / max(count, 1)) ** 0.5
        return features[:, features.shape[1] - count :] * scale

    def _terms(self, features: Features, is_own: Array, problem: int) -> Array:
        """The columns of the linear part: the priors' merits, and the problem's own offset."""
        offsets = is_own[:, None] * self._offsets[problem] ** 0.5
        return np.hstack([self._hints(features), offsets], dtype=np.float32)

    def _trend(self, features: Features) -> Array | float:
        return PRIOR_SLOPE * features[:, -len(self.priors) :].mean(axis=1) if self.priors else 0.0

    def _evidence(self, trials: Indices) -> Evidence:
        history = self.history
        configs = self.encoder.of_configs(history.rows[history.configs[trials]])
        features, problems = np.hstack([configs, self._context[trials]]), history.problems[trials]
        values = self.merit(history.speeds[trials]) - self._trend(features)
        shared: Array | float = 0.0
        if len(self._offsets) > 1:
            shared = (problems[:, None] == problems) * self._offsets[problems]
        if self.priors:
            hints = self._hints(features).astype(np.float64)
            shared = shared + hints @ hints.T
        return Evidence(features, values, shared)

    def _teams(self, likeness: Array, problems: Indices) -> Iterator[Indices]:
        """Groups of like problems that are predicted from the same trials."""
        size = len(problems) if len(self.history) <= self._most else 1 + len(problems) // TEAMS
        problems = self.rng.permutation(problems)
        while len(problems):
            problems = problems[np.argsort(-likeness[problems[0], problems], kind="stable")]
            yield problems[:size]
            problems = problems[size:]

    def _for_fitting(self) -> Indices:
        """Whole configs are drawn, fast ones more often, since only they show how problems differ."""
        history = self.history
        if len(history) <= MOST_TRIALS:
            return np.arange(len(history))
        lots = self.rng.random(len(history.rows))[history.configs] + self.rng.random(len(history))
        return np.argsort(lots - history.speeds)[:MOST_TRIALS]

    def _bearing_on(self, team: Indices, likeness: Array) -> Indices:
        """Trials on like problems and of fast configs; a config's second and later trials count for less."""
        history = self.history
        if len(history) <= self._most:
            return np.arange(len(history))
        closeness = (likeness + 0.1 * np.isin(np.arange(len(likeness)), team))[history.problems]
        closest = np.zeros(len(history.rows))
        np.maximum.at(closest, history.configs, closeness)
        worth = (
            closeness
            * (history.speeds + self._lots + 1)
            * np.where(closeness < closest[history.configs], 0.6, 1)
        )
        for problem in team:
            own = np.flatnonzero(history.problems == problem)
            worth[own[np.argsort(history.times[own])[: 1 + 16 // len(team)]]] = np.inf
        return np.argpartition(-worth, self._most)[: self._most]
