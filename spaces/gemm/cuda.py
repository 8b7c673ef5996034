"""fp16 and bf16 GEMM in CUDA C++ for Hopper, with wgmma and TMA, against cuBLAS."""

import numpy as np

import dse

from . import _family
from ._baselines import cublas

DEFAULT = {
    "tile_m": 128,
    "tile_n": 128,
    "tile_k": 64,
    "stages": 6,
    "producers": 1,
    "consumers": 2,
    "ping_pong": 0,
    "cluster_m": 1,
    "cluster_n": 1,
    "persistent": 1,
    "split_k": 1,
    "staged": 128,
    "stream_b": 0,
    "promotion": 128,
}


def operand_map(array: str, rows: str, slice_rows: str, sharers: str) -> dse.TensorMap:
    """Where the copy engine cannot address the matrices, the map is of no rows, and the kernel loads them."""
    major = f"{array}_k_major"
    shape = [f"addressable * ({rows} if {major} else k)", f"k if {major} else {rows}"]
    block = [f"{slice_rows} if {major} else 64 // {sharers}", "64"]
    return dse.TensorMap(array, shape, block, swizzle=128, promotion="promotion")


space = dse.Space(
    name="gemm/cuda",
    problem=_family.problem(["fp16", "bf16"]),
    params={
        "tile_m": [64, 128, 192, 256],
        "tile_n": [8, 16, 24, 32, 48, 64, 96, 112, 128, 144, 160, 176, 192, 208, 224, 256],
        "tile_k": [64, 128, 256],
        "stages": [3, 4, 5, 6, 8],
        "producers": [1, 2],  # warps that fetch: one for both A and B, or one for each
        "consumers": [1, 2, 3],  # warpgroups that multiply
        "ping_pong": [0, 1],
        "cluster_m": [1, 2],
        "cluster_n": [1, 2, 4],
        "persistent": [0, 1],
        "split_k": [1, 2, 16],  # the most parts that a tile of the last wave is cut into
        "staged": [0, 32, 64, 128, 256],  # columns of C that a warp stages for TMA; with 0 it stores them
        "stream_b": [0, 1],  # B is the first to leave L2
        "promotion": [128, 256],  # the bytes that a miss in L2 fetches
    },
    features={
        "a_k_major": "layout in ('rrr', 'rcr')",
        "b_k_major": "layout in ('rcr', 'ccr')",
        "cluster": "cluster_m * cluster_n",
        "team": "1 if ping_pong else consumers",
        "accumulators": "tile_m * tile_n // (128 * team)",
        "stage_bytes": "2 * (tile_m + tile_n) * tile_k",
        "shared": "stages * stage_bytes + 128 * consumers * staged + 256",
        "room": "device.shared_bytes if persistent else device.shared_bytes // 2 - 1024",
        "box_width": "64 if tile_n % 64 == 0 else 32 if tile_n % 32 == 0 else 16",
        "addressable": "k > 0 and (k if a_k_major else m) % 8 == 0 and (k if b_k_major else n) % 8 == 0",
        "a_rows": "min(m, tile_m // cluster_n)",  # rows past m are never stored, so they may hold anything
        "tiles_m": "cdiv(m, tile_m * cluster_m)",
        "tiles_n": "cdiv(n, tile_n * cluster_n)",
        "tiles": "tiles_m * tiles_n",
        "steps": "max(1, cdiv(k, tile_k))",
        # A cluster lies within one group of multiprocessors, so an H200 has room for only 30 of four.
        "seats": "device.multiprocessors // cluster if cluster < 4 else cdiv(2 * device.multiprocessors, 9)",
        "parts": "max(1, min(split_k, seats // (tiles % seats), k // 1024))",
        "cuts": "tiles % seats if parts > 1 else 0",
        "jobs": "tiles + cuts * (parts - 1)",
        "waves": "cdiv(tiles - cuts, seats) + (1 / parts if cuts else 0)",
        "fill": "m * n / (waves * seats * cluster * tile_m * tile_n)",
        "plain_loads": "0 if addressable else waves * steps",
    },
    constraints=[
        "device.compute_capability == 90",
        "out_dtype in (dtype, 'fp32')",
        "tile_m % (64 * team) == 0 and accumulators <= (128 if consumers == 3 else 192)",
        "consumers < 3 or tile_n != 208",
        "not ping_pong or (consumers == 2 and persistent and split_k == 1)",
        "not ping_pong or (accumulators >= 96 and tile_n >= 96)",
        "ping_pong or tile_m == 64 * consumers or (tile_m == 256 and consumers == 2 and tile_n >= 96)",
        "tile_m == 64 or tile_n >= 48",
        "shared <= room",
        "tile_n // cluster_m % 8 == 0 if b_k_major else tile_n % 64 == 0",
        "cluster <= 2 or (cluster_m == 1 and tile_n <= 64)",
        "cluster_m == 1 or tile_n >= 96",
        "persistent or (consumers == 1 and accumulators <= 64 and split_k == 1 and cluster == 1)",
        "split_k == 1 or (32 <= accumulators <= 128 and tile_n % 32 == 0 and cluster <= 2)",
        # Small tiles take deep stages, and of those a second producer may be worth its while.
        "tile_k <= (64 if tile_m + tile_n > 208 else 128 if tile_m + tile_n >= 160 else 256)",
        "tile_k >= 128 or tile_m + tile_n >= 160",
        "producers == 1 or tile_n <= 32",
        # It fills shared memory: with stages, and what they leave with staging.
        "(stages + (2 if stages < 8 else 8)) * stage_bytes + 128 * consumers * staged > room - 256",
        "staged == 0 or (out_dtype != 'fp32' and tile_n % 16 == 0 and staged >= box_width)",
        "staged < 4 * accumulators",
        "staged > 0 or out_dtype == 'fp32' or tile_n <= 64 or shared + 128 * consumers * box_width > room",
        "staged in (0, 256) or staged >= 2 * accumulators or shared + 128 * consumers * staged > room",
        "max(m, n, k) <= 2**31 - 2048 and m * n <= 2**38",  # sizes and tile counts are 32-bit
    ],
    default=[DEFAULT, DEFAULT | {"staged": 0}],
    kernel=dse.Cuda(
        "cuda.cu",
        entry="gemm",
        grid="cluster * (min(jobs, seats) if persistent else jobs)",
        block="128 * (1 + consumers)",
        cluster="cluster",
        shared_bytes="shared",
        parameters=[
            *("a_map", "b_map", "c_map", "a", "b", "c", "partials", "arrivals", "m", "n", "k"),
            "addressable * 2 * tile_k * (a_rows * cluster_n if a_k_major else tile_m)",
            *("tiles_m", "tiles_n", "tiles - cuts", "cuts", "parts", "steps"),
        ],
        tensor_maps={
            "a_map": operand_map("a", "m", "a_rows", "cluster_n"),
            "b_map": operand_map("b", "n", "tile_n // cluster_m", "cluster_m"),
            "c_map": dse.TensorMap(
                "c",
                ["m * (n % 8 == 0)", "n"],
                ["16", "box_width"],
                swizzle="2 * box_width",
                when="staged > 0",
            ),
        },
        workspaces={
            "partials": dse.Workspace(
                "cuts * parts * cluster * tile_m * tile_n", np.float32, when="split_k > 1"
            ),
            "arrivals": dse.Workspace(
                "cuts * cluster * 4 * team", np.uint32, zeroed=True, when="split_k > 1"
            ),
        },
        reference_on_device=True,
    ),
    arguments=_family.matrices,
    reference=_family.reference,
    baseline=cublas,
    shapes=_family.shapes,
    flops=_family.FLOPS,
    bytes=_family.BYTES,
    examples=[f"m={m},n=4096,k=4096,layout=rcr" for m in (16, 512, 4096)],
)
