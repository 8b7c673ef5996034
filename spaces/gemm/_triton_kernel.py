"""C = A·B in fp16 or bf16, summed in fp32.

A program computes one tile_m × tile_n tile of C, stepping through K by tile_k; a persistent one goes on to
further tiles. Tiles are ordered in bands of group_m rows, so that neighbours share their operands in L2.
With split_k, several programs share a tile. Each leaves its part in a workspace, and the last to arrive adds
the parts in a fixed order: one launch, nothing to zero, and the same result every time.
Where the constraints do not promise aligned rows, a program looks, so one kernel is both general and fast.
"""

import triton
import triton.language as tl


@triton.jit
def _place(tile, m, n, tile_m: tl.constexpr, tile_n: tl.constexpr, group_m: tl.constexpr):
    band_tiles = group_m * tl.cdiv(n, tile_n)
    first = tile // band_tiles * group_m
    height = min(tl.cdiv(m, tile_m) - first, group_m)
    within = tile % band_tiles
    return (first + within % height) * tile_m, within // height * tile_n


@triton.jit
def _load(
    matrix,
    tensor_map,
    row,
    column,
    rows,
    columns,
    height: tl.constexpr,
    width: tl.constexpr,
    by_rows: tl.constexpr,
):
    """A block of a matrix, with zeros past its edges."""
    if tensor_map is not None:
        block = tensor_map.load([row, column]) if by_rows else tensor_map.load([column, row]).T
    else:
        down = row + tl.arange(0, height)[:, None]
        across = column + tl.arange(0, width)[None, :]
        offsets = down.to(tl.int64) * columns + across if by_rows else across.to(tl.int64) * rows + down
        block = tl.load(matrix + offsets, mask=(down < rows) & (across < columns), other=0.0)
    return block


@triton.jit
def _store(c, c_map, total, row, column, m, n):
    result = total.to(c.dtype.element_ty)
    if c_map is not None:
        c_map.store([row, column], result)
    else:
        down = row + tl.arange(0, total.shape[0])[:, None]
        across = column + tl.arange(0, total.shape[1])[None, :]
        tl.store(c + down.to(tl.int64) * n + across, result, mask=(down < m) & (across < n))


@triton.jit
def _product(
    a, b, a_map, b_map, row, column, first, last, m, n, k,
    tile_m: tl.constexpr, tile_n: tl.constexpr, tile_k: tl.constexpr,
    a_by_rows: tl.constexpr, b_by_rows: tl.constexpr,
):  # fmt: skip
    total = tl.zeros((tile_m, tile_n), tl.float32)
    for step in range(first, last):
        left = _load(a, a_map, row, step * tile_k, m, k, tile_m, tile_k, a_by_rows)
        right = _load(b, b_map, step * tile_k, column, k, n, tile_k, tile_n, b_by_rows)
        total = tl.dot(left, right, total)
    return total


@triton.jit
def _combine(c, partials, arrivals, total, tile, part, row, column, m, n, split_k: tl.constexpr):
    tile_m: tl.constexpr = total.shape[0]
    tile_n: tl.constexpr = total.shape[1]
    down = tl.arange(0, tile_m)[:, None]
    parts = partials + tile * (split_k * tile_m * tile_n) + down * tile_n + tl.arange(0, tile_n)[None, :]
    real = row + down < m
    tl.store(parts + part * (tile_m * tile_n), total, mask=real)
    tl.debug_barrier()  # one thread announces the stores of all
    if tl.atomic_add(arrivals + tile, 1, sem="acq_rel") == split_k - 1:
        tl.store(arrivals + tile, 0)
        whole = tl.load(parts, mask=real, cache_modifier=".cg")
        for other in tl.static_range(1, split_k):
            whole += tl.load(parts + other * (tile_m * tile_n), mask=real, cache_modifier=".cg")
        _store(c, None, whole, row, column, m, n)


@triton.jit
def gemm(
    a, b, c, a_map, b_map, c_map, partials, arrivals, m, n, k,
    tile_m: tl.constexpr, tile_n: tl.constexpr, tile_k: tl.constexpr, split_k: tl.constexpr,
    group_m: tl.constexpr, persistent: tl.constexpr, aligned: tl.constexpr,
    a_by_rows: tl.constexpr, b_by_rows: tl.constexpr,
):  # fmt: skip
    # Rounding a multiple of 8 down to one changes nothing, but shows the compiler that wide loads are safe.
    m8 = m if a_by_rows else m // 8 * 8
    n8 = n // 8 * 8 if b_by_rows else n
    k8 = k // 8 * 8 if a_by_rows or not b_by_rows else k
    steps = tl.cdiv(k, tile_k)
    if persistent:
        tiles = tl.cdiv(m, tile_m) * tl.cdiv(n, tile_n)
        for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
            row, column = _place(tile, m, n, tile_m, tile_n, group_m)
            total = _product(
                a, b, a_map, b_map, row, column, 0, steps, m8, n8, k8,
                tile_m, tile_n, tile_k, a_by_rows, b_by_rows,
            )  # fmt: skip
            _store(c, c_map, total, row, column, m, n // 8 * 8)
    else:
        tile, part = tl.program_id(0), tl.program_id(1) if split_k > 1 else 0
        row, column = _place(tile, m, n, tile_m, tile_n, group_m)
        first, last = steps * part // split_k, steps * (part + 1) // split_k
        if aligned >= 1 or (m8 == m) & (n8 == n) & (k8 == k):
            total = _product(
                a, b, a_map, b_map, row, column, first, last, m8, n8, k8,
                tile_m, tile_n, tile_k, a_by_rows, b_by_rows,
            )  # fmt: skip
        else:
            total = _product(
                a, b, a_map, b_map, row, column, first, last, m, n, k,
                tile_m, tile_n, tile_k, a_by_rows, b_by_rows,
            )  # fmt: skip
        if split_k > 1:
            _combine(c, partials, arrivals, total, tile, part, row, column, m, n // 8 * 8, split_k)
        elif aligned == 2 or n % 8 == 0:
            _store(c, c_map, total, row, column, m, n // 8 * 8)
        else:
            _store(c, c_map, total, row, column, m, n)
