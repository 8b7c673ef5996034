"""The space on which dse and Kernel Tuner are compared: 100 configs."""

import numpy as np

import dse

space = dse.Space(
    name="plain_c",
    problem={"m": int, "n": int, "k": int},
    params={"rows": [1, 2, 3, 4, 6], "vectors": [1, 2], "width": [4, 8], "block_k": [32, 64, 128, 256, 512]},
    constraints=["m % rows == 0 and n % (vectors * width) == 0"],
    kernel=dse.C("plain_c.c", entry="gemm"),
    arguments=lambda rng, m, n, k: {
        "c": dse.Out((m, n), np.float32),
        "a": rng.standard_normal((m, k), np.float32),
        "b": rng.standard_normal((k, n), np.float32),
        "m": np.int64(m),
        "n": np.int64(n),
        "k": np.int64(k),
    },
    reference=lambda a, b: {"c": a.astype(np.float64) @ b},
    flops="2 * m * n * k",
    examples=["m=12,n=768,k=768", "m=96,n=256,k=256", "m=240,n=256,k=256"],
)
