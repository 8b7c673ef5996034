"""Opening a store of 100,000 trials, and the cost of one more. A recorded trial is all bookkeeping."""

import itertools
import random
import sys
import time
from pathlib import Path
from statistics import median

from running import judged, run_dse, scratch

import dse
from dse.store.contents import read_store
from dse.study.events import Event, Tried
from dse.study.options import Options
from dse.study.tuning import run_study

TRIALS = 100_000


def write_table() -> None:
    rng = random.Random(0)
    configs = list(itertools.product(range(5), repeat=6))[:11_000]
    rows = (
        f"{2**size},{','.join(map(str, c))},{rng.uniform(1, 9):.4f}\n" for size in range(10) for c in configs
    )
    Path("table.csv").write_text("problem.n,a,b,c,d,e,f,time_ms\n" + "".join(rows))


def trial_cost_ms(store: str, trials: int) -> float:
    """Runs the study up to a budget. The median processor time of its last 500 trials."""
    moments: list[float] = []

    def note(event: Event) -> None:
        if isinstance(event, Tried):
            moments.append(time.process_time())

    run_study(
        dse.load("table.csv"), Options(trials=trials, sampler="random", store=store), note, time.monotonic()
    )
    return 1e3 * median(after - before for before, after in itertools.pairwise(moments[-501:]))


if __name__ == "__main__":
    with scratch():
        write_table()
        trial_cost_ms("large", TRIALS)
        costs_ms = [
            (trial_cost_ms(f"small{n}", 1500), trial_cost_ms("large", TRIALS + 600 * n)) for n in (1, 2, 3)
        ]
        small_ms, large_ms = (min(column) for column in zip(*costs_ms, strict=True))
        started = time.monotonic()
        read_store(Path("large"))
        opening_s = time.monotonic() - started
        print(f"a trial costs {small_ms:.3f} ms at 1,000 and {large_ms:.3f} ms at 100,000")
        met = [
            judged("seconds to open", opening_s, 10, most=True),
            judged("seconds for `dse trials`", run_dse("trials", "large")[1], 10, most=True),
            judged(
                "the ratio of those costs, with a tenth allowed for noise",
                large_ms / small_ms,
                1.1,
                most=True,
            ),
        ]
    sys.exit(not all(met))
