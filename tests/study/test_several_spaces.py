"""Studies of several spaces, from the target to the library."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from codegen.libraries import load

import dse
from dse.backends.nvidia import typical_gpu
from dse.cli import main
from dse.store.contents import read_store
from dse.study.options import Options
from dse.study.sites import space_for

PROBLEMS = ["n=4096", "n=99", "n=256,repeats=2", "n=128,dtype=float64"]
SIZES = [2**power for power in range(4, 14)]


def run(capsys, *words, status=0):
    assert main(list(map(str, words))) == status
    return "".join(capsys.readouterr())


def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))


def write_tables():
    """A lean space that wins below n=500, and a wide one, which has no rows for the smallest size."""
    lean = [f"{n},{unroll},{(1 + n / 100) * (1 + unroll / 10):.4f}" for n in SIZES for unroll in (0, 1, 2)]
    wide = [
        f"{n},{word},{(5.5 + n / 1000) * cost:.4f}" for n in SIZES[1:] for word, cost in (("x", 1), ("y", 2))
    ]
    Path("lean.csv").write_text("\n".join(["problem.n,unroll,time_ms", *lean]))
    Path("wide.csv").write_text("\n".join(["problem.n,style,time_ms", *wide]))


def test_two_c_spaces_give_one_store_receipt_and_library(folder, capsys, monkeypatch):
    monkeypatch.setattr("dse.study.finals.HEAT_S", 0.05)
    monkeypatch.setattr("dse.study.finals.RACE_S", 0.05)
    monkeypatch.setattr("dse.study.verifying.LOST_GROUND", 10)
    edit(
        "axpy.py",
        '[1, 4, 8], "unroll": [1, 2, 4]}',
        '[1], "unroll": [1]}, default={"vector_width": 1, "unroll": 1}',
    )
    edit("axpy_blocks.py", "[64, 128]", "[128]")
    Path("both.toml").write_text(f'target = ["axpy.py", "axpy_blocks.py"]\nproblem = {PROBLEMS}\nstore = "s"')
    assert 'axpy/blocks takes 3 of the 4 problems: it needs "n % 128 == 0"' in run(
        capsys, "tune", "both.toml"
    )
    receipt = dse.Receipt.load("axpy.receipt.json")
    assert [receipt.select(p).space for p in PROBLEMS] == [
        "axpy/blocks",
        "axpy",
        "axpy/blocks",
        "axpy/blocks",
    ]
    assert receipt.problems[0].verdict == "faster"  # than the other space's default
    assert receipt.select(n=99).name in receipt.rule.fallbacks
    assert "unsupported" in run(capsys, "select", receipt.path, "--problem", "n=99,repeats=2", status=1)

    axpy = load(dse.generate(receipt, "library", build=True))
    for n, repeats, dtype in [(7, 1, "f4"), (8192, 1, "f4"), (384, 3, "f4"), (256, 1, "f8")]:
        x, y = np.arange(n, dtype=dtype), np.ones(n, dtype)
        axpy.run(x=x, y=y, n=n, repeats=repeats)
        assert np.array_equal(y, 1 + 2 * repeats * x)

    Path("axpy_blocks.py").rename("moved.py")
    assert "say where it is with --space" in run(capsys, "verify", receipt.path, status=2)
    assert dse.verify(receipt, space="moved.py").passed

    before = read_store(Path("s"))
    edit("axpy.c", "int64_t i = 0;", "int64_t i = 0 * n;")
    assert "in axpy, axpy.c changed" in dse.verify(receipt, space="moved.py").faults[0]
    said = run(capsys, "tune", "moved.py", "axpy.py", "--store", "s", "--problem", "n=4096")
    assert "axpy: 2 earlier trials are stale" in said and "axpy/blocks: " not in said
    after = read_store(Path("s"))
    assert after.current["axpy/blocks"] == before.current["axpy/blocks"]
    assert {setup.space: len(trials) for setup, trials in after.listed()} == {"axpy": 1, "axpy/blocks": 3}


def test_the_limit_and_the_rule_cover_all_spaces(folder):
    write_tables()
    receipt = dse.tune(["lean.csv", "wide.csv"], kernels=2, progress=False)
    assert [(k.space, k.config) for k in receipt.kernels] == [
        ("lean", {"unroll": 0}),
        ("wide", {"style": "x"}),
    ]
    assert [receipt.select(n=n).space for n in (3, 300, 700, 10**6)] == ["lean", "lean", "wide", "wide"]
    assert receipt.rule.efficiency > 0.97
    alone = dse.tune(["wide.csv", "lean.csv"], kernels=1, progress=False)
    assert [kernel.space for kernel in alone.kernels] == ["lean"]  # the other cannot serve them all


def test_a_space_s_trials_count_alone_and_beside_others(folder):
    write_tables()
    options = {"store": "s", "progress": False, "problem": ["n=64", "n=4096"]}
    assert dse.tune("wide.csv", **options).effort.trials == 4
    assert dse.tune(["lean.csv", "wide.csv"], trials=7, **options).effort.trials == 7
    assert dse.tune("lean.csv", search=False, **options).effort.trials == 3


def test_the_commands_read_the_result(folder, capsys):
    write_tables()
    run(capsys, "tune", "lean.csv", "wide.csv", "--store", "s", "--out", "both.json")
    run(capsys, "tune", "lean.csv", "--store", "s", "--out", "lean.json")
    picked = json.loads(run(capsys, "select", "both.json", "--problem", "n=5000", "--json"))
    assert (picked["space"], picked["config"]) == ("wide", {"style": "x"})
    assert "_style x\n" in run(capsys, "export", "both.json") and dse.verify("both.json").passed
    assert "4 faster, 6 tie" in run(capsys, "diff", "lean.json", "both.json")

    found = json.loads(run(capsys, "report", "both.json", "--json", "--space", "wide"))
    assert [(one["space"], one["trials"], one["serves"]) for one in found["spaces"]] == [
        ("lean", 30, 5),
        ("wide", 18, 5),
    ]
    assert [one["name"] for one in found["importance"]["parameters"]] == ["style"]
    assert "speed alone" in run(capsys, "report", "both.json")

    edit("lean.csv", "problem.n", "space,device,problem.n")
    edit("lean.csv", "\n", "\nlean,wide,")  # a table of both needs one device
    run(capsys, "tune", "lean.csv", "wide.csv", "--store", "s", "--out", "both.json")
    for name, flags in (("all.csv", []), ("all.json", ["--t4"])):
        Path(name).write_text(run(capsys, "trials", "s", *flags))
        again = dse.tune(name, progress=False)
        assert sorted(again.problems, key=str) == sorted(dse.Receipt.load("both.json").problems, key=str)
        assert Counter(kernel.space for kernel in again.kernels) == {"lean": 1, "wide": 1}
        assert '"trials": 18' in run(capsys, "report", "both.json", name, "--json")


@pytest.mark.parametrize(
    ("targets", "change", "words"),
    [
        ("axpy.py axpy.py", (), 'two of the spaces are called "axpy"'),
        ("axpy.py axpy_blocks.py", ('"axpy/blocks"', '"scale/blocks"'), "not of one family"),
        ("axpy.py axpy_blocks.py", ("dse.Size(default=1)", "int"), "axpy lacks the size repeats"),
        ("axpy.py axpy_blocks.py", ('"n": int', '"n": [128]'), "n is a trait in axpy/blocks"),
        ("axpy.py axpy_blocks.py", ("np.int64(n)", "np.int32(n)"), 'differ in the argument "n"'),
        (
            "axpy.py axpy_blocks.py --problem n=5,repeats=2",
            (),
            "axpy does not support repeats=2; axpy/blocks needs",
        ),
        ("axpy.py table.csv", (), "a recorded table cannot race"),
        ("axpy.py gemm_cpu.toml", (), "list the spaces in it"),
        ("gather_cumsum/cpu gather_cumsum/cuda", (), "Spaces race on one device"),
    ],
)
def test_spaces_that_cannot_race_are_refused(folder, capsys, targets, change, words):
    if change:
        edit("axpy_blocks.py", *change)
    problem = ["--problem", "n=128"] * targets.startswith("axpy")
    assert words in run(capsys, "tune", *targets.split(), *problem, status=2)
    assert not Path(".dse").exists()


def test_a_row_of_totals_is_no_space(folder, capsys):
    Path("t.csv").write_text("space,x,time_ms\na,1,1\na,2,2\nTotal,3,3")
    assert 'whose space is "Total"' in run(capsys, "tune", "t.csv", status=2)


def test_what_takes_one_space_says_so(folder, capsys):
    Path("both.toml").write_text('target = ["axpy.py", "axpy_blocks.py"]')
    assert "are several spaces, and this takes one" in run(capsys, "spaces", "both.toml", status=2)


@pytest.mark.parametrize(
    ("arch", "targets", "race", "wanted"),
    [
        ("sm_90", "conv", True, "conv/triton + conv/cuda + conv/cuda_dense + conv/cuda_stem"),
        ("sm_80", "conv", True, "conv/triton + conv/cuda + conv/cuda_stem"),
        ("sm_80", "gemm", True, "gemm/triton"),
        ("sm_90", "gemm", False, "gemm/triton"),
        ("sm_90", ["conv", "conv/cuda"], True, "conv/triton + conv/cuda"),
        (None, "conv", True, "conv/cpu"),
    ],
)
def test_a_family_s_name_races_the_spaces_that_suit_the_gpu(monkeypatch, arch, targets, race, wanted):
    for module in ("torch", "triton", "cuda.bindings"):
        pytest.importorskip(module)
    for module in ("nvidia", "triton"):
        monkeypatch.setattr(
            f"dse.backends.{module}.find_gpu", lambda: arch and (typical_gpu(arch), "0"), raising=False
        )
    assert space_for(targets, Options(), race).name == wanted
