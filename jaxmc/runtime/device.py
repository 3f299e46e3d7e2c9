"""What the chains run on: compiler options, tile widths and threads."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, TypeVar

import jax
import numpy as np

from jaxmc.lanes.chain import TileWidths
from jaxmc.lanes.lowering import for_cpu
from jaxmc.lanes.tables import LARGE_BYTES
from jaxmc.runtime import checkpoint, placement, process
from jaxmc.runtime.context import setting
from jaxmc.runtime.threads import cores

R = TypeVar("R")
Device = Any  # `jax.Device`, which type checkers do not take for a class

# Two of XLA's passes are turned off.
# The first would remove the barriers of `lanes.once`. The second would split single operations among threads,
# at several times the cost, when each core already has a tile of its own. XLA accepts any name here in silence, so
# a test looks for the effect of each in the compiled code.
CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
}
COMPILES_LOOPS = jax.__version_info__ >= (0, 12)  # older versions dispatch each operation, so they need wide tiles
CACHE_BYTES = 1 << 22  # a tile that is read in random order should fit in this much cache
TILE_BYTES = 1 << 29  # the largest tile: a step needs a few times this, and flat indices must fit 31 bits
GPU_WIDTHS = (1 << 10, 1 << 20)

_lock, _tasks = threading.Lock(), Counter[Device]()
_chosen: ContextVar[Device | None] = ContextVar("device", default=None)


def has_gpu() -> bool:
    return jax.default_backend() != "cpu"


def on_cpu() -> bool:
    """Whether the present job runs on the CPU. `JAX_PLATFORMS` can put the CPU out of a small job's reach."""
    placement.claim()
    return not has_gpu() or (placement.is_small() and "cpu" in (jax.config.jax_platforms or "cpu"))


def devices() -> list[Device]:
    return jax.local_devices(backend="cpu" if on_cpu() else None)


def device_name() -> str:
    return devices()[0].device_kind


@contextmanager
def least_busy() -> Iterator[None]:
    """Give the work inside, in this thread, the device that has the fewest such blocks under way."""
    with _lock:
        chosen = min(devices(), key=lambda device: _tasks[device])
        _tasks[chosen] += 1
    try:
        with setting(_chosen, chosen):
            yield
    finally:
        with _lock:
            _tasks[chosen] -= 1


def current() -> Device:
    return _chosen.get() or devices()[0]


def pinned() -> Device | None:
    """The device to commit arrays to, or None if JAX would use it anyway.

    JAX compiles a function anew for each pattern of committed and uncommitted arguments.
    """
    return None if jax.local_devices() == [current()] else current()


@cache
def has_wide_vectors() -> bool:
    """Whether this machine's CPU has AVX-512, whose registers hold a byte for each of 64 lanes."""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    return not {"AVX512_SKX", "X86_V4"}.isdisjoint(found)  # its names in older and newer NumPy


def threads() -> int:
    """How many tiles run at once: `JAXMC_THREADS`, or one for each core that this process may use."""
    if os.environ.get("JAXMC_THREADS") or on_cpu():
        return cores()
    return 2 * len(devices())  # one thread prepares a tile on the host while the other's tile runs


@cache
def compiler_options(cpu: bool) -> dict[str, int | str]:
    """The tuning options that this version of XLA knows, for a CPU or for a GPU."""

    def known(options: dict[str, int | str]) -> bool:
        try:
            with jax.default_device("cpu"):
                jax.jit(lambda: 0).lower().compile(options)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    if not cpu:
        return {}
    if known(CPU_OPTIONS):
        return dict(CPU_OPTIONS)
    return {name: value for name, value in CPU_OPTIONS.items() if known({name: value})}


@contextmanager
def standard_promotion() -> Iterator[None]:
    """Trace with JAX's default rules for mixing ranks and types, which the kernels assume, whatever the user has set.

    It holds for this thread alone, and also serves as a decorator.
    """
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def compiled(function: Callable[..., R], donated: tuple[int, ...] = ()) -> Callable[..., R]:
    """`function` under `jit`, for the present job's kind of device. All of jaxmc's own programs are made here.

    A GPU may reuse the memory of the arguments numbered `donated`, and the caller must not read them again.
    """
    return compiled_for(on_cpu(), function, donated)


@cache
def compiled_for(cpu: bool, function: Callable[..., R], donated: tuple[int, ...] = ()) -> Callable[..., R]:
    @wraps(function)
    def traced(*arguments: object) -> R:
        process.count_program()  # JAX runs this body once for each program that it compiles
        with standard_promotion(), for_cpu(cpu):
            return function(*arguments)

    return jax.jit(traced, donate_argnums=() if cpu else donated, compiler_options=compiler_options(cpu))


def tile_width(state: object, chains: int, lanes: TileWidths) -> int:
    """How many chains share one array, given one chain's state: a power of two.

    A GPU takes all the chains, as far as its memory goes. A CPU's tile is narrowed until only one table is large,
    for the reason given at `lanes.after`. Failing that it has 64 lanes, since outside a compiled loop LLVM
    vectorises no fewer.
    """
    *smaller, largest = sorted(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(state))
    if lanes.one_register and checkpoint.remembered("vectors", has_wide_vectors()):
        lanes = TileWidths()
    if lanes.calls_python:
        wanted = min(2 * chains - 1, lanes.best)
    elif not on_cpu():
        wanted = int(np.clip(2 * chains - 1, *GPU_WIDTHS))
    elif COMPILES_LOOPS:
        fitting = int((LARGE_BYTES - 1) / max(1, lanes.tables * max([1, *smaller])))
        wanted = min(lanes.best, fitting, max(lanes.least, CACHE_BYTES // largest)) if fitting >= lanes.least else 64
    else:
        wanted = 256
    return 1 << (max(1, min(wanted, TILE_BYTES // (16 + sum(smaller) + largest))).bit_length() - 1)
