"""The order of a config's jobs on one machine.

A long job has all the cores to itself. A short one spends much of its time in Python or in the compiler, on one core,
so short jobs run side by side: on threads, or if there are enough to repay starting them, in child processes. The jobs
of a sweep that leave most of a GPU idle run side by side too, and share its calls. The clock decides only that, and no
result depends on it.
"""

import sys
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import islice, takewhile
from statistics import median
from typing import Generic, TypeVar

from jaxmc.runtime import convoy, process
from jaxmc.runtime.isolation import Child
from jaxmc.runtime.threads import cores, run_tasks

R = TypeVar("R")

SHORT_SECONDS = 2.0
RECENT = 5  # jobs whose median time decides
SWITCH_SECONDS = 2e-4
FEWEST_LEFT = 16
MOST_THREADS = 4  # more would only wait for Python's lock
MOST_CHILDREN = 32  # more would only wait for this process to record their results
CHILD_SECONDS = 8.0  # of jobs for each child, which repay its start
BRIEF_SECONDS = 0.02  # a shorter job is not worth sending to a child
CONVOY_JOBS = 4 * convoy.SEATS  # between two looks at whether the jobs still leave room on the GPU


@contextmanager
def _sharing(jobs: int) -> Iterator[None]:
    """So many jobs run at once. One that comes back from a short call must not wait long for Python's lock."""
    process.share_cores(jobs)
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
        process.share_cores(1)


class Schedule(Generic[R]):
    """Calls record(name, outcome) for each job that `is_missing`. If any is `timed`, all run alone.

    `sweeps` has the jobs' names in order, each with the sweep that it belongs to.
    """

    def __init__(
        self,
        sweeps: dict[str, Hashable],
        timed: bool,
        is_missing: Callable[[str], bool],
        work: Callable[[str, Child | None], R],
        record: Callable[[str, Callable[[], R]], None],
    ) -> None:
        self.sweeps, self.waiting, self.timed = sweeps, deque(sweeps), timed
        self.is_missing, self.work, self.record = is_missing, work, record
        self.seconds, self.convoy = deque([SHORT_SECONDS] * RECENT, RECENT), convoy.Convoy()
        self.children = [Child() for _ in range(MOST_CHILDREN)]

    def run(self) -> None:
        with nullcontext() if self.timed else self.convoy.gathering(), ExitStack() as stack:
            for child in self.children:
                stack.callback(child.close)
            while self.waiting:
                self.convoy.wanted = False
                if self.is_missing(name := self.waiting.popleft()):
                    self.record(name, partial(self._clocked, name))
                if self.convoy.wanted:
                    self._in_convoy(self.sweeps[name])
                elif len(self.waiting) >= FEWEST_LEFT and self._jobs_are_short() and not self.timed:
                    self._side_by_side()

    def _in_convoy(self, sweep: Hashable) -> None:
        """Neighbours run at one time, since they are the likeliest to have one shape."""
        names = list(takewhile(lambda name: self.sweeps[name] == sweep, islice(self.waiting, CONVOY_JOBS)))
        self.waiting = deque(islice(self.waiting, len(names), None))
        names = list(filter(self.is_missing, names))
        left = len(names)

        def collect(name: str, outcome: Callable[[], R]) -> None:
            nonlocal left
            process.share_cores(min(convoy.SEATS, left := left - 1))
            self.record(name, outcome)

        with _sharing(min(convoy.SEATS, left)):
            run_tasks(lambda name: self.work(name, None), names, collect, convoy.SEATS, lambda: convoy.SEATS)

    def _clocked(self, name: str, child: Child | None = None) -> R:
        begun = time.monotonic()
        try:
            return self.work(name, child)
        finally:
            if not (child and child.calls == 1):  # whose time includes its start
                self.seconds.append(time.monotonic() - begun)

    def _jobs_are_short(self) -> bool:
        return median(self.seconds.copy()) < SHORT_SECONDS

    def _children_for(self, jobs: int) -> int:
        """How many children so many more jobs would repay: none, or at least two."""
        seconds = median(self.seconds.copy())
        count = min(cores(), MOST_CHILDREN, int(seconds * jobs / CHILD_SECONDS))
        return count if seconds > BRIEF_SECONDS and count > 1 else 0

    def _side_by_side(self) -> None:
        """Each child or thread works through a stretch of its own, so that no two compile one program at one time."""
        children = self.children[: self._children_for(len(self.waiting))]
        # Exact counts do not load JAX, and on threads they would only wait for Python's lock.
        if (count := len(children) or (min(MOST_THREADS, cores()) if "jax" in sys.modules else 1)) == 1:
            return
        names, length = list(self.waiting), -(-len(self.waiting) // count)
        stretches = [deque(names[first : first + length]) for first in range(0, len(names), length)]
        busy: dict[str, int] = {}

        def goes_on() -> bool:
            left = sum(map(len, stretches))
            return left > 0 and self._jobs_are_short() and self._children_for(left) <= 1.5 * len(children)

        def work(name: str) -> R:
            return self._clocked(name, children[busy[name]] if children else None)

        def chosen() -> Iterator[str]:
            while goes_on():
                own = min(set(range(count)).difference(busy.values()))
                mine = own < len(stretches) and stretches[own]
                if self.is_missing(name := mine.popleft() if mine else max(stretches, key=len).pop()):
                    busy[name] = own
                    yield name

        def collect(name: str, outcome: Callable[[], R]) -> None:
            del busy[name]
            if not goes_on():  # the jobs that are left take over the cores
                process.share_cores(len(busy))
            self.record(name, outcome)

        with _sharing(count):
            run_tasks(work, chosen(), collect, count, lambda: count)
        self.waiting = deque(name for stretch in stretches for name in stretch)
