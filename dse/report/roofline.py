"""Each problem's place under the device's peaks."""

from collections.abc import Sequence

from msgspec import Struct

from dse.receipt.parts import Peaks, ProblemEntry
from dse.receipt.receipt import Receipt
from dse.space.records import Value


class Place(Struct, frozen=True):
    """`bound` is "compute" or a level of memory, and `share` is of that roof. Both need peaks."""

    problem: dict[str, Value]
    flops_per_byte: float
    flops_per_s: float
    bytes_per_s: float
    bound: str | None = None
    roof_flops_per_s: float | None = None
    share: float | None = None


class Roofline(Struct, frozen=True):
    peaks: Peaks | None
    places: list[Place]


def roofline(receipt: Receipt, entries: Sequence[ProblemEntry]) -> Roofline:
    return Roofline(receipt.peaks, [place for entry in entries if (place := _place(receipt, entry))])


def _place(receipt: Receipt, entry: ProblemEntry) -> Place | None:
    """Warm data comes from the nearest cache that holds it all, so that cache is its roof."""
    flops, size_bytes, peaks = entry.flops or 0, entry.bytes or 0, receipt.peaks
    if flops <= 0 or size_bytes <= 0:
        return None
    intensity, rate, traffic = (
        flops / size_bytes,
        1e3 * flops / entry.time_ms,
        1e3 * size_bytes / entry.time_ms,
    )
    if peaks is None:
        return Place(entry.problem, intensity, rate, traffic)
    caches = peaks.memory if receipt.method.cache == "warm" else []
    level = next((level for level in caches if size_bytes <= (level.holds_bytes or 0)), peaks.memory[-1])
    roofs = [(level.bytes_per_s * intensity, level.level)]
    roofs += [(p.flops_per_s, "compute") for p in peaks.compute if p.traits.items() <= entry.problem.items()]
    roof, bound = min(roofs)
    return Place(entry.problem, intensity, rate, traffic, bound, roof, rate / roof)
