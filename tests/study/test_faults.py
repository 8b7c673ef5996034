import json
import runpy
import shlex
from pathlib import Path

import pytest

import dse
from dse.backends.base import Settings, open_backend


def test_each_fault_gets_its_status_and_a_sound_kernel_wins(command):
    sample = runpy.run_path("faulty.py")
    study = "tune faulty.py --sampler exhaustive --timeout 1 --build-timeout 4 --store s --json"
    receipt = json.loads(command(*study.split()).stdout)
    assert [kernel["config"] for kernel in receipt["kernels"]] == [sample["WINNER"]]
    trials = json.loads(command("trials", "s", "--json").stdout)
    assert len(trials) == 2 * len(sample["FAULTS"])
    for trial in trials:
        status, words = (
            sample["FAULTS"][trial["config"]["fault"]] if trial["config"]["broken"] else ("ok", "")
        )
        assert (trial["status"], words in trial["message"]) == (status, True), trial

    stored = Path("s").read_bytes()
    command(*study.split())
    assert Path("s").read_bytes() == stored  # nothing is tried again

    causes = json.loads(command("failures", "s", "--json").stdout)
    assert sum(cause["count"] for cause in causes) == len(sample["FAULTS"])
    abort = next(cause for cause in causes if "SIGABRT" in cause["message"])
    assert "giving up" in command("failures", "s", abort["trial"]).stdout
    for cause in (abort, next(cause for cause in causes if "untuned" in cause["message"])):
        assert cause["message"] in command(*shlex.split(cause["command"])[1:], status=1).stdout


def test_triton_refuses_bad_builds_without_a_gpu(folder):
    pytest.importorskip("triton")
    space, faults = dse.load("faulty_gpu.py"), runpy.run_path("faulty_gpu.py")["FAULTS"]
    backend = open_backend(space, Settings())
    builds = {
        fault: backend.build(
            space.kernel_for(space.config({"fault": fault, "block": 1024}), space.examples[0])
        )
        for fault in ("bad_syntax", "too_much_shared", "endless", "illegal_address", "past_end")
    }
    backend.close()
    for fault, build in builds.items():
        status, words = (
            faults[fault] if faults[fault][0] in ("compile_error", "out_of_resources") else ("ok", "")
        )
        assert (build.status, words in build.message) == (status, True), build


@pytest.mark.gpu
def test_gpu_faults_are_survived(command):
    faults = runpy.run_path("faulty_gpu.py")["FAULTS"]
    study = "tune faulty_gpu.py --sampler exhaustive --timeout 2 --store s --json"
    receipt = json.loads(command(*study.split()).stdout)
    assert [kernel["config"]["fault"] for kernel in receipt["kernels"]] == ["none"]
    trials = json.loads(command("trials", "s", "--json").stdout)
    assert len(trials) == len(faults)
    for trial in trials:
        status, words = faults[trial["config"]["fault"]]
        assert (trial["status"], words in trial["message"]) == (status, True), trial
