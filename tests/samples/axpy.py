"""y = 2x + y, in place."""

import numpy as np

import dse


def arguments(rng, n):
    return {
        "y": dse.InOut(rng.standard_normal(n, np.float32)),
        "x": rng.standard_normal(n, np.float32),
        "n": np.int64(n),
    }


def reference(y, x, n):
    return {"y": 2 * x.astype(np.float64) + y}


space = dse.Space(
    name="axpy",
    problem={"n": int},
    params={"vector_width": [1, 4, 8], "unroll": [1, 2, 4]},
    constraints=["vector_width * unroll <= 16", "n % vector_width == 0"],
    kernel=dse.C("axpy.c", entry="axpy"),
    arguments=arguments,
    reference=reference,
)
