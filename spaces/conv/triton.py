"""Any fp16 or bf16 convolution and its gradients, as implicit GEMM in Triton. See docs/conv-gpu.md."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

import dse

from . import _baseline, _family, _gpu
from ._gpu import by_direction

PARAMS: dict[str, list[int]] = {
    "tile_m": [16, 32, 64, 128, 256],
    "tile_n": [16, 32, 64, 128, 256],
    "tile_k": [32, 64, 128],
    "warps": [4, 8],
    "stages": [2, 3, 4, 6],
    "axes": [3, 2, 0],  # those that the filter moves along; with none, it is a plain GEMM
    "tma": [0, 1],  # tiles are gathered by address, or are boxes that the copy engine moves
    "patch": [1, 2, 4, 8],  # a box has so many rows and columns of as many images as fill the tile
    "merged": [0, 1],  # a tile holds as many groups as fit
    "vector_in": [8, 1],  # the channels of one load or store, in the input and in the output
    "vector_out": [8, 1],
    "split_waves": [0, 1, 2, 4],  # split-K: up to so many programs for each multiprocessor
}


def pixel_tiles(rows: str, columns: str, planes: str) -> str:
    boxes = f"cdiv(batch, tile_pixels // patch**2) * cdiv({rows}, patch) * cdiv({columns}, patch)"
    return f"{boxes} if tma and axes else cdiv(batch * {planes} * {rows} * {columns}, tile_pixels)"


PHASE_TILES = pixel_tiles(*(f"cdiv({axis}, stride_{axis})" for axis in ("height", "width", "depth")))
PHASES = "(stride_height * stride_width * (stride_depth if axes == 3 else 1) if axes else 1)"
WHOLE_PHASES = [f"{axis} + stride_{axis} - 1" for axis in _family.AXES]
WEIGHTS = "(out_channels * taps * group_in)"

FEATURES = _gpu.FEATURES | {
    "on_amd": "device.compute_capability == 0",
    "is_scalar": "min(vector_in, vector_out) == 1",
    "is_irregular": "is_scalar or merged",  # some loads are of single elements
    "tile_pixels": "tile_k if sums_pixels else tile_m",
    "tile_in": "tile_k if is_forward else tile_n",
    "tile_out": by_direction("tile_n", "tile_k", "tile_m"),
    "stage_bytes": "2 * (tile_m + tile_n) * tile_k",
    "accumulators": "tile_m * tile_n / ((64 if on_amd else 32) * warps)",
    # The tile's side that runs over the result's channels, and a group's width there.
    "side": "tile_m if sums_pixels else tile_n",
    "group_side": "group_in if direction == 'data_gradient' else group_out",
    "merge": "min(side // max(1, group_side), groups) if merged else 1",
    "out_tiles": pixel_tiles("out_height", "out_width", "out_depth"),
    "tiles": "cdiv(groups, merge) * ({})".format(
        by_direction(
            "out_tiles * cdiv(merge * group_out, tile_n)",
            f"({PHASE_TILES}) * {PHASES} * cdiv(merge * group_in, tile_n)",
            "cdiv(merge * group_out, tile_m) * cdiv(taps * merge * group_in, tile_n)",
        )
    ),
    "splits": "max(1, min(split_waves * device.multiprocessors // tiles, out_tiles // 2))"
    " if split_waves else 1",
    "waves": "tiles * splits / device.multiprocessors",
    "steps": by_direction(
        "taps * merge * group_in / tile_k",
        f"taps * merge * group_out / (tile_k * {PHASES})",
        "out_tiles / splits",
    ),
}


def elements(*extents: str) -> str:
    """In floating point, where the product cannot wrap."""
    return " * ".join(["1.0", *(f"max(1, {extent})" for extent in extents)])


SUPPORT = [
    *_family.CONSTRAINTS,
    # Offsets have 32 bits, and a tile may reach past an array's end.
    f"{elements('batch', *WHOLE_PHASES, 'in_channels')} <= 2**31 - 2**12",
    f"{elements('batch', 'out_depth', 'out_height', 'out_width', 'out_channels')} <= 2**31 - 2**12",
    f"{elements('out_channels', 'filter_depth', 'filter_height', 'filter_width', 'group_in')} <= 2**30",
    "max(padding_depth, padding_height, padding_width) < 2**28",
    f"axes != 2 or ({_gpu.IS_FLAT})",
    "axes or (groups * taps * stride_depth * stride_height * stride_width == 1"
    " and padding_depth + padding_height + padding_width == 0)",
    "not merged or (groups > 1 and 2 * group_side <= side)",
    "vector_in == 1 or (in_channels % 8 == 0 and merge * group_in % 8 == 0)",
    "vector_out == 1 or (out_channels % 8 == 0 and merge * group_out % 8 == 0)",
    "not tma or (device.compute_capability >= 90 and axes < 3 and not is_irregular)",
    "not tma or (min(in_pixels, in_channels, out_channels) > 0"
    " and height % stride_height == 0 and width % stride_width == 0)",
    # Where a box passes the last channel of a group or of a phase, it must be at the array's edge.
    "not tma or group_in % tile_in == 0 or (axes == 0 and not sums_pixels)",
    "not tma or group_out % tile_out == 0 or groups == 1",
    "(patch > 1) == (tma and axes > 0) and patch**2 <= tile_pixels",
    "sums_pixels or split_waves == 0",
    "stages * stage_bytes <= device.shared_bytes + on_amd * stage_bytes",  # AMD keeps one stage in registers
]
TUNING = [
    "accumulators <= 128 and (warps == 4 or (accumulators >= 64 and not is_irregular))",
    "tile_k == 64 or (tile_k == 128 and tma and not sums_pixels) or (tile_k == 32 and not tma)",
    # wgmma takes 64 rows, which in a box's product are channels.
    "not tma or (side >= 64 and min(tile_m, tile_n) >= (64 if axes or sums_pixels else 32))",
    "not tma or (stages >= 3 or (axes == 0 and accumulators >= 64 and not sums_pixels))",
    "not tma or stages <= 4 or (stage_bytes <= 32768 and not sums_pixels)",
    # Gathering keeps addresses in registers, and only whole vectors are fetched ahead.
    "tma or (max(tile_m, tile_n) <= 128 and (tile_n if sums_pixels else tile_m) >= 64)",
    "tma or (stages == 2 if on_amd or is_scalar else stages in (3, 3 if merged or sums_pixels else 4))",
    "tma or (tile_k == 32) == is_scalar",
    "not (is_scalar and sums_pixels) or tile_n == 64",
    "not is_irregular or (axes and side in (16, 32 if merged else 64))",
    "not merged or (vector_in == vector_out and (side == 16 or not is_scalar))",
    "split_waves in (0, 1, 2 if tma else 4)",
]


def config(tile_m: int, tile_n: int, tile_k: int, **values: int) -> dict[str, int]:
    tile = {"tile_m": tile_m, "tile_n": tile_n, "tile_k": tile_k}
    return {name: choices[0] for name, choices in PARAMS.items()} | tile | values


def defaults() -> Iterator[dict[str, int]]:
    """From the most particular to the most general. Only the weight gradient takes the split ones."""
    scalar = {"vector_in": 1, "vector_out": 1}
    for split_waves, narrow in ((1, (16, 64)), (0, (64, 16))):
        each = partial(config, split_waves=split_waves)
        for stages in (3, 2):
            yield each(*narrow, 64, merged=1, stages=stages)
        yield each(*narrow, 32, merged=1, **scalar)
        for side in (128, 64):
            yield each(side, side, 64, tma=1, axes=0, stages=4)
        for side, patch in product((128, 64), (2, 8)):
            yield each(side, side, 64, tma=1, axes=2, patch=patch, stages=4)
        for axes, stages in product((0, 2, 3), (3, 2)):
            yield each(64, 64, 64, axes=axes, stages=stages)
        yield each(64, 64, 32, axes=2, vector_in=1)
        yield each(64, 64, 32, **scalar)


def box_map(array: str, when: str) -> dse.TensorMap:
    """See _triton/boxed.py for its axes."""
    if array in ("x", "grad_x"):
        rows, columns, channels, tile = "height", "width", "in_channels", "tile_in"
        down, across = "stride_height", "stride_width"
    else:
        rows, columns, channels, tile = "out_height", "out_width", "out_channels", "tile_out"
        down = across = "1"
    shape = ["batch if axes else 1", f"{rows} // {down} if axes else 1", down]
    shape += [f"{columns} // {across} if axes else in_pixels", f"{across} * {channels}"]
    block = ["tile_pixels // patch**2 if axes else 1", "patch", "1", "patch if axes else tile_pixels", tile]
    return dse.TensorMap(array, shape, block, f"tma and {when}")


space = dse.Space(
    name="conv/triton",
    params=PARAMS,
    features=FEATURES,
    constraints=[*SUPPORT, *TUNING],
    default=list(defaults()),
    kernel=dse.Triton(
        "_triton/kernels.py",
        [
            dse.Launch("implicit_gemm", grid=["tiles", "splits"]),
            dse.Launch(
                "add_parts",
                grid=[f"cdiv({WEIGHTS}, splits * (64 if splits >= 16 else 1024))", "splits"],
                when="split_waves",
                warps=4,
                stages=1,
            ),
        ],
        warps="warps",
        stages="stages",
        tensor_maps={
            "x_map": box_map("x", "direction != 'data_gradient'"),
            "grad_x_map": box_map("grad_x", "direction == 'data_gradient'"),
            "y_map": box_map("y", "is_forward"),
            "grad_y_map": box_map("grad_y", "not (is_forward or (sums_pixels and axes))"),
            "w_map": dse.TensorMap(
                "w", ["out_channels", "taps * group_in"], ["tile_out", "tile_in"], "tma and not sums_pixels"
            ),
        },
        workspaces={"partials": dse.Workspace(f"splits * {WEIGHTS}", np.float32, when="split_waves")},
        reference_on_device=True,
    ),
    baseline_when=_baseline.WHEN,
    **_gpu.OPERATION,
    examples=[_gpu.layer(64, 1, 56, 3), _gpu.layer(256, 1, 14, 3)],
)
