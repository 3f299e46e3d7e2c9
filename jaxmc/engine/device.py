"""What the chains run on: compiler options, tile widths and threads."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmc.errors import InputError

# The first pass would undo `lanes.once` before fusion. The second would split single operations among threads,
# at several times the cost, when each core already has a tile of its own.
CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
}
# From 0.12 XLA:CPU compiles a whole loop as one function, if no table is large. Otherwise it dispatches each
# operation by itself, which only wider tiles repay.
COMPILES_LOOPS = jax.__version_info__ >= (0, 12)
LOOP_TABLE_BYTES = 1 << 18
TILE_BYTES = 1 << 29  # a step's temporaries are a few times this, and flat indices must fit 31 bits
GPU_WIDTHS = (1 << 10, 1 << 20)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def device_name() -> str:
    return jax.devices()[0].device_kind


def threads() -> int:
    """How many tiles run at once: `JAXMC_THREADS`, or one for each core that this process may use."""
    if setting := os.environ.get("JAXMC_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"JAXMC_THREADS must be a positive whole number, not {setting!r}")
        return int(setting)
    if not on_cpu():
        return 2  # one prepares a tile on the host while the other's runs
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def compiler_options() -> dict[str, Any]:
    """The tuning options that this version of XLA knows."""

    def known(options: dict[str, Any]) -> bool:
        try:
            jax.jit(lambda: 0).lower().compile(options)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    if not on_cpu():
        return {}
    if known(CPU_OPTIONS):
        return dict(CPU_OPTIONS)
    return {name: value for name, value in CPU_OPTIONS.items() if known({name: value})}


@cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=compiler_options())


class Lanes(NamedTuple):
    """The widths of a tile that suit a CPU. Below 64, LLVM unrolls some loops over lanes instead of vectorising."""

    best: int = 64
    least: int = 64


def tile_width(state: Any, chains: int, lanes: Lanes) -> int:
    """How many chains share one array, given one chain's state: a power of two.

    A CPU's tile stays in cache. A GPU takes all the chains, as far as its memory goes.
    """
    sizes = [np.asarray(leaf).nbytes for leaf in jax.tree.leaves(state)]
    if not on_cpu():
        wanted = int(np.clip(2 * chains - 1, *GPU_WIDTHS))
    elif COMPILES_LOOPS:
        fitting = (LOOP_TABLE_BYTES - 1) // max(sizes)
        wanted = min(lanes.best, fitting) if fitting >= lanes.least else 64
    else:
        wanted = 256
    return 1 << (max(1, min(wanted, TILE_BYTES // (16 + sum(sizes)))).bit_length() - 1)
