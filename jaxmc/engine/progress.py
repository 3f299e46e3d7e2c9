"""Progress of long computations, and stopping them between chunks."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

INTERRUPTED, OUT_OF_TIME = "interrupted", "max_seconds ran out"
QUIET_SECONDS = 1.0  # work that ends sooner shows no bar


class Stopped(Exception):
    """The time budget ran out, or another thread was interrupted."""


class _Bar:
    """A bar on standard error, if that is a terminal."""

    def __init__(self, description: str, work: float, outer: "_Bar | None") -> None:
        self.description, self.work, self.outer = description, work, outer
        self.done, self.begun, self.lock = 0.0, time.monotonic(), threading.RLock()
        self.display: Any = None

    def advance(self, work: float) -> None:
        with self.lock:
            self.done += work
            if self.display or (time.monotonic() - self.begun > QUIET_SECONDS and sys.stderr.isatty()):
                self.show().update(self.task, completed=self.done)

    def show(self) -> Any:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with self.lock:
            if self.display is None:
                self.display = (
                    self.outer.show() if self.outer else Progress(console=Console(stderr=True), transient=True)
                )
                self.task = self.display.add_task(escape(self.description), total=self.work, completed=self.done)
                self.display.start()
            return self.display

    def close(self) -> None:
        if self.display and self.outer:
            self.display.remove_task(self.task)
        elif self.display:
            self.display.stop()


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)
_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))
_halts: ContextVar[tuple[threading.Event, ...]] = ContextVar("halts", default=())


@contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def stage(description: str, work: float) -> Iterator[None]:
    """Show a bar that `advance` fills with `work` in all."""
    bar = _Bar(description, work, _bar.get())
    try:
        with _setting(_bar, bar):
            yield
    finally:
        bar.close()


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    with _setting(_deadline, float("inf") if seconds is None else time.monotonic() + seconds):
        yield


@contextmanager
def halting() -> Iterator[threading.Event]:
    """An event that stops the work begun inside, in any thread that shares this context."""
    halt = threading.Event()
    with _setting(_halts, (*_halts.get(), halt)):
        yield halt


def announce(message: str) -> None:
    """Say what is about to happen."""
    print(f"jaxmc: {message}", file=sys.stderr)


def advance(work: float) -> None:
    """Report finished work. Raises `Stopped` if there should be no more."""
    if bar := _bar.get():
        bar.advance(work)
    if time.monotonic() > _deadline.get() or any(halt.is_set() for halt in _halts.get()):
        raise Stopped
