"""Reads files with one call a line, perhaps after the count that `sort | uniq -c` puts there."""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from dse.space import limits
from dse.space.errors import InputError
from dse.space.tables import parse_number
from dse.workloads.tally import Tally
from dse.workloads.workload import Workload

_COUNT = re.compile(r'"?([0-9]{1,3}(?:,[0-9]{3})+|[0-9]{1,18})"?[\s,;]+')
_CONTINUATION = re.compile(r"--?[A-Za-z]\w*([\s=]|$)")


def read_lines(path: Path, text: str, read: Callable[[Tally, str, int, int], None]) -> Workload:
    """`read` gets a line, its calls and how often it appears. Its ValueError is reported with the line."""
    distinct: dict[str, list[int]] = {}
    has_counts = False
    for number, line in _logical_lines(text):
        count = _COUNT.match(line)
        seen = distinct.setdefault(line[count.end() :] if count else line, [number, 0, 0])
        seen[1] += int(count[1].replace(",", "")) if count else 1
        seen[2] += 1
    tally = Tally(path, "line")
    for line, (number, calls, lines) in distinct.items():
        before = tally.additions
        try:
            read(tally, line, calls, lines)
        except InputError:
            raise
        except ValueError as error:
            raise tally.error(number, error) from None
        has_counts |= tally.additions > before and (calls, lines) != (1, 1)
    return tally.workload(weighted=has_counts)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments and empty lines, and with a command that was wrapped joined again."""
    first, parts, continues = 0, list[str](), False
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        line = line.strip()
        if not line.strip(',;"\t ') or line.startswith("#"):
            continue
        if parts and not continues and not _CONTINUATION.match(line):
            yield first, " ".join(parts)
            parts = []
        first, continues = first if parts else number, line.endswith("\\")
        parts.append(line.removesuffix("\\"))
    if parts:
        yield first, " ".join(parts)


def size(name: str, text: str) -> int:
    try:
        number = int(parse_number(text, ",", whole=True))
        if not 0 <= number <= limits.SIZE:
            raise ValueError("is not between 0 and 2^62")
    except ValueError as error:
        raise ValueError(f'{name} "{text[:40]}" {error}') from None
    return number
