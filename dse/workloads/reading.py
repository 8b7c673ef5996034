"""Tells a workload file's format from its content, and reads it."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from dse.space import limits
from dse.space.errors import InputError
from dse.workloads.command_log import COMMAND, read_command_log
from dse.workloads.model_config import read_model_config
from dse.workloads.shape_table import has_header, read_shape_table
from dse.workloads.trace import read_trace
from dse.workloads.tunable_op import ENTRY, read_tunable_op
from dse.workloads.workload import Workload

HEAD_BYTES = 2**20  # a model's config fits in this, and a format shows itself within it
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")  # as `grep --color` leaves in a log
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*["}]')


def read_workload(path: Path, *, tokens: Sequence[int] = (), fields: Collection[str] = ()) -> Workload:
    """`tokens` are the values of M for a model's config; `fields` are those of the space being tuned."""
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            head = stream.read(HEAD_BYTES)
            is_whole = len(head) < HEAD_BYTES
            head = head.removeprefix(codecs.BOM_UTF8)
            if not (opening := _JSON.match(head)):
                workload = _read_lines(path, _text(path, head, stream), fields)
            elif is_whole and not opening[1] and b'"traceEvents"' not in head:
                return read_model_config(path, _text(path, head, stream), tokens)
            else:
                workload = read_trace(path, head, stream)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read the workload {path}: {error.strerror}") from None
    unused = ["Ignored --tokens, which is for a model's config.json."] if tokens else []
    return replace(workload, notes=workload.notes + unused)


def _text(path: Path, head: bytes, stream: io.BufferedIOBase) -> str:
    data = head + stream.read(limits.WORKLOAD_TEXT_BYTES + 1 - len(head))
    if len(data) > limits.WORKLOAD_TEXT_BYTES or data.count(b"\n") > limits.WORKLOAD_LINES:
        raise InputError(
            f"{path}: a shape table or log may have at most {limits.WORKLOAD_TEXT_BYTES >> 20} MiB and "
            f"{limits.WORKLOAD_LINES:,} lines; count equal lines first, with `sort | uniq -c` for a log"
        )
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _first_call(pattern: re.Pattern[str], text: str) -> int | None:
    """Where the first line with a match begins, comments aside."""
    position = 0
    while found := pattern.search(text, position):
        start = text.rfind("\n", 0, found.start()) + 1
        if not text[start : found.start()].lstrip().startswith("#"):
            return start
        position = text.find("\n", found.end() - 1) + 1 or len(text)
    return None


def _read_lines(path: Path, text: str, fields: Collection[str]) -> Workload:
    text = _COLOUR.sub("", text)
    # Whichever begins first decides: a table may have a column of commands, and a log a table of results.
    entry, command = _first_call(ENTRY, text[:HEAD_BYTES]), _first_call(COMMAND, text)
    begins = min((start for start in (entry, command) if start is not None), default=HEAD_BYTES)
    if has_header(path, text[:begins], fields):
        return read_shape_table(path, text, fields)
    if entry is not None:
        return read_tunable_op(path, text)
    if command is not None:
        return read_command_log(path, text)
    if re.search(r'^\{\s*"', text[:2000], re.MULTILINE):
        raise InputError(f"{path}, line 1: there is text before the JSON; remove it")
    if not text.strip():
        raise InputError(f"{path} is empty")
    raise InputError(
        f"{path} is not a table with the columns {', '.join(fields) or 'm, n, k'}, nor a PyTorch trace, a "
        "TunableOp file, a hipBLASLt, rocBLAS or MIOpen log, or a Hugging Face config.json"
    )
