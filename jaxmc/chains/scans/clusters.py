"""A scan in which an edge is free if the other open edges do not join its ends.

Every chain is at the same edge at the same time, so no index differs between lanes, and all the work is comparing and
selecting whole rows. `joins` explains how the components are kept.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.chains.scans.base import BITS, MARKS, Scan, ScanState, at, packing, write
from jaxmc.chains.scans.dissection import dissect
from jaxmc.chains.scans.joins import PAIRS, ROWS, Blocks, joins
from jaxmc.chains.scans.law import EdgeLaw
from jaxmc.lanes.chain import TileWidths
from jaxmc.lanes.lowering import for_cpu
from jaxmc.lanes.tables import Scalar, Table, after, index_type, once, pad, padded, pytree, static, take, union
from jaxmc.runtime.parallel import plans_for_gpu

EDGE_NANOSECONDS, PASS_NANOSECONDS = 0.8, 0.37  # the second for each byte of a label
MOST_PASSES = 1 << 24  # their list takes 68 bytes each
LEAST_ROWS = 512  # of the table and of that list, so that small graphs share their compiled code
GROUP = 6

Rows = list[Array]  # each has a number for each lane
Redraw = Callable[[int, Rows], Rows]  # from an edge's number and whether it is free in each copy, whether it is open


def _bits(word: Array) -> Rows:
    return [word & np.uint8(1 << bit) != 0 for bit in range(BITS)]


def _word(bits: Sequence[Array]) -> Array:
    return union(jnp.where(own, np.uint8(1 << bit), np.uint8(0)) for bit, own in enumerate(bits))


def _two_bytes(low: Array, high: Array) -> Array:
    return low.astype(jnp.uint16) | high.astype(jnp.uint16) << BITS


def _united(ends: Rows, pairs: Rows, opened: Rows) -> Rows:
    """The labels `ends`, once each two of `pairs` whose edge is open are one component."""
    labels = ends + pairs
    for is_open in reversed(opened):
        *labels, old, new = labels
        new = lax.select(is_open, new, old)
        labels = [lax.select(lax.eq(label, old), new, label) for label in labels]
    return labels


def _heat_bath(ends: list[Rows], opened: list[Rows], edges: range, redraw: Redraw) -> None:
    """Redraw `edges` in turn, in each copy. `ends` are their ends' labels under all the other edges."""
    if len(edges) == 1:
        for own, now in zip(opened, redraw(edges[0], [lax.ne(*own) for own in ends]), strict=True):
            own[edges[0]] = now
        return
    half = len(edges) // 2
    parts = [(edges[:half], slice(None, 2 * half)), (edges[half:], slice(2 * half, None))]
    for (mine, my_ends), (others, other_ends) in (parts, parts[::-1]):
        copies = zip(ends, opened, strict=True)
        labels = [_united(own[my_ends], own[other_ends], [state[edge] for edge in others]) for own, state in copies]
        _heat_bath(labels, opened, mine, redraw)


