"""Builds convolution problems from the per-axis lists that libraries use."""

from collections.abc import Mapping, Sequence

from dse.space.records import Value
from dse.workloads.families import AXES

AS_GRADIENT = "a transposed convolution is given as the equal data gradient, and the reverse"
_OPPOSITE = {"forward": "data_gradient", "data_gradient": "forward", "weight_gradient": "weight_gradient"}


def spatial_sizes(extents: Sequence[int], **per_axis: Sequence[int]) -> dict[str, Value]:
    """`per_axis` has filter, stride, padding and dilation. One dimension is a width under a height of 1."""
    axes = AXES[-len(extents) :]
    sizes: dict[str, Value] = {"height": 1, "filter_height": 1, **dict(zip(axes, extents, strict=True))}
    for kind, values in per_axis.items():
        spread = list(values) * len(axes) if len(values) == 1 else values
        sizes |= {f"{kind}_{axis}": value for axis, value in zip(axes, spread, strict=True)}
    return sizes


def untransposed(problem: Mapping[str, Value], output_padding: Sequence[int]) -> dict[str, Value]:
    """The plain convolution whose input is the transposed one's output. The two run the same kernels."""
    plain = dict(problem)
    for axis, extra in zip(reversed(AXES), reversed(output_padding), strict=False):
        stride, padding, dilation, taps = (
            int(problem[f"{kind}_{axis}"]) for kind in ("stride", "padding", "dilation", "filter")
        )
        plain[axis] = (int(problem[axis]) - 1) * stride - 2 * padding + dilation * (taps - 1) + extra + 1
    plain["in_channels"], plain["out_channels"] = problem["out_channels"], problem["in_channels"]
    return plain | {"direction": _OPPOSITE[str(problem["direction"])], "bias": False}
