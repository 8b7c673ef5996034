"""One study times on a device at a time, whoever runs it."""

import contextlib
import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from dse.space.errors import MachineError


@contextlib.contextmanager
def device_lock(name: str | None, tell: Callable[[str], None]) -> Iterator[None]:
    """Waits for its turn, and tells why. The kernel frees the lock when its holder dies."""
    if name is None:
        yield
        return
    path = Path(tempfile.gettempdir(), f"dse-{name}.lock")
    try:
        # In a sticky folder Linux refuses O_CREAT on another user's file, even to read it.
        descriptor = os.open(path, os.O_RDONLY if path.exists() else os.O_RDONLY | os.O_CREAT, 0o444)
    except OSError as error:
        raise MachineError(f"cannot open the device lock {path}: {error.strerror}") from None
    try:
        if not _take(descriptor):
            tell(f"Waiting: another study is timing on this {name.partition('-')[0].upper()} (see {path}).")
            while not _take(descriptor):
                time.sleep(0.2)
        yield
    finally:
        os.close(descriptor)


def _take(descriptor: int) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
