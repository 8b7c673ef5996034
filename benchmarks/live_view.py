"""What the live view of `dse tune` costs a study, and whether it changes the times that are measured.

    python benchmarks/live_view.py [--rounds 9] [--problems 60] [--kernels 12]

Each round runs one search of gemm/cpu three times under a 160×48 pseudo-terminal, in rotating order: with the
view, without it, and without it again to show the noise. Builds are cached first, so that no compiler hides
the cost. The finals are left out, since a race runs for as long as its verdict needs.
It exits with 1 if the view changes the search's time by 3% or shifts the kernels' times by the margin of
a tie, and with 2 if the runs without it differ by as much.
"""

import argparse
import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path
from statistics import median
from typing import Any

ARMS = ("live", "off", "off again")
MOST_SLOWER, MOST_SHIFT = 0.03, 0.02


class SearchEnded(Exception):
    pass


def search(shown: bool, problems: int, kernels: int, folder: Path) -> dict[str, Any]:
    from dse.report.progress import watching
    from dse.study.events import Event, Tried
    from dse.study.options import gather_options
    from dse.study.targets import load_space
    from dse.study.tuning import run_study

    given = {
        "problem": [f"m={32 + 4 * index},n=256,k=256" for index in range(problems)],
        "trials": problems * kernels,
        "sampler": "random",
        "store": folder / "study.journal",
        "out": folder / "receipt.json",
    }
    named, options = gather_options("gemm/cpu", given)
    times_ms: dict[str, float | None] = {}
    moments: list[float] = []
    watching_s = 0.0
    with watching(shown) as watcher, contextlib.suppress(SearchEnded):

        def emit(event: Event) -> None:
            nonlocal watching_s
            before = time.perf_counter()
            watcher(event)
            watching_s += time.perf_counter() - before if moments else 0
            if isinstance(event, Tried):
                moments.append(before)
                times_ms[f"{event.trial.config} {event.trial.problem}"] = event.trial.time_ms
                if len(times_ms) == problems * kernels:
                    raise SearchEnded

        run_study(load_space(named), options, emit, time.monotonic())
    return {"search_s": moments[-1] - moments[0], "watching_s": watching_s, "times_ms": times_ms}


def under_terminal(arm: str) -> dict[str, Any]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 48, 160, 0, 0))
    environment = {k: v for k, v in os.environ.items() if k not in ("CI", "NO_COLOR", "COLUMNS", "LINES")}
    environment |= {"TERM": "xterm-256color", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, *sys.argv[1:], "--arm", arm, "--folder", folder]
        child = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)
        drawn = bytearray()
        with contextlib.suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(ours, 1 << 16):
                drawn += chunk
        os.close(ours)
        if child.wait():
            sys.exit(drawn[-2000:].decode(errors="replace"))
        result: dict[str, Any] = json.loads(Path(folder, "result.json").read_text())
    result["frames"] = drawn.count(b"compilers:")
    if (arm == "live") != (result["frames"] > 0):
        sys.exit(f'the run "{arm}" drew {result["frames"]} frames')
    return result


def shift(run: dict[str, Any], against: dict[str, Any]) -> float:
    """The median change in time, over the pairs of kernel and problem."""
    ours, theirs = run["times_ms"], against["times_ms"]
    return float(median(ours[pair] / theirs[pair] for pair in ours if ours[pair] and theirs.get(pair))) - 1


def outliers(runs: list[dict[str, Any]], everyone: list[dict[str, Any]]) -> float:
    """The share of trials over 10% above their pair's usual time. A median would hide rare disturbances."""
    pairs = [pair for pair in runs[0]["times_ms"] if all(run["times_ms"].get(pair) for run in everyone)]
    usual = {pair: median(run["times_ms"][pair] for run in everyone) for pair in pairs}
    return sum(run["times_ms"][p] > 1.1 * usual[p] for run in runs for p in pairs) / (len(runs) * len(pairs))


def spread(changes: list[float]) -> str:
    return f"{median(changes):+.1%} ({min(changes):+.1%} to {max(changes):+.1%})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in (("--rounds", 9), ("--problems", 60), ("--kernels", 12)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--arm", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.arm:
        result = search(given.arm == "live", given.problems, given.kernels, given.folder)
        (given.folder / "result.json").write_text(json.dumps(result))
        return 0
    under_terminal("off")
    runs: dict[str, list[dict[str, Any]]] = {arm: [] for arm in ARMS}
    for round_ in range(given.rounds):
        for arm in ARMS[round_ % 3 :] + ARMS[: round_ % 3]:
            runs[arm].append(under_terminal(arm))
    everyone, off = [run for own in runs.values() for run in own], runs["off"]
    print(
        f"{given.problems * given.kernels} trials in {median(run['search_s'] for run in off):.1f} s", end=""
    )
    print(f" with the view off; medians and ranges of {given.rounds} rounds; load {os.getloadavg()[0]:.1f}")
    print(f"{'':10}{'frames':>7}{'drawing':>9}{'search time':>28}{'kernel times':>28}{'outliers':>10}")
    verdicts = {}
    for arm, own in runs.items():
        slower = [run["search_s"] / base["search_s"] - 1 for run, base in zip(own, off, strict=True)]
        shifts = [shift(run, base) for run, base in zip(own, off, strict=True)]
        drawing = median(run["watching_s"] / run["search_s"] for run in own)
        changes = ("-", "-") if own is off else (spread(slower), spread(shifts))
        frames, late = median(run["frames"] for run in own), outliers(own, everyone)
        print(f"{arm:10}{frames:7.0f}{drawing:9.2%}{changes[0]:>28}{changes[1]:>28}{late:10.1%}")
        verdicts[arm] = max(drawing, abs(median(slower))) < MOST_SLOWER and abs(median(shifts)) < MOST_SHIFT
    if not verdicts["off again"]:
        print("Two runs without the view differ by more than the limits: this machine is too noisy to tell.")
        return 2
    print("The live view is", "within" if verdicts["live"] else "outside", "the limits.")
    return 0 if verdicts["live"] else 1


if __name__ == "__main__":
    sys.exit(main())
