"""Chains that need no matroid: the hypercube, a single state, and the complement of another chain."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxmc.engine.ensemble import Chain
from jaxmc.engine.lanes import put, pytree, take
from jaxmc.engine.streams import Streams, below, draw


@pytree
class Still(Chain):
    """The state is the members, as bytes, and never changes."""

    @property
    def cost(self) -> float:
        return 2

    def step(self, state: Array, streams: Streams) -> tuple[Array, Streams]:
        return state, streams

    def members(self, state: Array) -> Array:
        return state != 0


@pytree
class HypercubeChain(Still):
    """Set a uniform coordinate to a fair bit."""

    dimension: Any

    def step(self, state: Array, streams: Streams) -> tuple[Array, Streams]:
        streams, coordinate = below(streams, self.dimension)
        streams, bits = draw(streams)
        return put(state, coordinate, bits >> 31), streams


@pytree
class Complement(Chain):
    """Another chain, whose members are the items left out."""

    inner: Chain
    item: Any  # of each element
    kept: Any  # by element: whether it has an item at all

    @property
    def cost(self) -> float:
        return self.inner.cost

    def step(self, state: Any, streams: Streams) -> tuple[Any, Streams]:
        return self.inner.step(state, streams)

    def members(self, state: Any) -> Array:
        return ~take(self.inner.members(state), self.item) & jnp.asarray(self.kept)[:, None]
