"""Limits on what dse reads. Each is far above real use; input past one is refused at once."""

from pathlib import Path

from dse.space.errors import InputError

EXPRESSION_CHARACTERS = 100_000
EXPRESSION_DEPTH = 100
EXPRESSION_NODES = 50_000  # counted with features written out
PARAMETERS = 256
PARAMETER_VALUES = 65_535
SIZE = 2**62
PROBLEMS = 100_000
STUDY_FILE_BYTES = 16 * 2**20
RECEIPT_BYTES = 256 * 2**20
TABLE_BYTES = 2**30  # once unpacked
WORKLOAD_TEXT_BYTES = 256 * 2**20  # a shape table or log, once unpacked
WORKLOAD_LINES = 1_000_000
TRACE_BYTES = 16 * 2**30  # once unpacked
TRACE_EVENT_BYTES = 64 * 2**20


def read_limited(path: Path, limit_bytes: int, kind: str) -> bytes:
    """The content of a file, which `kind` names in messages."""
    try:
        if path.stat().st_size > limit_bytes:
            raise InputError(f"{path}: a {kind} may have at most {limit_bytes >> 20} MiB")
        with path.open("rb") as file:
            return file.read(limit_bytes)
    except OSError as error:
        raise InputError(f"cannot read the {kind} {path}: {error.strerror}") from None
