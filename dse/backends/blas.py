"""Describes the BLAS behind NumPy, which is the usual baseline on a CPU."""

import os
from collections.abc import Collection

import numpy  # noqa: F401 - loads the BLAS
from threadpoolctl import threadpool_info

_BEFORE_AVX2 = ("prescott", "katmai", "core2", "nehalem", "sandybridge")
_BEFORE_AVX512 = (*_BEFORE_AVX2, "haswell", "zen")


def describe_blas(features: Collection[str]) -> dict[str, str]:
    """It has a "warning" if the BLAS runs older instructions than a processor with these features has."""
    blas = next((pool for pool in threadpool_info() if pool["user_api"] == "blas"), None)
    if blas is None:
        return {}
    kernel = str(blas.get("architecture", ""))
    described = {
        "library": f"{blas['internal_api']} {blas['version']}",
        "kernel": kernel,
        "threads": str(blas["num_threads"]),
    }
    too_old = _BEFORE_AVX512 if "avx512f" in features else _BEFORE_AVX2 if "avx2" in features else ()
    if kernel.lower() in too_old:
        cure = "unset OPENBLAS_CORETYPE" if "OPENBLAS_CORETYPE" in os.environ else "upgrade NumPy"
        described["warning"] = f"the baseline is handicapped: its BLAS runs {kernel} code here; {cure}"
    return described
