"""What users have stored opens whole. The file here must never be written again."""

import gzip
from pathlib import Path

import pytest

import dse
from dse.study.options import gather_options


def test_a_receipt_of_version_1_opens_whole_and_a_later_version_is_refused(tmp_path):
    content = gzip.decompress((Path(__file__).parent / "version_1.receipt.json.gz").read_bytes())
    (path := tmp_path / "receipt.json").write_bytes(content)
    receipt = dse.Receipt.load(path)
    receipt.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == content
    tuned = receipt.select(m=800, n=8192, k=2048, dtype="bf16", layout="rcr")
    assert (tuned.space, tuned.config["tile_n"]) == ("gemm/cuda", 224)
    path.write_bytes(content.replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(dse.DseError, match="version 2"):
        dse.Receipt.load(path)


@pytest.mark.parametrize("stamp", ["", "version = 1", 'Version = "1"'])
def test_a_study_file_of_version_1_opens_and_a_later_version_is_refused(tmp_path, stamp):
    (path := tmp_path / "study.toml").write_text(f'{stamp}\ntarget = "gemm/cpu"\nkernels = 4\n')
    target, options = gather_options(path, {})
    assert (target, options.kernels) == ("gemm/cpu", 4)
    path.write_text('version = 2\ntarget = "gemm/cpu"\nan_option_to_come = 1\n')
    with pytest.raises(dse.DseError, match=r"study\.toml: it is of version 2"):
        gather_options(path, {})
