import shutil

import msgspec
import pytest
from report import studies

import dse
from dse.backends.cache import cache_folder
from dse.cli import main
from dse.measure.runner import Runner
from dse.receipt.parts import ComputePeak, MemoryPeak, Peaks
from dse.report.roofline import roofline
from dse.space.errors import MachineError


@pytest.fixture
def receipt(tmp_path_factory):
    return dse.Receipt.load(studies.measured(tmp_path_factory.getbasetemp()).path)


def again(receipt, tmp_path):
    store = shutil.copy(receipt.store_path(), tmp_path)
    space, problem = receipt.space_path(receipt.spaces[0]), receipt.problems[0].problem
    return dse.tune(
        space, problem=problem, search=False, store=store, out=tmp_path / "r.json", progress=False
    )


def test_a_real_kernel_lies_under_the_measured_roofs(receipt):
    """The wide bounds catch a loop that was optimised away or not vectorised, whatever the noise."""
    assert [peak.dtype for peak in receipt.peaks.compute] == ["float32"]
    assert 1 < receipt.peaks.compute[0].flops_per_s / receipt.device.facts["vector_bytes"] / 2e8 < 50
    assert 1e12 > receipt.peaks.memory[0].bytes_per_s > receipt.peaks.memory[-1].bytes_per_s > 1e8
    arithmetic, streaming = roofline(receipt, receipt.problems).places
    assert (arithmetic.bound, streaming.bound != "compute") == ("compute", True)
    assert 0.005 < arithmetic.share < 1.5


def test_a_later_study_takes_the_peaks_from_the_cache(receipt, tmp_path):
    assert again(receipt, tmp_path).peaks == receipt.peaks or receipt.peaks.disturbed


def test_a_study_survives_a_damaged_cache_and_a_failure_to_measure_peaks(
    receipt, tmp_path, monkeypatch, capsys
):
    def fail(*_):
        raise MachineError("no memory")

    monkeypatch.setenv("DSE_CACHE_DIR", str(shutil.copytree(cache_folder(), tmp_path / "cache")))
    for file in (tmp_path / "cache" / "peaks").glob("*"):
        file.write_text("{")
    monkeypatch.setattr(Runner, "peaks", fail)
    assert again(receipt, tmp_path).peaks is None
    assert "no roofline: no memory" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cache", "size_bytes", "bound", "share"),
    [("warm", 1e6, "L2", 0.5), ("cold", 1e6, "memory", 5), ("warm", 2e6, "memory", 10)],
)
def test_only_a_warm_problem_that_fits_a_cache_has_that_roof(
    receipt, tmp_path, capsys, cache, size_bytes, bound, share
):
    replace = msgspec.structs.replace
    receipt.method = replace(receipt.method, cache=cache)
    receipt.problems = [replace(receipt.problems[0], time_ms=0.02, flops=1e6, bytes=size_bytes)]
    receipt.peaks = Peaks(
        compute=[ComputePeak(traits={}, dtype="float32", flops_per_s=1e12)],
        memory=[
            MemoryPeak(level="L2", holds_bytes=2**20, bytes_per_s=1e11),
            MemoryPeak(level="memory", holds_bytes=None, bytes_per_s=1e10),
        ],
    )
    (place,) = roofline(receipt, receipt.problems).places
    assert (place.bound, place.share) == (bound, pytest.approx(share))
    receipt.save(tmp_path / "r.json")
    main(["report", str(tmp_path / "r.json")])
    assert ("Above the roof" in capsys.readouterr().out) == (share > 1)


@pytest.mark.gpu
def test_a_gpu_has_a_peak_for_each_dtype():
    from dse.backends.gpu_peaks import gpu_rates

    rates = gpu_rates(["float16", "float32", "float8_e4m3fn"])
    assert 1e16 > rates.flops_per_s["float16"] > rates.flops_per_s["float32"] > 1e11
    assert rates.flops_per_s["float8_e4m3fn"] is None
    assert 2e13 > rates.bytes_per_s[0][2] > 5e10
