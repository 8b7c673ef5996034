"""A plain fp16 GEMM for row-major A and column-major B, with k and n multiples of 8."""

import triton
import triton.language as tl


@triton.jit
def gemm(
    a, b, c, m, n, k, tile_m: tl.constexpr, tile_n: tl.constexpr, tile_k: tl.constexpr, group_m: tl.constexpr
):
    k, n = k // 8 * 8, n // 8 * 8
    band_tiles = group_m * tl.cdiv(n, tile_n)
    first = tl.program_id(0) // band_tiles * group_m
    height, within = min(tl.cdiv(m, tile_m) - first, group_m), tl.program_id(0) % band_tiles
    rows = (first + within % height) * tile_m + tl.arange(0, tile_m)[:, None]
    columns = within // height * tile_n + tl.arange(0, tile_n)[None, :]
    total = tl.zeros((tile_m, tile_n), tl.float32)
    for start in range(0, k, tile_k):
        steps = start + tl.arange(0, tile_k)
        left = tl.load(a + rows * k + steps[None, :], mask=(rows < m) & (steps[None, :] < k), other=0.0)
        right = tl.load(
            b + columns * k + steps[:, None], mask=(columns < n) & (steps[:, None] < k), other=0.0
        )
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total.to(tl.float16), mask=(rows < m) & (columns < n))
