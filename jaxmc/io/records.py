"""What a reader found in a file, and the rule on repeated edges that makes a graph of it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, count
from typing import Any

import numpy as np

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.graphs import Graph, pair_codes
from jaxmc.ground import Ground
from jaxmc.io.numerals import exact_values, is_integer

MATRIX_CHOICES = "--field F reads a linear matroid, and --format adjacency an adjacency matrix"
TABLE_CHOICES = f"--format edgelist reads an edge list, {MATRIX_CHOICES}"


@dataclass
class Matrix:
    rows: Any
    notes: list[str] = field(default_factory=list)
    field: int | str | None = None  # where the format or the family fixes it
    labels: Sequence[str] | None = None  # of the columns


@dataclass
class Edges:
    pairs: list[tuple[Any, Any]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # of each pair; empty where the format has no lines
    weights: list[str] = field(default_factory=list)  # as written, with "" for none
    vertices: Sequence[Hashable] = ()  # as the pairs spell them
    names: Sequence[Hashable] | None = None  # of the vertices, where those are not their own names
    separator: str | None = None  # of the cells, which bears on what a point in a weight means
    undirected: bool = False  # the file says so: then an edge given in reverse is one more edge
    multigraph: bool = False  # the file leaves no doubt that each record is an edge
    notes: list[str] = field(default_factory=list)
    known_ends: np.ndarray | None = None  # while `vertices` is as `find_vertices` left it

    def add(self, line: int, u: Any, v: Any, weight: str = "") -> None:
        self.pairs.append((u, v))
        self.lines.append(line)
        self.weights.append(weight)

    def place(self, edge: int) -> str:
        return f"line {self.lines[edge]}" if self.lines else f"edge {edge + 1}"

    def shown(self, edge: int) -> str:
        return checks.shown(" to ".join(map(str, self.pairs[edge])))

    def find_vertices(self) -> list[Any]:
        """Those in the pairs, in order. Looking up every end is slow, so this pass numbers them too."""
        number: dict[Any, int] = defaultdict(count().__next__)
        self.known_ends = self._numbered(number)
        self.vertices = list(number)
        return self.vertices

    def _numbered(self, number: dict[Any, int]) -> np.ndarray:
        return np.fromiter(map(number.__getitem__, chain.from_iterable(self.pairs)), np.int64).reshape(-1, 2)

    def rename(self, names: dict[Any, Any]) -> None:
        self.vertices, self.known_ends = list(names), None
        self.name(list(names.values()))

    def name(self, names: list[Any]) -> None:
        """Give each of `vertices` its name, as an integer if all the names are integers."""
        are_integers = all(isinstance(name, str) and is_integer(name) for name in names)
        self.names = list(map(int, names)) if are_integers else names

    def ends(self) -> np.ndarray:
        """The places in `vertices` of each edge's ends."""
        if self.known_ends is not None:
            return self.known_ends
        try:
            return self._numbered(dict(zip(self.vertices, count(), strict=False)))
        except KeyError as error:
            edge = next(edge for edge, pair in enumerate(self.pairs) if error.args[0] in pair)
            raise InputError(f"{self.place(edge)}: the vertex {checks.shown(error.args[0])} is not declared") from None

    def label(self, labels: dict[Any, str]) -> None:
        """Name the vertices by their labels if those tell them apart, else by their ids."""
        if all(labels.values()) and len(set(labels.values())) == len(labels):
            return self.rename(labels)
        if any(labels.values()):
            self.notes.append("some vertex labels are missing or repeat, so the vertices are named by their ids")
        return self.rename({vertex: vertex for vertex in labels})


