"""fp32 GEMM on the CPU's vector units, against NumPy's BLAS."""

from typing import Any

import numpy as np

import dse

from . import _family
from ._cpu_params import CONSTRAINTS, DEFAULTS, FEATURES, PARAMS


def arguments(rng: np.random.Generator, m: int, n: int, k: int, **traits: Any) -> dict[str, Any]:
    matrices = _family.matrices(rng, m, n, k, traits["dtype"], traits["layout"], traits["out_dtype"])
    return {**matrices, "m": np.int64(m), "n": np.int64(n), "k": np.int64(k)}


def blas(a: Any, b: Any, c: Any) -> None:
    np.matmul(a, b, out=c)


space = dse.Space(
    name="gemm/cpu",
    problem=_family.problem(["fp32"]),
    params=PARAMS,
    constraints=CONSTRAINTS,
    features=FEATURES,
    default=DEFAULTS,
    kernel=dse.C("cpu.c", entry="gemm", flags=["-O2"]),
    arguments=arguments,
    reference=_family.reference,
    baseline=blas,
    shapes=_family.SHAPES,
    flops=_family.FLOPS,
    bytes=_family.BYTES,
    examples=["m=4,n=3072,k=768", "m=64,n=768,k=768", "m=512,n=512,k=512"],
)
