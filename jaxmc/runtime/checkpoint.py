"""Checkpoints: snapshots of a job's loops, from which it goes on to the very same result.

Each loop has a name, such as "levels" or "steps". Its snapshot is filed under a path that holds its name, how many
loops of that name came before it, and the name and step of each loop around it. So loops with different names may
change places in the code without swapping their snapshots.

A job is deterministic. When it is resumed it runs from its first line, and each loop restores its state and skips the
steps that its snapshot covers. The clock decides only when snapshots are taken, never what is computed.
"""

import itertools
import os
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from jaxmc.core import checks
from jaxmc.runtime.context import setting

T = TypeVar("T")
Snapshots = dict[str, list[np.ndarray]]  # for each loop's path, the number of steps done and then the state

SNAPSHOT_SECONDS = 15.0  # a crash loses at most three times this
SHORT_STEP = 1 / 30  # the loops inside a step take no snapshots until it has run for this share of the interval


class Paused(BaseException):
    """The work is to go on elsewhere, from its snapshots. No handler of an `Exception` catches this."""


class Restorable(Protocol):
    """State whose arrays a loop replaces with new ones. A plain NumPy array is changed in place instead."""

    @property
    def arrays(self) -> Sequence[np.ndarray]: ...

    def restore(self, arrays: list[np.ndarray]) -> None: ...


State = np.ndarray | Restorable


def snapshot_seconds() -> float:
    return checks.positive(os.environ.get("JAXMC_CHECKPOINT_SECONDS") or SNAPSHOT_SECONDS, "JAXMC_CHECKPOINT_SECONDS")


class Checkpoint:
    """A job's snapshots, which `save` is given about once in each `interval` of seconds.

    `earlier` is the time that the job had run before it was resumed.
    """

    def __init__(
        self, snapshots: Snapshots, earlier: float, interval: float, save: Callable[["Checkpoint"], None]
    ) -> None:
        self.snapshots, self.earlier, self.interval, self.save = snapshots, earlier, interval, save
        self.begun = self.last_save = time.monotonic()
        self.lock = threading.RLock()

    @property
    def seconds(self) -> float:
        return self.earlier + time.monotonic() - self.begun

    def under(self, path: str) -> Snapshots:
        """Return the snapshots of the loops inside `path`, by their paths relative to it."""
        with self.lock:
            return {key.removeprefix(path): own for key, own in self.snapshots.items() if key.startswith(path)}

    def update(self, snapshots: Snapshots, obsolete: Callable[[str], bool]) -> None:
        with self.lock:
            self.snapshots = {key: own for key, own in self.snapshots.items() if not obsolete(key)} | snapshots

    def save_if_due(self) -> None:
        with self.lock:
            if time.monotonic() - self.last_save >= self.interval:
                self.save(self)
                self.last_save = time.monotonic()


@dataclass
class Scope:
    """The part of a job that is running now: the whole job, or one step of a loop."""

    checkpoint: Checkpoint
    path: str
    begun: float = field(default_factory=lambda: time.monotonic())
    loops: Counter[str] = field(default_factory=Counter)  # how many loops of each name have begun in it


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
current = _scope.get


def recording(checkpoint: Checkpoint | None) -> AbstractContextManager[None]:
    """Make the loops inside resume from `checkpoint` and add their snapshots to it. None turns snapshots off."""
    return setting(_scope, checkpoint and Scope(checkpoint, ""))


def attempt() -> AbstractContextManager[None]:
    """Code that may be begun again, whose loops then have the same paths as the first time."""
    scope = current()
    return setting(_scope, scope and replace(scope, loops=scope.loops.copy()))


def earlier_seconds() -> float:
    """Return the seconds that the present job had run before it was resumed."""
    return scope.checkpoint.earlier if (scope := current()) else 0.0


def _unpacked(saved: np.ndarray, like: np.ndarray) -> np.ndarray:
    return np.unpackbits(saved, count=like.size).view(bool).reshape(like.shape) if like.dtype == bool else saved


class Loop:
    """A named loop over `items`, which are numbers, ranges or tuples of them.

    If the checkpoint has a snapshot of this loop, making it restores `state`, and `first` is the step to go on from.
    """

    def __init__(self, name: str, items: Sequence[Any], state: Sequence[State]) -> None:
        self.scope, self.state, self.steps, self.first = current(), state, len(items), 0
        if self.scope:
            # Another kind of device splits the chains differently. The checksum keeps it from using these snapshots.
            self.path = f"{self.scope.path}{name}-{self.scope.loops[name]}-{zlib.crc32(repr(items).encode()):x}"
            self.scope.loops[name] += 1
            self.last_snapshot = time.monotonic()
            if snapshot := self.scope.checkpoint.snapshots.get(self.path):
                self._restore(snapshot)

    def _arrays(self) -> list[Sequence[np.ndarray]]:
        return [[part] if isinstance(part, np.ndarray) else part.arrays for part in self.state]

    def _copy(self, done: int) -> list[np.ndarray]:
        arrays = itertools.chain([np.int64(done)], *self._arrays())
        return [np.packbits(array) if array.dtype == bool else np.array(array) for array in arrays]

    def _restore(self, saved: list[np.ndarray]) -> None:
        if [(array.shape, array.dtype) for array in saved] != [(array.shape, array.dtype) for array in self._copy(0)]:
            return
        self.first, rest = int(saved[0]), iter(saved[1:])
        for part, present in zip(self.state, self._arrays(), strict=True):
            arrays = [_unpacked(next(rest), like) for like in present]
            if isinstance(part, np.ndarray):
                part[...] = arrays[0]
            else:
                part.restore(arrays)

    def inside(self, step: int) -> AbstractContextManager[None]:
        return setting(_scope, self.scope and Scope(self.scope.checkpoint, f"{self.path}/{step}/"))

    def take_snapshot(self, done: int) -> None:
        """Record the state after `done` steps, and drop the snapshots of the loops inside those steps."""
        if self.scope:
            inner = f"{self.path}/"
            self.scope.checkpoint.update(
                {self.path: self._copy(done)},
                lambda key: key.startswith(inner) and int(key.removeprefix(inner).partition("/")[0]) < done,
            )
            self.last_snapshot = time.monotonic()

    def reached(self, done: int) -> None:
        """Report that `done` steps are finished, and take a snapshot if one is due."""
        if self.scope:
            now, interval = time.monotonic(), self.scope.checkpoint.interval
            if now - self.scope.begun > SHORT_STEP * interval and (
                done == self.steps or now - self.last_snapshot >= interval
            ):
                self.take_snapshot(done)
                self.scope.checkpoint.save_if_due()


def remembered(name: str, answer: bool) -> bool:
    """An answer about this machine; or in a resumed job, the one that it had where it began."""
    kept = np.array(answer)
    Loop(name, [0], [kept]).take_snapshot(1)
    return bool(kept)


def repeat(name: str, step: Callable[[T], object], items: Sequence[T], *state: State) -> None:
    """Call `step` on each item in turn, as a checkpointed loop called `name`.

    Whatever `step` changes that matters afterwards must be in `state`.
    """
    loop = Loop(name, items, state)
    for number in range(loop.first, len(items)):
        with loop.inside(number):
            step(items[number])
        loop.reached(number + 1)
