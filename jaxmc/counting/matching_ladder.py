"""Ladders for matchings: by size, and by tempering where the weights are far from even."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.chains.matching import LOG_ACTIVITY_LIMIT, MatchingChain
from jaxmc.counting.ladder import Course, Ladder, Move
from jaxmc.engine import masks
from jaxmc.engine.device import Lanes
from jaxmc.engine.edges import Edges
from jaxmc.engine.lanes import cell, index_type, once, pad, padded, pytree, store, take
from jaxmc.engine.streams import Streams, below, uniform
from jaxmc.errors import InputError
from jaxmc.models import Matchings

EVEN_SPAN = math.log(100)  # weights within this factor need no tempering
STRIDE = 0.3  # a bound on the standard deviation of a tempering rung's log gain
FIRST_TOTAL = 1e-3  # of the activities on the lowest rung, where Z is 1 + this to within 5e-7


def _members(graph: Edges, cover: Array) -> Array:
    numbers = np.arange(len(graph.tails), dtype=cover.dtype)
    return masks.pack(lambda tail, edge: take(cover, tail) == edge[:, None], graph.tails, numbers)


class Dimers(NamedTuple):
    cover: Any  # by vertex: its edge, or the padded number of edges plus its place among the free
    free: Any  # the free vertices first
    holes: Any  # how many they are


@pytree
class SizeLadder(Ladder):
    """Each rung adds a free edge, or raises the power of the weights. The last row of each table takes idle writes."""

    graph: Edges
    vertices: Any
    first_arc: Any  # by vertex
    degree: Any
    arc_edge: Any
    log_weights: Any  # None without weights
    powers: Any  # by rung, and one more

    @property
    def lanes(self) -> Lanes:
        return Lanes(256, least=8)

    def _other_end(self, edge: Array, end: Array) -> Array:
        return once(take(self.graph.tails ^ self.graph.heads, edge) ^ end)

    def mover(self, rung: Array) -> Move:
        edges, idle = len(self.graph.tails), len(self.degree) - 1
        weights = None if self.log_weights is None else once(jnp.exp(self.powers[rung] * self.log_weights))
        share = once(1 / self.degree.astype(jnp.float32))

        def move(state: Dimers, streams: Streams) -> tuple[Dimers, Streams, Array]:
            """A free vertex u takes an edge to y. If y is matched, its edge goes; if not, that of a random vertex."""
            cover, free = state.cover.ravel(), state.free.ravel()
            streams, place = below(streams, state.holes)
            u = _read(free, place)
            streams, offset = below(streams, once(take(self.degree, u)))
            edge = once(take(self.arc_edge, take(self.first_arc, u) + offset))
            y = self._other_end(edge, u)
            at_y = _read(cover, y)
            streams, random_vertex = below(streams, self.vertices)
            slides = at_y < edges
            near = once(jnp.where(slides, y, random_vertex))
            old = _read(cover, near)
            far = self._other_end(jnp.minimum(old, edges - 1), near)
            shares = once([take(share, jnp.minimum(vertex, idle)) for vertex in (u, y, near, far)])
            forth = jnp.where(slides, shares[0], shares[0] + shares[1])
            back = jnp.where(slides, shares[3], shares[2] + shares[3])
            if weights is not None:
                forth, back = forth * once(take(weights, jnp.minimum(old, edges - 1))), back * once(take(weights, edge))
            streams, chance = uniform(streams)
            moved = once((chance * forth <= back) & (old < edges) & (state.holes > 0))
            swapped = moved & ~slides
            cover = _write(
                cover, idle, (moved, u, edge), (moved, y, edge), (moved, far, edges + place), (swapped, near, at_y)
            )
            free = _write(free, idle, (moved, place, far), (swapped, at_y - edges, near))
            moved_state = Dimers(cover.reshape(state.cover.shape), free.reshape(state.free.shape), state.holes)
            return moved_state, streams, jnp.zeros_like(chance)

        return move

    def climb(self, state: Dimers, streams: Streams, rung: Array) -> tuple[Dimers, Streams, Array]:
        edges, idle = len(self.graph.tails), len(self.degree) - 1
        is_free = (state.cover >= edges) & (jnp.arange(idle + 1, dtype=jnp.uint32) < self.vertices)[:, None]
        streams, (edge, on_offer) = masks.choose(self.graph.where(jnp.bitwise_and, is_free), None, streams)
        rise = self.powers[rung + 1] - self.powers[rung]
        grows = once((on_offer > 0) & (rise == 0))
        cover, free, holes = state.cover.ravel(), state.free.ravel(), state.holes
        for side in self.graph:  # the last free vertex takes the place of each end in turn
            end, holes = once((take(side, edge).astype(jnp.uint32), holes - grows))
            code, last = _read(cover, end), _read(free, holes)
            cover = _write(cover, idle, (grows, last, code), (grows, end, edge))
            free = _write(free, idle, (grows, code - edges, last))
        state = Dimers(cover.reshape(state.cover.shape), free.reshape(state.free.shape), holes)
        if self.log_weights is None:
            return state, streams, on_offer
        # The way back drops an edge with odds 1/weight, so a heavy edge cannot hide from the way up.
        terms = jnp.where(rise == 0, jnp.exp(-self.powers[rung] * self.log_weights), rise * self.log_weights)
        sums = masks.weight_of(_members(self.graph, state.cover), once(terms)[:, None])
        return state, streams, jnp.where(rise == 0, jnp.where(grows, on_offer / sums, 0), sums)


def _read(cells: Array, row: Array) -> Array:
    return once(take(cells, cell(row)).astype(jnp.uint32))


def _write(cells: Array, idle: int, *writes: tuple[Array, Array, Array]) -> Array:
    """Each write is (where, row, value)."""
    ready = once([(cell(jnp.where(active, row, idle)), value.astype(cells.dtype)) for active, row, value in writes])
    for index, value in ready:
        cells = store(cells, index, value)
    return cells


@pytree
class ActivityLadder(Ladder):
    """The reference chain at log activities min(ℓ, 0) + shift + power · max(ℓ, 0)."""

    chain: MatchingChain
    log_activity: Any  # ℓ
    shifts: Any  # by rung, and one more
    powers: Any

    def mover(self, rung: Array) -> Move:
        logs = (
            jnp.minimum(self.log_activity, 0)
            + self.shifts[rung]
            + self.powers[rung] * jnp.maximum(self.log_activity, 0)
        )
        chain = replace(self.chain, activity=once(jnp.exp(jnp.maximum(logs, -LOG_ACTIVITY_LIMIT)).at[-1].set(1)))

        def move(cover: Array, streams: Streams) -> tuple[Array, Streams, Array]:
            streams, edge, chance = chain.proposal(streams)
            cells = chain.attempt(cover.ravel(), *once((edge, chance)), True, True)
            return cells.reshape(cover.shape), streams, jnp.zeros(edge.shape, jnp.float32)

        return move

    def climb(self, state: Array, streams: Streams, rung: Array) -> tuple[Array, Streams, Array]:
        shift, rise = (values[rung + 1] - values[rung] for values in (self.shifts, self.powers))
        terms = once(shift + rise * jnp.maximum(self.log_activity, 0))
        return state, streams, masks.weight_of(_members(self.chain.graph, state), terms[:, None])


def is_even(part: Matchings) -> bool:
    return bool(np.ptp(part.log_weights) <= EVEN_SPAN)


def _within_range(logs: np.ndarray) -> np.ndarray:
    if np.abs(logs).max() > LOG_ACTIVITY_LIMIT:
        raise InputError(f"the weights go past the chains' limit of 10^{LOG_ACTIVITY_LIMIT / math.log(10):.0f}")
    return logs


def _powers(logs: np.ndarray, size: int) -> list[float]:
    """From 0 to 1. The energy's spread is at most that of the heaviest edges, and falls as 1/power."""
    spread, powers = math.sqrt(np.sort(logs**2)[-size:].sum()), [0.0]
    while powers[-1] < 1 and spread > 0:
        powers.append(min(1.0, powers[-1] + STRIDE * max(1 / spread, powers[-1] / math.sqrt(size))))
    return powers


