"""Judges an output against the reference, element by element. It works on NumPy and torch arrays alike."""

import math
from typing import Any

import numpy as np

from dse.backends.tolerance import float_info, pieces, root_mean_square

NEAR_MISS = 100  # times the tolerance
_UNORDERED = ("torch.float8", "torch.uint16", "torch.uint32", "torch.uint64")  # torch has no < for these


class Expected:
    """An element passes within `tolerance × (|reference| + scale)`. A check is two comparisons."""

    def __init__(self, xp: Any, name: str, output: Any, reference: Any, tolerance: float, scale: Any) -> None:
        self._xp, self.name, self._output, self._reference = xp, name, output, reference
        self.tolerance, self._scale = tolerance, scale
        # In the output's own dtype and memory order, so that a check converts and transposes nothing.
        self.low, self.high = xp.empty_like(output), xp.empty_like(output)
        for piece in pieces(xp, reference):
            wanted = reference[piece]
            slack = (
                xp.where(xp.isfinite(wanted), tolerance * self._size(wanted, piece), 0) if tolerance else 0
            )
            self.low[piece], self.high[piece] = self._held(wanted - slack), self._held(wanted + slack)
        undefined = reference != reference
        self._undefined = undefined if bool(undefined.any()) else None

    def passing(self) -> Any:
        output, low, high = map(self._comparable, (self._output, self.low, self.high))
        inside = (output >= low) & (output <= high)
        return inside if self._undefined is None else inside | (self._undefined & (output != output))

    def explain(self) -> str:
        failing = ~self.passing()
        first = int(self._xp.asarray(failing, dtype=self._xp.uint8).argmax())
        index = tuple(int(i) for i in np.unravel_index(first, tuple(failing.shape)))
        found, wanted = float(self._output[index]), float(self._reference[index])
        values = f"{found:.8g}, not {wanted:.8g}"
        if self._reference.dtype == self._xp.int64:  # they may differ in the last of 19 digits
            values = f"{int(self._output[index])}, not {int(self.low[index])}"
        note = f"tolerance {self.tolerance:.2g}"
        if math.isnan(found):
            note = "never written, or computed from outside an array"
        elif self.tolerance and bool(self._xp.isfinite(self._comparable(self._output)).all()):
            near = self.accuracy()[0] < NEAR_MISS * self.tolerance
            note += "; if this is rounding, give the space a tolerance=" if near else ""
        return (
            f'"{self.name}" differs from the reference: {int(failing.sum())} of {math.prod(failing.shape)} '
            f"elements, first at {list(index)}: {values} ({note})"
        )

    def accuracy(self) -> tuple[float, float | None]:
        """The largest error, in the tolerance's terms, and the correlation with a varying reference."""
        xp = self._xp
        if not self.tolerance:  # it has passed, so they are equal
            flat = self._reference.reshape(-1)
            return 0.0, 1.0 if bool((flat != flat[:1]).any()) else None
        unit, count = root_mean_square(xp, self._reference) or 1.0, math.prod(self._reference.shape)
        errors, means = [], np.zeros(2)
        for piece in pieces(xp, self._reference):
            found, wanted, is_judged = self._finite(piece)
            if is_judged:
                errors.append(float((abs(found - wanted) / self._size(wanted, piece)).max()))
                means += [float((values / unit).sum()) / count for values in (found, wanted)]
        if not errors:
            return 0.0, None
        products = np.zeros(3)
        for piece in pieces(xp, self._reference):
            found, wanted, _ = self._finite(piece)
            found, wanted = (found / unit - means[0]).reshape(-1), (wanted / unit - means[1]).reshape(-1)
            products += [float(found @ found), float(wanted @ wanted), float(found @ wanted)]
        spread = math.sqrt(products[0] * products[1])
        return max(errors), min(1.0, float(products[2]) / spread) if spread else None

    def _held(self, bound: Any) -> Any:
        """In a dtype that has no infinity, a bound past its range would become a NaN."""
        dtype = self._output.dtype
        if not str(dtype).endswith(("fn", "fnuz")):
            return bound
        largest = float((float_info if self._xp is np else self._xp.finfo)(dtype).max)
        return bound.clip(-largest, largest)

    def _comparable(self, values: Any) -> Any:
        return values.to(self._reference.dtype) if str(values.dtype).startswith(_UNORDERED) else values

    def _size(self, wanted: Any, piece: Any) -> Any:
        """What the tolerance is a share of."""
        return abs(wanted) + (self._scale if np.isscalar(self._scale) else self._scale[piece])

    def _finite(self, piece: Any) -> tuple[Any, Any, bool]:
        """The output and the reference, with zeros where either is not finite, and whether any are."""
        xp = self._xp
        found, wanted = (xp.asarray(a[piece], dtype=xp.float64) for a in (self._output, self._reference))
        finite = xp.isfinite(wanted) & xp.isfinite(found)
        return xp.where(finite, found, 0), xp.where(finite, wanted, 0), bool(finite.any())
