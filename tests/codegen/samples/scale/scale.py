"""y += ±alpha · x, with one of everything that a library must pass on."""

import numpy as np

import dse

DTYPES = {"f32": np.float32, "f64": np.float64}


def arguments(rng, rows, columns, dtype, order, out_dtype):
    return {
        "x": dse.Random((rows, columns), DTYPES[dtype], order.upper()),
        "alpha": DTYPES[dtype](3),
        "y": dse.InOut(np.zeros((rows, columns), DTYPES[out_dtype])),
        "seen": dse.Out((min(rows, 1), 3), np.int32),
        "rows": np.int32(rows),
        "columns": np.int64(columns),
    }


space = dse.Space(
    name="scale",
    problem={
        "rows": dse.Size(default=1),
        "columns": int,
        "dtype": ["f32", "f64"],
        "order": ["c", "f"],
        "out_dtype": dse.Trait(["f32", "f64"], follows="dtype"),
        "sign": ["plus", "minus"],
    },
    params={"variant": [1, 2, 4, 8]},
    constraints=["columns % variant == 0"],
    kernel=dse.C(
        "scale.c", entry="scale", flags=["-I", "my headers", "-include", "forced.h", "-DFIRST_MARK=100"]
    ),
    arguments=arguments,
    reference="unchecked",
    shapes={"x": ("rows", "columns"), "y": ("rows", "columns"), "seen": ("min(rows, 1)", 3)},
)
