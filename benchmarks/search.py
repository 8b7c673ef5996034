"""Measures the search against its peers on recorded tables.

python benchmarks/search.py DATA/replay [--parts curves priors peers speed cost choice] [--plot FILE]
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from search_figures import cost_to_reach, eight_kernels
from search_plot import Curves, draw, mean_and_error
from search_replay import Table, public_tables

from dse.search.samplers import make_search
from dse.space.records import Trial

PARTS = ("curves", "priors", "speed", "cost", "choice", "peers")
MARKS = (25, 50, 100, 200)
WHOLE_STUDIES = 5  # for each table: these run to the end, to be timed and to serve as priors

say = partial(print, flush=True)
_inherited: list[Callable[[], Any]] = []


def shares(
    table: Table, sampler: str, seed: int, trials: int, priors: Sequence[list[Trial]] = ()
) -> list[float]:
    """Each trial's share of the best speed. It ends at the optimum, past which the curve cannot change."""
    found = []
    for trial, _ in table.replay(make_search(sampler, table.task(seed, priors, trials=trials)), trials):
        found.append(table.best_ms[trial.problem] / trial.time_ms if trial.time_ms else 0.0)
        if found[-1] == 1:
            break
    return found + [0.0] * (trials - len(found))


def reversed_prior(trials: list[Trial]) -> list[Trial]:
    """The fastest config gets the slowest time, and so on."""
    passed = sorted((trial for trial in trials if trial.time_ms), key=lambda trial: trial.time_ms or 0)
    swapped = [
        replace(trial, time_ms=other.time_ms) for trial, other in zip(passed, passed[::-1], strict=True)
    ]
    return swapped + [trial for trial in trials if not trial.time_ms]


def forked(work: Callable[[Table], Any], tables: list[Table]) -> list[Any]:
    """On every core. Forked processes inherit the tables, which take longer to send than to search."""
    _inherited[:] = [partial(work, table) for table in tables]
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.map(_run_inherited, range(len(tables)), chunksize=1)


def _run_inherited(index: int) -> Any:
    return _inherited[index]()


def summary(values: Sequence[float], digits: int) -> str:
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.{digits}f}"


class Benchmark:
    def __init__(self, folder: Path, seeds: int) -> None:
        self.folder, self.seeds = folder, seeds
        self.methods: dict[str, Curves] = {}

    @cached_property
    def tables(self) -> list[Table]:
        return public_tables(self.folder)

    @cached_property
    def workload(self) -> Table:
        return Table(self.folder / "llm_gemm.py")

    @cached_property
    def studies(self) -> dict[str, list[list[Trial]]]:
        """Their seeds are none of those that are scored."""
        studies, cpu_ms, wall_ms = {}, [], []
        for table in self.tables:
            cpu_s, wall_s = time.process_time(), time.perf_counter()
            searches = (make_search("model", table.task(-1 - i, trials=200)) for i in range(WHOLE_STUDIES))
            studies[table.name] = [[trial for trial, _ in table.replay(search, 200)] for search in searches]
            cpu_ms.append((time.process_time() - cpu_s) * 5 / WHOLE_STUDIES)
            wall_ms.append((time.perf_counter() - wall_s) * 5 / WHOLE_STUDIES)
        say(f"a suggestion: {np.mean(cpu_ms):.1f} ms of CPU (worst table {max(cpu_ms):.1f}), ", end="")
        say(f"{np.mean(wall_ms):.1f} ms of wall time (worst table {max(wall_ms):.1f})")
        return studies

    def curves(self) -> None:
        self._measure("dse", self.seeds, lambda table, seed: shares(table, "model", seed, 200))
        for table, curves in zip(self.tables, self.methods["dse"], strict=True):
            say(f"    {table.name:24}", *(f"{curves[:, mark - 1].mean():.3f}" for mark in MARKS))

    def priors(self) -> None:
        def run(
            trials: int, change: Callable[[list[Trial]], list[Trial]], table: Table, seed: int
        ) -> list[float]:
            kernel = table.name.partition("__")[0]
            others = [name for name in self.studies if name.startswith(kernel) and name != table.name]
            priors = [change(self.studies[name][seed % WHOLE_STUDIES]) for name in others]
            return shares(table, "model", seed, trials, priors)

        assert self.studies  # before any fork
        self._measure("dse, priors from other GPUs", self.seeds, partial(run, 25, list))
        self._measure("dse, reversed priors", self.seeds, partial(run, 100, reversed_prior))

    def speed(self) -> None:
        assert self.studies
        command = [sys.executable, str(Path(__file__).with_name("search_figures.py"))]
        figures = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        say("a suggestion in a large space:", {name: round(value, 1) for name, value in figures.items()})

    def cost(self) -> None:
        seeds = range(min(self.seeds, 10))
        costs = {
            name: [cost_to_reach(self.workload, name, seed) for seed in seeds] for name in ("model", "random")
        }
        for name, seconds in costs.items():
            say(
                f"{name} reaches 0.97 on the workload at {summary(seconds, 0)} s:", np.round(seconds).tolist()
            )
        say(f"ratio of the costs: {np.mean(costs['model']) / np.mean(costs['random']):.3f}")

    def choice(self) -> None:
        runs = [eight_kernels(self.workload, seed) for seed in range(min(self.seeds, 5))]
        logs, worst, cpu_s, wall_s = ([run[name] for run in runs] for name in runs[0])
        say(f"8 kernels from 2,000 trials: {np.exp(np.mean(logs)):.4f}", np.exp(logs).round(3).tolist())
        say(f"    worst shape {summary(worst, 3)}; at most {max(cpu_s):.0f} s of CPU", end="")
        say(f", {max(wall_s):.0f} s of wall time")

    def peers(self) -> None:
        from search_peers import STRATEGIES, KernelTuner

        seeds = min(self.seeds, 10)
        self._measure("random", self.seeds, lambda table, seed: shares(table, "random", seed, 200))
        tuners = {table.name: KernelTuner(table) for table in self.tables}

        def run(strategy: str, table: Table, seed: int) -> list[float]:
            return tuners[table.name].study(strategy, seed, 200)

        names = [f"Kernel Tuner, {strategy}" for strategy in STRATEGIES]
        for name, strategy in zip(names, STRATEGIES, strict=True):
            self._measure(name, seeds, partial(run, strategy))
        self._measure("Optuna TPE", seeds, lambda table, seed: shares(table, "tpe", seed, 200))

    def _measure(self, name: str, seeds: int, run: Callable[[Table, int], list[float]]) -> None:
        found = forked(lambda table: [run(table, seed) for seed in range(seeds)], self.tables)
        self.methods[name] = np.maximum.accumulate(found, axis=2)
        mean, error = mean_and_error(self.methods[name])
        marks = (
            f"{mark}: {mean[mark - 1]:.4f} ± {error[mark - 1]:.4f}" for mark in MARKS if mark <= len(mean)
        )
        say(f"{name} ({seeds} seeds)", *marks, sep="   ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of recorded tables")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=50, help="the slower parts use at most 5 or 10")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    benchmark = Benchmark(options.folder, options.seeds)
    for part in options.parts:
        getattr(benchmark, part)()
    if options.plot:
        draw(benchmark.methods, options.plot)


if __name__ == "__main__":
    main()
