"""Glauber dynamics: pick a uniform element, and redraw it from its law given the rest.

The coin is tossed first. It says "in" with odds equal to the element's activity, and the element then enters if the set
allows it. Copies that share the element and the coin agree on that element unless one of them blocks it.
"""

from abc import abstractmethod

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.chains.coupled import Couplable
from jaxmc.chains.matching import LOG_ACTIVITY_LIMIT, MatchingChain
from jaxmc.chains.matroid import MatroidChain
from jaxmc.chains.simple import Complement
from jaxmc.kernels.composite import Subset
from jaxmc.kernels.oracle import OracleKernel
from jaxmc.lanes import masks
from jaxmc.lanes.chain import State, TileWidths
from jaxmc.lanes.streams import Streams, below, bernoulli
from jaxmc.lanes.tables import Scalar, Table, after, cell, fold, is_row, once, pad, padded, pytree, store, take


def device_activities(log_activities: np.ndarray) -> np.ndarray:
    """One number if all are equal, and otherwise a padded table."""
    limited = np.exp(np.clip(log_activities, -LOG_ACTIVITY_LIMIT, LOG_ACTIVITY_LIMIT))
    activities = np.where(log_activities == -np.inf, 0, limited).astype(np.float32)
    return activities[0] if np.ptp(activities) == 0 else pad(activities, padded(len(activities)), np.float32)


@pytree
class HeatBath(Couplable[State]):
    """What Glauber dynamics has in common on any family of sets."""

    elements: Scalar
    activities: Table | Scalar

    @abstractmethod
    def update(self, state: State, element: Array, inward: Array, streams: Streams) -> tuple[State, Streams]:
        """Add `element` where `inward` and the set allows it, and remove it where not `inward`."""

    def shared_step(self, states: tuple[State, ...], streams: Streams) -> tuple[tuple[State, ...], Streams]:
        streams, element = below(streams, self.elements)
        odds = take(self.activities, element) if self.activities.ndim else jnp.asarray(self.activities)
        streams, inward = bernoulli(streams, odds, jnp.float32(1))
        element, inward = once((element, inward))
        moved = [self.update(state, element, inward, streams) for state in states]
        return tuple(state for state, _ in moved), moved[0][1]


@pytree
class MatchingGlauber(HeatBath[Array]):
    """On the states of `matchings`, which hold the edge that covers each vertex."""

    matchings: MatchingChain

    @property
    def cost(self) -> float:
        return 4

    def members(self, state: Array) -> Array:
        return self.matchings.members(state)

    def update(self, state: Array, element: Array, inward: Array, streams: Streams) -> tuple[Array, Streams]:
        cells, (tails, heads), free = state.ravel(), self.matchings.graph, self.matchings.free
        u = once(cell(take(tails, element)))
        v = once(cell(take(heads, after(u, element, heads))))
        at_u = once(take(cells, after(v, u, heads)))
        at_v = once(take(cells, after(at_u, v, cells)))
        changed = jnp.where(inward, (at_u == free) & (at_v == free), at_u == element)
        value = jnp.where(inward, element, free).astype(cells.dtype)
        at_u, at_v = once((jnp.where(changed, value, at_u), jnp.where(changed, value, at_v)))
        return store(store(cells, u, at_u), v, at_v).reshape(state.shape), streams


@pytree
class MatroidGlauber(HeatBath[Subset]):
    """On any kernel. The weights of `sets` are the elements' own numbers, which tell each position's element."""

    sets: MatroidChain
    limit: Scalar  # the largest size allowed

    @property
    def cost(self) -> float:
        return 2 * self.sets.kernel.cost + self.sets.elements / 16

    @property
    def lanes(self) -> TileWidths:
        return self.sets.lanes

    def pass_steps(self, state: Subset) -> int:
        return self.sets.elements

    def members(self, state: Subset) -> Array:
        return self.sets.members(state)

    def differ(self, first: Subset, second: Subset) -> Array:
        return (self.members(first) != self.members(second)).any(axis=0)

    def update(self, state: Subset, element: Array, inward: Array, streams: Streams) -> tuple[Subset, Streams]:
        kernel = self.sets.kernel
        has_room = self.sets.rank - masks.size(state.spare) < self.limit
        slot, held = find(kernel.elements(state.basis), element, self.sets.held(state))
        numbers = kernel.stored_weights(state.basis, self.sets.weights)
        assert numbers is not None
        position, extends = find(numbers, element, kernel.extenders(*state))
        state, _ = state.added(kernel, position, inward & extends & has_room)
        return state.dropped(kernel, slot, held & ~inward, streams)


def find(numbers: Table, element: Array, among: Array) -> tuple[Array, Array]:
    """The row of `numbers` that is in the mask `among` and holds each lane's `element`, and whether there is one."""
    wanted = once(element.astype(numbers.dtype))
    found = once(masks.pack(lambda number: number == wanted, numbers) & among)
    return masks.first(found), fold(jnp.bitwise_or, found) != 0


@pytree
class OracleGlauber(HeatBath[Array]):
    """One test of independence a step. The state is the members, as booleans."""

    kernel: OracleKernel
    limit: Scalar

    @property
    def cost(self) -> float:
        return 10 + self.kernel.oracle.cost(self.kernel.size)

    @property
    def lanes(self) -> TileWidths:
        return self.kernel.oracle.lanes

    def members(self, state: Array) -> Array:
        return state

    def update(self, state: Array, element: Array, inward: Array, streams: Streams) -> tuple[Array, Streams]:
        chosen = is_row(len(state), element)
        tried = once(state | chosen)
        asked = once(inward & (tried.sum(axis=0, dtype=jnp.uint32) <= self.limit))
        accepted = asked & self.kernel.oracle.accepts(tried[: self.kernel.size], asked, False)
        return jnp.where(chosen, accepted, state), streams


@pytree
class CouplableComplement(Complement[State], Couplable[State]):
    """The complements of the sets of a chain that can be coupled."""

    chain: Couplable[State]  # pyright: ignore[reportIncompatibleVariableOverride]

    def pass_steps(self, state: State) -> int:
        return self.chain.pass_steps(state)

    def differ(self, first: State, second: State) -> Array:
        return self.chain.differ(first, second)

    def shared_step(self, states: tuple[State, ...], streams: Streams) -> tuple[tuple[State, ...], Streams]:
        return self.chain.shared_step(states, streams)
