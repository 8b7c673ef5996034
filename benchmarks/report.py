"""Times `dse report`, as a whole command, on a store of made-up trials.

python benchmarks/report.py [--trials 100000] [--problems 500 50 1] [--keep FOLDER]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import dse
from dse.backends.base import Device
from dse.space.records import OK, OUT_OF_RESOURCES, Point, Trial
from dse.store.contents import Setup
from dse.store.store import Store

PARAMS = {f"p{index}": [1, 2, 4, 8] for index in range(10)}


def write_store(path: Path, trials: int, problems: int) -> None:
    """Each problem has its own best values, and is tried on a third of the kernels."""
    rng, share = np.random.default_rng(0), trials // problems
    space = dse.Space(name="made_up", problem={"n": int}, params=PARAMS, kernel=dse.Recorded("unread.csv"))
    setup = Setup(space.name, Device("recorded", "none"), {"the device": "none"}, [])
    pool = np.column_stack(np.unravel_index(rng.choice(4**10, 3 * share, replace=False), [4] * 10))
    with closing(Store(path, space, setup, (10, 60))) as store:
        for size in range(1, problems + 1):
            best = rng.uniform(0, 3, 10)
            for row in pool[rng.choice(len(pool), share, replace=False)]:
                config = Point(zip(PARAMS, (2**row).tolist(), strict=True))
                loss = (np.square(row - best) * 0.3 / np.arange(1, 11) ** 2).sum() + rng.normal(0, 0.02)
                time_ms = float(size * np.exp(loss)) if row.sum() < 22 else None
                status = OK if time_ms else OUT_OF_RESOURCES
                store.add(Trial(Point(n=size), config, status, time_ms, 3, 500.0, 20.0))


def timed(*arguments: object) -> str:
    started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "dse", "report", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    used_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{time.perf_counter() - started:.1f} s ({used_s:.1f} s of CPU)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--problems", type=int, nargs="+", default=[500, 50, 1])
    parser.add_argument("--keep", type=Path, help="keep the stores here, and use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for problems in options.problems:
            store = (options.keep or Path(scratch)) / f"{options.trials}-{problems}.journal"
            if not store.exists():
                write_store(store, options.trials, problems)
            terminal, page = timed(store), timed(store, "--html", store.with_suffix(".html"))
            print(f"{options.trials:,} trials on {problems} problem(s): terminal {terminal}, HTML {page}")


if __name__ == "__main__":
    main()
