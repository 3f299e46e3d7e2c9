"""Tableaus over any field that has a word for each entry. A field supplies only its arithmetic."""

from abc import abstractmethod

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.kernels.tableau import Tableau, TableauKernel
from jaxmc.lanes import masks
from jaxmc.lanes.tables import Table, after, fold, index_type, is_row, once, padded, pick


def in_words(matrix: np.ndarray) -> np.ndarray:
    """One chain's entries. They have fewer rows of padding than the slots do, since a pivot passes over them all."""
    rows, columns = matrix.shape
    return np.pad(matrix, ((0, padded(rows, 2) - rows), (0, padded(columns) - columns)))


def _row(entries: Array, slot: Array) -> Array:
    return pick(entries, jnp.minimum(slot, len(entries) - 1))  # an inactive lane's slot may be padding


class WordKernel(TableauKernel[Array]):
    """Entries are [slots, columns, lanes]. Only their zeros matter, so rows and columns keep any scale."""

    drops_all_at_once = True

    @abstractmethod
    def plus(self, a: Array, b: Array) -> Array: ...

    @abstractmethod
    def eliminated(self, entries: Array, row: Array, column: Array, corner: Array, active: Array) -> Array:
        """The entries less column · row / corner, in the `active` lanes."""

    def row(self, state: Tableau[Array], slot: Array) -> Array:
        return masks.pack(lambda entry: entry != 0, _row(state.entries, slot))

    def spare_slot(self, state: Tableau[Array], spare: Table, column: Array) -> Array:
        entries = jnp.pad(pick(state.entries, column, axis=1), ((0, len(state.rows) - len(state.entries)), (0, 0)))
        circuit = masks.pack(lambda entry: entry != 0, entries)
        return masks.first(circuit & spare)

    def reach(self, state: Tableau[Array], spare: Table) -> Array:
        is_spare = once(masks.unpack(spare)[: len(state.entries)])
        reached = fold(jnp.bitwise_or, jnp.where(is_spare[:, None], state.entries, 0))
        return masks.pack(lambda entry: entry != 0, once(reached))

    def extenders_without(self, state: Tableau[Array], spare: Table) -> Array:
        beyond = once(~masks.unpack(self.reach(state, spare)))
        freed = fold(jnp.add, ((state.entries != 0) & beyond).astype(index_type(len(state.columns) + 1)), axis=1)
        freed = jnp.pad(freed, ((0, len(state.rows) - len(freed)), (0, 0)))
        return freed + masks.size(self.extenders(state, spare)) + 1

    def pivot(self, state: Tableau[Array], slot: Array, column: Array, active: Array) -> Array:
        entries = state.entries
        slots, columns, _ = entries.shape
        row = _row(entries, slot)
        corner = pick(row, column)
        # Subtracting twice the pivot column negates it, which is the leaving element's column up to scale.
        row = once(jnp.where(is_row(columns, column), self.plus(corner, corner), row))
        pivot_column = jnp.where(is_row(slots, slot), 0, pick(entries, after(row, column, entries), axis=1))
        return self.eliminated(entries, row, pivot_column, corner, active)
