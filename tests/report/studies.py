"""Studies that the tests of reports share. Each is run once, into a folder that tests only read."""

import csv
import itertools
from functools import cache
from pathlib import Path

import dse
from dse.cli import main

MARKUP = "[red]<img src=x onerror=document.title=1></script>**b**|`c`[l](x)@u&amp;"
CONTROLS = "\x1b[2J\x07\u202e"

SPACE = """
import dse

space = dse.Space(
    name="planted",
    problem={"n": int},
    params={"tile": [1, 2, 4, 8], "unroll": [1, 2, 4], "idle": [0, 1, 2]},
    kernel=dse.Recorded("planted.csv"),
    default={"tile": 1, "unroll": 1, "idle": 0},
    flops="2 * n",
    bytes="8 * n",
)
"""

FAULTY_C = """
#include <stdio.h>
#include <stdlib.h>
void fill(float *y) {
    if (broken) fputs("%s\\n```\\n</pre></details>\\033[2J\\a", stderr), abort();
    y[0] = 1;
}
"""

FAULTY_SPACE = """
import numpy as np
import dse

space = dse.Space(
    name=MARKUP,
    problem={"kind": ["a", MARKUP]},
    params={"broken": [0, 1], "way": ["b", MARKUP]},
    kernel=dse.C("faulty.c", entry="fill"),
    arguments=lambda rng: {"y": dse.Out(1, np.float32)},
    reference=lambda: {"y": np.ones(1)},
)
"""


def planted_ms(n, tile, unroll):
    """The best tile is 2 for small problems and 8 for large. `unroll` matters less, `idle` not at all."""
    best = 2 if n < 100 else 8
    return n * max(tile / best, best / tile) * (1 + 0.5 / unroll)


def write_table(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def tune_planted(folder, sizes=(10, 20, 1000), slowed=1.0):
    folder.mkdir(exist_ok=True)
    rows = [
        {"problem.n": n, "tile": tile, "unroll": unroll, "idle": idle}
        | {"time_ms": "" if fails else slowed * planted_ms(n, tile, unroll)}
        | {"status": "out_of_resources" if fails else "ok", "compile_ms": 100 * unroll, "binary_bytes": 1000}
        for n, tile, unroll, idle in itertools.product(sizes, (1, 2, 4, 8), (1, 2, 4), (0, 1, 2))
        for fails in [(tile, unroll) == (8, 4)]
    ]
    write_table(folder / "planted.csv", rows)
    (folder / "planted.py").write_text(SPACE)
    return _tune(folder / "planted.py")


@cache
def planted(root: Path):
    return tune_planted(root / "planted")


@cache
def marked_up(root: Path):
    """A real kernel that prints markup and controls, and crashes. Its space's name and values hold markup."""
    (folder := root / "marked_up").mkdir(exist_ok=True)
    (folder / "faulty.c").write_text(FAULTY_C % MARKUP)
    (folder / "faulty.py").write_text(f"MARKUP = {MARKUP!r}{FAULTY_SPACE}")
    return _tune(folder / "faulty.py", problem=[{"kind": "a"}, {"kind": MARKUP}])


@cache
def measured(root: Path):
    """The space of `dse new`, on a small budget."""
    assert main(["new", str(root / "measured")]) == 0
    return _tune(root / "measured" / "space.py", problem=["n=4096,taps=32", "n=200000,taps=1"], trials=6)


def _tune(target, **options):
    places = {"store": target.parent / "study.journal", "out": target.parent / "receipt.json"}
    return dse.tune(target, progress=False, sampler="exhaustive", **places, **options)
