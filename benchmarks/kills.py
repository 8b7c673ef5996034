"""Kills a real study at random moments, and fills its disk.

Usage: kills.py [KILLS [FOLDER]]. FOLDER is on a small file system that may be filled, such as a 1 MB tmpfs.
"""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from running import DSE, ROOT, judged, run_dse, scratch

from dse.store.contents import read_store

SPACE = ROOT / "benchmarks/kernels/plain_c.py"
PROBLEMS = [f"--problem=m={12 * size},n=64,k=64" for size in range(1, 21)]
# The command as it is, except that it announces when it first sets the compilers to work, and each trial.
ANNOUNCING = """
import json, sys, time
from dse.cli import main
from dse.report.progress import Watcher
from dse.study.events import Activity, Tried
def hear(self, event):
    if isinstance(event, Tried):
        print(json.dumps([time.monotonic(), str(event.trial.config), str(event.trial.problem)]), flush=True)
    elif isinstance(event, Activity) and not hasattr(self, "resumed"):
        self.resumed = print(time.monotonic(), flush=True)
Watcher.hear = hear
main(sys.argv[1:])
"""


def stored(path: Path) -> list[tuple[str, str]]:
    """The pairs in the store, and a failure if its lines hold one twice."""
    if not path.exists():
        return []
    pairs = [(str(t.config), str(t.problem)) for _, own in read_store(path).listed() for t in own]
    lines = [line for line in path.read_bytes().split(b"\n")[:-1] if line.startswith(b'{"op_code":4')]
    assert len(lines) == len(pairs), "a trial was repeated"
    return pairs


def survivors(mark: str) -> list[str]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            found += [process.name] * (mark.encode() in (process / "environ").read_bytes())
        except OSError:
            continue
    return found


def kill_often(folder: Path, kills: int) -> bool:
    store, rng, resumes_s, first_trials_s = folder / "store", random.Random(0), [], []
    command = [sys.executable, "-c", ANNOUNCING, "tune", SPACE, *PROBLEMS, "--store", store, "--trials=20000"]
    environment = {**os.environ, "MARK": f"{folder}-mark", "OPENBLAS_NUM_THREADS": "1"}
    for _ in range(kills):
        before, started = stored(store), time.monotonic()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
        ) as study:
            assert study.stdout is not None
            # Half of the kills fall while it starts up, the others while it measures.
            lines = [study.stdout.readline() for _ in range(2)] if rng.random() < 0.5 else []
            time.sleep(rng.uniform(0, 0.6 if lines else 2))
            assert study.poll() is None, "the study ended by itself"
            study.kill()
            resumed_at, *finished = [
                json.loads(line) for line in [*lines, *study.stdout] if line.endswith(b"\n")
            ] or [0]
        time.sleep(0.2)
        assert not survivors(environment["MARK"]), "a process was left behind"
        after = stored(store)
        assert after[: len(before)] == before and {(c, p) for _, c, p in finished} <= set(after), (
            "a trial was lost"
        )
        if before and lines:
            resumes_s.append(resumed_at - started)
            first_trials_s.append(finished[0][0] - started)
    print(f"{kills} kills, {len(stored(store)):,} trials: none lost or repeated, and no process left")
    print(f"median seconds to its first new trial, builds included: {median(first_trials_s):.2f}")
    print(f"median seconds from the command until it is searching again: {median(resumes_s):.2f}")
    return judged("the longest of those", max(resumes_s), 2, most=True)


def fill_disk(small: Path) -> None:
    store, ballast = small / "store", small / "ballast"
    ballast.write_bytes(bytes(100_000))
    study = ["tune", str(SPACE), *PROBLEMS, "--sampler", "exhaustive", "--store", str(store)]
    failed = subprocess.run([*DSE, *study], capture_output=True, text=True)
    assert failed.returncode == 2 and "No space left" in failed.stderr, failed.stderr
    before = stored(store)
    ballast.unlink()
    run_dse(*study, "--trials", len(before) + 20, "--seconds", 10)
    assert stored(store)[: len(before)] == before and len(stored(store)) == len(before) + 20
    print(f"full disk: {failed.stderr.splitlines()[-1]}\nall {len(before)} trials were kept, and it resumed")
    store.unlink()


if __name__ == "__main__":
    small = Path(sys.argv[2]).resolve() if sys.argv[2:] else None
    with scratch() as folder:
        met = kill_often(folder, int(sys.argv[1]) if sys.argv[1:] else 100)
        if small:
            fill_disk(small)
    sys.exit(not met)
