"""Opening a store of 100,000 trials, and the cost of one more. A recorded trial is all bookkeeping."""

import itertools
import json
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


def trial_cost(store: str, trials: int) -> tuple[float, float]:
    """Runs the study up to a budget, and gives the median cost of its last 500 trials.

    That is in milliseconds, and in units of a fixed loop that runs after each, since a shared machine's speed
    swings more than any difference here.
    """
    moments: list[tuple[float, float]] = []

    def note(event: Event) -> None:
        if isinstance(event, Tried):
            started = time.process_time()
            json.loads(json.dumps(list(range(500))))
            moments.append((started, time.process_time()))

    options = Options(trials=trials, sampler="random", store=store)
    run_study(dse.load("table.csv"), options, note, time.monotonic())
    pairs = [
        (start - before, stop - start) for (_, before), (start, stop) in itertools.pairwise(moments[-501:])
    ]
    return 1e3 * median(trial for trial, _ in pairs), median(trial / loop for trial, loop in pairs)


if __name__ == "__main__":
    with scratch():
        write_table()
        (small_ms, small), (large_ms, large) = trial_cost("small", 1500), trial_cost("large", TRIALS)
        resumed_ms, resumed = trial_cost("large", TRIALS + 600)
        started = time.monotonic()
        read_store(Path("large"))
        opening_s = time.monotonic() - started
        print(
            f"a trial: {small_ms:.2f} ms at 1,000; {large_ms:.2f} at 100,000; {resumed_ms:.2f} once resumed"
        )
        ratio = max(large, resumed) / small
        met = [
            judged("seconds to open", opening_s, 10, most=True),
            judged("seconds for `dse trials`", run_dse("trials", "large")[1], 10, most=True),
            judged("its cost at 100,000 over that at 1,000, with a tenth for noise", ratio, 1.1, most=True),
        ]
    sys.exit(not all(met))
