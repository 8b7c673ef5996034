"""Streams the events of a Chrome trace of any size, a megabyte at a time."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dse.space import limits
from dse.space.errors import InputError

PIECE_BYTES = 2**20
_OPENING = b'{"traceEvents":['
_GAP = re.compile(rb"\}\s*,\s*(?=\{)")
_CUTS_TRIED = 4


class Event(msgspec.Struct, gc=False):
    """`args` stays undecoded, since few events matter. Times are in microseconds."""

    cat: str | None = None
    name: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    ts: float | None = None
    dur: float | None = None
    args: msgspec.Raw = msgspec.Raw(b"{}")


class _Trace(msgspec.Struct, rename="camel"):
    trace_events: list[Event] = []


_decode = msgspec.json.Decoder(_Trace, strict=False).decode


def event_batches(path: Path, head: bytes, stream: io.BufferedIOBase) -> Iterator[list[Event]]:
    """The events in `head` and the rest of `stream`, which are an object with `traceEvents` or a bare list.

    The text is cut between two events and closed with `]}`. A cut anywhere else leaves invalid JSON, so the
    decoder itself proves each cut right, and nothing in Python has to follow quotes and brackets.
    """
    is_list = head.lstrip().startswith(b"[")
    pending, total_bytes = (_OPENING[:-1] + head if is_list else head), len(head)
    try:
        while more := stream.read(PIECE_BYTES):
            total_bytes += len(more)
            if total_bytes > limits.TRACE_BYTES:
                raise InputError(f"{path}: a trace may have at most {limits.TRACE_BYTES >> 30} GiB")
            events, pending = _split(pending + more)
            yield events
            if len(pending) > limits.TRACE_EVENT_BYTES:
                raise InputError(f"{path}: an event may have at most {limits.TRACE_EVENT_BYTES >> 20} MiB")
        yield _decode(pending + b"}" * is_list).trace_events
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = re.sub(r" \(byte \d+\)|\[\d+\]", "", str(error))  # positions count from the last cut
        raise InputError(f"{path} is not a whole, valid JSON trace ({cause}); export it again") from None


def _split(text: bytes) -> tuple[list[Event], bytes]:
    """The events up to a cut near the end, and what follows as the start of a trace of its own."""
    gaps = list(_GAP.finditer(text, max(0, len(text) - 2**14))) or list(_GAP.finditer(text[-PIECE_BYTES:]))
    for gap in reversed(gaps[-_CUTS_TRIED:]):
        offset = len(text) - len(gap.string)
        cut = offset + gap.start() + 1
        try:
            events = _decode(text[:cut] + b"]}").trace_events
        except msgspec.DecodeError as error:
            fault = re.search(r"\(byte (\d+)\)", str(error))
            if isinstance(error, msgspec.ValidationError) or (fault and int(fault[1]) < cut - 1):
                raise  # the file is at fault, not the cut
            continue
        return events, _OPENING + text[offset + gap.end() :]
    return [], text
