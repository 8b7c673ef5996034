"""Dense convolutions and their gradients on Hopper, as implicit GEMM in CUDA. See docs/conv-gpu.md."""

import numpy as np

import dse

from . import _family, _gpu
from ._gpu import by_direction

PARAMS: dict[str, list[int]] = {
    "tile_m": [64, 128, 192, 256],
    "tile_n": [32, 64, 96, 128, 192, 256],
    "stages": [3, 4, 5, 6, 7, 8],
    "consumers": [1, 2, 3],  # warpgroups that multiply
    "ping_pong": [0, 1],
    "cluster_m": [1, 2],
    "cluster_n": [1, 2],
    "split_k": [1, 16, 256],  # the most parts of a tile; more than 16 are added up by a second launch
    "staged": [0, 32, 64, 128, 256],  # columns of the result that a warp stages for TMA
    "stream": [0, 1],  # the images are the first to leave L2
}
FEATURES = _gpu.FEATURES | {
    **{f"reach_{axis}": f"dilation_{axis} * (filter_{axis} - 1)" for axis in _family.AXES},
    "rows": by_direction("out_pixels", "in_pixels", "out_channels"),
    "columns": by_direction("out_channels", "in_channels", "taps * in_channels"),
    "runs": "cdiv(out_channels if is_backward else in_channels, 64)",
    "steps": "cdiv(out_pixels, 64) if sums_pixels else taps * runs",
    "cluster": "cluster_m * cluster_n",
    "team": "1 if ping_pong else consumers",
    "accumulators": "tile_m * tile_n // (128 * team)",
    "stage_bytes": "128 * (tile_m + tile_n)",
    "shared": "stages * stage_bytes + 128 * consumers * staged + 256",
    "spare": "device.shared_bytes - shared",
    "box_width": "64 if tile_n % 64 == 0 else 32",
    "leaves_parts": "split_k > 16",
    "tiles_m": "cdiv(rows, tile_m * cluster_m)",
    "tiles_n": "cdiv(columns, tile_n * cluster_n)",
    "tiles": "tiles_m * tiles_n",
    "seats": "device.multiprocessors // cluster",
    "parts": "max(1, min(split_k, seats // tiles, steps // 4) if leaves_parts"
    " else min(split_k, seats // (tiles % seats), steps // 16))",
    "cuts": "0 if parts == 1 else tiles if leaves_parts else tiles % seats",
    "waves": "cdiv(tiles - cuts, seats) + (1 / parts if cuts else 0)",
    "fill": "rows * columns / (waves * seats * cluster * tile_m * tile_n)",
}
SUPPORT = [
    "device.compute_capability == 90",
    *_family.CONSTRAINTS,
    "groups == 1",
    "min(in_pixels, in_channels, out_channels) > 0",
    "in_channels % 8 == 0 and out_channels % 8 == 0",
    "not is_backward or max(stride_depth, stride_height, stride_width) == 1",
    "not sums_pixels or taps == 1 or in_channels % 64 == 0",
    # What a map for im2col can hold.
    "max(stride_depth, stride_height, stride_width) <= 8",
    *(f"max(padding_{axis}, reach_{axis} - padding_{axis}) <= 15" for axis in _family.AXES),
    # Pixels, weights, tiles and steps are counted in 32 bits. Floating point cannot wrap.
    "1.0 * batch * depth * height * width <= 2**29",
    "1.0 * batch * out_depth * out_height * out_width <= 2**29",
    "1.0 * out_channels * taps * in_channels <= 2**30 and 1.0 * rows * columns <= 2**38",
    "tile_m % (64 * team) == 0 and accumulators <= (128 if consumers == 3 else 192)",
    "not ping_pong or (consumers == 2 and split_k == 1)",
    "is_forward or tile_n % 64 == 0",
    "spare >= 0",
    "not leaves_parts or sums_pixels",
    "(staged == 0) == leaves_parts and (staged == 0 or box_width <= staged < 4 * accumulators)",
]
TUNING = [
    "cluster <= 2",
    "accumulators >= 64 if ping_pong else tile_m == 64 * consumers or (tile_m == 256 and consumers == 2)",
    "split_k != 16 or accumulators <= 128",
    "not sums_pixels or split_k > 1",
    # It fills shared memory: with stages, and what they leave with staging.
    "stages == 8 or spare < stage_bytes",
    "staged in (0, 256) or staged >= 2 * accumulators or spare < 128 * consumers * staged",
]
DEFAULTS = [
    dict(zip(PARAMS, (128, 128, stages, 2, 0, 1, 1, split_k, staged, 0), strict=True))
    for stages, split_k, staged in ((7, 256, 0), (6, 16, 128))
]


