"""The space on which dse and triton.autotune are compared."""

import numpy as np

import dse

space = dse.Space(
    name="plain_triton",
    problem={"m": int, "n": int, "k": int},
    params={
        "tile_m": [16, 32, 64, 128, 256],
        "tile_n": [32, 64, 128, 256],
        "tile_k": [32, 64, 128],
        "warps": [4, 8],
        "stages": [2, 3, 4, 5],
        "group_m": [1, 8],
    },
    constraints=[
        "stages * 2 * (tile_m + tile_n) * tile_k <= 232448",
        "tile_m * tile_n <= 4096 * warps",
        "k % 8 == 0 and n % 8 == 0 and max(m * k, n * k, m * n) < 2**31",
    ],
    kernel=dse.Triton(
        "plain_triton_kernel.py",
        entry="gemm",
        grid="cdiv(m, tile_m) * cdiv(n, tile_n)",
        warps="warps",
        stages="stages",
        reference_on_device=True,
    ),
    arguments=lambda rng, m, n, k: {
        "a": dse.Random((m, k), np.float16),
        "b": dse.Random((k, n), np.float16, "F"),
        "c": dse.Out((m, n), np.float16),
    },
    reference=lambda a, b: {"c": a.double() @ b.double()},
    flops="2 * m * n * k",
)
