"""Loops whose number of passes is an argument of the compiled program."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import xla_metadata

from jaxmc.lanes.lowering import for_cpu

T = TypeVar("T")

BLOCK = 16  # passes between two looks at the count, on a GPU
COMPILES_LOOPS = jax.__version_info__ >= (0, 12, 2)  # older versions cannot compile every loop as one function


def as_one_function(loop: Callable[[], T]) -> T:
    """The result of `loop`, which a CPU runs as one compiled function.

    XLA does that by itself only for a short loop on small tables. In any other it dispatches each operation separately,
    which takes longer than most of them do. These are the marks that it gives to the loops that it chooses.
    """
    if not (for_cpu.value and COMPILES_LOOPS):
        return loop()
    marked: Any = xla_metadata.xla_metadata_call(loop, xla_cpu_small_call="true", inlineable="false")
    return marked()


def repeat(step: Callable[[T], T], carry: T, count: Array | int) -> T:
    """Apply `step` to `carry`, `count` times.

    The host drives a GPU's loop, and waits for the device whenever it needs a condition's value. It needs none for a
    loop of fixed length, so there the passes go in blocks.
    """

    def loop(step: Callable[[T], T], carry: T, count: Array | int) -> T:
        return lax.fori_loop(0 if isinstance(count, int) else jnp.zeros_like(count), count, lambda _, c: step(c), carry)

    def settled(table: Array) -> Array:
        return lax.optimization_barrier(table) if table.ndim == 1 else table

    def block(carry: T) -> T:
        # Of two steps, the second can write each chain's numbers where the first read them, so XLA copies nothing back.
        # Without the barrier it would merge the two, and copy after all.
        return loop(lambda carry: step(jax.tree.map(settled, step(carry))), carry, BLOCK // 2)

    if for_cpu.value or isinstance(count, int):
        return as_one_function(lambda: loop(step, carry, count))
    return loop(step, loop(block, carry, count // BLOCK), count % BLOCK)
