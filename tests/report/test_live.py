import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest

import dse
from dse.backends.base import Device
from dse.report.live import live_view
from dse.report.standing import Standing
from dse.space.records import Point, Trial
from dse.study.events import Activity, BaselineTimed, Started, Tried


def standing_of(weights, **declared):
    space = dse.Space(
        name="[bold]demo",
        problem={"n": int},
        params={"tile": range(9)},
        kernel=dse.Recorded("unread.csv"),
        **declared,
    )
    problems = {Point(n=n): weight for n, weight in weights.items()}
    return Standing(Started(space, Device("cpu", "宽 chip\n2"), problems, [], 4000, None, Path("store")))


def tried(n, tile, time_ms, status="ok", message="", again=False):
    return Tried(Trial(Point(n=n), Point(tile=tile), status, time_ms, message=message), again)


@pytest.fixture(scope="module")
def crowded():
    standing = standing_of({n: 1000 if n == 321 else 1 for n in range(1, 501)})
    for tile in (1, 2, 3):
        for n in range(1, 501):
            standing.hear(BaselineTimed(Point(n=n), n / 2))
            standing.hear(tried(n, tile, n / tile))
    for tile, status in enumerate(("crash", "timeout", "wrong", "compile_error"), start=4):
        standing.hear(tried(1, tile, None, status, "[/oops]\x1b[2J\nsecond line " + "long " * 99))
    standing.hear(Activity("searching", compiling=2))
    return standing


@pytest.mark.parametrize("width", [10, 40, 60, 80, 160])
def test_it_fits_every_terminal(crowded, width):
    for height in (*range(2, 26), 48):
        lines = live_view(crowded, width, height).split()
        assert len(lines) < height and max(line.cell_len for line in lines) <= width


def test_of_500_problems_it_shows_the_heaviest_with_the_plot_and_the_failures(crowded):
    view = live_view(crowded, 80, 24).plain
    assert "1,504 trials, 4 failed, 1.50× the baseline" in view and "2 builds under way" in view
    assert re.search(r"^321 +3 +107 ms +160 ms +1.50×", view, re.MULTILINE) and "█" in view
    shown = len(re.findall(r"^\d+ +\d+ +[\d.]+ ms", view, re.MULTILINE))
    assert f"and {500 - shown} more" in view
    assert "[bold]demo" in view and "1 × crash  [/oops]" in view and "\x1b" not in view


def test_a_kernel_found_wrong_is_the_best_nowhere():
    standing = standing_of({1: 1, 2: 1})
    for event in (tried(1, 1, 4.0), tried(2, 1, 4.0), tried(1, 2, 1.0), tried(2, 2, 1.0)):
        standing.hear(event)
    assert standing.speedups()[-1] == (4, pytest.approx(4))
    standing.hear(tried(1, 2, None, "wrong", again=True))
    assert set(standing.best_ms.values()) == {4.0} and standing.speedups()[-1] == (4, pytest.approx(1))
    standing.hear(tried(2, 1, None, "crash", again=True))
    assert not standing.best and "0 of 2 have a result" in live_view(standing, 80, 24).plain


def test_the_default_config_is_the_baseline_where_there_is_no_function():
    standing = standing_of({1: 1}, default={"tile": 3})
    standing.hear(tried(1, 1, 2.0))
    assert standing.yardstick == "the first result"
    standing.hear(tried(1, 3, 6.0))
    assert "3.00× the baseline" in live_view(standing, 80, 24).plain


def in_terminal(**variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    environment = {k: v for k, v in os.environ.items() if k not in ("CI", "NO_COLOR", "COLUMNS", "LINES")}
    child = subprocess.Popen(
        [sys.executable, "-m", "dse", "tune", "table.csv", "--sampler", "exhaustive", "--trials", "8"],
        stdin=theirs,
        stdout=subprocess.DEVNULL,
        stderr=theirs,
        env=environment | {"TERM": "xterm-256color", **variables},
    )
    os.close(theirs)
    drawn = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 4096):
            drawn += chunk
    os.close(ours)
    assert child.wait() == 0
    return drawn.decode()


@pytest.mark.parametrize("no_color", [False, True])
def test_a_terminal_gets_the_view_and_its_cursor_back(folder, no_color):
    drawn = in_terminal(**({"NO_COLOR": "1"} if no_color else {}))
    assert "trials" in drawn and drawn.rindex("\x1b[?25h") > drawn.rindex("\x1b[?25l")
    assert bool(re.search(r"\x1b\[(\d+;)*3[1-8](;\d+)*m", drawn)) != no_color


def test_ci_and_pipes_get_plain_lines(command):
    assert "\x1b" not in in_terminal(CI="true")
    piped = command("tune", "table.csv", "--store", "other").stderr
    assert "\x1b" not in piped and "8 trials, 2 failed" in piped
