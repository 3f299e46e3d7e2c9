"""Graphic matroids: the forests of a multigraph."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxmc.graphs import Graph, as_graph, cut_sums, groups, grow_forest, merged_vertices, pair_codes
from jaxmc.ground import Ground
from jaxmc.matroids.base import Built, Dual, Matroid

if TYPE_CHECKING:
    from jaxmc.engine.streams import Seed


class GraphicMatroid(Matroid):
    """From a networkx graph or multigraph (elements are `graph.edges`) or a sequence of pairs (elements 0, 1, …)."""

    def __init__(self, graph: Any) -> None:
        self.graph = as_graph(graph)
        super().__init__(self.graph.ground)

    @cached_property
    def _pairs(self) -> list[list[int]]:
        return self.graph.ends.tolist()

    def greedy(self, order: Sequence[int]) -> list[int]:
        return grow_forest(list(range(len(self.graph.vertices))), self._pairs, order)

    def minor(self, keep: Sequence[int], contracted: Sequence[int]) -> Matroid:
        ends = self.graph.ends[list(keep)]
        if len(contracted):
            ends = merged_vertices(len(self.graph.vertices), self.graph.ends[list(contracted)])[ends]
        return GraphicMatroid(replace(Graph.numbered(ends), ground=self.ground.restricted(keep)))

    def summed(self, other: Matroid, ground: Ground) -> Matroid:
        if not isinstance(other, GraphicMatroid):
            return super().summed(other, ground)
        ends = np.concatenate([self.graph.ends, other.graph.ends + len(self.graph.vertices)])
        return GraphicMatroid(replace(Graph.numbered(ends), ground=ground))

    def components(self) -> list[np.ndarray]:
        """The blocks, and each loop."""
        import networkx as nx

        block = {}
        for number, edges in enumerate(nx.biconnected_component_edges(self.graph.simple())):
            block.update({(min(edge), max(edge)): number for edge in edges})
        return groups([block.get((min(pair), max(pair)), -1 - edge) for edge, pair in enumerate(self._pairs)])

    def parallel_classes(self, dual: bool = False) -> list[np.ndarray]:
        if not dual:
            return groups(pair_codes(self.graph.ends))
        # Edges in series lie on the same cycles. Two others get one signature with chance 2⁻¹²⁸.
        signatures = np.random.default_rng(0).integers(1 << 64, size=(len(self), 2), dtype=np.uint64)
        signatures[self.first_basis] = 0
        signatures[self.first_basis] = cut_sums(self.glued, self.first_basis, signatures)
        return groups(np.unique(signatures, axis=0, return_inverse=True)[1])

    @cached_property
    def glued(self) -> np.ndarray:
        """The ends of a connected graph with this matroid: the components share vertex 0."""
        is_root = self.graph.component_of() == np.arange(len(self.graph.vertices))
        return np.where(is_root, 0, np.cumsum(~is_root))[self.graph.ends]

    def build(self, basis: np.ndarray, held: int, seed: "Seed", dual: bool = False) -> Built:
        from jaxmc.kernels.cographic import CographicKernel
        from jaxmc.kernels.graphic import GraphicKernel

        if not dual:
            return Built(*GraphicKernel.build(self.glued, basis, held))
        tree = np.setdiff1d(np.arange(len(self)), basis)
        return Built(*CographicKernel.build(self.glued, basis, tree, held, seed.generator()))


class Trees(NamedTuple):
    """A matroid's bases as the spanning trees of a connected graph, or as the edges outside them."""

    ends: np.ndarray
    outside: bool


def as_trees(matroid: Matroid) -> Trees | None:
    primal = matroid.primal if isinstance(matroid, Dual) else matroid
    return Trees(primal.glued, primal is not matroid) if isinstance(primal, GraphicMatroid) else None
