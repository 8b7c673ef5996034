"""Judges an output against the reference, element by element. It works on NumPy and torch arrays alike."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dse.space.arguments import Argument


def is_exact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iub"


def default_tolerance(output: Argument, arguments: Sequence[Argument], flops: float | None) -> float:
    """Four units in the output's last place, or what a long sum in another order may lose, if that is more.

    Rounding errors in a sum grow as the square root of its length. That length comes from the flop count, and
    without one from the longest input.
    """
    if is_exact(output.dtype):
        return 0.0
    inputs = [argument for argument in arguments if argument.role in ("in", "inout")]
    elements = max(1, math.prod(output.shape))
    extents = [max(*argument.shape, 1, math.prod(argument.shape) / elements) for argument in inputs]
    length = max(extents, default=1) if flops is None else flops / elements
    wide = all(a.dtype.itemsize == 8 for a in (output, *inputs) if not is_exact(a.dtype))
    summing = float(np.finfo(np.float64 if wide else np.float32).eps) * (32 + 3 * math.sqrt(length))
    return max((4 if output.dtype.itemsize > 1 else 1) * _epsilon(output.dtype), summing)


def _epsilon(dtype: np.dtype[Any]) -> float:
    if issubclass(dtype.type, np.floating):
        return float(np.finfo(dtype).eps)
    import ml_dtypes  # takes over a second

    return float(ml_dtypes.finfo(dtype).eps)  # type: ignore[no-untyped-call]


def root_mean_square(xp: Any, values: Any) -> float:
    finite = xp.where(xp.isfinite(values), values, 0)
    return math.sqrt(float((finite * finite).sum()) / max(1, math.prod(values.shape)))


class Expected:
    """An element passes within `tolerance × (|reference| + scale)`. A check is two comparisons."""

    def __init__(
        self, xp: Any, name: str, output: Any, reference: Any, tolerance: float, scale: float
    ) -> None:
        self._xp, self._name, self._output, self._reference = xp, name, output, reference
        self.tolerance, self._scale = tolerance, scale
        slack = xp.where(xp.isfinite(reference), tolerance * (abs(reference) + scale), 0) if tolerance else 0
        # In the output's own dtype and memory order, so that a check converts and transposes nothing.
        self._low, self._high = xp.empty_like(output), xp.empty_like(output)
        self._low[...], self._high[...] = reference - slack, reference + slack
        undefined = reference != reference
        self._undefined = undefined if bool(undefined.any()) else None

    def passing(self) -> Any:
        output = self._output
        inside = (output >= self._low) & (output <= self._high)
        return inside if self._undefined is None else inside | (self._undefined & (output != output))

    def explain(self) -> str:
        failing = ~self.passing()
        first = int(self._xp.asarray(failing, dtype=self._xp.uint8).argmax())
        index = tuple(int(i) for i in np.unravel_index(first, tuple(failing.shape)))
        found, wanted = float(self._output[index]), float(self._reference[index])
        note = "never written, or computed from outside an array" if math.isnan(found) else ""
        return (
            f'"{self._name}" differs from the reference: {int(failing.sum())} of {math.prod(failing.shape)} '
            f"elements, first at {list(index)}: {found:.8g}, not {wanted:.8g} "
            f"({note or f'tolerance {self.tolerance:.2g}'})"
        )

    def accuracy(self) -> tuple[float, float | None]:
        """The largest error, in the tolerance's terms, and the correlation with a varying reference."""
        xp = self._xp
        found, wanted = (xp.asarray(a, dtype=xp.float64).reshape(-1) for a in (self._output, self._reference))
        finite = xp.isfinite(wanted) & xp.isfinite(found)
        if not bool(finite.all()):
            found, wanted = found[finite], wanted[finite]
        if not len(found):
            return 0.0, None
        error = float((abs(found - wanted) / (abs(wanted) + (self._scale or 1.0))).max())
        found, wanted = found - found.mean(), wanted - wanted.mean()
        spread = math.sqrt(float(found @ found) * float(wanted @ wanted))
        return error, min(1.0, float(found @ wanted) / spread) if spread else None
