"""Kernels that keep the fundamental cocircuits of a basis: a row for each slot, a column for each other element."""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.engine import masks
from jaxmc.engine.lanes import index_type, once, pad, padded, pick, put, take
from jaxmc.engine.streams import Streams, bernoulli
from jaxmc.kernels.base import Kernel


class Tableau(NamedTuple):
    rows: Any  # the element in each slot
    columns: Any  # the element of each column
    entries: Any  # the representation's own


def labelled(basis: np.ndarray, others: np.ndarray, entries: Any) -> Tableau:
    """One chain's state, on the host."""
    dtype = index_type(padded(len(basis) + len(others)))
    return Tableau(pad(basis, padded(len(basis)), dtype), pad(others, padded(len(others)), dtype), entries)


class TableauKernel(Kernel):
    """Positions are the columns, then the slots: a spare element can be added where it stands."""

    @abstractmethod
    def row(self, state: Tableau, slot: Array) -> Array:
        """The mask of the columns that may replace `slot`."""

    @abstractmethod
    def spare_slot(self, state: Tableau, spare: Array, column: Array) -> Array:
        """A spare slot that `column` may replace."""

    @abstractmethod
    def reach(self, state: Tableau, spare: Array) -> Array:
        """The union of the spare slots' rows."""

    @abstractmethod
    def pivot(self, state: Tableau, slot: Array, column: Array, active: Array) -> Any:
        """The entries after `slot` and `column` trade elements in the `active` lanes."""

    def elements(self, state: Tableau) -> Array:
        return state.rows

    def by_position(self, state: Tableau, weights: Array | None) -> Array | None:
        if weights is None:
            return None
        return once(take(weights, jnp.concatenate([state.columns, state.rows]).astype(jnp.uint32)))

    def extenders(self, state: Tableau, spare: Array) -> Array:
        return once(jnp.concatenate([self.reach(state, spare), spare]))

    def add(self, state: Tableau, spare: Array, position: Array, active: Array) -> tuple[Tableau, Array]:
        width = len(state.columns)
        outside, column = once((position < width, jnp.minimum(position, width - 1)))
        slot = once(jnp.where(outside, self.spare_slot(state, spare, column), position - width))
        return self.swap_in(state, slot, column, active, outside), slot

    def swap_in(self, state: Tableau, slot: Array, column: Array, active: Array, outside: Array) -> Tableau:
        """`slot` joins the set: with the element of `column` where `outside`, else with its own."""
        return self.swap(state, slot, column, once(active & outside))

    def swap(self, state: Tableau, slot: Array, column: Array, active: Array) -> Tableau:
        leaving, entering = pick(state.rows, slot), pick(state.columns, column)
        rows = put(state.rows, slot, jnp.where(active, entering, leaving))
        columns = put(state.columns, column, jnp.where(active, leaving, entering))
        return Tableau(rows, columns, self.pivot(state, slot, column, active))

    def exchange(self, state: Tableau, slot: Array, weights: Array | None, streams: Streams) -> tuple[Tableau, Streams]:
        row = self.row(state, slot)
        if weights is None:
            streams, column, moved = masks.choose_or_stay(row, streams)
        else:
            odds = once(take(weights, state.columns.astype(jnp.uint32)))
            streams, (column, on_offer) = masks.choose(row, odds, streams)
            own = take(weights, pick(state.rows, slot).astype(jnp.uint32))
            streams, moved = bernoulli(streams, on_offer, own)
        return self.swap(state, slot, column, once(moved)), streams
