"""The monomer-dimer chain of Jerrum and Sinclair (1989)."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.chains.coupled import Couplable
from jaxmc.lanes.chain import TileWidths
from jaxmc.lanes.edges import Edges
from jaxmc.lanes.loops import repeat
from jaxmc.lanes.streams import Streams, binomial_half, draw, fork, scale, uniform
from jaxmc.lanes.tables import Scalar, Table, after, cell, index_type, once, pad, padded, pytree, static, store, take

Flag = Array | bool
LOG_ACTIVITY_LIMIT = 60.0  # keeps activities within float32; a move this rare is beyond a random float's 2⁻³¹ anyway


@pytree
class MatchingChain(Couplable):
    """The state, [vertices, lanes], holds the edge that covers each vertex, or `free` if there is none.

    Padding, and edges that no matching can hold, are loops at a last vertex that is always covered, so they are never
    added.
    """

    graph: Edges
    other_end: Table  # [edges]: XOR it with one end to get the other
    edge_count: Scalar
    activity: Table | None  # fugacity × weight: [edges], one number for all, or None for 1
    vertices: int = static()  # padded

    @classmethod
    def build(cls, ends: np.ndarray, usable: np.ndarray, log_activity: np.ndarray | float) -> "MatchingChain":
        vertices = padded(int(ends.max(initial=0)) + 2)
        parked = np.where(usable[:, None], ends, vertices - 1)
        graph = Edges.build(np.concatenate([parked, [[vertices - 1] * 2]]), vertices - 1)
        activity = np.exp(np.clip(log_activity, -LOG_ACTIVITY_LIMIT, LOG_ACTIVITY_LIMIT)).astype(np.float32)
        if activity.ndim:
            activity = pad(activity, len(graph.tails), np.float32, 1)
        elif activity == 1:
            activity = None
        return cls(graph, graph.tails ^ graph.heads, np.uint32(len(ends)), activity, vertices)

    @property
    def free(self) -> int:
        return len(self.other_end) - 1

    @property
    def cost(self) -> float:
        return 3.5

    @property
    def lanes(self) -> TileWidths:
        return TileWidths(least=32)

    def state_at(self, matching: list[int]) -> np.ndarray:
        """On the host: one chain's state at this matching."""
        cover = np.full(self.vertices, self.free, index_type(self.free + 2))
        cover[-1] = self.free + 1
        for side in self.graph:
            cover[side[matching]] = matching
        return cover

    def members(self, state: Array) -> Array:
        return take(state, self.graph.tails) == jnp.arange(self.free + 1, dtype=state.dtype)[:, None]

    def attempt(self, cells: Array, edge: Array, chance: Array | None, may_add: Flag, may_remove: Flag) -> Array:
        """Propose to remove `edge`, add it or slide onto it, and accept if `chance` is within the ratio of weights.

        `cells` is the state, flattened.
        """
        u = once(take(self.graph.tails, edge).astype(jnp.uint32))
        v = once(take(self.graph.heads, after(u, edge, self.graph.heads)).astype(jnp.uint32))
        cell_u, cell_v = once((cell(u), cell(v)))
        at_u = once(take(cells, after(v, cell_u, self.graph.heads)).astype(jnp.uint32))
        at_v = once(take(cells, after(at_u, cell_v, cells)).astype(jnp.uint32))
        old = once(jnp.minimum(at_u, at_v))
        remove, add = (old == edge) & may_remove, (jnp.maximum(at_u, at_v) == self.free) & may_add
        if chance is not None:
            accepted = once(chance * self._activity(old) <= jnp.where(remove, 1, self._activity(edge)))
            remove, add = remove & accepted, add & accepted
        # A slide uncovers the far end of the old edge. Without a slide this is u.
        far_end = once(take(self.other_end, after(add, old, self.other_end))) ^ jnp.where(at_u == old, u, v)
        left = jnp.where(add, far_end, u)
        changed, value = add | remove, jnp.where(add, edge, self.free)
        at_u, at_v = (jnp.where(changed, value, now).astype(cells.dtype) for now in (at_u, at_v))
        # All three are written at once, in no fixed order, so a cell that comes twice must get one value.
        places, values = once(((cell(left), cell_u, cell_v), (jnp.where(left == u, at_u, self.free), at_u, at_v)))
        return store(cells, jnp.concatenate(places), jnp.concatenate(values), unique=False)

    def _activity(self, edge: Array) -> Array:
        assert self.activity is not None
        return take(self.activity, edge) if self.activity.ndim else jnp.where(edge == self.free, 1, self.activity)

    def proposal(self, streams: Streams) -> tuple[Streams, Array, Array | None]:
        streams, bits = draw(streams)
        streams, chance = (streams, None) if self.activity is None else uniform(streams)
        return streams, scale(bits, self.edge_count), chance

    def shared_step(self, states: tuple[Array, ...], streams: Streams) -> tuple[tuple[Array, ...], Streams]:
        """A lazy step: draw an edge, and toss a coin for whether it may only enter or only leave.

        Copies that share the edge and the coin tend to agree on that edge afterwards, so they soon meet.
        """
        streams, edge, chance = self.proposal(streams)
        streams, coin = draw(streams)
        edge, chance, inward = once((edge, chance, coin >> 31 == 1))
        moved = []
        for cover in states:
            edge = after(moved[-1], edge, cover) if moved else edge
            moved.append(self.attempt(cover.ravel(), edge, chance, inward, ~inward).reshape(cover.shape))
        return tuple(moved), streams

    def advance(self, state: Array, streams: Streams, steps: Array) -> tuple[Array, Streams]:
        """Take `steps` lazy steps by making a Binomial(steps, 1/2) number of proposals in each chain."""
        streams, proposals = binomial_half(streams, steps)
        streams, own = fork(streams)

        def propose(carry: tuple[Array, Array, Streams]) -> tuple[Array, Array, Streams]:
            cells, made, own = carry
            own, edge, chance = self.proposal(own)
            edge = jnp.where(made < proposals, edge, self.free)
            return self.attempt(cells, *once((edge, chance)), True, True), made + 1, own

        cells, *_ = repeat(propose, (state.ravel(), jnp.int32(0), own), proposals.max(), short=True)
        return cells.reshape(state.shape), streams
