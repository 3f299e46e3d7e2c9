"""Tasks that run at the same time, and whose results are collected in order."""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from jaxmc.engine import progress
from jaxmc.engine.device import threads

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(task: Callable[[T], R], items: Iterable[T], collect: Callable[[R], object] = lambda _: None) -> None:
    """Run `task` on each item, on every core, and pass the results to `collect` in the items' order."""
    workers = threads()
    with progress.halting() as halt, ThreadPoolExecutor(workers) as pool:
        running: deque[Future[R]] = deque()
        try:
            for item in items:
                running.append(pool.submit(contextvars.copy_context().run, task, item))
                if len(running) > 2 * workers:
                    collect(running.popleft().result())
            while running:
                collect(running.popleft().result())
        finally:
            halt.set()
            pool.shutdown(cancel_futures=True)
