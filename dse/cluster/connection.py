"""All that we ask of Dask: who is there, and a function's result from one of them."""

import asyncio
import logging
import pickle
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from dse.measure.station import StationLost
from dse.space.errors import MachineError

CONNECT_S = 5
SILENCE_S = 60.0  # from the scheduler, before it counts as lost
LOOK_S = 0.1


class _Call(NamedTuple):
    """Unpickling this makes the call. So Dask carries only bytes, and never looks inside our records."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _answer, (self.function, self.arguments)


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    """An exception is an answer too, which Dask would otherwise log as a failure."""
    try:
        return pickle.dumps((function(*arguments), None))
    except Exception as error:
        return pickle.dumps((None, error))


class Connection:
    """Safe from any thread."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def workers(self) -> dict[str, dict[str, float]] | None:
        """Each worker's resources by its address, or None if the scheduler is lost."""
        try:
            identity = self._await(lambda: self._client.scheduler.identity(n_workers=-1)).result(SILENCE_S)
        except (Exception, futures.CancelledError):
            return None
        return {address: worker["resources"] for address, worker in identity["workers"].items()}

    def run(
        self, address: str, resource: str | None, call: tuple[Any, ...], watch: Callable[[], None]
    ) -> Any:
        """`call` is a function and its arguments. `watch` is called while we wait, and may raise.

        A task is pinned to its worker, so Dask never moves it. If the worker dies, `watch` must notice.
        """
        from distributed import KilledWorker
        from distributed.client import ClosedClientError

        payload = pickle.dumps(_Call(call[0], call[1:]))
        try:
            task = self._client.submit(
                pickle.loads,
                payload,
                key=f"dse_{call[0].__name__}-{uuid.uuid4().hex}",
                workers=[address],
                resources={resource: 1} if resource else None,
                priority=resource != "build",
            )
        except ClosedClientError:
            raise StationLost from None
        pending = self._await(lambda: task)
        try:
            while not futures.wait([pending], LOOK_S).done and not pending.cancelled():
                watch()
            answer = pending.result()
        except (KilledWorker, futures.CancelledError, OSError):
            raise StationLost from None
        except (ImportError, AttributeError) as error:
            raise MachineError(f"it lacks this version of dse ({error}); install it there") from None
        finally:
            pending.cancel()
            task.release()
        result, raised = pickle.loads(answer)
        if raised is not None:
            raise raised
        return result

    def _await(self, make: Callable[[], Awaitable[Any]]) -> "futures.Future[Any]":
        async def wait() -> Any:
            return await make()

        return asyncio.run_coroutine_threadsafe(wait(), self._client.loop.asyncio_loop)


@contextmanager
def connect(address: str) -> Iterator[Connection]:
    """TLS is set up as for any Dask client: in Dask's configuration, or its environment variables."""
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise MachineError("--scheduler needs Dask; get it with: pip install 'dse-tuner[cluster]'") from None
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}))
        for logger in map(logging.getLogger, ("distributed", "tornado", "asyncio")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)  # they tell of every lost worker, with a traceback
        client = Client.__new__(Client)  # one that fails to start must be closed too, or it hangs at exit
        stack.callback(_close, client)
        try:
            client.__init__(address, timeout=CONNECT_S, set_as_default=False, name="dse")
        except Exception as error:
            cause = str(error.__cause__ or "") or error
            raise MachineError(
                f"cannot reach the scheduler at {address} ({cause}); check that "
                "`dask scheduler` runs there, and for tls://, the certificates in Dask's configuration"
            ) from None
        yield Connection(client)


def _close(client: Any) -> None:
    with suppress(Exception):  # the scheduler may be gone
        client.close(timeout=2)
