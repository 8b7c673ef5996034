"""Child processes that never outlive us, however we end."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from typing import Any


class ProcessGroup:
    """A process and all that it starts.

    The group's leader is a shell that waits on a pipe from us and kills the group when the pipe closes.
    Unlike PR_SET_PDEATHSIG, this reaches grandchildren such as `cc1`, and does not fire when a thread ends.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        guard = ["/bin/sh", "-c", "read _; kill -KILL 0"]
        quiet = subprocess.DEVNULL
        self._leader = subprocess.Popen(
            guard, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
        )
        try:
            self.process = subprocess.Popen(command, stdin=quiet, process_group=self._leader.pid, **options)
        except BaseException:
            self._leader.communicate()
            raise

    def kill(self) -> None:
        """Safe from any thread."""
        if self._leader.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._leader.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.process.wait()
        self._leader.communicate()


def killed_from_outside(exit_code: int | None) -> bool:
    """No fault of a program raises these signals; an operator or the out-of-memory killer does."""
    return exit_code in (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP, -signal.SIGINT)


def describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"it called exit({exit_code})"
    name = next((known.name for known in signal.Signals if known == -exit_code), f"signal {-exit_code}")
    return f"{name} ({signal.strsignal(-exit_code)})"
