"""Run many chains in lockstep. A tile is the chains that share one array; a chunk is the steps of one call."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from operator import itemgetter
from types import ModuleType
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.core.seeds import Seed
from jaxmc.lanes.chain import Chain, State, Tiled, TileWidths
from jaxmc.lanes.streams import Streams
from jaxmc.lanes.tables import Table, along_lanes, spread
from jaxmc.runtime import checkpoint, convoy, device, placement, progress, remote
from jaxmc.runtime.device import compiled, compiled_for, device_name, tile_width
from jaxmc.runtime.parallel import Retry, accumulate

T = TypeVar("T")
R = TypeVar("R")
Update = Callable[..., tuple[Any, Streams, Array]]  # gives the new state and streams, and an output with a lane axis

# A chunk is about this much work for one chain, so a CPU's tile returns well within a second.
CHUNK_NANOSECONDS = 1e6
# A GPU does that for so many lanes, unless the steps are so cheap that launching them takes longer.
GPU_LANES, GPU_LAUNCH_NANOSECONDS = 1 << 15, 120
FULL_LANES = 1 << 17  # so many keep a GPU busy; narrower tiles leave room for those of other jobs
TASK_NANOSECONDS = 8e6
NARROWEST_PIECE = 16
# With less work than this for each chain, a call costs more than its steps, so many chains get wide tiles.
BRIEF_NANOSECONDS, MANY_CHAINS, WIDE_TILE = 1e4, 1 << 13, 1 << 9


def _advance(chain: Chain[State], state: State, streams: Streams, steps: Array) -> tuple[State, Streams, Array]:
    state, streams = chain.advance(state, streams, steps)
    return state, streams, streams[0]


def _members(chain: Chain[State], state: State) -> Array:
    return chain.members(state).T


@contextmanager
def _plain_memory_errors() -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
            raise MemoryError from None
        raise


def _joined(tiles: Sequence[T], arrays: ModuleType) -> T:
    return tiles[0] if len(tiles) == 1 else along_lanes(lambda *parts, axis: arrays.concatenate(parts, axis), *tiles)


def _split(whole: T, pieces: int) -> list[T]:
    def piece(number: int, table: Table, axis: int) -> Array:
        width = table.shape[axis] // pieces
        return lax.slice_in_dim(table, number * width, (number + 1) * width, axis=axis)

    return [along_lanes(partial(piece, number), whole) for number in range(pieces)]


def _descendants(tiles: list[T], parents: Table, arrays: ModuleType = jnp) -> list[T]:
    whole = _joined(tiles, arrays)
    return [along_lanes(partial(arrays.take, indices=own, mode="clip"), whole) for own in parents]


@cache
def stacked(function: Update) -> Callable[[list[tuple]], list[tuple]]:
    """Several calls of `function` as one. Each has its own data and steps, and gets what it would alone."""

    def together(calls: list[tuple]) -> list[tuple]:
        results = jax.vmap(function)(*jax.tree.map(lambda *tables: jnp.stack(tables), *calls))
        return [jax.tree.map(itemgetter(seat), results) for seat in range(len(calls))]

    return together


class Program:
    """A chain, or the levels of a sequential Monte Carlo run, on the device, with its start repeated across a tile."""

    def __init__(self, data: Tiled, start: object, chains: int, lanes: TileWidths | None = None) -> None:
        width, cluster = partial(tile_width, start, chains, lanes or data.lanes), remote.current()
        self._place(data, start, cluster.ask(width) if cluster and cluster.device != device_name() else width())

    def __getstate__(self) -> tuple[object, ...]:
        """Pickle the host's copy, for a worker to put on its own device.

        The pytree's structure is sent as a `Packed` function, which the worker caches. Otherwise an oracle's function
        would be a new object in every task, and would be compiled again each time.
        """
        leaves, structure = jax.tree.flatten(self._on_host)
        return remote.Packed(partial(jax.tree.unflatten, structure)), leaves, self.width

    def __setstate__(self, state: tuple[Callable[..., tuple[Tiled, object]], list[np.ndarray], int]) -> None:
        unflatten, leaves, width = state
        self._place(*unflatten(leaves), width=width)

    def _place(self, data: Tiled, start: object, width: int) -> None:
        self._on_host, self.width, self.cpu = (data, start), width, device.on_cpu()
        self.pieces = 1  # in which a tile is run, one after another, to fit the memory
        tile_bytes = width * sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(start))
        self.seats = 1 if self.cpu else min(convoy.SEATS, FULL_LANES // width, device.TILE_BYTES // (tile_bytes + 1))
        self._copies: dict[device.Device, tuple[Any, Any]] = {}
        self._compiling, self._ready = threading.Lock(), set()

    def _on_device(self) -> tuple[Any, Any]:
        if (own := device.current()) not in self._copies:
            with _plain_memory_errors():
                arrays = self._on_host[0], spread(self._on_host[1], self.width)
                self._copies[own] = jax.device_put(arrays, device.pinned())
        return self._copies[own]

    @property
    def data(self) -> Any:
        return self._on_device()[0]

    @property
    def start(self) -> Any:
        """A tile of chains at the start. It is a copy if it may be donated."""
        with _plain_memory_errors():
            return self._on_device()[1] if self.cpu else jax.tree.map(jnp.copy, self._on_device()[1])

    def call(self, function: Callable[..., R], *arguments: object, donated: tuple[int, ...] = ()) -> R:
        """Start function(data, *arguments) on the device. A GPU may overwrite its parameters numbered `donated`."""
        if own := device.pinned():  # the arguments may have been made on another
            arguments = jax.device_put(arguments, own)
        # Without the lock, every thread would trace and compile the same function.
        with _plain_memory_errors(), nullcontext() if function in self._ready else self._compiling:
            result = compiled_for(self.cpu, function, donated)(self.data, *arguments)
        self._ready.add(function)
        progress.advance(0)  # stop here if time is up, since a Python oracle then gives dummy answers
        return result

    def update(self, function: Update, state: T, streams: Streams, *arguments: object) -> tuple[T, Streams, Array]:
        """Run function(data, state, streams, *arguments) on a tile, and wait for the new state, streams and output.

        If jobs run side by side and the tile is narrow for a GPU, the call may be made together with theirs.
        """
        if self.seats < 2 or (gathered := convoy.current()) is None:
            return self._alone(function, state, streams, *arguments)
        leaves, structure = jax.tree.flatten(request := (self.data, state, streams, *arguments))
        queue = gathered.queue((function, device.current(), structure, *map(jax.typeof, leaves)), self.seats)
        return queue.ride(request, lambda own: self._alone(function, *own[1:]), partial(self._together, function))

    def _together(self, function: Update, calls: list[tuple]) -> list[tuple]:
        """Empty seats repeat the first call, so that one compiled program serves any number."""
        filled = calls + calls[:1] * (self.seats - len(calls))
        with _plain_memory_errors():
            if own := device.pinned():
                filled = jax.device_put(filled, own)
            results = compiled_for(False, stacked(function))(filled)
            results[0][2].block_until_ready()
        return results[: len(calls)]

    def _alone(self, function: Update, state: T, streams: Streams, *arguments: object) -> tuple[T, Streams, Array]:
        """If memory runs out, later tiles run in twice as many pieces, and the task is begun again."""
        pieces, results = self.pieces, []
        try:
            with _plain_memory_errors():
                for piece in _split((state, streams), pieces) if pieces > 1 else [(state, streams)]:
                    results.append(self.call(function, *piece, *arguments, donated=(1, 2)))
                    results[-1][2].block_until_ready()  # Ctrl-C can end this wait, and a thread has one tile at a time
                return _joined(results, jnp)
        except MemoryError:
            if self.width // pieces <= NARROWEST_PIECE:
                raise
            self.pieces = 2 * pieces
            raise Retry from None

    def chunk(self, nanoseconds: float) -> int:
        """How many steps one call should take, if a step of one chain takes so many `nanoseconds` on a core."""
        if not self.cpu:
            nanoseconds = max(GPU_LAUNCH_NANOSECONDS, nanoseconds * self.width / GPU_LANES)
        return max(1, int(CHUNK_NANOSECONDS / nanoseconds))

    def blocks(self, chains: range, unit: int = 1) -> list[range]:
        """Split the chains into tasks of whole tiles and whole units, both powers of two."""
        length = max(self.width, unit)
        return [chains[first : first + length] for first in range(0, len(chains), length)]


def task_chains(nanoseconds: float) -> int:
    """Return how many chains are enough work to be worth a task, given the nanoseconds that one chain takes."""
    return 1 << min(12, int(TASK_NANOSECONDS / (nanoseconds + 1)).bit_length())


class ChainBatch:
    """The chains with the indices `span`. Each one's randomness depends on the seed and its index alone."""

    def __init__(self, program: Program, seed: Seed, span: range) -> None:
        self.program, self.span = program, span
        firsts = span[:: program.width]
        self.states = [program.start for _ in firsts]
        words = seed.words(span.start, program.width * len(firsts)).reshape(4, len(firsts), program.width)
        self.streams: list[Any] = [tuple(words[:, tile]) for tile in range(len(firsts))]

    @property
    def arrays(self) -> list[np.ndarray]:
        return jax.tree.leaves((self.states, self.streams))

    def restore(self, arrays: list[np.ndarray]) -> None:
        self.states, self.streams = jax.tree.structure((self.states, self.streams)).unflatten(arrays)

    def update(self, function: Update, *arguments: object) -> list[Array]:
        """Update each tile by function(data, state, streams, *arguments), and leave their outputs on the device."""
        outputs = []
        for tile, carry in enumerate(zip(self.states, self.streams, strict=True)):
            self.states[tile], self.streams[tile], output = self.program.update(function, *carry, *arguments)
            outputs.append(output)
        return outputs

    def apply(self, function: Update, *arguments: object) -> np.ndarray:
        """`update`, with the outputs joined on the host."""
        return np.concatenate(self.update(function, *arguments), axis=-1)[..., : len(self.span)]

    def advance(self, steps: int, reported: bool = True) -> None:
        chunk = self.program.chunk(self.program.data.cost)

        def run(done: int) -> None:
            now = min(chunk, steps - done)
            self.update(_advance, np.int32(now))
            progress.advance(now * len(self.span) if reported else 0)

        checkpoint.repeat("steps", run, range(0, steps, chunk), self)

    def members(self, elements: int) -> np.ndarray:
        """Return the chains' present sets, as booleans of shape [chains, elements]."""
        tiles = [np.asarray(self.program.call(_members, state))[:, :elements] for state in self.states]
        return np.concatenate(tiles)[: len(self.span)]

    def resample(self, parents: Table) -> None:
        """Give chain i the state of chain parents[i]. It keeps its own random stream."""
        width, cpu = self.program.width, self.program.cpu
        parents = (np if cpu else jnp).pad(parents, (0, -len(parents) % width)).reshape(-1, width)
        with _plain_memory_errors():
            self.states = (partial(_descendants, arrays=np) if cpu else compiled(_descendants))(self.states, parents)


