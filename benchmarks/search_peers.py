"""Kernel Tuner's strategies on a recorded table, with its own search space and its default options."""

import contextlib
import random
from typing import Any

import numpy as np
from constraint import FunctionConstraint
from kernel_tuner import util
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.searchspace import Searchspace
from search_replay import Table

# Its best on these tables at 200 trials and at fewer. hybrid_vndx, the grey wolf and pso did worse.
STRATEGIES = ("genetic_algorithm", "simulated_annealing")


class KernelTuner:
    """It is also the runner that a strategy calls. Only distinct valid configs count as trials."""

    def __init__(self, table: Table) -> None:
        ((problem, trials),) = table.trials.items()
        self.best_ms = table.best_ms[problem]
        self.params = {name: list(values) for name, values in table.space.params.items()}
        self.times = {tuple(config.values()): trial.time_ms for config, trial in trials.items()}
        listed = frozenset(self.times)
        restriction = FunctionConstraint(lambda *config: config in listed)
        self.space = Searchspace(self.params, [restriction], max_threads=10**9)
        assert self.space.size == len(listed)
        self.speeds: dict[tuple[Any, ...], float] = {}

    def study(self, strategy: str, seed: int, trials: int) -> list[float]:
        """Each trial's share of the best speed. A strategy that ends early is started again."""
        random.seed(seed)
        np.random.seed(seed)
        self.speeds = {}
        options = Options(
            tune_params=self.params,
            objective=["time"],
            objective_higher_is_better=[False],
            strategy_options=Options(max_fevals=trials),
            max_fevals=trials,
            verbose=False,
            budget=util.TuningBudget(None, trials),
        )
        while not options.budget.is_done():
            with contextlib.suppress(util.StopCriterionReached):
                strategy_map[strategy].tune(self.space, self, options)
        return list(self.speeds.values())

    def run(self, configs: list[Any], options: Options) -> list[dict[str, Any] | None]:
        return [None if options.budget.is_done() else self._result(tuple(c), options) for c in configs]

    def add_strategy_time(self, seconds: float) -> None:
        """Trials are what is counted here."""

    def _result(self, config: tuple[Any, ...], options: Options) -> dict[str, Any]:
        result = dict(zip(self.params, config, strict=True))
        if config not in self.times:
            return result | {"__error__": util.InvalidConfig()}
        time_ms = self.times[config]
        if config not in self.speeds:
            self.speeds[config] = self.best_ms / time_ms if time_ms else 0.0
            options.budget.add_evaluations(1)
        return result | ({"time": time_ms} if time_ms else {"__error__": util.RuntimeFailedConfig()})
