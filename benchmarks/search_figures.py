"""Figures beyond the curves: the cost of a suggestion and of a workload, and the choice of kernels."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from search_replay import Table

from dse.receipt.receipt import Receipt
from dse.search.base import Task
from dse.search.samplers import make_search
from dse.space.configs import Configs
from dse.space.records import OK, Point, Trial
from dse.space.space import KernelSource, Space

DSE = str(Path(sys.executable).with_name("dse"))


class Formula(KernelSource):
    runnable = False


def million_configs(trials: int = 300) -> dict[str, float]:
    """Listing the space counts toward the time. Run it in a process of its own, for the memory."""
    params = {f"p{place}": [1, 2, 3, 4, 6, 8, 12, 16] for place in range(7)}
    space = Space(name="million", params=params, constraints=["p0 * p1 <= 24"], kernel=Formula())
    cpu_s, wall_s, longest_s = time.process_time(), time.perf_counter(), 0.0
    configs = Configs(space, {}, {})
    search = make_search("model", Task(space, {Point(): configs}, {Point(): 1.0}, trials=trials))
    for _ in range(trials):
        before_s = time.process_time()
        ((config, problem),) = search.ask(1, 1)
        longest_s = max(longest_s, time.process_time() - before_s)
        logs = np.log2(list(config.values()))
        time_ms = 1 + np.sum((logs - np.arange(7) % 4) ** 2) / 8 + np.sin(logs[2] * logs[3]) ** 2
        search.tell(Trial(problem, config, OK, float(time_ms)))
    status = Path("/proc/self/status").read_text() if sys.platform == "linux" else ""
    # On Linux `getrusage` inherits the parent's peak.
    peak = status.partition("VmHWM:")[2].split()[:1] or [
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    ]
    return {
        "configs": configs.listing.count,
        "cpu_ms": (time.process_time() - cpu_s) * 1000 / trials,
        "wall_ms": (time.perf_counter() - wall_s) * 1000 / trials,
        "longest_cpu_ms": longest_s * 1000,
        "megabytes": float(peak[0]) / 1024,
    }


def cost_to_reach(table: Table, sampler: str, seed: int, share: float = 0.97) -> float:
    """The seconds charged until the geometric mean of each shape's share of its optimum is `share`."""
    logs = dict.fromkeys(table.trials, -np.inf)
    for trial, cost_ms in table.replay(make_search(sampler, table.task(seed))):
        if (
            trial.time_ms
            and (log := np.log(table.best_ms[trial.problem] / trial.time_ms)) > logs[trial.problem]
        ):
            logs[trial.problem] = log
            if sum(logs.values()) / len(logs) >= np.log(share):
                return cost_ms / 1000
    return np.inf


def eight_kernels(table: Table, seed: int) -> dict[str, float]:
    """Runs `dse tune`, then asks the receipt for each shape, as `dse select` does."""
    with tempfile.TemporaryDirectory() as folder:
        receipt = str(Path(folder, "receipt.json"))
        command = [DSE, "tune", str(table.space.path), "--trials=2000", "--kernels=8", f"--seed={seed}"]
        cpu_s, wall_s = _children_cpu_s(), time.perf_counter()
        subprocess.run(
            [*command, "--store", f"{folder}/store", "--out", receipt], check=True, capture_output=True
        )
        cpu_s, wall_s = _children_cpu_s() - cpu_s, time.perf_counter() - wall_s
        rule = Receipt.load(receipt)
    configs = {problem: Point(rule.select(problem).config) for problem in table.trials}
    assert len(set(configs.values())) <= 8
    shares = [table.best_ms[p] / (table.trials[p][config].time_ms or np.inf) for p, config in configs.items()]
    return {"log_share": float(np.log(shares).mean()), "worst": min(shares), "cpu_s": cpu_s, "wall_s": wall_s}


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    print(json.dumps(million_configs()))
