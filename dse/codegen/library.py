"""Turns receipts into a library that does not need dse."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dse.receipt.receipt import Receipt
from dse.space.space import Space


@dataclass(frozen=True)
class Library:
    """What `generate` wrote. `files` are relative to the folder; the last two are None unless it was built."""

    folder: Path
    name: str
    target: str
    files: tuple[str, ...]
    kernels: int
    compile_ms: float | None = None
    binary_bytes: int | None = None


def generate(
    receipts: Sequence[Receipt],
    out: Path,
    *,
    target: str | None = None,
    build: bool = False,
    space: str | Path | Space | None = None,
) -> Library:
    """Writes one library for receipts of one family. `space` says where their space has moved to."""
    raise NotImplementedError
