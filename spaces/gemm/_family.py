"""The gemm family: C = A·B, with A of m × k and B of k × n. What its spaces share."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

import dse

FLOPS = "2 * m * n * k"
BYTES = "(m * k + k * n) * (4 if dtype == 'fp32' else 2) + m * n * (4 if out_dtype == 'fp32' else 2)"
SHAPES = {"a": ("m", "k"), "b": ("k", "n"), "c": ("m", "n")}
_ORDERS: dict[str, Literal["C", "F"]] = {"r": "C", "c": "F"}


def problem(dtypes: Sequence[str]) -> dict[str, Any]:
    """A layout's letters say whether A, B and C are row- or column-major."""
    return {
        "m": int,
        "n": int,
        "k": int,
        "dtype": list(dtypes),
        "layout": ["rrr", "rcr", "crr", "ccr"],
        "out_dtype": dse.Trait([*dtypes, "fp32"], follows="dtype"),
    }


def _numpy_dtype(name: str) -> Any:
    if name == "bf16":
        import ml_dtypes

        return ml_dtypes.bfloat16
    return {"fp32": np.float32, "fp16": np.float16}[name]


def matrices(
    rng: np.random.Generator, m: int, n: int, k: int, dtype: str, layout: str, out_dtype: str
) -> dict[str, Any]:
    return {
        "a": dse.Random((m, k), _numpy_dtype(dtype), _ORDERS[layout[0]]),
        "b": dse.Random((k, n), _numpy_dtype(dtype), _ORDERS[layout[1]]),
        "c": dse.Out((m, n), _numpy_dtype(out_dtype), _ORDERS[layout[2]]),
    }


def reference(a: Any, b: Any) -> dict[str, Any]:
    """In float64, on whichever device the arrays are."""
    a, b = (x.astype(np.float64) if isinstance(x, np.ndarray) else x.double() for x in (a, b))
    return {"c": a @ b}
