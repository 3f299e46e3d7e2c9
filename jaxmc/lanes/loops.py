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
MARKS_LOOPS = jax.__version_info__ >= (0, 12, 2)  # older versions fail on a marked loop that they cannot compile whole


def as_one_function(loop: Callable[[], T]) -> T:
    """The result of `loop`, which a CPU runs as one compiled function if it can (see `tables`).

    By itself XLA does that only for a loop of at most 64 operations. In any other it dispatches each operation, which
    takes longer than most of them do. These are the marks that it gives to the loops that it chooses.
    """
    if not (for_cpu.value and MARKS_LOOPS):
        return loop()
    marked: Any = xla_metadata.xla_metadata_call(loop, xla_cpu_small_call="true", inlineable="false")
    return marked()


def repeat(step: Callable[[T], T], carry: T, count: Array | int, short: bool = False) -> T:
    """Apply `step` to `carry`, `count` times. A step that is known to be `short` is a little faster without marks.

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
        return loop(step, carry, count) if short else as_one_function(lambda: loop(step, carry, count))
    return loop(step, loop(block, carry, count // BLOCK), count % BLOCK)
