"""Partition matroids: a tableau that never changes, with each block's slots and columns side by side."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.engine import masks
from jaxmc.engine.lanes import index_type, once, pad, padded, pytree, take
from jaxmc.engine.streams import Streams, below
from jaxmc.kernels.tableau import Tableau, TableauKernel, labelled


@pytree
class PartitionKernel(TableauKernel):
    """Each slot and each column names the stretch of the other kind that is in its block."""

    column_start: Any  # by slot
    column_count: Any
    slot_start: Any  # by column
    slot_count: Any

    @classmethod
    def build(cls, basis: np.ndarray, others: np.ndarray, block: np.ndarray) -> tuple["PartitionKernel", Tableau]:
        basis, others = (part[np.argsort(block[part], kind="stable")] for part in (basis, others))

        def stretches(of: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            start, stop = (np.searchsorted(block[within], block[of], side) for side in ("left", "right"))
            dtype = index_type(padded(len(within)) + 1)
            return pad(start, padded(len(of)), dtype), pad(stop - start, padded(len(of)), dtype)

        return cls(*stretches(basis, others), *stretches(others, basis)), labelled(basis, others, ())

    @property
    def cost(self) -> float:
        return 10 + (len(self.column_start) + len(self.slot_start)) / 10

    def row(self, state: Tableau, slot: Array) -> Array:
        return _stretch(len(self.slot_start), take(self.column_start, slot), take(self.column_count, slot))

    def spare_slot(self, state: Tableau, spare: Array, column: Array) -> Array:
        circuit = _stretch(len(self.column_start), take(self.slot_start, column), take(self.slot_count, column))
        return masks.first(circuit & spare)

    def reach(self, state: Tableau, spare: Array) -> Array:
        before = once(jnp.pad(jnp.cumsum(masks.unpack(spare), axis=0, dtype=self.slot_start.dtype), ((1, 0), (0, 0))))
        start, stop = self.slot_start.astype(jnp.uint32), (self.slot_start + self.slot_count).astype(jnp.uint32)
        return masks.pack(lambda low, high: take(before, low) != take(before, high), start, stop)

    def pivot(self, state: Tableau, slot: Array, column: Array, active: Array) -> tuple[()]:
        return state.entries

    def exchange(self, state: Tableau, slot: Array, weights: Array | None, streams: Streams) -> tuple[Tableau, Streams]:
        if weights is not None:
            return super().exchange(state, slot, weights, streams)
        count = take(self.column_count, slot).astype(jnp.uint32)
        streams, offset = below(streams, count + 1)
        moved = offset < count
        column = jnp.where(moved, take(self.column_start, slot) + offset, 0)
        return self.swap(state, slot, *once((column, moved))), streams


def _stretch(length: int, start: Array, count: Array) -> Array:
    start, count = once((start, count))
    return masks.pack(lambda item: item - start < count, jnp.arange(length, dtype=start.dtype)[:, None])
