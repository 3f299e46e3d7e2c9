"""Tables with one column, or *lane*, for each chain, and the primitives that read and write them quickly.

The chain axis is last, so that one vector instruction serves many chains. A *tile* is the group of chains that share
one set of tables.

Working around XLA:CPU
======================

The kernels look odd in places because of the following habits of the compiler. None of this changes a result,
and a GPU gets none of it (see `lowering`).

* It fuses a value into every operation that uses it, and so recomputes one number per chain for each row of a table.
  `once` is a barrier that stops this. XLA would remove the barriers, so `runtime.device` turns that pass off.
* From JAX 0.12 it compiles a whole loop as one function, unless two operations on large tables could run at the same
  time. It then dispatches each operation separately, which takes longer than a look-up. `after` adds a false dependency
  that puts such operations in order. A long loop also needs `loops.as_one_function`.
* Its reductions along an axis are slower than short unrolled runs, which `fold`, `fold_last`, `union` and `total`
  write out.
* Plain indexing widens the index to a signed type and clamps it at both ends. `take`, `gather_lanes` and `store` use
  unsigned indices that the caller promises are in range.
* Indexing is fastest in a flattened table (`cell`), and a short column is quicker to scan with vector instructions than
  to index lane by lane (`pick`, `put`).
* It compares its own row counter in 64 bits, so `BinaryKernel` passes the row numbers in as 32-bit data.
* Asking for full precision in a matrix product selects slow code, although a CPU never rounds the factors. So
  `kernels.real.product` asks only on a GPU.
"""

import dataclasses
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxmc.lanes.lowering import for_cpu

T = TypeVar("T")
# Built on the host with NumPy, and traced by JAX inside `jit`.
Table = Array | np.ndarray
Scalar = Array | np.number

SCAN_BYTES = 16  # the longest column that is scanned rather than indexed
WIDE_SCAN_BYTES = 48
VECTOR_WORDS = 16  # of 32 bits, in a CPU's widest register
LARGE_BYTES = 1 << 18  # from this much read and written in one operation, XLA:CPU counts a table as large


def static() -> Any:
    """A `pytree` field that is part of the compiled program."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass that `jit` can take. Its arrays are arguments, never constants."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


def once(values: T) -> T:
    """Compute `values` here, and not again in each operation that uses them."""
    return lax.optimization_barrier(values) if for_cpu.value else values


def after(earlier: Table, index: Array, table: Table) -> Array:
    """Return `index` unchanged, but if `table` is large, make it wait until `earlier` has been computed."""
    if not for_cpu.value or 2 * table.size * table.dtype.itemsize < LARGE_BYTES:
        return index
    return once(index | earlier.ravel()[0].astype(index.dtype) & once(jnp.zeros((), index.dtype)))


def padded(size: int, grain: int = 8) -> int:
    """The array length for `size` items: a multiple of `grain`, from so few choices that compiled code is reused."""
    step = max(grain, 1 << max(0, (size - 1).bit_length() - 4))
    return max(2 * grain, -(-size // step) * step)


def pad(values: Table | Sequence[float], length: int, dtype: DTypeLike, fill: float = 0) -> np.ndarray:
    """`values` on the host, filled up to `length`."""
    result = np.full(length, fill, dtype)
    result[: len(values)] = np.asarray(values).astype(dtype)
    return result


def as_bytes(members: Sequence[int], elements: int) -> np.ndarray:
    """A set on the host, with one byte for each of so many `elements`, and padding."""
    return np.isin(np.arange(padded(elements)), members).astype(np.uint8)


def index_type(size: int) -> np.dtype:
    """The narrowest unsigned type that numbers `size` items."""
    return np.min_scalar_type(max(size - 1, 0))


def row_numbers(rows: int) -> Array:
    """0, 1, … as a column that broadcasts over lanes."""
    return lax.broadcasted_iota(index_type(rows + 1), (rows, 1), 0)


def is_row(rows: int, row: Array) -> Array:
    """[rows, lanes]: true at each lane's `row`, which may be `rows` for none."""
    numbers = row_numbers(rows)
    return numbers == once(row.astype(numbers.dtype))


def union(parts: Iterable[Array]) -> Array:
    return reduce(operator.or_, parts)


def total(parts: Iterable[Array]) -> Array:
    return reduce(operator.add, parts)


def fold(combine: Callable[[Array, Array], Array], table: Table, axis: int = 0) -> Array:
    """Reduce along `axis` by an operation whose identity is 0."""
    if not for_cpu.value and jnp.issubdtype(table.dtype, jnp.integer):  # a GPU may round a sum of floats in any order
        return lax.reduce(table, np.zeros((), table.dtype), combine, (axis,))
    while (length := table.shape[axis]) > 16:
        padding = [(0, -length % 8 if other == axis else 0) for other in range(table.ndim)]
        table = once(reduce(combine, jnp.split(jnp.pad(table, padding), 8, axis)))
    return reduce(combine, (lax.index_in_dim(table, i, axis, keepdims=False) for i in range(length)))


