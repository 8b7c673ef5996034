"""The default search, guided by a model of speed."""

import itertools
from collections.abc import Iterator
from functools import cache, cached_property, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from dse.search.base import Pair, Task
from dse.search.costs import Costs
from dse.search.encoding import Encoder
from dse.search.gaussian import Array
from dse.search.generality import Generality
from dse.search.history import History
from dse.search.ledger import Batch, Ledger
from dse.search.opening import CONTROL_AFTER, control, opening, opening_size
from dse.search.outlook import Surveyor
from dse.search.plan import Round
from dse.search.pool import Candidates
from dse.search.priors import Prior
from dse.search.pursuit import Pursuit
from dse.search.rounds import Rounds
from dse.search.screening import Screen
from dse.search.stopping import reason_to_stop
from dse.search.surrogate import Surrogate
from dse.search.sweep import Sweep
from dse.space.records import CRASH, OK, OUT_OF_RESOURCES, WRONG, Build, Config, Kernel, Problem, Trial

TINY = 32  # a space of no more configs is exhausted, unless a budget ends it first


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class ModelSearch:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.ledger = Ledger(task)
        rng = np.random.default_rng(task.seed % 2**64)
        self.encoder = Encoder(task, rng)
        self.history = History(self.encoder)
        self.costs, self.screen = Costs(self.encoder), Screen()
        candidates = Candidates(self.encoder, rng)
        with _thread_pools().limit(limits=1, user_api="blas"):
            priors = [prior for trials in task.priors if (prior := Prior(trials, self.encoder, rng))]
        surveyor = Surveyor(self.ledger, Surrogate(self.history, priors, rng), candidates)
        generality = Generality(candidates)
        is_single = len(task.weights) == 1 and not generality.varies
        self.rounds = Pursuit(surveyor) if is_single else Rounds(surveyor, self.costs, generality)
        self.round = Round()
        self._opening = self._openings(opening(candidates, generality, priors))
        self._control = partial(control, candidates, priors) if priors else None
        self._opened: list[tuple[Config, Array]] = []
        self._opening_size = opening_size(candidates, priors)
        self._is_tiny = all(task.configs[traits].listing.count <= TINY for traits in self.encoder.traits)
        self._building: set[Kernel] = set()
        self._is_opening, self._is_ending = True, False

    def ask(self, builds: int, limit: int, progress: float = 0.0) -> list[Pair]:
        batch = Batch(self.ledger, builds, limit)
        # Idle BLAS threads spin, which would disturb the timing of a CPU kernel.
        with _thread_pools().limit(limits=1, user_api="blas"):
            batch.serve_unproven(self._first_for)
            batch.drain(self.round.pairs)
            if batch.room and batch.builds > 0 and not (batch.pairs and (builds == 1 or self._is_ending)):
                self._extend(batch, progress)
            if not batch.pairs and builds <= 0 and self._would_idle():
                batch.limit = min(batch.limit, len(self.encoder.problems))
                batch.drain(self.round.spares)
        self._building |= batch.kernels
        return batch.pairs

    def built(self, kernel: Kernel, build: Build) -> bool:
        self._building.discard(kernel)
        self.ledger.built(kernel, build)
        self.costs.built(build, self.task.configs[kernel.traits].row(kernel.config))
        self.screen.built(kernel, build)
        problems = [p for p in self.ledger.problems[kernel.traits] if kernel.config in self.ledger.pending[p]]
        is_needed = self._is_tiny or not all(self.ledger.times[problem] for problem in problems)
        if build.status != OK or is_needed or not self.screen.rules_out(build):
            return True
        self.ledger.withdraw(kernel)
        for problem in problems:
            self.history.add(Trial(problem, kernel.config, OUT_OF_RESOURCES))
        return False

    def tell(self, trial: Trial) -> None:
        self.ledger.tell(trial)
        traits = self.ledger.traits.get(trial.problem)
        if traits is None:
            return
        self.history.add(trial)
        self.costs.tell(trial)
        self.rounds.tell(trial)
        if trial.status in (WRONG, CRASH):
            self.history.bar(self.encoder.traits.index(traits), trial.config)
        self.screen.tell(Kernel(traits, trial.config), trial)

    def finished(self) -> str | None:
        self.history.update()
        if self._is_tiny or self.ledger.unproven():
            return None
        reason = reason_to_stop(self.history, self.round.promise)
        lacking = [pair for pair in self.round.unfinished if self.ledger.is_open(*pair)]
        self._is_ending = bool(reason and lacking)
        if self._is_ending:
            self.round.pairs = lacking
            return None
        return reason

    @cached_property
    def _sweep(self) -> Sweep:
        """Finds the pairs that sampling misses: the last of a space, or the few that suit an odd problem."""
        return Sweep(self.task, shuffled=True, ledger=self.ledger)

    def _extend(self, batch: Batch, progress: float) -> None:
        if self._is_opening:
            self.history.update()
            self._is_opening = len(self.history.rows) < self._opening_size or not self.history.speeds.any()
        if self._is_opening:
            self._open(batch)
        elif self._control and len(self.history) >= CONTROL_AFTER:
            found, self._control = self._control(), None
            if found:
                config = self.task.configs[self.encoder.traits[0]].config(found[0])
                batch.drain([Pair(config, self.encoder.problems[found[1]])])
            if batch.pairs:
                return
        if len(self.history) and not (self._is_opening and batch.pairs):
            self.round = self.rounds.next(min(batch.builds, batch.room), progress)
            batch.drain(self.round.pairs)
        if not batch.pairs:
            self._sweep.fill(batch)

    def _openings(self, rows: Iterator[tuple[Array, Array]]) -> Iterator[tuple[Config, Array]]:
        for row, suits in rows:
            self._opened.append((self.task.configs[self.encoder.traits[0]].config(row), suits))
            yield self._opened[-1]

    def _open(self, batch: Batch) -> None:
        """Under a budget of trials, each opening config runs on a few problems only, taken in turn."""
        problems, trials = self.encoder.problems, self.task.trials
        share = len(problems) if trials is None else max(1, min(len(problems) // 3, trials // 60))
        while batch.room and batch.builds > 0 and (drawn := next(self._opening, None)):
            config, suits = drawn
            turns = np.roll(np.arange(len(problems)), -share * len(self._opened))
            pairs = [Pair(config, problems[place]) for place in turns[suits[turns]][:share]]
            self.round.pairs += pairs
            batch.drain(self.round.pairs)

    def _first_for(self, problem: Problem) -> Config | None:
        """For a problem with no ok trial: a config that did well elsewhere, else one from the opening."""
        place = self.history.places[problem]
        self.history.update()
        configs = self.task.configs[self.ledger.traits[problem]]
        rows = self.history.rows[self.history.fastest(1)]
        proven = map(configs.config, rows[configs.valid(rows, problem)] if len(rows) else ())
        openings = itertools.chain(list(self._opened), itertools.islice(self._opening, 8))
        options = itertools.chain(proven, (config for config, suits in openings if suits[place]))
        found = next((config for config in options if self.ledger.is_open(config, problem)), None)
        return self._sweep.next_for(problem) if found is None else found

    def _would_idle(self) -> bool:
        ready = (
            Kernel(self.ledger.traits[problem], config) not in self._building
            for problem, configs in self.ledger.pending.items()
            for config in configs
        )
        return self.task.trials is None and not any(ready)
