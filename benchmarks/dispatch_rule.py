"""How well a receipt's rule picks kernels for shapes that its study never saw.

Tunes the recorded llm_gemm space with one group of shapes left out, asks the receipt for those shapes, and
looks their kernels up in the full table. Exits with 1 if the target for (n, k) pairs is missed.

    python benchmarks/dispatch_rule.py DATA_FOLDER --seeds 3
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import dse
from dse.backends.recorded import Recorded
from dse.space.records import Point, Problem
from dse.space.space import Space

GROUPINGS = {"nk": ("n", "k"), "m": ("m",)}
TARGET_MEAN, TARGET_WORST = 0.93, 0.6


@dataclass(frozen=True)
class Outcome:
    """Shares of the speed of the table's best config, for one shape that was left out."""

    problem: Problem
    picked: float
    ceiling: float  # of the best kernel in the receipt, which no rule can beat
    stated: float  # the receipt's own estimate


def leave_out(space: Space, held: list[Problem], seed: int, trials: int, kernels: int) -> list[Outcome]:
    assert isinstance(space.kernel, Recorded)
    table = space.kernel.recording(space).trials
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "receipt.json"
        problems = [dict(problem) for problem in table if problem not in held]
        budget = {"trials": trials, "kernels": kernels, "seed": seed}
        dse.tune(space, problems=problems, store=Path(folder) / "store", out=path, progress=False, **budget)
        receipt = dse.Receipt.load(path)
    outcomes = []
    for problem in held:
        times = {config: trial.time_ms for config, trial in table[problem].items() if trial.time_ms}
        shares = {config: min(times.values()) / time_ms for config, time_ms in times.items()}
        picked = shares[Point(receipt.select(problem).config)]
        ceiling = max(shares.get(Point(kernel.config), 0) for kernel in receipt.kernels)
        outcomes.append(Outcome(problem, picked, ceiling, receipt.rule.efficiency or 1))
    return outcomes


def summary(label: str, outcomes: list[Outcome]) -> str:
    worst = min(outcomes, key=lambda outcome: outcome.picked)
    return (
        f"{label:12} rule {geometric_mean(o.picked for o in outcomes):.3f}"
        f"  ceiling {geometric_mean(o.ceiling for o in outcomes):.3f}"
        f"  stated {geometric_mean(o.stated for o in outcomes):.3f}"
        f"  below {TARGET_WORST}: {sum(o.picked < TARGET_WORST for o in outcomes)} of {len(outcomes)}"
        f"  worst {worst.picked:.2f} ({worst.problem})"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with llm_gemm.py and its table")
    parser.add_argument("--leave-out", nargs="+", choices=list(GROUPINGS), default=list(GROUPINGS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--kernels", type=int, default=8)
    options = parser.parse_args()
    space, missed = dse.load(options.data / "llm_gemm.py"), False
    for grouping in options.leave_out:
        groups: dict[Point, list[Problem]] = {}
        for problem in space.kernel.recorded_problems(space):
            groups.setdefault(problem.only(GROUPINGS[grouping]), []).append(problem)
        outcomes: list[Outcome] = []
        for seed in range(options.seeds):
            studies = [
                leave_out(space, held, seed, options.trials, options.kernels) for held in groups.values()
            ]
            own = [outcome for study in studies for outcome in study]
            print(summary(f"{grouping}, seed {seed}", own), flush=True)
            outcomes += own
        print(summary(f"{grouping}, all", outcomes), flush=True)
        shares = [outcome.picked for outcome in outcomes]
        missed |= grouping == "nk" and (geometric_mean(shares) < TARGET_MEAN or min(shares) < TARGET_WORST)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
