"""What a Markov chain offers to the runtime."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

from jax import Array

from jaxmc.lanes.loops import repeat
from jaxmc.lanes.streams import Streams
from jaxmc.lanes.tables import pytree

State = TypeVar("State")


class TileWidths(NamedTuple):
    """How many chains should share a tile on a CPU. `runtime.device.tile_width` makes the final choice."""

    best: int = 64
    least: int = 64  # below 64 only where that was measured to be faster
    tables: float = 3  # the most tables that one operation reads and writes, unless `tables.after` orders it
    calls_python: bool = False  # if each lane calls back to Python, padding a tile with unused lanes is costly
    one_register: bool = False  # the widths are those of AVX2's registers, so AVX-512 takes the usual ones


class Tiled(ABC):  # noqa: B024
    """The fixed data of a computation that runs on tiles of chains."""

    @property
    def lanes(self) -> TileWidths:
        return TileWidths()


class Chain(Tiled, Generic[State]):
    """A Markov chain on subsets of the elements.

    A subclass is a `pytree` that holds the chain's fixed data. Its `State` is a pytree of tables with a lane for each
    chain. On the host, one chain's state has the same tables without the lane axis, and `tables.spread` adds that axis.
    """

    copies = 1  # the number of chains in each lane, which is more than 1 if they are packed into the bits of a word

    @abstractmethod
    def step(self, state: State, streams: Streams) -> tuple[State, Streams]:
        """Move every chain by one step, drawing its random numbers from its own stream."""

    @abstractmethod
    def members(self, state: State) -> Array:
        """Each chain's set as [elements, lanes] booleans, with padding after the real elements."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Roughly the nanoseconds of one step on one core. It depends on shapes only, never on a clock."""

    def advance(self, state: State, streams: Streams, steps: Array) -> tuple[State, Streams]:
        """Take `steps` steps. A subclass may override this with a faster way to the same law."""
        return repeat(lambda carry: self.step(*carry), (state, streams), steps)


Inner = TypeVar("Inner", bound=Chain)


@pytree
class Wrapper(Chain[State], Generic[State, Inner]):
    """A chain whose work is done by another, `chain`."""

    chain: Inner

    @property
    def cost(self) -> float:
        return self.chain.cost

    @property
    def lanes(self) -> TileWidths:
        return self.chain.lanes
