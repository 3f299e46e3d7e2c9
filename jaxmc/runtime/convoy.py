"""Jobs that run side by side gather their calls of one kind, so that a GPU can make them as one.

A tile of a few thousand chains leaves a GPU nearly idle. While one call runs, the other jobs' next calls queue up, and
the first of them to find the way clear takes the rest along. This module does not import JAX.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from jaxmc.runtime import process
from jaxmc.runtime.context import setting

T = TypeVar("T")
R = TypeVar("R")

SEATS = 16  # the most jobs in one call
PATIENCE = 0.25  # how long a call waits for company, as a share of the time that it is expected to take


@dataclass(eq=False)
class _Rider(Generic[T]):
    request: T
    arrived: bool = False
    result: Any = None  # None if the call that took it along failed


class Queue(Generic[T, R]):
    """The calls of one kind."""

    def __init__(self, seats: int) -> None:
        self.seats, self.riders, self.busy = seats, list[_Rider[T]](), False
        self.changed = threading.Condition()
        self.seconds = deque([0.0], 3)  # of the latest calls, of which two may have included a compilation

    def ride(self, request: T, alone: Callable[[T], R], together: Callable[[list[T]], list[R]]) -> R:
        """alone(request), or its share of `together`, which gives the same results for several requests."""
        if company := self._board(rider := _Rider(request)):
            begun = time.monotonic()
            try:
                if len(company) == 1:
                    return alone(request)
                self._carry(company, together)
            finally:
                with self.changed:
                    for other in company:
                        other.arrived = True
                    self.seconds.append(time.monotonic() - begun)
                    self.busy = False
                    self.changed.notify_all()
        return alone(request) if rider.result is None else rider.result

    def _board(self, rider: _Rider[T]) -> list[_Rider[T]]:
        """Wait to lead a call, and return its riders; or return none if another call has taken this one along."""

        def is_full() -> bool:
            return len(self.riders) >= min(self.seats, process.jobs_under_way())

        with self.changed:
            self.riders.append(rider)
            if is_full():
                self.changed.notify_all()
            self.changed.wait_for(lambda: rider.arrived or not self.busy)
            if rider.arrived:
                return []
            self.busy = True
            self.changed.wait_for(is_full, PATIENCE * min(self.seconds))
            self.riders.remove(rider)
            company, self.riders = [rider, *self.riders[: self.seats - 1]], self.riders[self.seats - 1 :]
            return company

    def _carry(self, company: list[_Rider[T]], together: Callable[[list[T]], list[R]]) -> None:
        try:
            for rider, result in zip(company, together([rider.request for rider in company]), strict=True):
                rider.result = result
        except MemoryError:
            self.seats = 1


class Convoy:
    """The queues of a run of jobs."""

    def __init__(self) -> None:
        self.queues: dict[Hashable, Queue] = {}
        self.wanted = False  # set by each call that has room for company

    def queue(self, kind: Hashable, seats: int) -> Queue:
        self.wanted = True
        return self.queues.get(kind) or self.queues.setdefault(kind, Queue(seats))

    def gathering(self) -> AbstractContextManager[None]:
        return setting(_convoy, self)


_convoy: ContextVar[Convoy | None] = ContextVar("convoy", default=None)
current = _convoy.get
