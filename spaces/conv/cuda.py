"""Depthwise and narrow grouped convolutions and their gradients, directly, in CUDA. See docs/conv-gpu.md."""

from collections.abc import Iterator
from itertools import product

import numpy as np

import dse

from . import _family, _gpu

PARAMS: dict[str, list[int]] = {
    # Constraints tie these three to the problem.
    "filter_size": [3, 5, 7],
    "stride": [1, 2],
    "group_width": [1, 2, 4, 8, 16, 32],
    "tile_channels": [32, 64],
    "tile_width": [8, 16],
    "warp_rows": [2, 4, 7, 14],  # of 16 places each, so a narrow tile is twice as high
    "stages": [1, 2],  # a block for each tile, or as many as fit, with two tiles in shared memory
    "resident": [8, 6, 4, 3, 2, 1],  # the blocks that share a multiprocessor
}
PLANE = ("height", "width")
WEIGHTS = "in_channels * filter_size**2 * group_width"


def places(axis: str) -> str:
    """A place of the data gradient is a square of stride × stride pixels of the padded input."""
    return f"(cdiv({axis} + padding_{axis} % stride, stride) if is_backward else out_{axis})"


FEATURES = _gpu.FEATURES | {
    "tile_height": "warp_rows * 16 // tile_width",
    "step": "1 if is_backward else stride",
    "phases": "stride if is_backward else 1",
    "window": "cdiv(filter_size, phases)",
    "halo_width": "(tile_width - 1) * step + window",
    "halo_bytes": "((tile_height - 1) * step + window) * halo_width * 2 * tile_channels",
    "core_bytes": "16 * warp_rows * phases**2 * 2 * tile_channels",
    "filter_bytes": "(filter_size**2 * group_width + (8 if group_width > 8 else 0)) * 2 * tile_channels",
    "block_bytes": "max(stages * (halo_bytes + core_bytes), 2 * filter_bytes * (group_width < 8))"
    " if sums_pixels else stages * halo_bytes + max(core_bytes, filter_bytes)",
    "terms": "filter_size * cdiv(group_width, 8)",
    # Roughly what a thread needs so as not to spill.
    "thread_registers": "4 * filter_size * cdiv(terms, 2) + 56 if sums_pixels"
    " else filter_size * terms + 22 + (8 * filter_size if phases == 1 else 18 * filter_size - 30)",
    "room": _gpu.ROOM,
    "tiles_down": f"cdiv({places('height')}, tile_height)",
    "tiles_across": f"cdiv({places('width')}, tile_width)",
    "tiles": "batch * tiles_down * tiles_across",
    "slabs": "cdiv(in_channels, tile_channels)",
    "splits": "tiles if stages == 1 else min(tiles, max(1, resident * device.multiprocessors // slabs))",
    "waves": "slabs * splits / (resident * device.multiprocessors)",
    "steps": "cdiv(tiles, splits)",
}
SUPPORT = [
    "device.compute_capability >= 80",
    *_family.CONSTRAINTS,
    _gpu.IS_FLAT,
    "min(batch, in_channels, height, width) > 0",
    "in_channels == out_channels and in_channels % 8 == 0",
    "group_in in (1, 2, 4, 8, 16, 32)",
    "filter_height == filter_width and filter_width in (3, 5, 7)",
    "taps * cdiv(group_in, 8) <= 50",  # a warp's weights are in registers
    "stride_height == stride_width and stride_width <= 2",
    "dilation_height == 1 and dilation_width == 1",
    # Tiles, weights and places along an axis are counted in 32 bits. Offsets have 64.
    "max(padding_height, padding_width, in_channels) < 2**20",
    "1.0 * batch * (height + 2 * padding_height + 8) * (width + 2 * padding_width + 8) <= 2**34",
    "filter_size == filter_width and stride == stride_width and group_width == group_in",
    "filter_size * terms <= 50 and halo_width <= 32 and resident <= room",
    "stages == 2 or not sums_pixels",
    "stages == 2 or tiles < 65536",
]
TUNING = [
    # Fewer blocks leave fewer parts of the weight gradient to add up.
    "resident >= room - (room > 4) or (sums_pixels and resident <= 2)",
]


def defaults() -> Iterator[dict[str, int]]:
    kinds = product(PARAMS["filter_size"], PARAMS["stride"], PARAMS["group_width"])
    tiles = [(64, 16, 7), (32, 16, 7), (64, 8, 4), (32, 8, 4)]
    for kind, tile, resident in product(kinds, tiles, PARAMS["resident"]):
        yield dict(zip(PARAMS, (*kind, *tile, 2, resident), strict=True))


COUNTS = ["tiles", *_gpu.count("tiles_down"), *_gpu.count("tiles_across")]
# The extents of the images that are read and of those that are written, each with where place (0, 0) lies.
INPUT = [*PLANE, *(f"-padding_{axis}" for axis in PLANE)]
OUTPUT = [f"out_{axis}" for axis in PLANE]
GRADIENTS = [
    *(*OUTPUT, *(f"padding_{axis} // stride + 1 - window" for axis in PLANE)),
    *(*PLANE, *(f"-(padding_{axis} % stride)" for axis in PLANE)),
]


def walk(entry: str, direction: str, arrays: list[str], sizes: list[str]) -> dse.Launch:
    return _gpu.walk(entry, f"direction == '{direction}'", [*arrays, "in_channels", *sizes, *COUNTS])


space = dse.Space(
    name="conv/cuda",
    params=PARAMS,
    features=FEATURES,
    constraints=[*SUPPORT, *TUNING],
    default=list(defaults()),
    kernel=dse.Cuda(
        "cuda.cu",
        [
            walk("convolve", "forward", ["x", "y", "w"], [*INPUT, *OUTPUT, "0", "0"]),
            walk("convolve", "data_gradient", ["grad_y", "grad_x", "w"], GRADIENTS),
            walk("correlate", "weight_gradient", ["x", "grad_y", "partials"], [*INPUT, *OUTPUT]),
            _gpu.add_parts(WEIGHTS, "splits", "sums_pixels"),
        ],
        workspaces={"partials": dse.Workspace(f"splits * {WEIGHTS}", np.float32, when="sums_pixels")},
        reference_on_device=True,
    ),
    **_gpu.OPERATION,
    examples=[_gpu.layer(128, 32, 56, 3), _gpu.layer(512, 32, 14, 3), _gpu.layer(96, 96, 56, 7)],
)