def as_weighted_graph(edges: Edges, repeated: str | None, weighted: bool) -> tuple[Graph, list[Any] | None]:
    """It adds to `edges.notes` whatever was merged or left unused."""
    checks.element_count(len(edges.pairs))
    weights = _weights(edges) if weighted else None
    if not weighted and any(edges.weights):
        edges.notes.append("the file has weights, which are not used; --weighted uses them")
    ends = edges.ends()
    _, first, pair_of = np.unique(pair_codes(ends), return_index=True, return_inverse=True)
    twin = first[pair_of]
    if len(first) < len(ends) and not (kept := _kept_edges(edges, ends, twin, repeated)).all():
        if weights is not None:
            _check_merged_weights(edges, weights, np.flatnonzero(~kept).tolist(), twin)
            weights = list(compress(weights, kept.tolist()))
        ends, twin = ends[kept], twin[kept]
    names = list(edges.names or edges.vertices)
    return Graph(names, ends, _NamedEdges(names, ends, twin)), weights


class _NamedEdges(Ground):
    """Edges named as networkx names them: (u, v), or (u, v, key) if any are parallel. Most jobs never ask."""

    def __init__(self, names: list[Hashable], ends: np.ndarray, twin: np.ndarray) -> None:
        self.names, self.ends, self.twin = names, ends, twin
        self.attributes, self.edges = None, True

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def labels(self) -> tuple[Any, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        columns = np.fromiter(self.names, object, len(self.names))[self.ends.T].tolist()
        order = np.argsort(self.twin, kind="stable")
        keys = np.empty_like(order)
        keys[order] = np.arange(len(order)) - np.searchsorted(self.twin[order], self.twin[order])
        if keys.any():
            columns.append(keys.tolist())
        return tuple(zip(*columns, strict=True))


def _check_merged_weights(edges: Edges, weights: list[Any], merged: list[int], twin: np.ndarray) -> None:
    for edge in merged:
        own, other = weights[edge], weights[twin[edge]]
        if own != other and checks.exact(own, "a weight") != checks.exact(other, "a weight"):
            raise InputError(
                f"{edges.place(edge)}: the edge {edges.shown(edge)} has weight {own}, but {other} at "
                f"{edges.place(twin[edge])}, so they cannot be merged; --repeated keep makes them parallel edges"
            )


def _weights(edges: Edges) -> list[Any]:
    if edges.pairs and not any(edges.weights):
        raise InputError("--weighted was given, but the file has no weights; in a table, name their column weight")
    return exact_values(edges.weights, edges.place, "the weight", signed=False, separator=edges.separator)


def _kept_edges(edges: Edges, ends: np.ndarray, twin: np.ndarray, repeated: str | None) -> np.ndarray:
    """A mask. `twin` is, for each edge, the first edge with the same ends."""
    is_first = twin == np.arange(len(twin))
    repeats = len(twin) - int(is_first.sum())
    if repeated == "merge":
        edges.notes.append(f"{repeats:,} of the {len(twin):,} edges repeat an earlier one, and were merged with it")
        return is_first
    is_reversed = ends[:, 0] != ends[twin, 0]
    if repeated is None and not edges.multigraph and is_reversed.any():
        is_loop = ends[:, 0] == ends[:, 1]
        if (is_first | is_reversed | is_loop).all() and np.array_equal(
            np.sort(twin[is_reversed]), np.flatnonzero(is_first & ~is_loop)
        ):
            edges.notes.append(
                "every edge is listed once in each direction, and was read as one edge; --repeated keep makes it two"
            )
            return ~is_reversed
        if not edges.undirected:
            edge = int(is_reversed.argmax())
            raise InputError(
                f"{edges.place(edge)}: the arc {edges.shown(edge)} reverses that at "
                f"{edges.place(twin[edge])}, but not every arc is given once in each direction, so the directed graph "
                "is ambiguous; --repeated keep makes each arc an edge, and --repeated merge makes one edge of each pair"
            )
    edges.notes.append(
        f"{repeats:,} of the {len(twin):,} edges repeat an earlier one ({int(is_reversed.sum()):,} in reverse), "
        "and were kept as parallel edges; --repeated merge merges them"
    )
    return np.ones(len(twin), bool)
