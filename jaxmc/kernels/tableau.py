"""Kernels that keep a tableau: a row for each element of the basis, and a column for each element outside it.

An entry is non-zero exactly if the column's element can replace the row's, so a row is a fundamental cocircuit.
"""

from abc import abstractmethod
from typing import Generic, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.kernels.base import Kernel, Weights
from jaxmc.lanes import masks
from jaxmc.lanes.streams import Streams, bernoulli
from jaxmc.lanes.tables import Table, after, index_type, once, pad, padded, pick, put, take

Entries = TypeVar("Entries")


class Tableau(NamedTuple, Generic[Entries]):
    rows: Table  # [slots, lanes]: the element in each slot
    columns: Table  # [columns, lanes]: the element of each column
    entries: Entries  # in whatever form the kernel keeps them
    weights: Weights = None  # [positions, lanes]: stored because looking them up at each step is slow


def labelled(basis: np.ndarray, others: np.ndarray, entries: Entries) -> Tableau[Entries]:
    """One chain's state, on the host."""
    dtype = index_type(padded(len(basis) + len(others)))
    return Tableau(pad(basis, padded(len(basis)), dtype), pad(others, padded(len(others)), dtype), entries)


def _traded(active: Array, leaving: Array, entering: Array) -> tuple[Array, Array]:
    return once((jnp.where(active, leaving, entering), jnp.where(active, entering, leaving)))


class TableauKernel(Kernel[Tableau[Entries]]):
    """Positions number the columns first and then the slots, since a spare slot's element is an extender too."""

    @abstractmethod
    def row(self, state: Tableau[Entries], slot: Array) -> Array:
        """The mask of the columns that may replace `slot`."""

    @abstractmethod
    def spare_slot(self, state: Tableau[Entries], spare: Table, column: Array) -> Array:
        """A spare slot that `column` may replace."""

    @abstractmethod
    def reach(self, state: Tableau[Entries], spare: Table) -> Array:
        """The mask of the columns that may replace some spare slot."""

    @abstractmethod
    def pivot(self, state: Tableau[Entries], slot: Array, column: Array, active: Array) -> Entries:
        """The entries after `slot` and `column` trade elements in the `active` lanes."""

    def elements(self, state: Tableau[Entries]) -> Table:
        return state.rows

    def by_position(self, state: Tableau[Entries], weights: Weights) -> Weights:
        if weights is None:
            return None
        return once(take(weights, jnp.concatenate([state.columns, state.rows]).astype(jnp.uint32)))

    def weighed(self, state: Tableau[Entries], weights: np.ndarray) -> Tableau[Entries]:
        return state._replace(weights=weights[np.append(state.columns, state.rows)])

    def stored_weights(self, state: Tableau[Entries], weights: Weights) -> Weights:
        return state.weights

    def extenders(self, state: Tableau[Entries], spare: Table) -> Array:
        return once(jnp.concatenate([self.reach(state, spare), spare]))

    def add(
        self, state: Tableau[Entries], spare: Table, position: Array, active: Array
    ) -> tuple[Tableau[Entries], Array]:
        width = len(state.columns)
        outside, column = once((position < width, jnp.minimum(position, width - 1)))
        slot = once(jnp.where(outside, self.spare_slot(state, spare, column), position - width))
        return self.swap_in(state, slot, column, active, outside), slot

    def swap_in(self, state: Tableau, slot: Array, column: Array, active: Array, outside: Array) -> Tableau[Entries]:
        """Add the spare `slot` to the set, with the element of `column` where `outside`, and otherwise with its own."""
        return self.swap(state, slot, column, once(active & outside))

    def swap(self, state: Tableau[Entries], slot: Array, column: Array, active: Array) -> Tableau[Entries]:
        """Trade the elements of `slot` and `column` in the `active` lanes."""
        leaving, entering = _traded(active, pick(state.rows, slot), pick(state.columns, column))
        rows, columns, weights = put(state.rows, slot, entering), put(state.columns, column, leaving), state.weights
        if weights is not None:
            place = once(len(columns) + slot)
            leaving, entering = _traded(active, own := pick(weights, place), pick(weights, after(own, column, weights)))
            weights = put(put(weights, place, entering), column, leaving)
        return Tableau(rows, columns, self.pivot(state, slot, column, active), weights)

    def exchange(
        self, state: Tableau[Entries], slot: Array, weights: Weights, streams: Streams, active: Array | None = None
    ) -> tuple[Tableau[Entries], Streams]:
        row = self.row(state, slot)
        if weights is None:
            streams, column, moved = masks.choose_or_stay(row, streams)
        else:
            assert state.weights is not None
            streams, (column, total_weight) = masks.choose(row, state.weights[: len(state.columns)], streams)
            streams, moved = bernoulli(streams, total_weight, pick(state.weights, len(state.columns) + slot))
        return self.swap(state, slot, column, once(moved if active is None else moved & active)), streams
