"""Verdicts and winners while every core also runs a busy process, which streams memory in bursts."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing

from running import ROOT, judged, run_dse, scratch

import dse
from dse.backends.base import Settings, open_backend
from dse.measure import statistics
from dse.measure.racing import standings
from dse.measure.runner import Runner
from dse.measure.session import Entrant
from dse.study.finals import RACE_S
from dse.study.showdown import showdown

KERNELS = ROOT / "benchmarks/kernels"
BUSY = """
import os, random, sys, time, numpy
os.sched_setaffinity(0, [int(sys.argv[1])])
data, parent = numpy.ones(2**23), os.getppid()
while os.getppid() == parent:
    until, streaming = time.monotonic() + random.uniform(0.01, 0.5), random.random() < 0.5
    while time.monotonic() < until:
        data.sum() if streaming else sum(range(10000))
"""


def verdicts(runs: int) -> list[bool]:
    space = dse.load(KERNELS / "repeated.py")
    backend, problem = open_backend(space, Settings()), space.problem("m=48,n=128,k=128")
    kernels = [
        space.kernel_for(space.config({"repeats": r, "twin": t}), problem)
        for r, t in ((10, 0), (10, 1), (11, 0))
    ]
    first, twin, slower = (Entrant(kernel, backend.build(kernel)) for kernel in kernels)
    ties, found, longest_s = 0, 0, 0.0
    for _ in range(runs):
        with closing(Runner(backend)) as runner:  # a new worker, with its code and data at new addresses
            runner.time(first, problem)
            for rival in (twin, slower):
                started = time.monotonic()
                result = showdown(backend, runner, first, rival, problem, RACE_S)
                longest_s = max(longest_s, time.monotonic() - started)
                verdict = statistics.verdict(statistics.speedup(result.samples, result.baseline))
                ties += rival is twin and verdict == "tie"
                found += rival is slower and verdict == "faster"
    return [
        judged(f"identical kernels called a tie, of {runs}", ties, 0.95 * runs),
        judged(f"differences of 10% found, of {runs}", found, 0.9 * runs),
        judged("seconds for the longest race", longest_s, 3, most=True),
    ]


def winners(target: str, problem_text: str, *budget: object) -> bool:
    studies = [
        ["--problem", problem_text, "--seed", seed, "--store", f"{seed}{problem_text}"] for seed in range(5)
    ]
    receipts = [json.loads(run_dse("tune", target, *study, *budget, "--json")[0]) for study in studies]
    space = dse.load(target)
    backend, problem = open_backend(space, Settings()), space.problem(problem_text)
    configs = [
        next(k["config"] for k in r["kernels"] if k["name"] == r["problems"][0]["kernel"]) for r in receipts
    ]
    kernels = [space.kernel_for(space.config(config), problem) for config in configs]
    with closing(Runner(backend)) as runner:
        entrants = [Entrant(kernel, backend.build(kernel)) for kernel in kernels]
        times_ms = standings(runner.race(entrants, problem, 3, 24, final=True).samples)
    label = f"{space.name}: the slowest of five winners ({len(set(kernels))} distinct) over the fastest"
    return judged(label, max(times_ms) / min(times_ms), 1.05, most=True)


if __name__ == "__main__":
    with scratch(), ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            stack.callback(subprocess.Popen([sys.executable, "-c", BUSY, str(core)]).kill)
        met = verdicts(int(sys.argv[1]) if sys.argv[1:] else 100)
        met.append(winners(str(KERNELS / "plain_c.py"), "m=96,n=256,k=256"))
    sys.exit(not all(met))
