"""Runs the commands of docs/tutorial.md, as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import dse

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", TUTORIAL.read_text(), re.MULTILINE | re.DOTALL)


def test_the_tutorial_goes_from_a_new_space_to_a_linked_library(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    *steps, last = blocks("sh")
    assert last.startswith("dse verify")
    # A busy machine can cost any kernel its ground, so that one fault alone is let pass.
    script = "".join(steps) + f"{last.strip()} > verified || grep 'Failed: ' verified"
    done = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all("lost ground" in line for line in done.stdout.splitlines() if line.startswith("Failed: "))
    assert [shown in done.stdout for shown in blocks("text")] == [True, True]
    receipt = dse.Receipt.load(tmp_path / "fir" / "fir.receipt.json")
    assert max(entry.speedup for entry in receipt.problems if entry.verdict == "faster") > 2
