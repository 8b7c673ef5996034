"""Reads the tuned and untuned files of PyTorch's TunableOp, whose terms are column-major."""

import re
from pathlib import Path

from dse.workloads.dtypes import dtype_name
from dse.workloads.families import GEMM, blas_leading_dimensions, blas_product
from dse.workloads.lines import read_lines, size
from dse.workloads.tally import PADDING_DROPPED, SCALES_DROPPED, Tally
from dse.workloads.workload import Workload

ENTRY = re.compile(r"""(?<!\w)(\w{1,40})TunableOp_([\w:<>]*)["'\s,;|]*([^"'\s,;|]*)""", re.IGNORECASE)
_PARAMETERS = re.compile(
    r"([nt])([nt])_(\d+)_(\d+)_(\d+)(?:_b_(\d+))?(?:_ld_(\d+)_(\d+)_(\d+))?(?:_rw_\d)?(?:_bias_(\w+))?",
    re.ASCII,
)
_DTYPE = re.compile(r"float[48]_[^_]+(?:_x2)?|[^_]+")
_OPERATORS = ("gemm", "gemmandbias", "gemmstridedbatched", "scaledgemm")


def read_tunable_op(path: Path, text: str) -> Workload:
    return read_lines(path, text, _read_line)


def _read_line(tally: Tally, line: str, calls: int, lines: int) -> None:
    entry = ENTRY.search(line)
    if entry is None:
        if not line.lstrip("\"'").lower().startswith("validator"):
            tally.skip("no TunableOp entry", lines)
        return
    operator, signature, parameters = (group.lower() for group in entry.groups())
    if operator not in _OPERATORS:
        tally.skip(f"{entry[1]}TunableOp is not an operator that dse reads", lines)
        return
    terms = _PARAMETERS.fullmatch(parameters)
    if terms is None:
        raise ValueError(f'"{entry[3][:80]}" is not like tn_32000_64_8192_ld_8192_8192_32000')
    dtypes = [dtype_name(word) for word in _DTYPE.findall(signature)[:-1]]  # of A, then perhaps B and C
    if not dtypes or None in dtypes or len(set(dtypes[:2])) > 1:
        tally.skip(f"{entry[2][:80]} has no dtype that dse knows", lines)
        return
    shape = (size("n", terms[3]), size("m", terms[4]), size("k", terms[5]), terms[1] == "t", terms[2] == "t")
    problem = blas_product(*shape) | {
        "batch": size("batch", terms[6] or "1"),
        "dtype": str(dtypes[0]),
        "out_dtype": str(dtypes[-1]),
        "bias": operator == "gemmandbias" or terms[10] not in (None, "none"),
    }
    tally.add(GEMM, problem, calls, lines)
    leading = zip(terms.groups()[6:9], blas_leading_dimensions(*shape), strict=True)
    if any(given and size("ld", given) > packed for given, packed in leading):
        tally.simplify(PADDING_DROPPED, lines)
    if operator == "scaledgemm":
        tally.simplify(SCALES_DROPPED, lines)