def _balanced(ends: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, float]:
    """Scale the vertices towards equal total weight. Every perfect matching changes by the one factor returned."""
    vertices, scales = int(ends.max()) + 1, np.zeros(int(ends.max()) + 1)
    for _ in range(200):
        totals = np.full(vertices, -np.inf)
        np.logaddexp.at(totals, ends, (logs + scales[ends].sum(axis=1))[:, None])
        scales -= totals / 2
    return logs + scales[ends].sum(axis=1), -float(scales.sum())


def _table(values: Any) -> np.ndarray:
    """By rung, with room for the step past the last."""
    return pad(values, max(256, 1 << (len(values) + 1).bit_length()), np.float32, values[-1])


def size_course(part: Matchings, size: int, lower_sizes: bool) -> Course:
    """The ladder up to `size`. With uneven weights, `lower_sizes` cannot be had from it."""
    ends, logs, log_start = part.ends, part.log_weights, 0.0
    vertices, weighted = int(ends.max()) + 1, bool(np.ptp(logs) > 0)
    perfect = 2 * size == vertices
    if balance := weighted and perfect and not lower_sizes:
        logs, log_start = _balanced(ends, logs)
    centre = float(logs.max() + logs.min()) / 2
    logs = _within_range(logs - centre)
    if np.ptp(logs) <= EVEN_SPAN:
        powers = [1.0] * (size + 1)
    else:  # a perfect matching has no moves, so temper one edge short of it
        powers = [0.0] * (size - perfect) + _powers(logs, size) + [1.0] * perfect
    grows = np.diff(np.float32(powers)) == 0
    sizes = np.cumsum(grows)
    rows = padded(vertices + 1)
    graph, order = Edges.build(ends, rows - 1), np.argsort(ends.ravel(), kind="stable")
    degree = np.bincount(ends.ravel())
    ladder = SizeLadder(
        graph,
        np.uint32(vertices),
        pad(np.cumsum(degree) - degree, rows, np.uint32),
        pad(degree, rows, np.uint32, 1),
        pad(order // 2, 2 * len(graph.tails), np.uint32),
        pad(logs, len(graph.tails), np.float32) if weighted else None,
        _table(powers),
    )
    cover = (len(graph.tails) + np.arange(rows)).astype(index_type(len(graph.tails) + rows))
    return Course(
        ladder,
        Dimers(cover, pad(np.arange(vertices), rows, index_type(rows)), np.uint32(vertices)),
        log_start=log_start,
        log_offsets=np.where(grows, centre - (0 if weighted else np.log(np.maximum(sizes, 1))), 0),
        in_logs=~grows,
        relaxation=np.append(0, np.where(grows, 1, 4) * np.minimum(4 * sizes, vertices)).astype(float),
        move_cost=18,
        rung_cost=80 + len(ends) * (0.5 if weighted else 0.1),
        labels=[
            {"size": k} | ({} if grows.all() else {"power": p}) for k, p in zip(sizes.tolist(), powers[1:], strict=True)
        ],
        by_size=bool(grows.all()) and not balance,
        least_moves=None if grows.all() else np.where(grows, 0, size),
    )


def activity_course(part: Matchings, log_fugacity: float) -> Course:
    """The ladder from a vanishing fugacity to the total over all sizes."""
    logs, most = part.log_weights + log_fugacity, (int(part.ends.max()) + 1) // 2
    _within_range(np.maximum(logs, 0))
    log_sum = float(np.logaddexp.reduce(np.minimum(logs, 0)))
    shifts = [min(math.log(FIRST_TOTAL) - log_sum, -1)]
    while shifts[-1] < 0:
        spread = math.sqrt(min(most, math.exp(max(log_sum + shifts[-1], -20))))
        shifts.append(min(0.0, shifts[-1] + min(1.0, STRIDE / spread)))
    powers = [0.0] * (len(shifts) - 1) + _powers(np.maximum(logs, 0), most)
    shifts += [0.0] * (len(powers) - len(shifts))
    chain = MatchingChain.build(part.ends, part.usable, logs)
    rungs = len(powers) - 1
    # An edge that outstays a rise in activity multiplies its chain's weight, and is too rare for a pilot to see.
    # So edges must leave faster than the activity rises. The first moves bring the empty matching to equilibrium.
    sweeps = np.append(8, np.maximum(4 * np.diff(shifts)[1:], 0.5))
    return Course(
        ActivityLadder(chain, pad(logs, chain.free + 1, np.float32), _table(shifts), _table(powers)),
        chain.state_at([]),
        log_start=math.log1p(math.exp(log_sum + shifts[0])),
        log_offsets=np.zeros(rungs),
        in_logs=np.ones(rungs, bool),
        relaxation=np.full(rungs + 1, 4.0 * part.items),
        move_cost=7,
        rung_cost=50 + 0.4 * part.items,
        labels=[{"log_scale": shift, "power": power} for shift, power in zip(shifts[1:], powers[1:], strict=True)],
        by_size=False,
        least_moves=sweeps * part.items,
    )
