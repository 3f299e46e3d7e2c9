"""A spanning tree stored as an Euler tour: its vertices are points on a circle, in the order of a depth-first walk.

Removing a tree edge leaves two components, and each is an arc of the circle. The edge stores one of them as [low,
high). An exchange moves four arcs rigidly, so it adds one of four offsets to each stored number.

The circle is all the values of a signed integer type, with wrap-around, so 256 vertices need one byte each. An arc's
end x stands for the gap just before point x. If the circle has room, each end gets a value of its own instead, which
saves a pass that breaks ties between ends in one gap.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.core.graphs import preorder
from jaxmc.lanes import masks
from jaxmc.lanes.tables import Table, after, index_type, once, pad, padded, pick, put


class Cut(NamedTuple):
    """A tree edge's arc. Subtracting `origin` puts its points first: exactly those below `bound`."""

    origin: Array
    bound: Array

    def inside(self, points: Table) -> Array:
        return jnp.subtract(points, self.origin) < self.bound


class Tour(NamedTuple):
    points: Table  # [vertices, lanes]
    low: Table  # [slots, lanes]. Padding has empty arcs, which stay empty
    high: Table  # [slots, lanes]

    @classmethod
    def around(cls, tree: np.ndarray) -> "Tour":
        """On the host, for a tree given as [edges, 2]."""
        point, low, high = preorder(tree)
        dtype, slots = np.dtype(f"i{index_type(len(point)).itemsize}"), padded(len(tree))
        tour = cls(pad(point, padded(len(point)), dtype), pad(low, slots, dtype), pad(high, slots, dtype))
        if tour._spaced:  # in each gap, arcs close from the innermost on, and then one opens
            kinds = np.repeat([2, 1, 0], [len(point), len(low), len(high)])
            order = np.lexsort((-np.concatenate([point, low, low]), kinds, np.concatenate([point, low, high])))
            by_table = np.split(np.argsort(order), [len(point), len(point) + len(low)])
            for table, places in zip(tour, by_table, strict=True):
                table[: len(places)] = places.astype(dtype)
        return tour

    @property
    def _spaced(self) -> bool:
        """Whether the circle has room for each point and each end of an arc to have its own value."""
        return sum(map(len, self)) <= 1 << 8 * self.points.dtype.itemsize

    @property
    def _least(self) -> np.signedinteger:
        return self.points.dtype.type(jnp.iinfo(self.points.dtype).min)

    def cut(self, slot: Array) -> Cut:
        low, high = pick(self.low, slot), pick(self.high, slot)
        return once(Cut(low - self._least, high - low + self._least))

    def path(self, first: Array, second: Array) -> Array:
        """The mask of the tree edges between two points."""
        first, second = once((first + self._least, second + self._least))

        def between(low: Array, high: Array) -> Array:
            bound = high - low + self._least
            return (first - low < bound) != (second - low < bound)

        return masks.pack(between, self.low, self.high)

    def relinked(self, slot: Array, cut: Cut, first: Array, second: Array) -> "Tour":
        """Replace the edge in `slot` by one between two points on opposite sides of its `cut`.

        The cut's arc is taken out, turned to start at the inner point, and put back right after the outer one.
        """
        first, second = first - cut.origin, second - cut.origin
        inner, outer = jnp.minimum(first, second), jnp.maximum(first, second)
        end_width = int(self._spaced)  # how many values each of this edge's two ends occupies
        closing, before = self._least - cut.bound - end_width, outer + 1 - end_width - inner
        inner, outer, closing, before, later = once((inner, outer, closing, before, before + closing + 2 * end_width))

        def shift(places: Array, inner: Array = inner) -> Array:
            within, without = jnp.where(places < inner, before, later), jnp.where(places > outer, 0, closing)
            return places + jnp.where(places < cut.bound, within, without)

        points, low, high = (jnp.subtract(values, cut.origin) for values in self)
        if end_width:
            points = once(shift(points))
            low = put(once(shift(low, after(points, inner, low))), slot, outer + 1 + closing, fresh=True)
            return Tour(points, low, put(once(shift(high, after(low, inner, high))), slot, outer, fresh=True))

        # An end that lies in the same gap as an end of the cut could be on either side. Its arc's other end decides.
        outside = once(jnp.where(jnp.maximum(low, high) > cut.bound, low.dtype.type(-1), low.dtype.type(0)))

        def move(gaps: Array) -> Array:
            within, without = jnp.where(gaps > inner, later, before), jnp.where(gaps - 1 < outer, closing, 0)
            return gaps + jnp.where(outside < 0, without, within)

        low, high = once((move(low), move(high)))
        low, high = put(low, slot, outer + 1 + closing, fresh=True), put(high, slot, outer + 1, fresh=True)
        return Tour(shift(points), low, high)
