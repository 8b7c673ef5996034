"""What every backend must do. A new backend adds a row to SPECIMENS."""

from contextlib import closing
from typing import NamedTuple

import pytest

import dse
from dse.backends.base import Settings, open_backend
from dse.measure.builder import Builder
from dse.measure.runner import Runner
from dse.measure.session import Entrant


class Specimen(NamedTuple):
    target: str
    problems: list[str]
    sound: dict
    failing: dict
    status: str


SPECIMENS = {
    "c": Specimen(
        "faulty.py",
        ["m=8,k=64", "m=3,k=5"],
        {"broken": 0, "fault": "aborts"},
        {"broken": 1, "fault": "aborts"},
        "crash",
    ),
    "triton": Specimen(
        "faulty_gpu.py",
        ["n=4096", "n=33"],
        {"fault": "none", "block": 1024},
        {"fault": "one_off", "block": 1024},
        "wrong",
    ),
    "recorded": Specimen("table.csv", ["n=64", "n=256"], {"tile": 2}, {"tile": 8}, "crash"),
}
ON_HARDWARE = ["c", pytest.param("triton", marks=pytest.mark.gpu), "recorded"]


@pytest.fixture
def opened(folder, name):
    if name == "triton":
        pytest.importorskip("triton")
    specimen = SPECIMENS[name]
    space = dse.load(specimen.target)
    problems = [space.problem(text) for text in specimen.problems]
    kernels = [space.kernel_for(space.config(c), problems[0]) for c in (specimen.sound, specimen.failing)]
    with closing(open_backend(space, Settings(problems=tuple(problems)))) as backend:
        yield backend, problems, *kernels


@pytest.mark.parametrize("name", SPECIMENS)
def test_it_describes_its_device_and_sources(opened, name):
    backend = opened[0]
    assert backend.name == name
    assert backend.device.name
    assert backend.sources()
    assert all(path.is_file() and not key.startswith("/") for key, path in backend.sources().items())


@pytest.mark.parametrize("name", SPECIMENS)
def test_it_builds_in_parallel_without_hardware_and_only_once(opened):
    backend, _, sound, failing = opened
    builder = Builder(backend, 2)
    builder.build_all([sound, failing])
    builder.stop()
    assert builder.builds[sound].status == "ok"
    assert backend.build(sound) == builder.builds[sound]  # down to the compile time, so it is the same build


@pytest.mark.parametrize("name", ON_HARDWARE)
def test_one_build_serves_every_size_and_a_failure_harms_no_other(opened, name):
    backend, problems, sound, failing = opened
    backend.require_hardware()
    good, bad = (Entrant(kernel, backend.build(kernel)) for kernel in (sound, failing))
    with closing(Runner(backend)) as runner:
        for problem in problems:
            failed, passed = runner.trial(bad, problem), runner.trial(good, problem)
            assert (failed.status, failed.time_ms) == (SPECIMENS[name].status, None)
            assert failed.message
            assert passed.status == "ok"
            assert 0 < passed.time_ms < 100
