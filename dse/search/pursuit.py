"""The search of a single problem between two rounds: each trial updates the pool's forecast in place."""

import numpy as np

from dse.search.gaussian import Array, Running
from dse.search.outlook import Outlook
from dse.search.plan import LOCAL_EVERY
from dse.search.surrogate import expected_excess

MOST_STEPS = 12


class Pursuit:
    """`odds` scale each config's gain. It `is_stale` once the pool no longer surrounds the leaders."""

    def __init__(self, outlook: Outlook, running: Running, odds: Array, steps: int) -> None:
        self.pool, self.running = outlook.pool, running
        self.places = np.flatnonzero(outlook.open | outlook.pending)  # the configs that `running` covers
        self.best = float(outlook.forecast.best[0])
        self.odds = (odds * outlook.open[:, 0])[self.places]
        self.near = self.pool.near[self.places]
        self.steps = min(steps, MOST_STEPS)
        for index in np.flatnonzero(outlook.pending[self.places, 0])[:64].tolist():
            running.expect(index)

    @property
    def is_stale(self) -> bool:
        return self.steps <= 0

    def next(self, turn: int) -> int | None:
        """The index of the config to try. It counts as pending from here on."""
        gains = (expected_excess(self.running.mean, self.running.deviation, self.best) + 1e-30) * self.odds
        if turn % LOCAL_EVERY == 0 and (local := gains * self.near).any():
            gains = local
        index = int(gains.argmax())
        if not gains[index]:
            return None
        self.odds[index] = 0
        self.running.expect(index)
        return index

    def hear(self, index: int | None, speed: float) -> None:
        """`speed` is on the scale of the round; `index` is None for a config that it did not propose."""
        self.steps = 0 if speed > 1 else self.steps - 1
        if index is not None:
            self.running.observe(index, speed)
