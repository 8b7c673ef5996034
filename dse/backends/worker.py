"""An object in a process of its own, whose methods may crash or hang without harm to us."""

import json
import mmap
import os
import resource
import select
import struct
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import Any

from dse.backends.processes import ProcessGroup
from dse.space.errors import DseError

LOG_BYTES = 2**16
_PULSE = struct.Struct("dq")  # a deadline on the monotonic clock, and who is running
_START = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); import dse.backends.worker as w; w.serve()"


@dataclass
class WorkerLost(Exception):
    """The worker is gone: past its deadline, dead with `exit_code`, or spoiled by an exception."""

    suspect: int | None
    log: str
    timed_out: bool = False
    exit_code: int | None = None
    exception: str = ""


class Interrupted(Exception):
    """The user asked to stop while we were waiting."""


class Pulse:
    """Shared memory in which the worker says what it runs. A message would wake us during a timing."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, _PULSE.size)

    def read(self) -> tuple[float, int | None]:
        deadline, suspect = _PULSE.unpack_from(self._memory)
        return deadline, None if suspect < 0 else suspect

    def clear(self) -> None:
        self._memory[:] = _PULSE.pack(0.0, -1)

    @contextmanager
    def watch(self, suspect: int, limit_s: float) -> Iterator[None]:
        """The suspect stays on record afterwards, since the damage that it did may kill us later."""
        self._memory[:] = _PULSE.pack(time.monotonic() + limit_s, suspect)
        yield
        self._memory[:] = _PULSE.pack(0.0, suspect)


class Worker:
    """Starts in the background. `factory` is `module:name`, called with a Pulse and `arguments`."""

    def __init__(self, factory: str, arguments: tuple[Any, ...], environment: Mapping[str, str]) -> None:
        self._connection, theirs = Pipe()
        shared = os.memfd_create("dse-pulse")
        os.ftruncate(shared, _PULSE.size)
        self._pulse = Pulse(shared)
        descriptors = (theirs.fileno(), shared)
        self._group = ProcessGroup(
            [
                sys.executable,
                "-P",
                "-c",
                _START,
                json.dumps(list(map(str, sys.path))),
                *map(str, descriptors),
            ],
            pass_fds=descriptors,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **environment},
        )
        theirs.close()
        os.close(shared)
        assert self._group.process.stdout is not None
        self._output = self._group.process.stdout
        os.set_blocking(self._output.fileno(), False)
        self._log = b""
        self._greeted = False
        self._connection.send((factory, arguments))

    @property
    def started(self) -> bool:
        """Whether a call would begin at once."""
        self._drain()
        return self._greeted or self._connection.poll()

    @property
    def log(self) -> str:
        """The end of what was printed during the latest call."""
        return self._log.decode(errors="replace")

    def call(self, method: str, *arguments: Any, interrupted: Callable[[], bool] = bool) -> Any:
        """The method's result. After WorkerLost or Interrupted the worker is closed."""
        self._pulse.clear()
        self._log = b""
        try:
            if not self._greeted:
                self._wait(interrupted)
                self._greeted = self._connection.recv()
            self._connection.send((method, arguments))
            self._wait(interrupted)
            kind, value = self._connection.recv()
        except (EOFError, OSError):
            raise self._lost(exit_code=self._exit_code()) from None
        if kind == "exception":
            raise self._lost(exception=value)
        if kind == "error":
            raise value
        return value

    def kill(self) -> None:
        """Safe from any thread."""
        self._group.kill()

    def close(self) -> None:
        self._group.close()
        self._connection.close()
        self._output.close()

    def _wait(self, interrupted: Callable[[], bool]) -> None:
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        poller.register(self._output, select.POLLIN)
        while True:
            ready = dict(poller.poll(100))
            if self._output.fileno() in ready and not self._drain():
                poller.unregister(self._output)
            if self._connection.fileno() in ready:
                return
            if self._group.process.poll() is not None:  # a child of the candidate holds the pipe open
                raise EOFError
            if 0 < self._pulse.read()[0] < time.monotonic():
                raise self._lost(timed_out=True)
            if interrupted():
                self.close()
                raise Interrupted

    def _drain(self) -> bool:
        """False once the output has ended."""
        try:
            chunk = os.read(self._output.fileno(), LOG_BYTES)
        except BlockingIOError:
            return True
        self._log = (self._log + chunk)[-LOG_BYTES:]
        return bool(chunk)

    def _exit_code(self) -> int:
        try:
            return self._group.process.wait(5)
        except subprocess.TimeoutExpired:  # it closed our pipe and went on
            return 1

    def _lost(self, **cause: Any) -> WorkerLost:
        self._drain()
        self.close()
        return WorkerLost(self._pulse.read()[1], self.log, **cause)


def serve() -> None:
    """The worker's side."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    connection, pulse = Connection(int(sys.argv[2])), Pulse(int(sys.argv[3]))
    factory, arguments = connection.recv()
    module, name = factory.split(":")
    made, target = _attempt(lambda: getattr(import_module(module), name)(pulse, *arguments))
    connection.send(True)
    while True:
        try:
            method, given = connection.recv()
        except EOFError:
            os._exit(0)
        connection.send(_attempt(getattr(target, method), *given) if made == "result" else (made, target))


def _attempt(function: Callable[..., Any], *arguments: Any) -> tuple[str, Any]:
    try:
        return "result", function(*arguments)
    except DseError as error:
        return "error", error
    except Exception as error:
        traceback.print_exc()
        return "exception", f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
