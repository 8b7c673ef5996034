"""The exhaustive and the random search: each kernel in turn, on all of its problems."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dse.search.base import Pair, Task
from dse.search.ledger import Batch, Ledger
from dse.space.configs import Configs
from dse.space.records import Build, Config, Kernel, Point, Problem, Trial

CHUNK = 2048  # constraints on sizes are evaluated for this many configs at a time


class Order:
    """The configs of one set of traits in the order of their turns: the default, a fallback, the rest."""

    def __init__(self, configs: Configs, rng: np.random.Generator | None) -> None:
        self.configs = configs
        self.rows = configs.listing.rows
        self.order = np.arange(len(self.rows)) if rng is None else rng.permutation(len(self.rows))
        self._fits: dict[tuple[Problem, int], NDArray[np.bool_]] = {}
        if len(self.rows):
            spread = np.arange(0, len(self.rows), 1 + len(self.rows) // 50_000)
            self._move_to_front(int(spread[configs.generality(self.rows[self.order[spread]]).argmax()]))
        for default in reversed(configs.space.defaults):
            for place in np.flatnonzero((self.rows == configs.row(default)).all(axis=1)[self.order]):
                self._move_to_front(int(place))

    def __len__(self) -> int:
        return len(self.rows)

    def config(self, turn: int) -> Config:
        return self.configs.config(self.rows[self.order[turn]])

    def fits(self, problem: Problem, turn: int) -> bool:
        return bool(self._chunk(problem, turn - turn % CHUNK)[turn % CHUNK])

    def fitting(self, problem: Problem) -> Iterator[Config]:
        for start in range(0, len(self), CHUNK):
            yield from map(self.config, (start + np.flatnonzero(self._chunk(problem, start))).tolist())

    def _chunk(self, problem: Problem, start: int) -> NDArray[np.bool_]:
        if (problem, start) not in self._fits:
            rows = self.rows[self.order[start : start + CHUNK]]
            self._fits[problem, start] = self.configs.fits(rows, problem)
        return self._fits[problem, start]

    def _move_to_front(self, place: int) -> None:
        self.order[: place + 1] = np.roll(self.order[: place + 1], 1)


class Sweep:
    def __init__(self, task: Task, shuffled: bool, ledger: Ledger | None = None) -> None:
        self.ledger = ledger or Ledger(task)
        rng = np.random.default_rng(task.seed % 2**64) if shuffled else None
        self.orders = {traits: Order(task.configs[traits], rng) for traits in self.ledger.problems}
        self.turns = dict.fromkeys(self.orders, 0)

    def ask(self, builds: int, limit: int, progress: float = 0.0) -> list[Pair]:
        batch = Batch(self.ledger, builds, limit)
        batch.serve_unproven(self.next_for)
        self.fill(batch)
        return batch.pairs

    def fill(self, batch: Batch) -> None:
        while batch.room:
            unfinished = [traits for traits, turn in self.turns.items() if turn < len(self.orders[traits])]
            if not unfinished or not self._take_turn(min(unfinished, key=self.turns.__getitem__), batch):
                break

    def built(self, kernel: Kernel, build: Build) -> bool:
        self.ledger.built(kernel, build)
        return True

    def tell(self, trial: Trial) -> None:
        self.ledger.tell(trial)

    def finished(self) -> str | None:
        return None

    def next_for(self, problem: Problem) -> Config | None:
        configs = self.orders[self.ledger.traits[problem]].fitting(problem)
        return next((config for config in configs if self.ledger.is_open(config, problem)), None)

    def _take_turn(self, traits: Point, batch: Batch) -> bool:
        order, turn = self.orders[traits], self.turns[traits]
        config = order.config(turn)
        for problem in self.ledger.problems[traits]:
            is_due = order.fits(problem, turn) and self.ledger.is_open(config, problem)
            if is_due and not batch.add(config, problem):
                return False
        self.turns[traits] += 1
        return True
