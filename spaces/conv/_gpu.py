"""What the GPU spaces share."""

from typing import Any

import dse

from . import _baseline, _family, _reference

OPERATION: dict[str, Any] = {
    "problem": _family.problem(["fp16", "bf16"]),
    "arguments": _family.arrays,
    "reference": _reference.reference,
    "baseline": _baseline.pytorch,
    "shapes": _family.shapes,
    "flops": _family.FLOPS,
    "bytes": _family.BYTES,
}
FEATURES = _family.FEATURES | {
    "is_forward": "direction == 'forward'",
    "is_backward": "direction == 'data_gradient'",
    "sums_pixels": "direction == 'weight_gradient'",
}
IS_FLAT = "depth == 1 and filter_depth == 1 and padding_depth == 0"
# The blocks of a direct kernel that fit on a multiprocessor.
ROOM = (
    "min(8, 16384 // (tile_channels * thread_registers),"
    " 1 + (device.shared_bytes - block_bytes) // (block_bytes + 1024))"
)


def by_direction(forward: str, data_gradient: str, weight_gradient: str) -> str:
    return f"({forward}) if is_forward else ({weight_gradient}) if sums_pixels else ({data_gradient})"


def count(size: str) -> list[str]:
    """The parameters of a Count in cuda_count.cuh."""
    return [size, f"2**62 // {size} + 1"]


def walk(entry: str, when: str, parameters: list[str]) -> dse.Launch:
    """That of a direct kernel, which is built on cuda_walk.cuh."""
    return dse.Launch(
        entry,
        grid=["slabs", "splits"],
        when=when,
        block="4 * tile_channels",
        shared_bytes="block_bytes",
        parameters=parameters,
    )


def add_parts(weights: str, parts: str, when: str) -> dse.Launch:
    """That of cuda_parts.cuh, from the workspace `partials`."""
    sharing = f"(4 if {parts} >= 64 else 2 if {parts} > 8 else 0)"
    return dse.Launch(
        "add_parts",
        grid=f"cdiv({weights} // 4, 128 >> {sharing})",
        when=when,
        block=128,
        parameters=["grad_w", "partials", f"{weights} // 4", parts, sharing],
        overlap="device.compute_capability >= 90",
    )


def layer(channels: int, groups: int, side: int, taps: int) -> str:
    """An example whose output is as large as its input."""
    axes = (f"{axis}={side},filter_{axis}={taps},padding_{axis}={taps // 2}" for axis in ("height", "width"))
    return ",".join([f"batch=32,in_channels={channels},out_channels={channels},groups={groups}", *axes])
