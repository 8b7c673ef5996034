"""The search of a single problem. Between two surveys, each trial updates the forecast in place."""

import numpy as np

from dse.search.base import Pair
from dse.search.gaussian import Running
from dse.search.outlook import Outlook, Surveyor
from dse.search.plan import LOCAL_EVERY, Round
from dse.search.surrogate import expected_excess
from dse.space.records import Config, Trial

MOST_STEPS = 16  # trials between two surveys; a new best brings the next one at once


class Pursuit:
    def __init__(self, surveyor: Surveyor) -> None:
        self.surveyor, self.history = surveyor, surveyor.history
        self._proposed: dict[Config, int] = {}
        self._steps = 0

    def next(self, builds: int, progress: float) -> Round:
        if self._steps <= 0:
            outlook = self.surveyor.survey()
            if outlook is None or outlook.forecast.running is None:
                return Round(promise=0.0)
            self._begin(outlook, outlook.forecast.running)
        pairs: list[Pair] = []
        while (
            len(pairs) < builds and (index := self._pick(self.surveyor.ledger.count + len(pairs))) is not None
        ):
            config = self.surveyor.config(self._rows[index])
            self._proposed[config] = index
            pairs.append(Pair(config, self.history.encoder.problems[0]))
        return Round(pairs, promise=self._promise)

    def tell(self, trial: Trial) -> None:
        if self._steps > 0:
            speed = self._best_ms / trial.steady_ms if trial.steady_ms else 0.0
            self._steps = 0 if speed > 1 else self._steps - 1
            if self._steps and (index := self._proposed.pop(trial.config, None)) is not None:
                self._running.observe(index, float(self.surveyor.surrogate.merit(np.array(speed))))

    def _begin(self, outlook: Outlook, running: Running) -> None:
        places = np.flatnonzero(outlook.open | outlook.pending)  # the configs that `running` covers
        gains = outlook.forecast.improvement(outlook.forecast.best) * outlook.open
        self.surveyor.remember(outlook.pool, gains * outlook.odds[:, None])
        self._running, self._rows, self._near = running, outlook.pool.rows[places], outlook.pool.near[places]
        self._odds = (outlook.odds * outlook.open[:, 0])[places]
        self._best, self._best_ms = float(outlook.forecast.best[0]), float(self.history.best_ms[0])
        self._promise = 2 * float(gains.max())
        self._steps = min(1 + len(self.history) // 5, MOST_STEPS)
        self._proposed.clear()
        for index in np.flatnonzero(outlook.pending[places, 0])[:64].tolist():
            running.expect(index)

    def _pick(self, turn: int) -> int | None:
        running = self._running
        gains = (expected_excess(running.mean, running.deviation, self._best) + 1e-20) * self._odds
        if turn % LOCAL_EVERY == 0 and (local := gains * self._near).any():
            gains = local
        index = int(gains.argmax())
        if not gains[index]:
            self._steps = 0
            return None
        self._odds[index] = 0
        running.expect(index)
        return index
