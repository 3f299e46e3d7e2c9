"""Run work on a Dask cluster or in a child process, in turns of well under a minute.

A turn that ends before the work does returns its snapshots, and the next turn goes on from them. So workers need no
disk, a lost worker costs one turn, and work that nobody waits for any more soon stops.
"""

import gc
import itertools
import math
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from contextvars import Context, ContextVar
from functools import cached_property, lru_cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

from jaxmc.core import InputError
from jaxmc.runtime import checkpoint, placement, progress
from jaxmc.runtime.checkpoint import Checkpoint, Paused, Snapshots
from jaxmc.runtime.context import setting
from jaxmc.runtime.isolation import Child
from jaxmc.version import __version__

R = TypeVar("R")

POLL_SECONDS = 0.2
CENSUS_SECONDS = 2.0  # between counts of the workers, which may come and go

_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)
_on_worker: ContextVar[bool] = ContextVar("on_worker", default=False)
current, on_worker = _cluster.get, _on_worker.get


class Turn(NamedTuple):
    result: Any
    snapshots: Snapshots | None  # if the work is not finished
    work: float  # as reported to `progress`
    seconds: float  # of this turn and the earlier ones


class Packed(Generic[R]):
    """A function that is pickled once, however often it is sent. A worker then keeps its program on the device."""

    def __init__(self, function: Callable[..., R]) -> None:
        self.pickled = _pickled(function)

    def __call__(self, *arguments: object) -> R:
        return _unpickled(self.pickled)(*arguments)


_unpickled = lru_cache(8)(pickle.loads)


def _pickled(value: object) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"this model cannot be sent to workers, so run it without them: {error}") from None


def _take_turn(version: str, packed: bytes) -> Turn:
    if version != __version__:
        raise ConnectionError(f"a worker has jaxmc {__version__}, and this is {version}; install one version on all")
    work, snapshots, earlier, interval = pickle.loads(packed)
    saves = itertools.count()

    def pause(_: Checkpoint) -> None:
        if next(saves):  # the first interval may have been spent on getting back to the snapshots
            raise Paused

    own = Checkpoint(snapshots, earlier, interval, pause)

    def attempt() -> Turn:
        with setting(_on_worker, True), checkpoint.recording(own), progress.hidden() as bar:
            try:
                return Turn(work(), None, bar.done, own.seconds)
            except Paused:
                return Turn(None, own.snapshots, bar.done, own.seconds)

    return Context().run(attempt)  # Dask copies the context of whoever started a worker in this process


def _turn(submit: Callable[[bytes], Turn], work: Callable[[], object], longest_interval: float) -> Turn:
    """Have `work` run for about two checkpoint intervals, going on from the present scope's snapshots."""
    scope = checkpoint.current()
    assert scope is not None
    own, path = scope.checkpoint, scope.path
    packed = _pickled((work, own.under(path), own.seconds, min(own.interval, longest_interval)))
    turn = submit(packed)
    if turn.snapshots is not None:
        own.update({path + key: new for key, new in turn.snapshots.items()}, lambda key: key.startswith(path))
        if not path:  # the turn was a whole job's, whose time should not include the wait for a worker
            own.earlier, own.begun = turn.seconds, time.monotonic()
        own.save_if_due()
    progress.advance(turn.work)
    return turn


def _take_small_turn(packed: bytes) -> Turn:
    gc.set_threshold(200_000)  # tracing makes many objects, and each full collection walks all that JAX has cached
    placement.give_up_large_jobs()
    return _take_turn(__version__, packed)


def turn_in(child: Child, work: Callable[[], object], longest_interval: float) -> Turn:
    """A turn on the one core of a child process. It ends at once if the work is predicted to be large."""
    return _turn(lambda packed: child.run(partial(_take_small_turn, packed)), work, longest_interval)


class Cluster:
    """A `distributed.Client`. Each thread of a worker counts as one core, or as a share of a GPU."""

    def __init__(self, client: Any) -> None:
        if "distributed" not in sys.modules or not isinstance(client, sys.modules["distributed"].Client):
            raise InputError(f"client must be a distributed.Client, not {type(client).__name__}")
        if client.asynchronous or client.status != "running":
            raise InputError("client must be open, and not asynchronous")
        self.client, self.address, self._threads, self._counted = client, client.scheduler.address, 0, -math.inf

    def threads(self) -> int:
        if time.monotonic() - self._counted > CENSUS_SECONDS:
            threads = sum(self._request(self.client.nthreads).values())
            if not threads and self._counted == -math.inf:
                progress.announce(f"waiting for a worker to join {self.address}")
            self._threads, self._counted = threads, time.monotonic()
        return max(1, self._threads)

    @cached_property
    def device(self) -> str:
        from jaxmc.runtime.device import device_name

        return self.ask(device_name)

    def ask(self, work: Callable[[], R]) -> R:
        """Return the result of `work`, which has no checkpointed loops, from a worker."""
        with checkpoint.recording(None):
            return self.finish(work)

    def finish(self, work: Callable[[], R]) -> R:
        """Run `work` on workers, turn by turn, until it ends. It takes over all the snapshots of the present scope."""
        unsaved = Checkpoint({}, 0, checkpoint.snapshot_seconds(), lambda _: None)
        with nullcontext() if checkpoint.current() else checkpoint.recording(unsaved):
            while (turn := self.turn(work)).snapshots is not None:
                pass
        return turn.result

    def turn(self, work: Callable[[], object], longest_interval: float = math.inf) -> Turn:
        """Run `work` on a worker for one turn."""
        return _turn(partial(self._request, self._submit), work, longest_interval)

    def _submit(self, packed: bytes) -> Turn:
        future, done = self.client.submit(_take_turn, __version__, packed, pure=False), threading.Event()
        future.add_done_callback(lambda _: done.set())
        try:
            while not done.wait(POLL_SECONDS):
                progress.advance(0)
            return future.result()
        finally:
            future.release()

    def _request(self, request: Callable[..., R], *arguments: object) -> R:
        from distributed import KilledWorker
        from distributed.comm.core import CommClosedError

        try:
            return request(*arguments)
        except KilledWorker as error:
            deaths = error.allowed_failures + 1
            raise ChildProcessError(f"{deaths} workers died on it, perhaps for lack of memory") from None
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or self.client.status != "running":
                raise ConnectionError(f"the connection to the scheduler at {self.address} was lost") from None
            if isinstance(error, ImportError):
                raise ConnectionError(f"a worker lacks what jaxmc needs: {error}") from None
            raise


@contextmanager
def spreading(client: object) -> Iterator[None]:
    """A job, whose tasks go from `accumulate` to the workers of `client`, or with None to this machine's devices."""
    with placement.job() if client is None else setting(_cluster, Cluster(client)):
        yield
