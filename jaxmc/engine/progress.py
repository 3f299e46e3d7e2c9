"""Progress of long computations, and stopping them between chunks."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from jaxmc.engine import checkpoint
from jaxmc.engine.context import setting

INTERRUPTED, OUT_OF_TIME = "interrupted", "max_seconds ran out"
QUIET_SECONDS = 1.0  # work that ends sooner shows no bar
LOG_SECONDS = 60.0  # between lines of progress, where there is no terminal


class Stopped(Exception):
    """The time budget ran out, or another thread was interrupted."""


class Bar:
    """A bar on standard error, if that is a terminal."""

    def __init__(self, description: str, work: float, outer: "Bar | None") -> None:
        self.description, self.work, self.outer = description, work, outer
        self.done, self.skipped, self.begun, self.lock = 0.0, 0.0, time.monotonic(), threading.RLock()
        self.display: Any = None
        self.visible = sys.stderr.isatty() if outer is None else outer.visible

    def time_left(self) -> str:
        """At the mean pace so far."""
        if not self.done:
            return ""
        seconds = (time.monotonic() - self.begun) * max(0, self.work - self.skipped - self.done) / self.done
        return f"{timedelta(seconds=round(seconds))} left"

    def advance(self, work: float) -> None:
        with self.lock:
            self.done += work
            if self.display or (self.visible and self.work and time.monotonic() - self.begun > QUIET_SECONDS):
                self.show()

    def show(self) -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        if self.outer and not self.work:
            return self.outer.show()
        with self.lock:
            if self.display is None:
                self.display = (
                    self.outer.show()
                    if self.outer
                    else Progress(
                        TextColumn("{task.description}", markup=False),
                        BarColumn(),
                        TaskProgressColumn(),
                        TextColumn("{task.fields[left]}"),
                        console=Console(stderr=True),
                        transient=True,
                        redirect_stdout=sys.stdout.isatty(),  # or results would go to standard error
                    )
                )
                self.task = self.display.add_task(self.description, total=self.work, left="")
                self.display.start()
            completed = self.skipped + self.done
            self.display.update(self.task, description=self.description, completed=completed, left=self.time_left())
            return self.display

    def close(self) -> None:
        if self.display and self.outer:
            self.display.remove_task(self.task)
        elif self.display:
            self.display.stop()


_bar: ContextVar[Bar | None] = ContextVar("bar", default=None)
_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))
_halts: ContextVar[tuple[threading.Event, ...]] = ContextVar("halts", default=())


@contextmanager
def stage(description: str, work: float) -> Iterator[Bar]:
    """Show a bar that `advance` fills with `work` in all. With none, it only keeps the work from the outer bar."""
    bar = Bar(description, work, _bar.get())
    try:
        with setting(_bar, bar):
            yield bar
    finally:
        bar.close()


@contextmanager
def hidden() -> Iterator[Bar]:
    """Show no bar for the work inside."""
    with stage("", 0) as bar:
        bar.visible = False
        yield bar


@contextmanager
def counting(things: str, total: int) -> Iterator[Callable[[], None]]:
    """A function to call as each thing ends. Without a terminal, progress is a line now and then."""
    with stage(f"0 of {total:,} {things}", total) as bar:
        logged = bar.begun

        def tick() -> None:
            nonlocal logged
            bar.description = f"{bar.done + 1:,.0f} of {total:,} {things}"
            bar.advance(1)
            if not bar.visible and time.monotonic() - logged >= LOG_SECONDS:
                announce(f"{bar.description}, {bar.time_left()}")
                logged = time.monotonic()

        yield tick


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """A resumed job has what was left, but at least the time to get back to its notes."""
    if seconds is not None and (scope := checkpoint.current()):
        seconds = max(seconds - scope.checkpoint.earlier, min(seconds, scope.checkpoint.interval))
    with setting(_deadline, float("inf") if seconds is None else time.monotonic() + seconds):
        yield


@contextmanager
def halting() -> Iterator[threading.Event]:
    """An event that stops the work begun inside, in any thread that shares this context."""
    halt = threading.Event()
    with setting(_halts, (*_halts.get(), halt)):
        yield halt


def announce(message: str) -> None:
    """Say what is about to happen."""
    print(f"jaxmc: {message}", file=sys.stderr)


def skip(work: float) -> None:
    """Report work that a checkpoint has saved."""
    if bar := _bar.get():
        bar.skipped += work


def advance(work: float) -> None:
    """Report finished work. Raises `Stopped` if there should be no more."""
    if bar := _bar.get():
        bar.advance(work)
    if time.monotonic() > _deadline.get() or any(halt.is_set() for halt in _halts.get()):
        raise Stopped