class ChainPool:
    """A `ChainBatch` for each of `spans`. If they are `lasting`, they keep their states from one `run` to the next."""

    def __init__(self, program: Program, seed: Seed, spans: list[range], lasting: bool = False) -> None:
        self.program, self.seed, self.spans = program, seed, spans
        self.filled = 0  # the rows that the latest `run` is known to have filled
        self.kept = {span: list(map(np.array, ChainBatch(program, seed, span).arrays)) for span in spans if lasting}

    def run(self, task: Callable[[ChainBatch], np.ndarray], out: np.ndarray, steps: int, cost: float) -> None:
        """Fill the rows of `out`, one for each chain, from a pure `task` that makes `steps` of `cost` nanoseconds."""

        def run(span: range) -> tuple[np.ndarray, list[np.ndarray]]:
            batch = ChainBatch(self.program, self.seed, span)
            if self.kept:
                batch.restore(self.kept[span])
            return task(batch), list(map(np.array, batch.arrays if self.kept else []))

        def record(span: range, found: tuple[np.ndarray, list[np.ndarray]]) -> None:
            out[span.start : span.stop], self.filled = found[0], span.stop
            for kept, array in zip(self.kept.get(span, []), found[1], strict=True):
                kept[...] = array

        self.filled = 0
        states = [array for arrays in self.kept.values() for array in arrays]
        accumulate("batches", run, self.spans, record, out, *states, work=lambda span: len(span) * steps, cost=cost)


def run_chains(chain: Chain, start: object, seed: Seed, steps: int, out: np.ndarray) -> None:
    """Fill each row of `out` with the members of an independent chain after `steps` steps."""
    chains, elements = out.shape
    placement.expect(chains * steps * chain.cost)
    brief = steps * chain.cost < BRIEF_NANOSECONDS and chains >= MANY_CHAINS
    program = Program(chain, start, chains, chain.lanes._replace(best=WIDE_TILE, one_register=False) if brief else None)

    def run(batch: ChainBatch) -> np.ndarray:
        batch.advance(steps)
        return batch.members(elements)

    spans = program.blocks(range(chains), task_chains(steps * chain.cost + elements))
    pool = ChainPool(program, seed, spans)
    try:
        with progress.stage("sampling", chains * steps):
            pool.run(run, out, steps, chain.cost)
    except progress.Stopped:
        raise progress.Shortfall(out, pool.filled, steps=steps) from None
