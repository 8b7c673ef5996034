"""One round of the model search: predict a pool of configs, and decide what to try among them."""

import math
from dataclasses import dataclass, field

import numpy as np

from dse.search import pool as pools
from dse.search.base import Pair
from dse.search.costs import Costs
from dse.search.gaussian import Array
from dse.search.goal import Goal
from dse.search.ledger import Ledger
from dse.search.outlook import Outlook, survey
from dse.search.plan import Demand, Step, plan
from dse.search.pool import Candidates, Pool
from dse.search.pursuit import Pursuit
from dse.search.surrogate import Surrogate
from dse.space.records import Config, Kernel, Trial

SET_FROM = 0.4  # the share of a budget after which a limit on kernels leads the search
FINISH_SHARE = 0.3  # the most of a budget of trials that is kept for measuring the leading set everywhere
OPTIMISM = 1.5
ODD_FADE = 20
ROUND = 1.0
STALE = 5


@dataclass
class Round:
    pairs: list[Pair] = field(default_factory=list)
    spares: list[Pair] = field(default_factory=list)  # of built kernels, for a device that would idle
    promise: float = 1.0  # the share of gain expected from the best config
    unfinished: list[Pair] = field(default_factory=list)  # what the leading kernels still lack


class Rounds:
    def __init__(self, ledger: Ledger, surrogate: Surrogate, candidates: Candidates, costs: Costs) -> None:
        self.ledger, self.surrogate, self.candidates, self.costs = ledger, surrogate, candidates, costs
        self.task, self.history, self.encoder = ledger.task, surrogate.history, surrogate.encoder
        self.promising = self.finalists = self.history.rows[:0]
        self.is_limited = self.task.kernels is not None or self.task.within is not None
        self._keys: dict[Config, int] = {}
        self._pursuit: Pursuit | None = None
        self._pursued: dict[Config, int] = {}
        sample = candidates.draw(4000)
        self._generality = [_generality(configs, sample) for configs in candidates.configs]
        self._needs_fallback = any(len(np.unique(each[each >= 0])) > 1 for each in self._generality)
        if surrogate.priors:
            winners = [p.winners(i, 32) for p in surrogate.priors for i in range(len(self.encoder.problems))]
            self.promising = np.unique(np.vstack(winners), axis=0)[: candidates.size // 2]

    def tell(self, trial: Trial) -> None:
        if self._pursuit:
            speed = self._scale_ms / (trial.time_ms or math.inf) * max(trial.slowdown, 1)
            self._pursuit.hear(self._pursued.pop(trial.config, None), max(speed, self.surrogate.floor))

    def next(self, builds: int, progress: float) -> Round:
        if len(self.encoder.problems) == 1 and not self._needs_fallback:
            return self._pursue(builds)
        outlook = self._survey()
        if outlook is None or not outlook.open.any():
            return Round(promise=0.0)
        gains = outlook.forecast.improvement(outlook.forecast.best)
        promise = float((gains * outlook.open @ outlook.shares).max())
        goal = None
        if len(outlook.shares) > 1 and self.is_limited or self._needs_fallback:
            goal = Goal(self.task, outlook, self._general(outlook.pool))
            gains = np.maximum(gains, goal.fallback_gains()) if self._needs_fallback else gains
        gains = gains * outlook.open * outlook.shares * self._odds(outlook.pool)[:, None]
        self._remember(outlook.pool, gains)
        steps, unfinished = self._steps(outlook, gains, goal, self._demand(builds), progress)
        spares = self._spares(outlook, gains) if len(outlook.shares) > 1 else []
        pairs = [self._pairs(outlook.pool, each) for each in (steps, spares, unfinished)]
        return Round(pairs[0], pairs[1], promise, pairs[2])

    def _pursue(self, builds: int) -> Round:
        if self._pursuit is None or self._pursuit.is_stale:
            outlook, self._pursuit = self._survey(), None
            if outlook is None or outlook.forecast.running is None:
                return Round(promise=0.0)
            odds = self._odds(outlook.pool)
            gains = outlook.forecast.improvement(outlook.forecast.best) * outlook.open
            self._remember(outlook.pool, gains * odds[:, None])
            self._pursuit = Pursuit(outlook, outlook.forecast.running, odds, 1 + len(self.history) // STALE)
            self._scale_ms, self._promise = float(np.nan_to_num(self.history.best_ms[0])), float(gains.max())
            self._pursued.clear()
        pursuit, pairs = self._pursuit, list[Pair]()
        while len(pairs) < builds and (index := pursuit.next(self.ledger.count + len(pairs))) is not None:
            config = self.candidates.configs[0].config(pursuit.pool.rows[pursuit.places[index]].tolist())
            self._pursued[config] = index
            pairs.append(Pair(config, self.encoder.problems[0]))
        return Round(pairs, promise=self._promise)

    def _odds(self, pool: Pool) -> Array:
        """The preference for powers of two, which fades as trials come in."""
        strength = ODD_FADE / (ODD_FADE + len(self.history.rows))
        odds: Array = pools.ODD_VALUE ** (self.candidates.oddness(pool.rows) * strength)
        return odds.astype(np.float32)

    def _remember(self, pool: Pool, gains: Array) -> None:
        order = np.argsort(-(gains.sum(axis=1) + 3 * gains.max(axis=1)))
        self.promising = pool.rows[order[: self.candidates.size // 5]]

    def _demand(self, builds: int) -> Demand:
        """A round costs in proportion to the problems, so with many it plans further ahead."""
        problems, kernels = len(self.encoder.problems), len(self.ledger.started)
        if self.task.trials is None:
            ahead, reuses = (
                max(min(problems // 12, 4), kernels // 25 if problems > 1 else kernels // 200),
                4 * problems,
            )
        else:
            size = max(
                min(problems, (self.task.trials - self.ledger.count) // 8),
                len(self.history) // (40 if problems > 1 else 200),
            )
            size = int(size * ROUND) or 1
            ahead, reuses = size // 3, size * 2 // 3 + 1
        wanted = max(builds, ahead, 1)
        return Demand(wanted, max(reuses, 4 * wanted), kernels, self.costs.build, self.costs.runs)

    def _steps(
        self, outlook: Outlook, gains: Array, goal: Goal | None, demand: Demand, progress: float
    ) -> tuple[list[Step], list[Step]]:
        """The round's steps, and those that the leading kernels lack."""
        if goal is None:
            return plan(outlook, gains, demand), []
        serving, others = goal.finish()
        unfinished = serving + others
        self.finalists = outlook.pool.rows[[place for place, _ in unfinished]]
        trials, first = self.task.trials, list[Step]()
        spent = max(progress, self.ledger.count / trials if trials else 0)
        if trials is not None:
            left, needed = trials - self.ledger.count, _count(serving) + _count(others)
            reserve = max(
                1.5 * _count(serving), min(needed, FINISH_SHARE * trials * (1 if goal.is_limited else 0.3))
            )
            if unfinished and left <= reserve + demand.builds + demand.reuses:
                # The set may yet change with what its own problems show, so those come first and alone.
                return serving or _limited(others, max(len(outlook.shares), left // 3)), unfinished
        if progress > 0.7:
            first = unfinished
        elif trials is None or spent > SET_FROM:
            first = serving
        if goal.is_limited and (spent > SET_FROM or not (trials or progress)):
            challenges = goal.challenge(
                OPTIMISM, demand.builds + demand.reuses if trials else 2 * demand.builds
            )
            first = first + challenges
            if trials is not None and challenges:
                return first, unfinished
        return first + plan(outlook, gains, demand), unfinished

    def _survey(self) -> Outlook | None:
        self.history.update()
        ledger, problems = self.ledger, self.encoder.problems
        waiting = [(config, place) for place, p in enumerate(problems) for config in ledger.pending[p]]
        rows = [self.candidates.configs[0].row(config) for config in {config for config, _ in waiting}]
        needed = np.vstack([self.finalists, *(row for row in rows if row is not None)])
        pool = self.candidates.around(self.history, self.promising, needed)
        if not len(pool.rows):
            return None
        kernels = len(self.encoder.traits)
        places = {traits: place for place, traits in enumerate(self.encoder.traits)}

        def marks(of: set[Kernel]) -> Array:
            return self._marks(pool, [(c, places[traits]) for traits, c in of if traits in places], kernels)

        built = marks(ledger.started) if len(problems) > 1 else np.zeros((len(pool.rows), 1), bool)
        return survey(
            self.surrogate, pool, self._marks(pool, waiting, len(problems)), built, marks(ledger.dead)
        )

    def _marks(self, pool: Pool, cells: list[tuple[Config, int]], width: int) -> Array:
        marks = np.zeros((len(pool.rows), width), bool)
        if cells:
            found, places = pool.find(np.array([self._key(config) for config, _ in cells], np.uint64))
            marks[places, np.array([column for _, column in cells])[found]] = True
        return marks

    def _key(self, config: Config) -> int:
        if config not in self._keys:
            row = self.candidates.configs[0].row(config)
            self._keys[config] = 1 if row is None else int(self.encoder.keys(row[None])[0])
        return self._keys[config]

    def _general(self, pool: Pool) -> Array:
        """Which configs are as general as any, for each set of traits."""
        columns = zip(self.candidates.configs, self._generality, strict=True)
        return np.transpose(
            [_generality(configs, pool.rows) >= top.max(initial=0) for configs, top in columns]
        )

    def _spares(self, outlook: Outlook, gains: Array) -> list[Step]:
        rates = np.where(outlook.built, gains / self.costs.runs, 0)
        cells = np.argsort(-rates, axis=None)[: min(np.count_nonzero(rates), 8 * rates.shape[1])]
        return [(cell // rates.shape[1], [cell % rates.shape[1]]) for cell in cells.tolist()]

    def _pairs(self, pool: Pool, steps: list[Step]) -> list[Pair]:
        configs = {place: self.candidates.configs[0].config(pool.rows[place]) for place in dict(steps)}
        return [Pair(configs[place], self.encoder.problems[p]) for place, problems in steps for p in problems]


def _generality(configs, rows) -> Array:
    return np.where(configs.passes(configs.unsized, rows, {}), configs.generality(rows), -1)


def _count(steps: list[Step]) -> int:
    return sum(len(problems) for _, problems in steps)


def _limited(steps: list[Step], count: int) -> list[Step]:
    """The first few problems of each step, about `count` in all."""
    return [(place, problems[: 1 + count // len(steps)]) for place, problems in steps]
