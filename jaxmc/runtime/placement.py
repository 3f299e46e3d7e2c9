"""Whether a job runs on the GPUs, where there are any. This module does not import JAX."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass

from jaxmc.runtime.checkpoint import Paused
from jaxmc.runtime.context import setting

SMALL_NANOSECONDS = 2e9  # on one core; a GPU takes about as long to start and to compile


@dataclass
class _Job:
    small: bool | None = None  # until it is decided


_job: ContextVar[_Job | None] = ContextVar("job", default=None)
_gives_up = False


def job() -> AbstractContextManager[None]:
    """All the work inside runs on one kind of device."""
    return setting(_job, _job.get() or _Job())


def expect(nanoseconds: float) -> None:
    """Predict the job's work on one core. It counts only if nothing has been predicted or put on a device yet."""
    if (own := _job.get()) and own.small is None:
        own.small = nanoseconds < SMALL_NANOSECONDS


def is_small() -> bool:
    """Whether the job is too small to repay a GPU. A job that made no prediction is not."""
    expect(SMALL_NANOSECONDS)
    return bool((own := _job.get()) and own.small)


def give_up_large_jobs() -> None:
    """From now on this process leaves them to its parent, which has all the cores and any GPUs."""
    global _gives_up
    _gives_up = True


def claim() -> None:
    """The present job is about to use a device."""
    if _gives_up and not is_small():
        raise Paused
