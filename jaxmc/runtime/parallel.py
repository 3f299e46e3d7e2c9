"""Tasks that run at the same time, and whose results are collected in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import TypeVar

import numpy as np

from jaxmc.runtime import checkpoint, device, process, progress, remote
from jaxmc.runtime.threads import run_tasks

T = TypeVar("T")
R = TypeVar("R")

GROUP_NANOSECONDS = 3e8  # the most work in a group of tasks that go to a worker together


class Retry(MemoryError):
    """A task ran out of memory, but will need less if it is begun again."""


def _threads() -> int:
    return 1 if remote.on_worker() else max(1, device.threads() // process.jobs_under_way())


def device_name() -> str:
    """What the chains run on."""
    return cluster.device if (cluster := remote.current()) else device.device_name()


def plans_for_gpu() -> bool:
    """Whether work should be planned for a GPU. A resumed job keeps the answer that it began with."""
    cluster = remote.current()
    return checkpoint.remembered("device", cluster.device != "cpu" if cluster else not device.on_cpu())


def in_parallel(task: Callable[[T], object], items: Iterable[T], done: Callable[[T], object] = lambda _: None) -> None:
    """Run `task` on each item on this machine's cores, and pass each finished item to `done`, in the items' order.

    The tasks may change anything, so they never go to workers and have no checkpoints.
    """
    with checkpoint.recording(None):
        run_tasks(device.least_busy()(task), items, lambda item, outcome: (outcome(), done(item)), _threads())


def fill_exactly(fill: Callable[[int], None], out: np.ndarray, chunk: int) -> None:
    """Fill `out` with exact samples: fill(first) fills `chunk` rows from `first` on, and reports them to `progress`."""
    finished: list[int] = []
    try:
        with progress.stage("sampling", len(out)):
            in_parallel(fill, range(0, len(out), chunk), finished.append)
    except progress.Stopped:
        raise progress.Shortfall(out, min(len(out), chunk * len(finished)), "exact") from None


def accumulate(
    name: str,
    task: Callable[[T], R],
    items: Sequence[T],
    collect: Callable[[T, R], object],
    *state: checkpoint.State,
    work: Callable[[T], float],
    cost: float = 1.0,
) -> None:
    """Call collect(item, task(item)) for each item in order, as a checkpointed loop called `name`.

    The tasks run on threads or on workers. They must change nothing, and `collect` must change nothing but `state`. An
    item is a number, a range or a tuple of them. work(item) is what its task reports to `progress`, and `cost` is the
    nanoseconds that one unit of that work takes.
    """
    loop, cluster = checkpoint.Loop(name, items, state), remote.current()
    done, task = loop.first, remote.Packed(task) if cluster else task
    progress.skip(sum(map(work, items[:done])))

    def run(group: range) -> list[R]:
        own = partial(_each, task, [items[number] for number in group])
        with loop.inside(group.start):
            return cluster.finish(own) if cluster else own()

    def record(_: range, outcome: Callable[[], list[R]]) -> None:
        nonlocal done
        for result in outcome():
            collect(items[done], result)
            done += 1
        loop.reached(done)

    if cluster:  # a second group waits at each worker while the first runs
        threads = 2 * cluster.threads()
        groups = _groups([work(item) * cost for item in items], done, threads)
    else:
        threads, groups = _threads(), (range(number, number + 1) for number in range(done, len(items)))
    try:
        run_tasks(run, groups, record, threads)
    except checkpoint.Paused:
        loop.take_snapshot(done)
        raise


def _each(task: Callable[[T], R], items: list[T]) -> list[R]:
    """Run a group of tasks. A group of several takes no snapshots: its tasks are short, and they share one path."""
    with device.least_busy(), checkpoint.recording(None) if len(items) > 1 else nullcontext():
        while True:
            with suppress(Retry), checkpoint.attempt():
                return [task(item) for item in items]


def _groups(nanoseconds: list[float], first: int, least: int) -> Iterator[range]:
    """Split the tasks from `first` on into groups of neighbours, small enough to make about `least` groups or more."""
    most, total = min(GROUP_NANOSECONDS, sum(nanoseconds[first:]) / least), 0.0
    for number in range(first, len(nanoseconds)):
        if total + nanoseconds[number] > most and number > first:
            yield range(first, number)
            first, total = number, 0.0
        total += nanoseconds[number]
    if first < len(nanoseconds):
        yield range(first, len(nanoseconds))
