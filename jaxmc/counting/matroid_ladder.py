"""The level ladder of a matroid: from the empty set, one element at a time.

With weights, a new element f is drawn with odds w/(w + c), and the gain is divided by the sum of c/(w + c) over
the new set, where c is the weight of the next element of a heaviest basis. By the exchange property both sums
are at least ½, so no set that is too rare to be seen can carry the ratio, however uneven the weights.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.chains.matroid import MatroidChain, Subset
from jaxmc.chains.reference import device_weights, matroid_chain
from jaxmc.counting.ladder import Course, Ladder, Move
from jaxmc.engine import masks
from jaxmc.engine.ensemble import Chain
from jaxmc.engine.lanes import once, pad, padded, pytree
from jaxmc.engine.streams import Seed, Streams
from jaxmc.models import MatroidModel

State = tuple[Subset, Array]  # the set, and the mask of its slots that the present sweep has yet to visit


@pytree
class MatroidLadder(Ladder, Chain):
    """As a chain, it is basis exchange at the present size."""

    chain: MatroidChain
    pivots: Any  # c, by rung; None without weights

    @property
    def cost(self) -> float:
        return self.chain.cost

    def step(self, state: State, streams: Streams) -> tuple[State, Streams]:
        subset, streams = self.chain.step(state[0], streams)
        return (subset, state[1]), streams

    def members(self, state: State) -> Array:
        return self.chain.members(state[0])

    def mover(self, rung: Array) -> Move:
        def move(state: State, streams: Streams) -> tuple[State, Streams, Array]:
            subset, pending = state
            pending = once(jnp.where(masks.size(pending) == 0, self.chain.held(subset), pending))
            streams, (slot, _) = masks.choose(pending, None, streams)
            subset, on_offer, streams = self.chain.replace(subset, slot, streams)
            return (subset, pending ^ masks.single(len(pending), slot)), streams, 1 / on_offer

        return move

    def climb(self, state: State, streams: Streams, rung: Array) -> tuple[State, Streams, Array]:
        subset, pending = state
        weights = odds = self.chain.weights
        if self.pivots is not None:
            odds = once(weights / (weights + self.pivots[rung]))
        streams, (position, on_offer) = self.chain.offer(subset, odds, streams)
        subset = self.chain.grow(subset, position, on_offer > 0)
        if self.pivots is None:
            return (subset, pending), streams, on_offer
        lightness = self.chain.kernel.by_slot(subset.basis, once(self.pivots[rung] / (weights + self.pivots[rung])))
        # The way back may drop any element, so the order of a sweep must not tell which came last.
        return (
            (subset, jnp.zeros_like(pending)),
            streams,
            on_offer / masks.weight_of(self.chain.held(subset), once(lightness)),
        )


def matroid_course(part: MatroidModel, top: int, seed: Seed, level: int = 0) -> Course:
    """The ladder up to size `top`. Its chains start at a heaviest set of size `level`."""
    weights, log_scale = device_weights(part.log_weights)
    chain, start, notes = matroid_chain(part.matroid, weights, part.heavy_set[:level], seed)
    assert isinstance(chain, MatroidChain)
    sizes = np.arange(1, top + 1)
    if weights is None:
        pivots, offsets = None, log_scale - np.log(sizes)
    else:
        pivots = pad(weights[part.heavy_set], padded(part.largest + 1), np.float32, 1)
        offsets = log_scale + np.log(pivots[:top].astype(float))
    return Course(
        MatroidLadder(chain, pivots),
        (start, np.zeros_like(start.spare)),
        log_start=0.0,
        log_offsets=offsets,
        in_logs=np.zeros(top, bool),
        relaxation=np.arange(top + 1.0),
        move_cost=chain.cost,
        rung_cost=chain.cost * (1 if weights is None else 3) + 30,
        labels=[{"size": size} for size in sizes.tolist()],
        by_size=True,
        log_down_offsets=np.log(sizes) - log_scale,
        notes=notes,
    )
