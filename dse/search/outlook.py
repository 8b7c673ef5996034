"""All that one round knows of a pool: what is measured, what is expected, and what may still be tried."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dse.search.gaussian import Array
from dse.search.ledger import Ledger
from dse.search.pool import Candidates, Pool
from dse.search.surrogate import Forecast, Surrogate
from dse.space.configs import Rows
from dse.space.records import Config, Kernel

FAMILIAR = 3.0  # the logarithm of how much likelier to win a config is that a prior found worth trying
ODDS_HALF_LIFE = 15  # configs tried, after which the preference for powers of two is half as strong


@dataclass(frozen=True)
class Outlook:
    """Matrices have a row for each config of the pool, and a column for each problem."""

    pool: Pool
    forecast: Forecast
    measured: Array  # the speed; 0 for a failure, NaN where there was no trial
    pending: Array
    open: Array
    built: Array  # whether the pair's kernel needs no further build
    odds: Array  # for each config: how much its gain counts, by what is known without trials
    traits_of: Array  # for each problem
    shares: Array  # of each problem in what is minimized
    points: Array  # of each config, for `correlation`
    likeness: Array  # between problems


class Surveyor:
    """Carries the most promising configs from one pool to the next, which makes the pools a hill climb."""

    def __init__(self, ledger: Ledger, surrogate: Surrogate, candidates: Candidates) -> None:
        self.ledger, self.surrogate, self.candidates = ledger, surrogate, candidates
        self.history, self.encoder = surrogate.history, surrogate.encoder
        self._rows: dict[Config, tuple[Rows, int] | None] = {}
        problems = range(len(self.encoder.problems))
        winners = [prior.winners(place, 200) for prior in surrogate.priors for place in problems]
        self._promising = self.history.rows[:0]
        self._familiar = candidates.thin(
            np.unique(np.vstack([self._promising, *winners]), axis=0), candidates.size // 2
        )
        self._familiar_keys = self.encoder.keys(self._familiar)

    def config(self, row: Rows) -> Config:
        return self.candidates.configs[0].config(row.tolist())

    def remember(self, pool: Pool, gains: Array) -> None:
        order = np.argsort(-(gains.sum(axis=1) + 3 * gains.max(axis=1)))
        self._promising = pool.rows[order[: self.candidates.size // 5]]

    def survey(self, finalists: Rows | None = None) -> Outlook | None:
        """The pool is sure to hold the `finalists` and their neighbours."""
        history, ledger, traits_of = self.history, self.ledger, self.encoder.traits_of
        history.update()
        waiting = [(c, place) for place, p in enumerate(self.encoder.problems) for c in ledger.pending[p]]
        rows = [known[0] for config in {config for config, _ in waiting} if (known := self._row(config))]
        pool = self.candidates.around(history, np.vstack([self._promising, self._familiar, *rows]), finalists)
        if not len(pool.rows):
            return None
        measured, pending = self._measured(pool), self._marks(pool, waiting, len(traits_of))
        untried = pool.valid & np.isnan(measured) & ~self._kernel_marks(pool, ledger.dead)
        log_odds = self.candidates.log_odds(pool.rows)
        log_odds[pool.find(self._familiar_keys)[1]] += FAMILIAR
        strength = ODDS_HALF_LIFE / (ODDS_HALF_LIFE + len(history.rows))
        return Outlook(
            pool,
            self.surrogate.forecast(pool.rows, untried),
            measured,
            pending & untried,
            untried & ~pending,
            self._kernel_marks(pool, ledger.started if len(traits_of) > 1 else ()),
            np.exp(strength * log_odds, dtype=np.float32),
            traits_of,
            history.shares(),
            self.surrogate.config_points(pool.rows),
            self.surrogate.problem_likeness(),
        )

    def _measured(self, pool: Pool) -> Array:
        history = self.history
        measured = np.full(pool.valid.shape, np.nan, np.float32)
        found, places = pool.find(history.keys)
        place_of = np.full(len(found), -1)
        place_of[found] = places
        trials = found[history.configs]
        measured[place_of[history.configs[trials]], history.problems[trials]] = history.speeds[trials]
        return measured

    def _kernel_marks(self, pool: Pool, kernels: Iterable[Kernel]) -> Array:
        places = {traits: place for place, traits in enumerate(self.encoder.traits)}
        cells = [(config, places[traits]) for traits, config in kernels if traits in places]
        return self._marks(pool, cells, len(places))[:, self.encoder.traits_of]

    def _marks(self, pool: Pool, cells: list[tuple[Config, int]], width: int) -> Array:
        marks = np.zeros((len(pool.rows), width), bool)
        if keyed := [(known[1], column) for config, column in cells if (known := self._row(config))]:
            keys, columns = np.array(keyed, np.uint64).T
            found, places = pool.find(keys)
            marks[places, columns[found]] = True
        return marks

    def _row(self, config: Config) -> tuple[Rows, int] | None:
        if config not in self._rows:
            row = self.candidates.configs[0].row(config)
            self._rows[config] = None if row is None else (row, int(self.encoder.keys(row[None])[0]))
        return self._rows[config]
