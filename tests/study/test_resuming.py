"""What a store may and may not carry over from an earlier run."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import dse
from dse.store.contents import read_store

STUDY = {"problem": "n=1001", "sampler": "exhaustive", "store": "store", "progress": False}  # three configs
LONG = [sys.executable, "-m", "dse", "tune", "axpy.py", "--store=store", "--sampler=exhaustive"]
LONG += [f"--problem=n={8 * n}" for n in range(1, 6)]


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def stored(stale=False):
    return (
        [t for _, own in read_store(Path("store")).listed(stale) for t in own]
        if Path("store").exists()
        else []
    )


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def descendants(mark):
    """The processes that have the mark in their environment."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if mark.encode() in (process / "environ").read_bytes():
                found[int(process.name)] = (process / "cmdline").read_text()
        except OSError:
            continue
    return found


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("source/axpy.c", "int64_t i = 0;", "int64_t i = 0 * n;", "the source source/axpy.c"),
        ("extra.h", "1", "2", "the source extra.h"),
        ("axpy.py", "np.float32(2)", "np.float64(2)", "reference"),
        ("axpy.py", 'entry="axpy"', 'entry="axpy", flags=["-O1"]', "the flags"),
        ("axpy.py", "TWO * x.astype(np.float64) + y", "y + TWO * x.astype(np.float64)", "reference"),
    ],
)
def test_a_change_sets_old_trials_aside_and_is_named(folder, capsys, name, old, new, named):
    Path("extra.h").write_text("#define EXTRA 1\n")
    edit("axpy.c", "#include <stdint.h>", '#include <stdint.h>\n#include "extra.h"')
    edit("axpy.py", "2 * x.astype", "TWO * x.astype")
    edit("axpy.py", "import dse", "import dse\nTWO = np.float32(2)")
    Path("source").mkdir()  # the header stays beside the space
    Path("axpy.c").rename("source/axpy.c")
    edit("axpy.py", '"axpy.c"', '"source/axpy.c"')
    receipt, before = dse.tune("axpy.py", trials=1, **STUDY), stored()
    edit(name, old, new)
    assert "stale" in dse.verify(receipt).faults[0]
    dse.tune("axpy.py", trials=1, **STUDY)
    assert named in capsys.readouterr().err
    assert len(stored()) == 1
    assert stored(stale=True) == before + stored()


def test_when_a_parameter_gains_a_value_only_the_new_configs_are_measured(folder):
    dse.tune("axpy.py", **STUDY)
    before = stored()
    edit("axpy.py", '"unroll": [1, 2, 4]', '"unroll": [3, 1, 2, 4]')
    dse.tune("axpy.py", **STUDY)
    assert stored()[:3] == before
    assert [trial.config["unroll"] for trial in stored()[3:]] == [3]
    edit("axpy.py", "[3, 1, 2, 4]", "[2]")
    assert [kernel.config["unroll"] for kernel in dse.tune("axpy.py", **STUDY).kernels] == [2]


def test_a_wrong_kernel_is_cleared_by_the_constraint_that_it_lacked(folder):
    edit("axpy.py", '"n % vector_width == 0"', '"unroll == 1"')
    study = STUDY | {"problem": "n=4096"}
    assert [kernel.config["vector_width"] for kernel in dse.tune("axpy.py", **study).kernels] == [1]
    edit("axpy.py", '"unroll == 1"', '"unroll == 1", "n % vector_width == 0"')
    assert dse.tune("axpy.py", **study).select(n=4096).config["vector_width"] > 1
    assert [trial.status for trial in stored()] == ["ok"] * 3


def test_a_killed_study_leaves_no_process_not_even_a_hung_one_and_resumes(folder, command):
    edit(
        "faulty.py",
        "examples=",
        """constraints=["fault in ('hangs', 'one_off') and (fault == 'hangs' or not broken)"], examples=""",
    )
    edit("faulty.c", "if (HAS(hangs)) for", 'if (HAS(hangs) && fopen("hung", "w")) for')
    study = ["tune", "faulty.py", "--store=store", "--sampler=exhaustive"]
    environment = os.environ | {"MARK": f"{folder}-mark"}
    command(*study, "--trials=1")
    with subprocess.Popen([sys.executable, "-m", "dse", *study, "--timeout=100"], env=environment) as process:
        wait_for(Path("hung").exists)
        assert len(descendants(environment["MARK"])) > 1
        process.kill()
    wait_for(lambda: not descendants(environment["MARK"]))
    before = stored()
    command(*study, "--timeout=0.5")
    assert before and stored()[: len(before)] == before
    assert sorted(trial.status for trial in stored()) == ["ok", "ok", "timeout"]


def test_a_worker_killed_from_outside_is_not_the_configs_fault(folder):
    environment = os.environ | {"MARK": f"{folder}-mark"}
    with subprocess.Popen(LONG, env=environment) as process:
        wait_for(stored)
        workers = [pid for pid, line in descendants(environment["MARK"]).items() if "w.serve()" in line]
        os.kill(workers[0], signal.SIGKILL)
    assert process.returncode == 0
    assert [trial.status for trial in stored()] == ["ok"] * 40


def test_ctrl_c_ends_with_a_receipt_of_the_best_so_far(folder):
    edit("axpy.py", "[1, 2, 4]", "range(1, 500)")
    edit("axpy.py", "<= 16", "<= 4000")
    with subprocess.Popen([*LONG, "--json"], stdout=subprocess.PIPE, process_group=0) as process:
        wait_for(lambda: len(stored()) >= 5)
        os.killpg(process.pid, signal.SIGINT)
        receipt = json.loads(process.stdout.read())
    assert process.returncode == 0
    assert (receipt["effort"]["stopped"], len(receipt["problems"])) == ("interrupted", 5)
    assert dse.Receipt.load("axpy.receipt.json").select(n=8)


def test_a_full_disk_gives_a_clear_error_and_loses_nothing(folder, command):
    study = ["tune", "table.csv", "--store=store", "--sampler=exhaustive"]
    failed = command(
        *study, status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
    )
    assert "cannot write the store" in failed.stderr
    before = stored()
    command(*study, "--trials=8")
    assert before and stored()[: len(before)] == before
    assert len(stored()) == 8


def test_a_second_study_waits_for_the_device_and_says_why(folder):
    from dse.measure.device_lock import device_lock

    with device_lock("cpu", print):
        process = subprocess.Popen([*LONG, "--trials=5"], stderr=subprocess.PIPE, text=True)
        assert "another study is timing" in process.stderr.readline()
        assert not stored()
    process.communicate()
    assert (process.returncode, len(stored())) == (0, 5)
