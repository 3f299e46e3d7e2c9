"""Matroids known only through a test of independence: slow, and plainly right."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.engine import masks
from jaxmc.engine.lanes import index_type, is_row, members_of, pad, padded, pytree, static
from jaxmc.kernels.base import Kernel


@pytree
class OracleKernel(Kernel):
    """The state is the element in each slot. Spare slots hold nothing in particular, and positions are elements."""

    rank: Any
    size: int = static()
    find_extenders: Callable[[Array], Array] = static()  # from [size, lanes] booleans to the same
    test_cost: float = static()

    @classmethod
    def build(
        cls, basis: np.ndarray, size: int, find_extenders: Callable[[Array], Array], test_cost: float
    ) -> tuple["OracleKernel", np.ndarray]:
        state = pad(basis, padded(len(basis)), index_type(padded(size)))
        return cls(np.uint32(len(basis)), size, find_extenders, test_cost), state

    @property
    def cost(self) -> float:
        return self.size * self.test_cost

    def elements(self, state: Array) -> Array:
        return state

    def extenders(self, state: Array, spare: Array) -> Array:
        held = ~masks.unpack(spare) & (jnp.arange(len(state), dtype=jnp.uint32) < self.rank)[:, None]
        found = self.find_extenders(members_of(state, held, self.size))
        return masks.pack(lambda extends: extends, jnp.pad(found, ((0, padded(self.size) - self.size), (0, 0))))

    def add(self, state: Array, spare: Array, position: Array, active: Array) -> tuple[Array, Array]:
        slot = masks.first(spare)
        return jnp.where(is_row(len(state), slot) & active, position.astype(state.dtype), state), slot


@dataclass(frozen=True)
class OnHost:
    """Finds extenders by a Python function of the members, called once for each distinct set."""

    extenders: Callable[[tuple[int, ...]], list[int]]

    def __call__(self, members: Array) -> Array:
        return jax.pure_callback(
            self._find, jax.ShapeDtypeStruct(members.shape, bool), members, vmap_method="sequential"
        )

    def _find(self, members: Array) -> np.ndarray:
        distinct, lane_to_set = np.unique(np.asarray(members).T, axis=0, return_inverse=True)
        found = np.zeros_like(distinct)
        for row, held in zip(found, distinct, strict=True):
            row[self.extenders(tuple(np.flatnonzero(held).tolist()))] = True
        return found[lane_to_set].T


@dataclass(frozen=True)
class OnDevice:
    """Finds extenders by a JAX test of a mask, tried with each element in turn, in all lanes at once."""

    is_independent: Callable[[Array], Array]

    def __call__(self, members: Array) -> Array:
        def with_element(element: Array) -> Array:
            tried = members | (jnp.arange(len(members), dtype=jnp.int32) == element)[:, None]
            return jax.vmap(self.is_independent, in_axes=1)(tried).astype(bool)

        return jax.lax.map(with_element, jnp.arange(len(members), dtype=jnp.int32)) & ~members
