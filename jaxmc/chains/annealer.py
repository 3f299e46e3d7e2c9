"""What a model gives to sequential Monte Carlo: a path of laws, each a small step from the one before.

The laws are numbered from 0, and *level* k is the step from law k to law k + 1. At each level the particles first
make Markov moves that keep law k. Then they are propagated, and their importance weights are multiplied by an
*increment* whose mean is the ratio of the two laws' totals.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from jax import Array

from jaxmc.lanes.chain import Tiled, TileWidths
from jaxmc.lanes.streams import Streams

Particles = TypeVar("Particles")
Move = Callable[[Particles, Streams], tuple[Particles, Streams, Array]]


class Annealer(Tiled, Generic[Particles]):
    """The part of a path that runs inside `jit`. Subclasses are pytrees."""

    @property
    def lanes(self) -> TileWidths:
        return TileWidths(256, tables=1)  # calls are short, so a wide tile repays the cost of one

    @abstractmethod
    def mutation(self, level: Array) -> Move[Particles]:
        """A Markov move that keeps law `level`. Its third result is a number for each lane, for `ratio_from_above`."""

    @abstractmethod
    def propagate(self, state: Particles, streams: Streams, level: Array) -> tuple[Particles, Streams, Array]:
        """Go on to the next law. The third result is the increment, in the form that the path describes."""

    def ratio_from_above(self, state: Particles, streams: Streams, level: Array, mean: Array) -> tuple[Streams, Array]:
        """A statistic of law `level` whose mean is the total of the law before over its own, if the path has one.

        `mean` is that of the numbers which this level's moves gave.
        """
        return streams, mean


class Descent(NamedTuple):
    """The levels from `first` to `stop` backwards, from a very heavy state, after as many idle levels at the top."""

    path: "AnnealingPath"
    first: int
    stop: int


@dataclass(frozen=True, eq=False)
class AnnealingPath:
    """An annealer, and what the host must know to run it. Costs are predicted nanoseconds for one particle."""

    annealer: Annealer
    start: object  # one particle's state, which the first moves bring to law 0
    log_start: float  # the log total of law 0
    log_offsets: np.ndarray  # by level: added to the log of the increment, so that float32 can hold the rest
    in_logs: np.ndarray  # by level: whether the increment comes as a logarithm
    relaxation: np.ndarray  # by law: roughly the number of moves that forget a state
    move_cost: float
    level_costs: np.ndarray  # by law: of propagating from it
    labels: list[dict[str, float]]  # by level: what names the law that it leads to
    by_size: bool = False  # whether law k is that of the sets of size k, whose totals must be log-concave in k
    least_moves: np.ndarray | None = None  # by level, where a pilot cannot see that they are needed
    notes: tuple[str, ...] = ()
    rival: Callable[[], "AnnealingPath"] | None = None  # another way to the last total, where no other total is wanted

    # The ways in which a path accounts for states that no particle reaches.
    log_down_offset: float | None = None  # added to the log of `ratio_from_above`; None if there is no such ratio
    log_largest_increments: np.ndarray | None = None  # by level: an upper bound, or −∞ where none is needed
    descents: Callable[[], list[Descent]] = list  # where the particles can freeze on the way up
    safer: Callable[[np.ndarray], "AnnealingPath"] | None = None  # with slower, steadier increments at marked levels

    @property
    def levels(self) -> int:
        return len(self.log_offsets)