def window(axis: str, is_backward: bool) -> tuple[str, str, str, str]:
    """The extents that are read and written, and how far the filter's corner gets beyond the first's ends."""
    near, far = f"-padding_{axis}", f"padding_{axis} - reach_{axis}"
    return (f"out_{axis}", axis, far, near) if is_backward else (axis, f"out_{axis}", near, far)


def tensor_maps(direction: str) -> dict[str, dse.TensorMap]:
    is_backward, when = direction == "data_gradient", f"direction == '{direction}'"
    extents, _, lower, upper = zip(*(window(axis, is_backward) for axis in _family.AXES), strict=True)
    images = dse.TensorMap(
        "grad_y" if is_backward else "x",
        ["batch", *extents, "out_channels" if is_backward else "in_channels"],
        ["64 // cluster_m if sums_pixels else tile_m // cluster_n", "64"],
        when,
        swizzle=128,
        steps=["1", *(f"stride_{axis}" for axis in _family.AXES), "1"],
        corners=(lower, upper),
    )
    array, shape = "w", ["out_channels", "taps * in_channels"]
    if direction == "weight_gradient":
        array, shape = "grad_y", ["out_pixels", "out_channels"]
    lines = by_direction("tile_n // cluster_m", "64 // cluster_m", "64 // cluster_n")
    return {
        f"{direction}_images": images,
        f"{direction}_matrix": dse.TensorMap(array, shape, [lines, "64"], when, swizzle=128),
        f"{direction}_result": dse.TensorMap(
            _family.WRITTEN[direction],
            ["rows", "columns"],
            ["16", "box_width"],
            f"{when} and staged > 0",
            swizzle="2 * box_width",
        ),
    }


def launch(direction: str, result: str, when: str) -> dse.Launch:
    sizes = ["rows", "columns"]
    for axis in reversed(_family.AXES):
        _, places, origin, _ = window(axis, direction == "data_gradient")
        sizes += [*_gpu.count(places), origin, f"stride_{axis}", f"filter_{axis}", f"dilation_{axis}"]
    sizes += ["runs", "in_channels", "tiles_m", "tiles_n", "tiles - cuts", "cuts", "parts", "steps"]
    return dse.Launch(
        "convolve",
        grid="cluster * min(tiles + cuts * (parts - 1), seats)",
        when=f"direction == '{direction}' and {when}",
        block="128 * (1 + consumers)",
        cluster="cluster",
        shared_bytes="shared",
        parameters=[*tensor_maps(direction), result, "partials", "arrivals", *sizes],
    )


space = dse.Space(
    name="conv/cuda_dense",
    params=PARAMS,
    features=FEATURES,
    constraints=[*SUPPORT, *TUNING],
    default=DEFAULTS,
    kernel=dse.Cuda(
        "cuda_dense.cu",
        [
            *(launch(direction, result, "not leaves_parts") for direction, result in _family.WRITTEN.items()),
            launch("weight_gradient", "partials", "leaves_parts"),
            _gpu.add_parts("rows * columns", "parts", "leaves_parts"),
        ],
        tensor_maps={name: one for way in _family.ARRAYS for name, one in tensor_maps(way).items()},
        workspaces={
            "partials": dse.Workspace(
                "parts * (rows * columns if leaves_parts else cuts * cluster * tile_m * tile_n)",
                np.float32,
                when="split_k > 1",
            ),
            "arrivals": dse.Workspace(
                "cuts * cluster * 4 * team", np.uint32, zeroed=True, when="split_k == 16"
            ),
        },
        reference_on_device=True,
    ),
    **_gpu.OPERATION,
    examples=[_gpu.layer(64, 1, 56, 3), _gpu.layer(256, 1, 14, 3)],
)
