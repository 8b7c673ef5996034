import json

import pytest
from report import studies

from dse.cli import main


@pytest.fixture
def diff(tmp_path_factory, tmp_path, capsys):
    """Compares two copies of a real receipt, in which every time is 1 ms and the baseline's 2, within 1%."""
    text = studies.measured(tmp_path_factory.getbasetemp()).to_json()

    def run(change, *flags, both=lambda receipt: None, status=0):
        for name in ("old", "new"):
            receipt = json.loads(text)
            retime(receipt, 1, 2)
            both(receipt)
            if name == "new":
                change(receipt)
            (tmp_path / name).write_text(json.dumps(receipt))
        capsys.readouterr()
        assert main(["diff", str(tmp_path / "old"), str(tmp_path / "new"), *flags]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in flags else " ".join((printed.out + printed.err).split())

    return run


def retime(receipt, time_ms, baseline_ms, spread=0.01):
    for entry in receipt["problems"]:
        speedup = baseline_ms and baseline_ms / time_ms
        entry.update(time_ms=time_ms, interval_ms=[time_ms * (1 - spread), time_ms * (1 + spread)])
        entry.update(baseline_ms=baseline_ms, speedup=speedup)
        entry.update(speedup_interval=speedup and [speedup * (1 - spread), speedup * (1 + spread)])


def test_a_receipt_does_not_differ_from_itself(diff):
    assert "No regression: 2 tie." in diff(lambda receipt: None)


@pytest.mark.parametrize(
    ("timing", "basis", "verdict"),
    [
        ((1.1, 2), "baseline", "slower"),
        ((0.9, 2), "baseline", "faster"),
        ((1.03, 2, 0), "baseline", "tie"),  # the intervals are apart, but by less than the margin
        ((1.1, 2, 0.1), "baseline", "tie"),  # too noisy to tell
        ((1.5, 3), "baseline", "tie"),  # the whole machine was slower
        ((1.1, None), "time", "slower"),
    ],
)
def test_a_difference_is_real_only_past_the_intervals_and_the_margin(diff, timing, basis, verdict):
    found = diff(lambda receipt: retime(receipt, *timing), "--json", status=int(verdict == "slower"))
    assert {(one["basis"], one["verdict"]) for one in found["problems"]} == {(basis, verdict)}


def test_a_faster_baseline_library_is_no_regression(diff):
    def upgrade(receipt):
        retime(receipt, 1, 1)
        receipt["method"]["baseline"]["library"] = "a newer one"

    assert "since the baseline has changed" in diff(upgrade)


def test_an_edit_that_slows_the_default_config_too_is_caught(diff):
    def edit(receipt):
        retime(receipt, 2, 4)
        receipt["spaces"][0]["sources"]["kernel.c"] = "f" * 64

    default = {"name": "the default config", "config": "unroll=1"}
    printed = diff(edit, both=lambda receipt: receipt["method"].update(baseline=default), status=1)
    assert "Regression: 2 slower." in printed
    assert "source kernel.c" in printed


def test_times_from_two_devices_are_not_judged(diff):
    def move(receipt):
        retime(receipt, 5, None)
        receipt["device"]["name"] = "[red]another\x1b[2J"

    printed = diff(move)
    assert "2 not judged" in printed
    assert "[red]another\ufffd[2J" in printed


def test_a_lost_problem_fails_and_a_new_one_does_not(diff):
    def lose(receipt):
        receipt["unserved"].append(receipt["problems"].pop()["problem"])

    def add(receipt):
        receipt["problems"].append(receipt["problems"][0] | {"problem": {"n": 5, "taps": 5}})

    assert "n=200000 taps=1 lost: no candidate passed" in diff(lose, status=1)
    assert diff(add, "--json")["added_problems"] == [{"n": 5, "taps": 5}]


def test_a_new_field_with_a_default_loses_no_problem(diff):
    def widen(receipt):
        receipt["fields"].append({"name": "batch", "default": 1})
        for entry in receipt["problems"]:
            entry["problem"]["batch"] = 1

    assert len(diff(widen, "--json")["problems"]) == 2


def test_changed_kernels_and_flags_are_named(diff):
    def rebuild(receipt):
        receipt["kernels"][0]["config"]["unroll"] = 99
        receipt["spaces"][0]["toolchain"]["flags"] += " -ffast-math"

    found = diff(rebuild, "--json")
    assert [kernel["config"]["unroll"] for kernel in found["added_kernels"]] == [99]
    assert len(found["removed_kernels"]) == 1
    assert "| flags | ... | ... -ffast-math |" in diff(rebuild, "--markdown")


def test_receipts_of_different_operations_are_refused(diff):
    assert "different operations" in diff(lambda receipt: receipt.update(library="other"), status=2)
