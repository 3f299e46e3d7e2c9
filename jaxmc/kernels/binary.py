"""Linear matroids over GF(2): a tableau packed 32 columns to a word."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.kernels.tableau import Tableau, TableauKernel, labelled
from jaxmc.lanes import masks
from jaxmc.lanes.chain import TileWidths
from jaxmc.lanes.streams import Streams
from jaxmc.lanes.tables import LanesFirst, Table, after, fold, fold_last, gather_lanes, once, padded, pytree, static

ALL = np.uint32(0xFFFFFFFF)


class Bits(NamedTuple):
    """Each chain's words lie together, so that its pivot column is one contiguous read."""

    words: LanesFirst  # [lanes, planes of 32 columns, slots]
    spare: LanesFirst  # [lanes, slots]: all ones where spare


@pytree
class BinaryKernel(TableauKernel[Bits]):
    slots: Table  # [slots]: 0, 1, …, passed as data for the reason given in `lanes.tables`
    cells: int = static()

    drops_all_at_once = True

    @classmethod
    def build(cls, basis: np.ndarray, others: np.ndarray, matrix: np.ndarray, held: int) -> tuple[Self, Tableau]:
        rows, planes = padded(len(basis)), -(-padded(len(others)) // 32)
        # LLVM does not vectorise a single plane of 24 rows.
        entries = np.zeros((32 if (rows, planes) == (24, 1) else rows, 32 * planes), bool)
        entries[: len(basis), : len(others)] = matrix
        words = np.packbits(entries, axis=1, bitorder="little").view("<u4").T
        slots = np.arange(len(entries), dtype=np.uint32)
        spare = np.where(slots >= held, ALL, 0).astype(np.uint32)
        return cls(slots, entries.size), labelled(basis, others, Bits(LanesFirst(words), LanesFirst(spare)))

    @property
    def cost(self) -> float:
        return 5 + self.cells / 300

    @property
    def exchange_lanes(self) -> TileWidths:
        return TileWidths(least=16)

    def row(self, state: Tableau[Bits], slot: Array) -> Array:
        return _as_mask(_row_words(state.entries.words.array, slot), len(state.columns))

    def reach(self, state: Tableau[Bits], spare: Table) -> Array:
        return _as_mask(once(_reached(state.entries).T), len(state.columns))

    def extenders_without(self, state: Tableau[Bits], spare: Table) -> Array:
        freed = lax.population_count(state.entries.words.array & ~_reached(state.entries)[..., None])
        return once(fold(jnp.add, freed, axis=1)).T[: len(state.rows)] + masks.size(self.extenders(state, spare)) + 1

    def spare_slot(self, state: Tableau[Bits], spare: Table, column: Array) -> Array:
        bit = once(np.uint32(1) << (column & 31))
        circuit = _plane(state.entries.words.array, column)[:, 0] & bit[:, None] & state.entries.spare.array
        return fold_last(jnp.maximum, once(jnp.where(circuit != 0, self.slots, 0)))

    def pivot(self, state: Tableau[Bits], slot: Array, column: Array, active: Array) -> Bits:
        words = state.entries.words.array
        planes = lax.broadcasted_iota(jnp.uint32, (words.shape[1], 1), 0)
        bit = once(jnp.where(active, np.uint32(1) << (column & 31), 0))
        row = _row_words(words, slot)
        change = once(jnp.where(planes == column >> 5, row & ~bit, row).T)
        in_circuit = _plane(words, after(row, column, words)) & bit[:, None, None] != 0
        hit = jnp.where(in_circuit & (self.slots != slot[:, None, None]), ALL, 0)
        words ^= (hit if len(planes) == 1 else once(hit)) & change[:, :, None]
        return state.entries._replace(words=LanesFirst(words))

    def drop(self, state: Tableau[Bits], slot: Array, active: Array, streams: Streams) -> tuple[Tableau, Streams]:
        return self._toggle(state, slot, active), streams

    def swap_in(self, state: Tableau[Bits], slot: Array, column: Array, active: Array, outside: Array) -> Tableau:
        return super().swap_in(self._toggle(state, slot, active), slot, column, active, outside)

    def _toggle(self, state: Tableau[Bits], slot: Array, active: Array) -> Tableau:
        spare = state.entries.spare.array
        spare = once(jnp.where(self.slots == once(jnp.where(active, slot, ALL))[:, None], ~spare, spare))
        return state._replace(entries=state.entries._replace(spare=LanesFirst(spare)))


def _reached(entries: Bits) -> Array:
    """[lanes, planes]: the union of the spare rows."""
    return fold_last(jnp.bitwise_or, entries.words.array & entries.spare.array[:, None])


def _row_words(words: Table, slot: Array) -> Array:
    """[planes, lanes]: the words of each lane's row `slot`."""
    return once(gather_lanes(words, slot, 2, 0).T)


def _plane(words: Table, column: Array) -> Table:
    """[lanes, 1, slots]: the words that hold `column`."""
    return words if words.shape[1] == 1 else gather_lanes(words, column >> 5, 1, 0)[:, None]


def _as_mask(words: Array, columns: int) -> Array:
    shifts = np.arange(0, 32, 8, dtype=np.uint32)[:, None]
    return once((words[:, None] >> shifts).astype(jnp.uint8)).reshape(-1, words.shape[1])[: columns // 8]
