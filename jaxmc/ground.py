"""Labelled ground sets: from the user's labels to indices, and weights for them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpq

from jaxmc import checks
from jaxmc.errors import InputError

Weights = list[fmpq]


def listed(values: Any, name: str) -> list[Any]:
    """A collection as a list of plain Python values."""
    if hasattr(values, "__array__") and np.ndim(values) > 0:
        array = np.asarray(values)
        short_floats = array.dtype.kind == "f" and array.itemsize < 8  # widening would add digits
        return (array.astype(str).astype(float) if short_floats else array).tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable) or hasattr(values, "__array__"):
        raise InputError(f"{name} must be a collection, not {checks.shown(values)}")
    return list(values)


def hashable(label: Any) -> Any:
    """JSON and TOML write tuples as lists."""
    return tuple(map(hashable, label)) if isinstance(label, list | tuple) else label


class Ground:
    """The elements in input order. If they are a graph's edges, `attributes` holds each one's data."""

    def __init__(
        self, labels: Iterable[Hashable], attributes: Sequence[Mapping[str, Any]] | None = None, edges: bool = False
    ) -> None:
        self.labels, self.attributes, self.edges = tuple(labels), attributes, edges
        checks.element_count(len(self.labels))

    @classmethod
    def distinct(cls, labels: Iterable[Any]) -> "Ground":
        ground = cls(map(hashable, labels))
        try:
            repeated = [label for index, label in enumerate(ground.labels) if ground._index[label] != index]
        except TypeError as error:
            raise InputError(f"elements must be hashable: {error}") from None
        if repeated:
            raise InputError(f"the element {checks.shown(repeated[0])} occurs more than once")
        return ground

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def _index(self) -> dict[Any, int]:
        index: dict[Any, int] = {label: i for i, label in enumerate(self.labels)}
        if self.edges:  # an edge may be named from either end
            return {(v, u, *key): i for (u, v, *key), i in index.items()} | index
        return index

    def index(self, label: Any) -> int:
        try:
            return self._index[hashable(label)]
        except (KeyError, TypeError):
            example = f"; the elements look like {checks.shown(self.labels[0])}" if self.labels else ""
            raise InputError(f"{checks.shown(label)} is not an element{example}") from None

    def indices(self, subset: Any, name: str = "a subset") -> list[int]:
        """From labels, or from a row of a sample: one boolean for each element."""
        labels = listed(subset, name)
        if any(isinstance(label, bool | np.bool_) for label in labels) and bool not in map(type, self.labels):
            if len(labels) != len(self) or not all(isinstance(label, bool | np.bool_) for label in labels):
                raise InputError(f"{name} must be labels, or one boolean for each of the {len(self)} elements")
            return np.flatnonzero(labels).tolist()
        return sorted({self.index(label) for label in labels})

    def named(self, indices: Iterable[int]) -> list[Any]:
        return [self.labels[i] for i in indices]

    def restricted(self, keep: Sequence[int]) -> "Ground":
        attributes = None if self.attributes is None else [self.attributes[i] for i in keep]
        return Ground(self.named(keep), attributes, self.edges)

    def joined(self, other: "Ground") -> "Ground":
        attributes = [*(self.attributes or [{}] * len(self)), *(other.attributes or [{}] * len(other))]
        if self._index.keys().isdisjoint(other.labels):
            return Ground(self.labels + other.labels, attributes, self.edges and other.edges)
        return Ground([(side, label) for side, part in enumerate((self, other)) for label in part.labels], attributes)

    def values(self, given: Any, name: str) -> list[Any]:
        """One value for each element, from a sequence, a mapping by label, or the name of an edge attribute."""
        if isinstance(given, str):
            by_index = {i: data[given] for i, data in enumerate(self.attributes or []) if given in data}
            lack = f"has no attribute {given!r}"
        elif isinstance(given, Mapping):
            by_index = {self.index(label): value for label, value in given.items()}
            for label, value in given.items():
                if (kept := by_index[self.index(label)]) is not value and kept != value:
                    raise InputError(f"{name} gives two different values for the edge {checks.shown(label)}")
            lack = f"is missing from {name}"
        else:
            if len(values := listed(given, name)) != len(self):
                raise InputError(f"{name} has {len(values)} numbers, but there are {len(self)} elements")
            return values
        for i, label in enumerate(self.labels):
            if i not in by_index:
                raise InputError(f"the element {checks.shown(label)} {lack}")
        return [by_index[i] for i in range(len(self))]

    def weights(self, given: Any) -> Weights | None:
        if given is None:
            return None
        weights = [checks.non_negative(value, "a weight") for value in self.values(given, "weights")]
        return None if all(weight == 1 for weight in weights) else weights
