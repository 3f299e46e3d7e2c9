"""The annealing path of a matroid: from the empty set, one element at a time.

Write X(J) for the total weight of the elements that extend J, and W_k for the total weight of size k. From below,
W_{k+1}/W_k is the mean of X(J)/(k + 1) at size k. From above, W_k/W_{k+1} is the mean of D(I) = Σ 1/X(I − e) over
the elements e of I, at size k + 1. A mean of a positive statistic errs low when rare sets carry it, so the first
ratio is a safe lower bound and the second a safe upper bound.

With weights, a new element f is drawn with odds w/(w + c), and the increment is divided by the sum of c/(w + c) over
the new set, where c is the weight of the next element of a heaviest basis. By the exchange property both sums
are at least ½, so uneven weights alone cannot make a rare set carry the ratio.

Many elements in one flat still can. At such a level the increment is 1/D(I), the importance weight of the new set over
all the ways to reach it. That has the least variance possible, and costs about as much as k moves,
or as three where the kernel can drop every member at once.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flint import fmpq
from jax import Array, lax

from jaxmc.chains.annealer import Annealer, AnnealingPath, Move
from jaxmc.chains.matroid import MatroidChain, Subset
from jaxmc.core import checks
from jaxmc.core.seeds import Seed
from jaxmc.core.theorems import Ratio, Telescope, range_variance
from jaxmc.lanes import masks
from jaxmc.lanes.chain import Chain, TileWidths
from jaxmc.lanes.streams import Streams, below
from jaxmc.lanes.tables import Table, index_type, once, pad, padded, pick, put, pytree
from jaxmc.methods.certified import sample_mean
from jaxmc.methods.smc.annealing import read_levels
from jaxmc.models.matroid.chains import device_weights, matroid_chain
from jaxmc.models.matroid.model import IndependentSets, MatroidModel
from jaxmc.runtime.batches import ChainBatch, Program

MOVES_A_SUM = 3  # the cost of D(I), where a kernel finds it at once
SLOW_MOVE = 100  # nanoseconds; from here on a tile that fits the cache matters more than the number of calls


class State(NamedTuple):
    """A set whose members stand in a uniformly random order. The moves replace each of them in turn."""

    subset: Subset
    order: Table  # [slots, lanes]: the members' slots, and then anything
    turn: Table  # [lanes]: the place in that order of the next member to be replaced


@pytree
class MatroidAnnealer(Annealer[State], Chain[State]):
    """As a chain, it is basis exchange at the present size."""

    chain: MatroidChain
    thresholds: Table | None  # the c of the module's docstring (no tableau threshold), by level; None without weights
    harmonic: Table | None = None  # by level: whether its increment is 1/D; None if no level's is

    @property
    def cost(self) -> float:
        return self.chain.cost

    @property
    def lanes(self) -> TileWidths:
        return TileWidths(64, tables=1) if self.cost > SLOW_MOVE else super().lanes

    @property
    def sums_at_once(self) -> bool:
        """Whether D(I) costs only a few moves."""
        return self.chain.weights is None and self.chain.kernel.drops_all_at_once

    def step(self, state: State, streams: Streams) -> tuple[State, Streams]:
        streams, place = below(streams, masks.size(self.chain.held(state.subset)))
        return self._replace(state, place, streams)[:2]

    def members(self, state: State) -> Array:
        return self.chain.members(state.subset)

    def _replace(self, state: State, place: Array, streams: Streams) -> tuple[State, Streams, Array]:
        """Exchange the member at `place`. The third result is 1/X of the set without it."""
        slot = pick(state.order, place).astype(jnp.uint32)
        subset, filled, on_offer, streams = self.chain.replace(state.subset, slot, streams)
        return State(subset, put(state.order, place, filled), place + 1), streams, 1 / on_offer

    def mutation(self, level: Array) -> Move[State]:
        def move(state: State, streams: Streams) -> tuple[State, Streams, Array]:
            return self._replace(state, once(jnp.where(state.turn < level.astype(jnp.uint32), state.turn, 0)), streams)

        return move

    def _inverse_sum(self, state: State, streams: Streams, elements: Array) -> tuple[Streams, Array]:
        """D(I) for sets of so many `elements`, or 0 at no cost if that number is 0."""
        zeros = jnp.zeros(streams[0].shape, jnp.float32)

        def at_once() -> Array:
            inverses = 1 / self.chain.kernel.extenders_without(*state.subset).astype(jnp.float32)
            return masks.weight_of(self.chain.held(state.subset), once(inverses))

        def add(place: Array, carry: tuple[Streams, Array]) -> tuple[Streams, Array]:
            _, streams, inverse = self._replace(state, jnp.full(state.turn.shape, place, jnp.uint32), carry[0])
            return streams, carry[1] + inverse

        if self.sums_at_once:
            return streams, lax.cond(elements > 0, at_once, lambda: zeros)
        return lax.fori_loop(jnp.int32(0), elements, add, (streams, zeros))

    def _lightness(self, subset: Subset, weights: Table, threshold: Table) -> Array:
        """c/(w + c), by slot."""
        return once(self.chain.kernel.by_slot(subset.basis, once(threshold / (weights + threshold))))

    def ratio_from_above(self, state: State, streams: Streams, level: Array, mean: Array) -> tuple[Streams, Array]:
        subset, previous, estimate = state.subset, jnp.maximum(level - 1, 0), level * mean
        if self.thresholds is not None and (weights := self.chain.weights) is not None:
            # The lightest elements carry D, and a move seldom drops one. So reverse `propagate`, and invert its weight.
            threshold, active = self.thresholds[previous], jnp.ones(mean.shape, bool)
            lightness = self._lightness(subset, weights, threshold)
            streams, (slot, total) = masks.choose(self.chain.held(subset), lightness, streams)
            basis, streams = self.chain.kernel.drop(subset.basis, slot, active, streams)
            smaller = Subset(basis, subset.spare | masks.single(len(subset.spare), slot))
            streams, (_, offered) = self.chain.offer(smaller, once(weights / (weights + threshold)), streams)
            estimate = total / (threshold * offered)
        if self.harmonic is not None:
            streams, whole = self._inverse_sum(state, streams, jnp.where(self.harmonic[previous], level, 0))
            estimate = jnp.where(self.harmonic[previous], whole, estimate)
        return streams, estimate

    def propagate(self, state: State, streams: Streams, level: Array) -> tuple[State, Streams, Array]:
        weights = odds = self.chain.weights
        if self.thresholds is not None and weights is not None:
            odds = weights / (weights + self.thresholds[level])
            odds = once(odds if self.harmonic is None else jnp.where(self.harmonic[level], weights, odds))
        streams, (position, increment) = self.chain.offer(state.subset, odds, streams)
        subset, slot = state.subset.added(self.chain.kernel, position, increment > 0)
        # The way back may drop any member, so the order must not tell which came last.
        streams, place = below(streams, level + 1)
        order = put(state.order, jnp.full_like(place, level), pick(state.order, place))
        state = State(subset, put(order, place, jnp.where(increment > 0, slot, 0)), state.turn)
        if self.thresholds is not None and weights is not None:
            lightness = self._lightness(subset, weights, self.thresholds[level])
            increment /= masks.weight_of(self.chain.held(subset), lightness)
        if self.harmonic is not None:
            streams, whole = self._inverse_sum(state, streams, jnp.where(self.harmonic[level], level + 1, 0))
            unit = level + 1 if self.thresholds is None else 1 / self.thresholds[level]  # undoes the path's offset
            increment = jnp.where(self.harmonic[level], unit / whole, increment)
        return state, streams, increment


def matroid_path(part: MatroidModel, top: int, seed: Seed, start_size: int = 0) -> AnnealingPath:
    """The path up to size `top`. Its particles start at a heaviest set of `start_size` elements."""
    weights, log_scale = device_weights(part.log_weights)
    chain, start, notes = matroid_chain(part.item_matroid, weights, part.heavy_set[:start_size], seed)
    sizes, slots = np.arange(1, top + 1), 8 * len(start.spare)
    held = np.flatnonzero(np.unpackbits(np.asarray(chain.slots[:, 0] & ~start.spare), bitorder="little"))
    if weights is None:
        thresholds, offsets = None, log_scale - np.log(sizes)
    else:
        thresholds = pad(weights[part.heavy_set], padded(part.largest + 1), np.float32, 1)
        offsets = log_scale + np.log(thresholds[:top].astype(float))
    plain = AnnealingPath(
        MatroidAnnealer(chain, thresholds),
        State(start, pad(held, slots + 1, index_type(slots)), np.zeros((), np.uint32)),
        log_start=0.0,
        log_offsets=offsets,
        in_logs=np.zeros(top, bool),
        relaxation=np.arange(top + 1.0),
        move_cost=chain.cost,
        level_costs=np.full(top + 1, chain.cost * (1 if weights is None else 5) + 30),
        labels=[{"size": size} for size in sizes.tolist()],
        by_size=True,
        log_down_offset=-log_scale,
        notes=notes,
    )

    def safer(marked: np.ndarray) -> AnnealingPath:
        harmonic = pad(marked, padded(part.largest + 1), bool)
        annealer = MatroidAnnealer(chain, thresholds, harmonic)
        moves = MOVES_A_SUM if annealer.sums_at_once else np.arange(1, top + 2)
        costs = plain.level_costs + 2 * chain.cost * harmonic[: top + 1] * moves
        return replace(plain, annealer=annealer, level_costs=costs, safer=safer)

    return replace(plain, safer=safer)


def dual_path(part: MatroidModel, seed: Seed) -> AnnealingPath:
    """A path to the total of the bases through their complements, whose elements have the reciprocal weights."""
    dual = IndependentSets(part.item_matroid.dual(), weights=part.weights and [1 / weight for weight in part.weights])

    def rescaled(path: AnnealingPath) -> AnnealingPath:
        labels, safer = [{"left_out": label["size"]} for label in path.labels], path.safer
        assert safer is not None
        log_start = float(part.log_weights.sum())
        return replace(path, log_start=log_start, labels=labels, safer=lambda marked: rescaled(safer(marked)))

    return rescaled(matroid_path(dual, dual.largest, seed.child("dual")))


def matroid_telescope(part: MatroidModel, top: int, seed: Seed) -> Telescope:
    """The same ratios, each from independent samples of its own size."""
    step_cost = (lowest := matroid_path(part, top, seed)).move_cost

    def log_mean(level: int, chains: int, steps: int, own: Seed) -> float:
        path = matroid_path(part, top, seed, level)

        def read(batch: ChainBatch) -> np.ndarray:
            return read_levels(batch, level, np.zeros(1, int))[0][0]

        program = Program(path.annealer, path.start, chains)
        return math.log(sample_mean(program, read, chains, steps, own)) + path.log_offsets[level]

    weights = np.exp(part.log_weights - part.log_weights.mean())
    heavy, levels = weights[part.heavy_set], []
    for level in range(1, top):
        threshold = heavy[level]
        births, deaths = np.sort(weights / (weights + threshold)), np.sort(threshold / (weights + threshold))[::-1]
        low = (heavy / (heavy + threshold))[level:].sum() / deaths[: level + 1].sum()
        high = births[level:].sum() / (threshold / (heavy + threshold))[: level + 1].sum()
        sized = part.varied(state_size=level)
        decay = sized.theorems(sized.surprise(part.heavy_set[:level]))[0]
        levels.append(Ratio({"size": level + 1}, range_variance(low, high), decay, step_cost, partial(log_mean, level)))
    return Telescope(checks.log(sum(part.every_weight, fmpq(0))), levels, True, lowest.notes)
