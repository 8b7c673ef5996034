"""What the search itself costs, in CPU time, on made-up studies of the sizes that real ones have.

python benchmarks/search_overhead.py
"""

import math
import time

import numpy as np
from search_figures import Formula

from dse.search.base import Search, Task
from dse.search.samplers import make_search
from dse.space.configs import Configs
from dse.space.records import OK, Build, Config, Kernel, Point, Problem, Trial
from dse.space.space import Space

TILES = [16, 32, 64, 128, 256]
SPACE = Space(
    name="made_up",
    problem={"m": int, "n": int},
    params={"tile_m": TILES, "tile_n": TILES, "tile_k": TILES, "stages": [*range(1, 11)], "warps": TILES[:4]},
    features={"blocks": "cdiv(m, tile_m) * cdiv(n, tile_n)"},
    kernel=Formula(),
)


def make_task(problems: int, build_jobs: int) -> Task:
    sizes = 2 ** np.random.default_rng(0).uniform(2, 13, (problems, 2))
    weights = {Point(m=int(m), n=int(n)): 1.0 for m, n in sizes}
    return Task(SPACE, {Point(): Configs(SPACE, {}, {})}, weights, kernels=8, build_jobs=build_jobs)


def trial(config: Config, problem: Problem) -> Trial:
    tile_m, tile_n, tile_k, stages, warps = map(int, config.values())
    blocks = math.ceil(int(problem["m"]) / tile_m) * math.ceil(int(problem["n"]) / tile_n)
    block = (tile_m * tile_n + 40 * (tile_m + tile_n)) * (1 + 8 / tile_k + abs(stages - 4) / 9 + warps / 400)
    return Trial(problem, config, OK, 0.005 + math.ceil(blocks / 132) * block * 1e-6, run_ms=3.0)


def run(search: Search, builds: int, trials: int) -> str:
    """Every build takes a second, and every trial 3 ms."""
    cpu_s, done, kernels = time.process_time(), 0, set[Config]()
    while done < trials and (pairs := search.ask(builds, 2000, done / trials)):
        for config, problem in pairs:
            if config not in kernels:
                kernels.add(config)
                search.built(Kernel(Point(), config), Build(OK, compile_ms=1000))
            search.tell(trial(config, problem))
        done += len(pairs)
    cpu_ms = (time.process_time() - cpu_s) * 1000
    return f"{done} trials, {len(kernels)} builds: {cpu_ms / done:.2f} ms a trial"


def resume(trials: int) -> str:
    task = make_task(42, 15)
    configs = task.configs[Point()]
    rows = np.random.default_rng(0).permutation(configs.listing.rows)[: 1 + trials // 42]
    stored = [trial(config, problem) for config in map(configs.config, rows) for problem in task.weights]
    search, start_s = make_search("model", task), time.process_time()
    for each in stored:
        search.tell(each)
    told_s = time.process_time()
    search.ask(30, 2000)
    return f"told in {told_s - start_s:.2f} s, first batch in {time.process_time() - told_s:.2f} s"


def main() -> None:
    for problems, jobs, trials in (9, 2, 1000), (42, 15, 40_000), (300, 15, 40_000):
        search = make_search("model", make_task(problems, jobs))
        print(f"{problems} problems, {jobs} compilers:", run(search, 2 * jobs, trials), flush=True)
    print("resuming from 100,000 trials:", resume(100_000))


if __name__ == "__main__":
    main()
