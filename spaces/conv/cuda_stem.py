"""A network's first convolution, over very few channels, directly, in CUDA. See docs/conv-gpu.md."""

from itertools import product

import numpy as np

import dse

from . import _family, _gpu

PARAMS: dict[str, list[int]] = {
    # Constraints tie these three to the problem.
    "filter_size": [3, 5, 7],
    "stride": [1, 2],
    "row_octets": [1, 2, 3, 4],  # a row of the filter has up to 8 times so many weights
    "tile_channels": [32, 64],
    "warp_rows": [4, 7, 14],  # of 16 pixels each
    "resident": [8, 6, 4, 3, 2, 1],  # the blocks that share a multiprocessor
}
WEIGHTS = "out_channels * filter_size * span"
FEATURES = _gpu.FEATURES | {
    "span": "filter_width * in_channels",
    "halo_bytes": "((warp_rows - 1) * stride + filter_size) * 256 * row_octets",
    "block_bytes": "2 * halo_bytes + (2 if sums_pixels else 1) * 32 * warp_rows * tile_channels",
    # Roughly what a thread needs so as not to spill.
    "thread_registers": "4 * filter_size * cdiv(row_octets, 2) + 60 if sums_pixels"
    " else filter_size * (row_octets + 2) + 44",
    "room": _gpu.ROOM,
    "tiles_down": "cdiv(out_height, warp_rows)",
    "tiles_across": "cdiv(out_width, 16)",
    "tiles": "batch * tiles_down * tiles_across",
    "slabs": "cdiv(out_channels, tile_channels)",
    "splits": "min(tiles, max(1, resident * device.multiprocessors // slabs))",
    "waves": "slabs * splits / (resident * device.multiprocessors)",
    "steps": "cdiv(tiles, splits)",
}
CONSTRAINTS = [
    "device.compute_capability >= 80",
    *_family.CONSTRAINTS,
    "groups == 1 and 0 < filter_width * in_channels <= 32",
    "direction != 'data_gradient'",
    _gpu.IS_FLAT,
    "min(batch, out_channels, height, width) > 0 and out_channels % 8 == 0",
    "filter_height in (3, 5, 7) and stride_height <= 2",
    "dilation_height == 1 and dilation_width == 1",
    # Tiles, weights and the elements of a row are counted in 32 bits. Offsets have 64.
    "max(width, padding_height, padding_width, stride_width, out_channels) < 2**20",
    "1.0 * batch * (out_height + 16) * (out_width + 16) <= 2**36",
    "filter_size == filter_height and stride == stride_height and row_octets == cdiv(span, 8)",
    "resident <= room",
    # Fewer blocks leave fewer parts of the weight gradient to add up.
    "2 * resident >= room or sums_pixels",
]
SIZES = [
    *("out_channels", "out_height", "out_width", "height", "width * in_channels", "-padding_height"),
    *("-padding_width * in_channels", "stride_width * in_channels", "span", "tiles"),
    *(*_gpu.count("tiles_down"), *_gpu.count("tiles_across")),
]
KINDS = product(PARAMS["filter_size"], PARAMS["stride"], PARAMS["row_octets"])

space = dse.Space(
    name="conv/cuda_stem",
    params=PARAMS,
    features=FEATURES,
    constraints=CONSTRAINTS,
    default=[dict(zip(PARAMS, (*kind, 64, 7, blocks), strict=True)) for kind in KINDS for blocks in (2, 1)],
    kernel=dse.Cuda(
        "cuda_stem.cu",
        [
            _gpu.walk("convolve", "is_forward", ["x", "y", "w", *SIZES]),
            _gpu.walk("convolve", "sums_pixels", ["x", "grad_y", "partials", *SIZES]),
            _gpu.add_parts(WEIGHTS, "splits", "sums_pixels"),
        ],
        workspaces={"partials": dse.Workspace(f"splits * {WEIGHTS}", np.float32, when="sums_pixels")},
        reference_on_device=True,
    ),
    **_gpu.OPERATION,
    examples=[
        "batch=32,in_channels=3,out_channels=64,height=224,width=224,filter_height=7,filter_width=7,"
        "stride_height=2,stride_width=2,padding_height=3,padding_width=3"
    ],
)
