"""Basis exchange and the chain on independent sets, written once for every kernel."""

import jax.numpy as jnp
from jax import Array

from jaxmc.kernels.base import Kernel, Weights
from jaxmc.kernels.composite import Subset
from jaxmc.lanes import masks
from jaxmc.lanes.chain import Chain, TileWidths
from jaxmc.lanes.loops import repeat
from jaxmc.lanes.streams import Streams, below, bernoulli
from jaxmc.lanes.tables import Scalar, Table, members_of, once, pytree, static


@pytree
class MatroidChain(Chain[Subset]):
    """Basis exchange on the independent sets of one size, which are the bases of a truncation."""

    kernel: Kernel
    weights: Weights  # [elements]
    slots: Table  # [slots / 8, 1]: the mask of the slots that are not padding
    rank: Scalar
    elements: int = static()  # padded

    @property
    def cost(self) -> float:
        return 2 * self.kernel.cost + (0 if self.weights is None else 15 + self.elements / 8)

    @property
    def lanes(self) -> TileWidths:
        return TileWidths(128, tables=1)  # wide enough for a step whose operations are dispatched one by one

    def held(self, state: Subset) -> Array:
        """The mask of the slots whose elements are in the set."""
        return once(jnp.bitwise_and(self.slots, ~state.spare))

    def members(self, state: Subset) -> Array:
        held = masks.unpack(self.held(state))
        return members_of(self.kernel.elements(state.basis), held, self.elements)

    def replace(self, state: Subset, slot: Array, streams: Streams) -> tuple[Subset, Array, Array, Streams]:
        """Drop `slot` and add an extender by weight. Also return its slot, and the total weight of the extenders."""
        basis, filled, total_weight, streams = self.kernel.replace(*state, slot, self.weights, streams)
        spare = state.spare ^ masks.single(len(state.spare), slot) ^ masks.single(len(state.spare), filled)
        return Subset(basis, spare), filled, total_weight, streams

    def grow(self, state: Subset, position: Array, active: Array) -> Subset:
        """Add the extender at `position` in the `active` lanes."""
        return state.added(self.kernel, position, active)[0]

    def offer(self, state: Subset, weights: Weights, streams: Streams) -> tuple[Streams, masks.Choice]:
        """Draw an extender's position in proportion to `weights`, without adding it."""
        return masks.choose(self.kernel.extenders(*state), self.kernel.by_position(state.basis, weights), streams)

    def step(self, state: Subset, streams: Streams) -> tuple[Subset, Streams]:
        """Drop a uniform member, then add an extender in proportion to its weight."""
        streams, (slot, _) = masks.choose(self.held(state), None, streams)
        state, _, _, streams = self.replace(state, slot, streams)
        return state, streams


@pytree
class BasisChain(MatroidChain):
    """Basis exchange on whole bases, by the kernel's tuned step."""

    @property
    def cost(self) -> float:
        return super().cost - self.kernel.cost

    @property
    def lanes(self) -> TileWidths:
        return self.kernel.exchange_lanes if self.weights is None else TileWidths()

    def step(self, state: Subset, streams: Streams) -> tuple[Subset, Streams]:
        streams, slot = below(streams, self.rank)
        basis, streams = self.kernel.exchange(state.basis, slot, self.weights, streams)
        return Subset(basis, state.spare), streams

    def advance(self, state: Subset, streams: Streams, steps: Array) -> tuple[Subset, Streams]:
        return repeat(lambda carry: self.step(*carry), (state, streams), steps, short=self.weights is None)


@pytree
class IndependentSetChain(MatroidChain):
    """Drop a uniform element of the ground set if it is there; then add an extender, or nothing."""

    ground_size: Scalar
    limit: Scalar  # the largest size allowed
    fugacity: Scalar

    def step(self, state: Subset, streams: Streams) -> tuple[Subset, Streams]:
        # Each member has one slot, so a uniform number below the ground set's size finds each with equal chance.
        streams, number = below(streams, self.ground_size)
        slot = once(jnp.where(number < self.rank, number, 0))
        dropped = once((number < self.rank) & ~masks.holds(state.spare, slot))
        basis, streams = self.kernel.drop(state.basis, slot, dropped, streams)
        state = Subset(basis, once(state.spare | masks.single(len(state.spare), slot, dropped)))
        size = self.rank - masks.size(state.spare)
        odds = self.kernel.stored_weights(state.basis, self.weights)
        streams, (position, total_weight) = masks.choose(self.kernel.extenders(*state), odds, streams)
        odds = jnp.where(size < self.limit, self.fugacity * total_weight, 0)
        streams, added = bernoulli(streams, odds, (self.ground_size - size).astype(jnp.float32))
        return self.grow(state, position, added), streams
