"""Graphic matroids: a spanning tree on its tour, and a component label at each vertex."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.core.graphs import preorder
from jaxmc.kernels.base import Kernel, Weights
from jaxmc.kernels.tour import Cut, Tour
from jaxmc.lanes import masks
from jaxmc.lanes.chain import TileWidths
from jaxmc.lanes.edges import Edges
from jaxmc.lanes.streams import Streams
from jaxmc.lanes.tables import Table, after, index_type, once, pad, padded, pick, put, pytree, static, take


class Forest(NamedTuple):
    tour: Tour
    edges: Table  # [slots, lanes]: the edge in each slot
    labels: Table  # [vertices, lanes]. The components have the labels 0 and s + 1, for each spare slot s


def exchange_cost(edges: int, vertices: int) -> float:
    """Roughly the nanoseconds of one exchange on a graph of this size."""
    return 15 + edges / 25 + vertices * index_type(vertices).itemsize / 8


@pytree
class GraphicKernel(Kernel[Forest]):
    """Positions are the edges of a connected graph."""

    graph: Edges
    vertices: int = static()  # padded

    @classmethod
    def build(cls, ends: np.ndarray, basis: np.ndarray, held: int) -> tuple[Self, Forest]:
        """The first `held` edges of the spanning tree `basis` are the forest."""
        tour, graph = Tour.around(ends[basis]), Edges.build(ends)
        point, low, high = preorder(ends[basis])
        label = np.zeros(len(point), int)
        for slot in held + np.argsort(low[held:]):  # outer arcs first
            label[low[slot] : high[slot]] = slot + 1
        edges = pad(basis, len(tour.low), index_type(len(graph.tails)))
        labels = pad(label[point], padded(len(point)), index_type(len(point)))
        return cls(graph, len(tour.points)), Forest(tour, edges, labels)

    @property
    def cost(self) -> float:
        return exchange_cost(len(self.graph.tails), self.vertices)

    @property
    def exchange_lanes(self) -> TileWidths:
        # Shifting the tour is fastest with one vector register of points, and scanning the edges with one of bytes.
        shifts_dominate = self.vertices > 256 and len(self.graph.tails) <= 3 * self.vertices
        widths = TileWidths(16, 16, tables=1.5) if shifts_dominate else TileWidths(32, 32)
        return widths._replace(one_register=True)

    def elements(self, state: Forest) -> Table:
        return state.edges

    def extenders(self, state: Forest, spare: Table) -> Array:
        return masks.pack(lambda u, v: take(state.labels, u) != take(state.labels, v), *self.graph)

    def drop(self, state: Forest, slot: Array, active: Array, streams: Streams) -> tuple[Forest, Streams]:
        old, _ = self.graph.at_ends(state.labels, pick(state.edges, slot))
        new = once(jnp.where(active, (slot + 1).astype(old.dtype), old))
        parted = (state.labels == old) & state.tour.cut(slot).inside(state.tour.points)
        return state._replace(labels=once(jnp.where(parted, new, state.labels))), streams

    def add(self, state: Forest, spare: Table, position: Array, active: Array) -> tuple[Forest, Array]:
        edge = once(jnp.where(active, position, state.edges[0]))  # an inactive lane exchanges slot 0 for itself
        ends = self.graph.at_ends(state.tour.points, edge)
        slot = once(jnp.where(active, masks.first(state.tour.path(*ends) & spare), 0))
        first, second = self.graph.at_ends(state.labels, edge)
        second, freed = jnp.where(active, second, first), jnp.where(active, (slot + 1).astype(first.dtype), first)
        kept, merged = jnp.where(first == freed, second, first), jnp.where(first == freed, first, second)
        kept, merged, freed = once((kept, merged, freed))
        labels = jnp.where(state.labels == merged, kept, jnp.where(state.labels == freed, merged, state.labels))
        return _pivot(state._replace(labels=labels), slot, state.tour.cut(slot), edge, ends), slot

    def exchange(
        self, state: Forest, slot: Array, weights: Weights, streams: Streams, active: Array | None = None
    ) -> tuple[Forest, Streams]:
        cut = state.tour.cut(slot)
        crossing = self.graph.where(jnp.bitwise_xor, cut.inside(state.tour.points))
        streams, (edge, _) = masks.choose(crossing, self.by_position(state, weights), streams)
        if active is not None:
            edge = once(jnp.where(active, edge, pick(state.edges, slot)))
        return _pivot(state, slot, cut, edge, self.graph.at_ends(state.tour.points, edge)), streams


def _pivot(state: Forest, slot: Array, cut: Cut, edge: Array, ends: tuple[Array, Array]) -> Forest:
    tour = state.tour.relinked(slot, cut, *ends)
    return Forest(tour, put(state.edges, slot, after(tour.high, edge, state.edges)), state.labels)
