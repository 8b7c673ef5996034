"""Optuna's own TPE as a search. It proposes configs, and each goes to all the problems that it suits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from dse.search.base import Pair, Task
from dse.search.ledger import Batch
from dse.search.sweep import Sweep
from dse.search.validity import Validity
from dse.space.records import Build, Config, Kernel, Point, Problem, Trial

ATTEMPTS = 10  # after this many repeats or invalid points in a row, a random config takes the turn
MOST_RESUMED = 1000  # TPE reads its whole study for each proposal, so it hears only the best of earlier runs


class TreeParzen:
    """A config's value is the mean logarithm of its times, each against its problem's first."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.sweep = Sweep(task, shuffled=True)
        self.ledger = self.sweep.ledger
        self.validity = Validity(task)
        self.values = {
            name: list(values) if any(isinstance(v, str) for v in values) else sorted(values)
            for name, values in task.space.params.items()
        }
        self.distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(range(len(values)))
            if len(values) <= 2 or any(isinstance(value, str) for value in values)
            else IntDistribution(0, len(values) - 1)
            for name, values in self.values.items()
        }
        with _quiet():
            self.study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=task.seed % 2**32))
        self._first_ms: dict[Problem, float] = {}
        self._logs: dict[Config, list[float]] = {}
        self._unheard: dict[Config, optuna.Trial | None] = {}
        self._queue: list[Pair] = []

    def ask(self, builds: int, limit: int, progress: float = 0.0) -> list[Pair]:
        batch = Batch(self.ledger, builds, limit)
        batch.serve_unproven(self.sweep.next_for)
        batch.drain(self._queue)
        with _quiet():
            self._report()
            while batch.room and batch.builds > 0 and not self._queue:
                self._queue = self._propose() or self._at_random()
                if not self._queue:
                    break
                batch.drain(self._queue)
        return batch.pairs

    def built(self, kernel: Kernel, build: Build) -> bool:
        return self.sweep.built(kernel, build)

    def tell(self, trial: Trial) -> None:
        self.ledger.tell(trial)
        if trial.problem in self.task.weights:
            logs = self._logs.setdefault(trial.config, [])
            self._unheard.setdefault(trial.config, None)
            if trial.time_ms:
                logs.append(math.log(trial.time_ms / self._first_ms.setdefault(trial.problem, trial.time_ms)))

    def finished(self) -> str | None:
        return None

    def _value(self, config: Config) -> float:
        logs = self._logs.get(config)
        return sum(logs) / len(logs) if logs else math.inf

    def _report(self) -> None:
        pending = set[Config]().union(*self.ledger.pending.values(), (config for config, _ in self._queue))
        for rank, config in enumerate(
            sorted((c for c in self._unheard if c not in pending), key=self._value)
        ):
            if (asked := self._unheard.pop(config)) is not None:
                self.study.tell(asked, self._value(config))
            elif rank < MOST_RESUMED and all(config.get(n) in values for n, values in self.values.items()):
                params = {name: values.index(config[name]) for name, values in self.values.items()}
                value = self._value(config)
                self.study.add_trial(
                    optuna.trial.create_trial(params=params, distributions=self.distributions, value=value)
                )

    def _propose(self) -> list[Pair]:
        for _ in range(ATTEMPTS):
            asked = self.study.ask(self.distributions)
            config = Point({name: values[asked.params[name]] for name, values in self.values.items()})
            if config in self._unheard:
                self.study.tell(asked, state=optuna.trial.TrialState.FAIL)
            elif pairs := self._pairs(config):
                self._unheard[config] = asked
                return pairs
            else:
                self.study.tell(asked, self._value(config))
        return []

    def _at_random(self) -> list[Pair]:
        configs = map(self.sweep.next_for, self.task.weights)
        return next((self._pairs(config) for config in configs if config is not None), [])

    def _pairs(self, config: Config) -> list[Pair]:
        row = self.validity.configs[0].row(config)
        assert row is not None
        suited = zip(self.task.weights, self.validity.of(row[None])[0], strict=True)
        return [Pair(config, p) for p, suits in suited if suits and self.ledger.is_open(config, p)]


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