def _padded_rows(table: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(table, [(0, rows - len(table))] + [(0, 0)] * (table.ndim - 1))


def _visits(stops: np.ndarray, idle_pass: int) -> np.ndarray:
    """Each leaf's passes in groups, filled up with `idle_pass`. All but its last group end at the last, idle, leaf."""
    groups = np.maximum(1, -(-np.diff(stops.astype(int)) // GROUP))
    leaf, lasts = np.repeat(np.arange(len(groups)), groups), np.cumsum(groups) - 1
    numbers = (stops[leaf] + GROUP * (np.arange(len(leaf)) - (lasts + 1 - groups)[leaf]))[:, None] + np.arange(GROUP)
    visits = np.tile(np.array([idle_pass] * GROUP + [len(groups) - 1], np.uint32), (padded(len(leaf)), 1))
    visits[: len(leaf), :-1] = np.where(numbers < stops[leaf + 1, None], numbers, idle_pass)
    visits[lasts, -1] = np.arange(len(groups))
    return visits


@pytree
class ClusterScan(Scan):
    """A word is a leaf of the dissection, and at least one is padding. The tables are those of `Joins`."""

    passes: Table  # the last is padding, and writes to the table's last rows, which nothing reads
    stops: Table
    outside: Table
    end_labels: Table
    edge_rows: Table  # [words]: where a leaf writes its edges; padding writes to the last rows too
    labels: Scalar
    flip: Scalar  # the byte that turns marks into open edges
    visits: Table | None  # for a GPU, whose loops must have a fixed length: `GROUP` passes, and then a leaf
    rows: int = static()

    @classmethod
    def build(cls, law: EdgeLaw) -> Self | None:
        blocks = Blocks(law.ends, dissect(law.ends))
        label, predicted = index_type(blocks.labels), blocks.passes()
        update = EDGE_NANOSECONDS + PASS_NANOSECONDS * label.itemsize * predicted / len(law.ends)
        if predicted > MOST_PASSES or update > law.budget:
            return None
        found = joins(blocks)
        words, rows = padded(len(found.outside) + 1), max(LEAST_ROWS, padded(found.rows + ROWS))
        passes = _padded_rows(found.passes, max(LEAST_ROWS, 1 << len(found.passes).bit_length()))
        passes[len(found.passes) :, -1] = rows - ROWS
        stops = np.pad(found.stops, (0, words + 1 - len(found.stops)), "edge").astype(np.uint32)
        return cls(
            *packing(law, np.argsort(blocks.order), words),
            passes,
            stops,
            _padded_rows(found.outside, words),
            _padded_rows(found.end_labels, words).astype(label),
            pad([found.labels] * len(found.outside), words, np.uint32, rows - ROWS),
            np.uint32(found.labels),
            np.uint8(0xFF if law.rule == "closed" else 0),
            _visits(stops, len(passes) - 1) if plans_for_gpu() else None,
            rows,
        )

    @property
    def cost(self) -> float:
        passes = int(np.asarray(self.stops)[-1])
        return EDGE_NANOSECONDS * self.kinds.size + PASS_NANOSECONDS * self.end_labels.itemsize * passes

    @property
    def lanes(self) -> TileWidths:
        width = max(128, 256 // self.end_labels.itemsize)  # the rows of a pass should stay in the first cache
        return TileWidths(width, width, tables=0)

    def blank_table(self) -> np.ndarray:
        return np.minimum(np.arange(self.rows), int(self.labels) - 1).astype(self.end_labels.dtype)

    def _pass(self, number: Array, table: Array) -> Array:
        own = at(self.passes, number)
        rows, moves = once(take(table, own[:-1])), []
        for pair in range(PAIRS):
            first, second = rows[2 * pair], rows[2 * pair + 1]
            for old, new in moves:
                first, second = jnp.where(first == old, new, first), jnp.where(second == old, new, second)
            moves.append(once((jnp.maximum(first, second), jnp.minimum(first, second))))
        rows = rows[2 * PAIRS :]
        for old, new in moves:
            rows = jnp.where(rows == old, new, rows)
        return write(table, rows, own[-1])

    def walk(self, state: ScanState, coins: Array, crossed: Array | bool) -> tuple[Array, Array]:
        """Sweep one copy, or two whose marks are the two bytes of the words. `crossed` swaps what is free in them."""
        copies, flip = state.table.shape[1] // coins.shape[1], self.flip * np.uint16(257)

        def as_bytes(word: Array) -> list[Array]:
            return [(word ^ flip).astype(jnp.uint8), ((word ^ flip) >> BITS).astype(jnp.uint8)]

        def update(leaf: Array, words: Array, table: Array) -> tuple[Array, Array]:
            ends = once(take(table, at(self.outside, leaf)))
            heads = once(at(coins, after(ends, leaf, table)))
            held = once(at(words, after(heads, leaf, table)))
            if_free, if_not, *opened = map(_bits, once(as_bytes(heads) + as_bytes(held)[:copies]))
            were_free: list[Rows] = []

            def redraw(edge: int, free: Rows) -> Rows:
                if copies == 2:
                    free = [jnp.where(crossed, other, own) for own, other in (free, free[::-1])]
                were_free.append(free)
                return [lax.select(own, if_free[edge], if_not[edge]) for own in free]

            _heat_bath([list(own) for own in jnp.split(ends, copies, axis=1)], opened, range(BITS), redraw)
            # One operation can have only one result, so it gives which edges were free, and the marks follow from that.
            free = [_word(own) for own in zip(*were_free, strict=True)]
            free = once(free[0]).astype(jnp.uint16) if copies == 1 else once(_two_bytes(*free))
            both = [free & MARKS, free >> BITS][:copies]
            word = _two_bytes(*[*((own & heads | ~own & heads >> BITS) & MARKS for own in both), free][:2])
            word = once(jnp.where(state.begun, word, held))
            is_open = jnp.concatenate(as_bytes(word)[:copies]) & (1 << np.arange(BITS, dtype=np.uint8))[:, None] != 0
            labels = at(self.end_labels, leaf)[..., None]
            words = write(words, word[None], leaf)
            first = after(words, at(self.edge_rows, leaf), table)
            return words, write(table, jnp.where(is_open, labels[:, 1], labels[:, 0]), first)

        def by_leaf(leaf: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            return update(
                leaf, carry[0], lax.fori_loop(at(self.stops, leaf), at(self.stops, leaf + 1), self._pass, carry[1])
            )

        def by_visit(carry: tuple[Array, Array], visit: Array) -> tuple[tuple[Array, Array], None]:
            return update(
                visit[-1], carry[0], reduce(lambda table, number: self._pass(number, table), visit[:-1], carry[1])
            ), None

        if for_cpu.value or self.visits is None:
            return lax.fori_loop(0, len(coins), by_leaf, (state.words, state.table))
        return lax.scan(by_visit, (jnp.asarray(state.words), jnp.asarray(state.table)), jnp.asarray(self.visits))[0]

    def sweep(self, state: ScanState, coins: Array) -> tuple[Array, Array]:
        return self.walk(state, coins, False)
