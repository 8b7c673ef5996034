import shutil

import pytest
from codegen.libraries import SAMPLES, kernel, load, receipt_of

from dse.codegen.library import generate


@pytest.fixture
def space(tmp_path):
    """A copy of the sample space, which a test may change or remove."""
    shutil.copytree(SAMPLES, tmp_path / "home", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / "home/scale/scale.py"


@pytest.fixture(scope="session")
def receipt():
    return receipt_of(
        SAMPLES / "scale/scale.py",
        kernel({"variant": 1}, cost="rows * columns", tuned=[{"rows": 2, "columns": 64}], when=["rows != 7"]),
        kernel({"variant": 2}, cost="4 + rows * columns / 2"),
        kernel({"variant": 4}, cost="4 + rows * columns / 2"),
        kernel({"variant": 8}, cost="20 + rows * cdiv(columns, 8)", alignment_bytes=64),
        kernel({"variant": 1}, {"dtype": "f64"}),
        kernel({"variant": 1}, {"order": "f"}, alignment_bytes=64),
        kernel({"variant": 1}, {"dtype": "f64", "out_dtype": "f32", "sign": "minus"}),
    )


@pytest.fixture(scope="session")
def library(receipt, tmp_path_factory):
    return generate([receipt], tmp_path_factory.mktemp("built") / "a library", build=True)


@pytest.fixture(scope="session")
def scale(library):
    return load(library)
