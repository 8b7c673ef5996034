"""Bad input gets one message with the cause and the way out."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from dse.backends.nvidia import find_gpu
from dse.cli import COMMANDS, main


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("tnue gemm", 'did you mean "tune"'),
        ("tune", "dse tune --help"),
        ("tune gem", 'did you mean "gemm"'),
        ("tune absent.py", "is not there"),
        ("tune axpy.py", "give --problem n="),
        ("tune axpy.py --problem m=4", 'unknown field "m"'),
        ("tune gemm/cpu --problem m=4,n=4", "the size k is missing"),
        ("tune gemm/cpu --problem m=4,n=4,k=4,dtype=fp16", "choose from fp32"),
        ("tune axpy.py --problem n=4 --problem n=8 --trials 1", "give at least 2"),
        ("tune axpy.py --problem n=4 --trials many", "--trials"),
        ("tune axpy.py --problem n=4 --seconds 0", "above zero"),
        ("tune axpy.py --problem n=4 --sampler tpa", 'did you mean "tpe"'),
        ("tune axpy.py --problem n=4 --within lots", "such as 2%"),
        ("tune axpy.py --problem n=4 --store axpy.c", "not a dse store"),
        ("tune axpy.py --problem n=4 --out axpy.c", "is not a receipt"),
        ("tune axpy.py --problem n=4 --arch pentium9", "x86-64-v3"),
        ("tune table.csv --problem n=5", "no rows for the problem n=5"),
        ("trials absent", "cannot read the store"),
        ("select axpy.c", "not a valid receipt"),
        ("try axpy.py --problem n=6 --config vector_width=4,unroll=1", "n % vector_width == 0"),
    ],
)
def test_bad_input_is_explained(folder, capsys, arguments, words):
    assert main(arguments.split()) == 2
    printed = capsys.readouterr()
    assert words in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)


def test_a_missing_compiler_is_no_property_of_a_config(folder, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("CC", raising=False)
    assert main(["tune", "gemm/cpu", "--store", "store"]) == 2
    assert "install gcc" in capsys.readouterr().err
    assert not Path("store").exists()
    assert main(["doctor", "--json"]) == 0
    assert not json.loads(capsys.readouterr().out)[0]["works"]


@pytest.mark.skipif(find_gpu() is not None, reason="needs a machine with no GPU")
def test_a_missing_gpu_is_explained(folder, capsys):
    assert main(["tune", "gemm/triton"]) == 2
    assert "needs an NVIDIA GPU" in capsys.readouterr().err


def test_an_error_in_a_space_file_has_its_line(folder, command):
    Path("axpy.py").write_text(Path("axpy.py").read_text().replace("x.astype", "x.as_type"))
    assert "axpy.py, line 17: AttributeError" in command("tune", "axpy.py", "--problem=n=8", status=2).stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    assert main([name, "--help"]) == 0
    assert f"dse {name}" in capsys.readouterr().out


def test_the_overview_imports_nothing_heavy():
    script = "import sys, dse.cli; dse.cli.main(['--help']); "
    script += "print({'numpy', 'rich', 'cyclopts'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_spaces_counts_what_each_constraint_removes(folder, capsys):
    def described(*arguments):
        assert main(["spaces", *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    for problem, removed, left in (([], [1, None], 8), (["--problem", "n=12"], [1, 2], 6)):
        space = described("axpy.py", *problem)
        assert ([c["removes"] for c in space["constraints"]], space["configs"]) == (removed, left)
    assert described("table.csv")["configs"] == 4
    assert {"gemm/cpu", "gemm/triton"} <= {space["name"] for space in described()}


def test_markup_and_control_characters_stay_text(folder, command):
    Path("odd.csv").write_text(
        "space,tile,time_ms,status\n[red]x[/red],[/b],1,ok\n[red]x[/red],2,,\x1b[2J[i]\n"
    )
    printed = command("tune", "odd.csv", "--trials=2")
    assert "[red]x[/red]" in printed.stdout
    assert "tile=[/b]" in printed.stdout
    assert "\x1b" not in printed.stdout + printed.stderr


def test_a_budget_of_one_trial_for_each_problem_says_that_nothing_was_searched(folder, capsys):
    for trials, is_said in ((1, True), (3, False)):
        assert main(["tune", "axpy.py", "--problem=n=64", f"--trials={trials}"]) == 0
        assert ("Nothing was searched" in capsys.readouterr().out) == is_said


def test_a_gpu_that_a_space_rules_out_is_named(capsys):
    pytest.importorskip("cuda.bindings")
    assert main(["build", "gemm/cuda", "--arch=sm_80"]) == 2
    assert "does not support device.compute_capability=80" in capsys.readouterr().err