def fold_last(combine: Callable[[Array, Array], Array], words: Table) -> Array:
    """Reduce a contiguous last axis, by an operation whose identity is 0 and for which repeats do not matter."""
    words = jnp.asarray(words)
    if for_cpu.value and (length := words.shape[-1]) > VECTOR_WORDS:
        starts = (min(start, length - VECTOR_WORDS) for start in range(0, length, VECTOR_WORDS))
        words = once(reduce(combine, (words[..., start : start + VECTOR_WORDS] for start in starts)))
    return once(lax.reduce(words, np.zeros((), words.dtype), combine, (words.ndim - 1,)))


def take(table: ArrayLike, index: ArrayLike) -> Array:
    """table[index], for a table that all lanes share."""
    table, index = jnp.asarray(table), jnp.asarray(index)
    numbers = lax.GatherDimensionNumbers(tuple(range(index.ndim, index.ndim + table.ndim - 1)), (0,), (0,))
    return lax.gather(table, index[..., None], numbers, (1, *table.shape[1:]), mode="promise_in_bounds")


def pick(table: Table, row: Array, axis: int = 0) -> Array:
    """Each lane's own `row` of `table`, counted along `axis`."""
    rows = table.shape[axis]
    # A scan goes further where each comparison serves a long row, which indexing would read an entry at a time.
    wide = for_cpu.value and table.ndim > 2 and axis == 0 and table.shape[1] > 8
    if rows * table.dtype.itemsize <= (WIDE_SCAN_BYTES if wide else SCAN_BYTES):
        narrow = once(row.astype(table.dtype if wide and table.dtype.kind == "u" else jnp.uint8))
        parts = (lax.index_in_dim(table, i, axis, keepdims=False) for i in range(rows))
        return once(total(jnp.where(narrow == i, part, 0) for i, part in enumerate(parts)))
    if table.ndim == 2:  # XLA would spend a pass on pairing each row with its lane
        return once(take(table.ravel(), once(cell(row))))
    return once(gather_lanes(table, row, axis, table.ndim - 1))


def gather_lanes(table: Table, row: Array, axis: int, lane_axis: int) -> Array:
    """`pick` by indexing, for a chain axis that is first or last and stays so."""
    kept = [other for other in range(table.ndim) if other not in (axis, lane_axis)]
    offsets = tuple(i + (lane_axis == 0) for i in range(len(kept)))
    numbers = lax.GatherDimensionNumbers(offsets, (axis,), (axis,), (lane_axis,), (0,))
    sizes = tuple(length if other in kept else 1 for other, length in enumerate(table.shape))
    return lax.gather(table, row[:, None], numbers, sizes, mode="promise_in_bounds")


def put(table: Table, row: Array, value: Array, fresh: bool = False) -> Array:
    """`table` with table[row[c], c] = value[c] for each lane c.

    A table is `fresh` if all of it has just been computed. A GPU then sets the entry in the same launch.
    """
    rows, lanes = table.shape
    value = value.astype(table.dtype)
    if rows * table.dtype.itemsize <= 2 * SCAN_BYTES or (fresh and not for_cpu.value):
        return jnp.where(is_row(rows, row), once(value), table)
    cells = jnp.asarray(table).at[row.astype(jnp.uint32), lax.iota(jnp.uint32, lanes)]
    return cells.set(value, mode="promise_in_bounds", unique_indices=True, wrap_negative_indices=False)


def cell(row: Array) -> Array:
    """The index of each lane's `row` in a flattened table."""
    return row.astype(jnp.uint32) * len(row) + lax.iota(jnp.uint32, len(row))


def store(cells: Table, index: Table, value: ArrayLike, unique: bool = True) -> Array:
    """A flattened table with `value` written at each `index`."""
    values = jnp.broadcast_to(jnp.asarray(value, cells.dtype), index.shape)
    numbers = lax.ScatterDimensionNumbers((), (0,), (0,))
    return lax.scatter(cells, index[:, None], values, numbers, unique_indices=unique, mode="promise_in_bounds")


class LanesFirst(NamedTuple):
    """Marks a table of a state whose chain axis is first instead of last."""

    array: Table  # [lanes, ...]


def along_lanes(function: Callable[..., Table], *states: T) -> T:
    """Map function(*tables, axis=their chain axis) over states of one structure."""

    def apply(*tables: Any) -> object:
        if isinstance(tables[0], LanesFirst):
            return LanesFirst(function(*(table.array for table in tables), axis=0))
        return function(*tables, axis=-1)

    return jax.tree.map(apply, *states, is_leaf=lambda node: isinstance(node, LanesFirst))


def spread(state: T, lanes: int, arrays: ModuleType = np) -> T:
    """One chain's state, repeated for each lane by the module `arrays`."""
    return along_lanes(lambda table, axis: arrays.repeat(arrays.expand_dims(table, axis), lanes, axis), state)


def members_of(items: Table, present: Array, size: int) -> Array:
    """[size, lanes] booleans, true at the `items` that are `present`."""
    rows = jnp.where(present, items.astype(jnp.uint32), size)
    lanes = lax.broadcasted_iota(jnp.uint32, items.shape, 1)
    cells = jnp.zeros((size + 1, items.shape[1]), bool).at[rows, lanes]
    return cells.set(True, mode="promise_in_bounds", wrap_negative_indices=False)[:size]
