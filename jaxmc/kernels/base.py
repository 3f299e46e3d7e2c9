"""The interface of a matroid's kernel: the operations on an independent set that the algorithms need."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.lanes import masks
from jaxmc.lanes.chain import State, TileWidths
from jaxmc.lanes.streams import Streams
from jaxmc.lanes.tables import Table, take

Weights = Table | None  # None where all weights are equal


def spare_mask(in_slot: Table, rank: int, held: Table | Sequence[int]) -> np.ndarray:
    """On the host: the mask of the slots that are neither padding nor hold one of the elements `held`."""
    return masks.pack_host((np.arange(len(in_slot)) < rank) & ~np.isin(in_slot, held))


class Kernel(ABC, Generic[State]):
    """Operations on an independent set I, which is stored as part of a basis that contains it.

    The basis fills numbered *slots*. A slot whose element is not in I is *spare*, and the caller keeps the mask of the
    spare slots. An *extender* is an element e outside I for which I + e is independent. Candidates for extenders are
    numbered by *position*, in whatever way suits the kernel.

    A subclass is a `pytree` of the matroid's fixed data, and `State` holds each lane's basis. An operation that takes
    `active` leaves the set unchanged in the lanes where that is false.
    """

    drops_all_at_once = False  # whether `extenders_without` is there, at about the cost of a few exchanges

    @property
    def exchange_lanes(self) -> TileWidths:
        """The tiles that suit a CPU for unweighted `exchange`."""
        return TileWidths()

    @property
    @abstractmethod
    def cost(self) -> float:
        """Roughly the nanoseconds of one `exchange` on one core."""

    @abstractmethod
    def elements(self, state: State) -> Table:
        """[slots, lanes]: the element in each slot. Padding holds any element."""

    @abstractmethod
    def extenders(self, state: State, spare: Table) -> Array:
        """The mask of the positions whose elements can be added."""

    @abstractmethod
    def add(self, state: State, spare: Table, position: Array, active: Array) -> tuple[State, Array]:
        """Put an extender into a spare slot, in the `active` lanes. Returns the state and that slot.

        In the other lanes `position` is arbitrary, and may be padding.
        """

    def drop(self, state: State, slot: Array, active: Array, streams: Streams) -> tuple[State, Streams]:
        """Update the state after `slot` has become spare in the `active` lanes."""
        return state, streams

    def extenders_without(self, state: State, spare: Table) -> Array:
        """[slots, lanes]: how many extenders the set would have without each of its members, if `drops_all_at_once`."""
        raise NotImplementedError

    def by_position(self, state: State, weights: Weights) -> Weights:
        """The elements' weights as [positions, lanes or 1]."""
        return None if weights is None else weights[:, None]

    def weighed(self, state: State, weights: np.ndarray) -> State:
        """On the host: prepare one chain's state for these weights. A kernel may store them in the state."""
        return state

    def stored_weights(self, state: State, weights: Weights) -> Weights:
        """The same as `by_position`, but quicker. The weights must be those that were given to `weighed`."""
        return self.by_position(state, weights)

    def by_slot(self, state: State, weights: Table) -> Array:
        """The elements' weights as [slots, lanes]."""
        return take(weights, self.elements(state).astype(jnp.uint32))

    def replace(
        self, state: State, spare: Table, slot: Array, weights: Weights, streams: Streams, active: Array | None = None
    ) -> tuple[State, Array, Array, Streams]:
        """Drop `slot`, then add an extender drawn in proportion to its weight.

        Returns the state, the slot that was filled, the total weight of the extenders, and the streams.
        """
        active = jnp.ones(slot.shape, bool) if active is None else active
        state, streams = self.drop(state, slot, active, streams)
        spare = spare | masks.single(len(spare), slot)
        streams, choice = masks.choose(self.extenders(state, spare), self.stored_weights(state, weights), streams)
        return *self.add(state, spare, choice.item, active), choice.total, streams

    def exchange(
        self, state: State, slot: Array, weights: Weights, streams: Streams, active: Array | None = None
    ) -> tuple[State, Streams]:
        """One step of basis exchange, by default in all lanes.

        This is `replace` where no slot is spare. The extenders are then the fundamental cocircuit of `slot`, which most
        kernels can find faster.
        """
        spare = jnp.zeros((len(self.elements(state)) // 8, len(slot)), jnp.uint8)
        state, _, _, streams = self.replace(state, spare, slot, weights, streams, active)
        return state, streams
