"""What a matroid is, and the constructions that apply to all of them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from jaxmc.core import InputError, checks
from jaxmc.core.seeds import Seed
from jaxmc.ground import Ground

if TYPE_CHECKING:
    from jaxmc.kernels.base import Kernel

REMEMBERED = 1 << 18  # how many answers of an independence test in Python are cached


class Built(NamedTuple):
    """A matroid's kernel, and the state of one chain on it."""

    kernel: "Kernel"
    state: Any  # one chain's, on the host
    note: str | None = None  # a remark that any result from this kernel must carry


class Trees(NamedTuple):
    """A matroid's bases as the spanning trees of a connected graph, or as the edges `outside` them."""

    ends: np.ndarray  # [elements, 2] vertex numbers
    outside: bool


class Matroid(ABC):
    """A finite set of elements, together with a family of subsets that are called *independent*.

    The empty set is independent, and so is every subset of an independent set. If one independent set is larger than
    another, some element of it can be added to the smaller one and leave it independent. So all maximal independent
    sets, the *bases*, have one size, the *rank*. See Oxley, *Matroid Theory* (2011).

    Make one with `GraphicMatroid`, `LinearMatroid`, `PartitionMatroid`, `UniformMatroid`, `OracleMatroid` or
    `from_bases`. A matroid is immutable, and `len` gives its number of elements. The methods from `rank` to
    `direct_sum` take the elements' labels. A subset may also be given as one boolean for each element, or as a networkx
    graph of edges.

    The methods from `greedy` on are for representations, and work with the indices 0, 1, … of the elements. A new
    representation needs only `greedy`, and may override the rest to be faster.

    Args:
        ground: The labelled elements.

    >>> from jaxmc import GraphicMatroid, Matroid
    >>> triangle = GraphicMatroid([(0, 1), (1, 2), (2, 0)])
    >>> isinstance(triangle, Matroid), len(triangle), triangle.rank()
    (True, 3, 2)
    """

    def __init__(self, ground: Ground) -> None:
        self.ground = ground

    def __repr__(self) -> str:
        return f"<{self.kind} of rank {self.rank()} on {len(self)} elements>"

    @staticmethod
    def from_bases(bases: Iterable[Iterable[Hashable]], elements: Iterable[Hashable] | None = None) -> "Matroid":
        """The small matroid that has exactly these bases. They are checked against the exchange axiom.

        Args:
            bases: Up to 50,000 collections of labels.
            elements: The labels in order, which may include loops. By default, those that occur in a basis, sorted.

        >>> from jaxmc import Matroid
        >>> Matroid.from_bases([{"a", "b"}, {"a", "c"}])
        <Matroid of rank 2 on 3 elements>
        """
        from jaxmc.matroids.listed import ListedMatroid

        return ListedMatroid.checked(bases, elements)

    @classmethod
    def assembled(cls, ground: Ground, **attributes: object) -> Self:
        """An instance with these attributes, for a construction that does not start from a user's arguments."""
        vars(matroid := object.__new__(cls)).update(attributes, ground=ground)
        return matroid

    @cached_property
    def kind(self) -> str:
        """The name that is printed: the public class, inside any constructions that gave this matroid."""
        return type(self).__name__

    def __len__(self) -> int:
        return len(self.ground)

    @property
    def elements(self) -> tuple[Any, ...]:
        """The elements' labels, in input order. Weights and the columns of samples follow this order.

        >>> from jaxmc import PartitionMatroid
        >>> PartitionMatroid([["a", "b"], ["c"]]).elements
        ('a', 'b', 'c')
        """
        return self.ground.labels

    def rank(self, subset: object = None) -> int:
        """The size of the largest independent set inside `subset`.

        Args:
            subset: Some elements. By default all of them, which gives the size of a basis.

        >>> from jaxmc import UniformMatroid
        >>> matroid = UniformMatroid(2, 4)
        >>> matroid.rank(), matroid.rank([3]), matroid.rank([0, 1, 3])
        (2, 1, 2)
        """
        return len(self.first_basis if subset is None else self.greedy(self.ground.indices(subset)))

    def is_independent(self, subset: object) -> bool:
        """Whether `subset` is independent, that is, whether its rank equals its size.

        Args:
            subset: Some elements.

        >>> from jaxmc import GraphicMatroid
        >>> triangle = GraphicMatroid([(0, 1), (1, 2), (2, 0)])
        >>> triangle.is_independent([0, 1]), triangle.is_independent([0, 1, 2])
        (True, False)
        """
        return self.accepts(self.ground.indices(subset))

    def dual(self) -> "Matroid":
        """The matroid on the same elements whose bases are the complements of this one's bases.

        >>> from jaxmc import GraphicMatroid
        >>> GraphicMatroid([(0, 1), (1, 2), (2, 0)]).dual()
        <Dual(GraphicMatroid) of rank 1 on 3 elements>
        """
        return Dual(self)

    def delete(self, subset: object) -> "Matroid":
        """The matroid on the other elements, in which a set is independent if it is independent here.

        Args:
            subset: The elements to delete. The rest keep their labels.

        >>> from jaxmc import UniformMatroid
        >>> UniformMatroid(2, 4).delete([1]).elements
        (0, 2, 3)
        """
        return self.minor(self.outside(self.ground.indices(subset)), [])

    def contract(self, subset: object) -> "Matroid":
        """The matroid on the other elements, in which a set A has rank r(A ∪ subset) − r(subset).

        In a graph, contracting an edge merges its two ends.

        Args:
            subset: The elements to contract, which need not be independent. The rest keep their labels.

        >>> from jaxmc import GraphicMatroid
        >>> GraphicMatroid([(0, 1), (1, 2), (2, 0)]).contract([0])
        <GraphicMatroid of rank 1 on 2 elements>
        """
        indices = self.ground.indices(subset)
        return self.minor(self.outside(indices), self.greedy(indices))

    def truncate(self, k: int) -> "Matroid":
        """The matroid of the independent sets that have at most `k` elements.

        Args:
            k: The new rank. If it is at least the present rank, nothing changes.

        >>> from jaxmc import GraphicMatroid
        >>> GraphicMatroid([(0, 1), (1, 2), (2, 3)]).truncate(2)
        <Truncation(GraphicMatroid) of rank 2 on 3 elements>
        """
        k = checks.whole(k, "the rank of a truncation")
        return self if k >= self.rank() else Truncation(self.untruncated, k)

    def direct_sum(self, other: "Matroid") -> "Matroid":
        """The matroid on the elements of both, in which a set is independent if its part in each one is.

        Args:
            other: A matroid, whose elements come second. If the two share a label, all labels become (0, label) or (1,
                label).

        >>> from jaxmc import GraphicMatroid, UniformMatroid
        >>> both = GraphicMatroid([(0, 1)]).direct_sum(UniformMatroid(1, 2))
        >>> both
        <DirectSum(GraphicMatroid, UniformMatroid) of rank 2 on 3 elements>
        >>> both.elements
        ((0, 0), (1, 0), (1, 1))
        """
        return self.summed(as_matroid(other), self.ground.joined(other.ground))

    @abstractmethod
    def greedy(self, order: Sequence[int]) -> list[int]:
        """Go through the indices in `order`, and keep each that is independent of those already kept.

        >>> from jaxmc import PartitionMatroid
        >>> PartitionMatroid([["a", "b"], ["c"]]).greedy([1, 0, 2])
        [1, 2]
        """

    def accepts(self, indices: Sequence[int]) -> bool:
        """Whether the set of these distinct indices is independent."""
        return len(self.greedy(indices)) == len(indices)

    @cached_property
    def first_basis(self) -> list[int]:
        """The lexicographically first basis."""
        return self.greedy(range(len(self)))

    @property
    def test_seconds(self) -> float:
        """Roughly the time that `sets_of_size` takes for each set."""
        return 5e-6 + 5e-7 * len(self)

    @property
    def untruncated(self) -> "Matroid":
        """The matroid before any truncation. Its kernel serves for this one, by never growing a set past the rank."""
        return self

    def outside(self, indices: Sequence[int]) -> list[int]:
        """The indices that are not among these."""
        inside = set(indices)
        return [element for element in range(len(self)) if element not in inside]

    def basis_through(self, independent: Sequence[int]) -> np.ndarray:
        """A basis that begins with these elements."""
        return np.array(self.greedy([*independent, *self.outside(independent)]), int)

    def minor(self, keep: Sequence[int], contracted: Sequence[int]) -> "Matroid":
        """Contract an independent set, and delete all else but `keep`, which is sorted."""
        return Minor(self, keep, contracted)

    def relabelled(self, ground: Ground) -> "Matroid":
        """The same matroid with the labels of `ground`."""
        twin = copy.copy(self)
        twin.ground = ground
        return twin

    def summed(self, other: "Matroid", ground: Ground) -> "Matroid":
        """The direct sum with `other`, on the labels of `ground`."""
        return DirectSum(self, other, ground) if self and other else (self or other).relabelled(ground)

    def components(self) -> list[np.ndarray]:
        """Split the elements into parts of which this matroid is the direct sum.

        Each loop (in no basis) and each coloop (in every basis) is split off, except that a part of only loops or only
        coloops may stay whole. A representation splits the rest as far as it cheaply can.
        """
        everything = range(len(self))
        loops = [e for e in self.outside(self.first_basis) if not self.greedy([e])]
        coloops = [e for e in self.first_basis if e in self.greedy([*everything[:e], *everything[e + 1 :], e])]
        rest = self.outside(loops + coloops)
        return [np.array(part) for part in (*([e] for e in loops + coloops), rest) if part]

    def parallel_classes(self, dual: bool = False) -> list[np.ndarray]:
        """Partition the elements into sets that are parallel here, or in the `dual`: any two in a set are dependent.

        It is called only on one of `components`. The sets need not be maximal.
        """
        return list(np.arange(len(self))[:, None])

    def as_trees(self) -> Trees | None:
        """The bases as the spanning trees of a graph or as their complements, if they are known to be."""
        return None

    def is_uniform(self) -> bool:
        """Whether every set of at most `rank` elements is known to be independent."""
        return self.rank() in (0, len(self))

    def has_quick_dual(self) -> bool:
        """Whether the dual's kernel is of the same kind as this matroid's, and exact."""
        return False

    def build(self, basis: np.ndarray, held: int, seed: Seed, dual: bool = False) -> Built:
        """The kernel of this matroid or its dual, at the independent set basis[:held]."""
        from jaxmc.kernels.oracle import OnHost, OracleKernel

        return Built(*OracleKernel.build(basis, len(self), OnHost(self._answers[dual])))

    def sets_of_size(self, size: int) -> Iterator[list[int]]:
        """Every independent set of `size` elements, once."""
        first, count = self.first_basis[:size], len(self)
        pending = [(first, 0)] if len(first) == size else []
        while pending:
            found, fixed = pending.pop()
            yield found
            for place in range(fixed, size):  # the first set that agrees up to `place` and then comes later
                if count - found[place] > size - place:
                    after = self.greedy([*found[:place], *range(found[place] + 1, count)])[:size]
                    if len(after) == size:
                        pending.append((after, place))

    @cached_property
    def _answers(self) -> tuple[Callable[[tuple[int, ...]], bool], ...]:
        """Cached tests of this matroid and of its dual. Reusing the same functions avoids compiling a kernel again."""
        return lru_cache(REMEMBERED)(self.accepts), lru_cache(REMEMBERED)(Dual(self).accepts)


def as_matroid(matroid: object) -> Matroid:
    """The user's argument, if it is a matroid."""
    if not isinstance(matroid, Matroid):
        raise InputError(
            f"expected a matroid, not {type(matroid).__name__}; "
            "wrap a graph in GraphicMatroid and a matrix in LinearMatroid"
        )
    return matroid


class Dual(Matroid):
    """The dual of a matroid that has no simpler form of it. See `Matroid.dual`."""

    def __init__(self, primal: Matroid) -> None:
        super().__init__(primal.ground)
        self.primal = primal
        self.kind = f"Dual({primal.kind})"

    def dual(self) -> Matroid:
        return self.primal

    def greedy(self, order: Sequence[int]) -> list[int]:
        taken = set(self.primal.greedy([*self.outside(order), *reversed(order)]))
        return [element for element in order if element not in taken]

    def accepts(self, indices: Sequence[int]) -> bool:
        whole = len(indices) + self.primal.rank() == len(self)
        return self.primal.accepts(self.outside(indices)) if whole else super().accepts(indices)

    def minor(self, keep: Sequence[int], contracted: Sequence[int]) -> Matroid:
        return self.primal.minor(keep, self.primal.greedy(self.outside([*keep, *contracted]))).dual()

    def relabelled(self, ground: Ground) -> Matroid:
        return self.primal.relabelled(ground).dual()

    def summed(self, other: Matroid, ground: Ground) -> Matroid:
        return self.primal.summed(other.dual(), ground).dual()

    def components(self) -> list[np.ndarray]:
        return self.primal.components()

    def parallel_classes(self, dual: bool = False) -> list[np.ndarray]:
        return self.primal.parallel_classes(not dual)

    def is_uniform(self) -> bool:
        return self.primal.is_uniform()

    def has_quick_dual(self) -> bool:
        return self.primal.has_quick_dual()

    def as_trees(self) -> Trees | None:
        return (trees := self.primal.as_trees()) and Trees(trees.ends, not trees.outside)

    def build(self, basis: np.ndarray, held: int, seed: Seed, dual: bool = False) -> Built:
        return self.primal.build(basis, held, seed, not dual)


class Truncation(Matroid):
    """The independent sets of `whole` with at most `limit` elements. See `Matroid.truncate`."""

    def __init__(self, whole: Matroid, limit: int) -> None:
        super().__init__(whole.ground)
        self.whole, self.limit = whole, limit
        self.kind = f"Truncation({whole.kind})"

    @property
    def untruncated(self) -> Matroid:
        return self.whole

    def greedy(self, order: Sequence[int]) -> list[int]:
        return self.whole.greedy(order)[: self.limit]

    def accepts(self, indices: Sequence[int]) -> bool:
        return len(indices) <= self.limit and self.whole.accepts(indices)

    def build(self, basis: np.ndarray, held: int, seed: Seed, dual: bool = False) -> Built:
        from jaxmc.kernels.composite import TruncatedKernel

        if dual:
            return super().build(basis, held, seed, dual)
        whole = self.whole.basis_through(basis.tolist())
        kernel, state, note = self.whole.build(whole, held, seed)
        return Built(*TruncatedKernel.build(kernel, state, len(whole), basis, held), note)

    def minor(self, keep: Sequence[int], contracted: Sequence[int]) -> Matroid:
        return self.whole.minor(keep, contracted).truncate(self.limit - len(contracted))

    def relabelled(self, ground: Ground) -> Matroid:
        return Truncation(self.whole.relabelled(ground), self.limit)


class Minor(Matroid):
    """A deletion and contraction of a matroid that has no simpler form of it. See `Matroid.minor`."""

    def __init__(self, whole: Matroid, keep: Sequence[int], contracted: Sequence[int]) -> None:
        super().__init__(whole.ground.restricted(keep))
        self.whole, self.keep, self.contracted = whole, list(keep), list(contracted)
        self.kind = f"Minor({whole.kind})"

    def greedy(self, order: Sequence[int]) -> list[int]:
        taken = set(self.whole.greedy([*self.contracted, *(self.keep[element] for element in order)]))
        return [element for element in order if self.keep[element] in taken]

    def accepts(self, indices: Sequence[int]) -> bool:
        return self.whole.accepts([*self.contracted, *(self.keep[element] for element in indices)])


class DirectSum(Matroid):
    """The direct sum of two matroids with different representations. See `Matroid.direct_sum`."""

    def __init__(self, first: Matroid, second: Matroid, ground: Ground) -> None:
        super().__init__(ground)
        self.first, self.second = first, second
        self.kind = f"DirectSum({first.kind}, {second.kind})"

    def _sides(self, indices: Sequence[int]) -> tuple[list[int], list[int]]:
        border = len(self.first)
        return [e for e in indices if e < border], [e - border for e in indices if e >= border]

    def greedy(self, order: Sequence[int]) -> list[int]:
        left, right = self._sides(order)
        taken = {*self.first.greedy(left), *(len(self.first) + e for e in self.second.greedy(right))}
        return [element for element in order if element in taken]

    def minor(self, keep: Sequence[int], contracted: Sequence[int]) -> Matroid:
        sides = zip((self.first, self.second), self._sides(keep), self._sides(contracted), strict=True)
        left, right = (side.minor(kept, gone) for side, kept, gone in sides)
        return left.summed(right, self.ground.restricted(keep))

    def components(self) -> list[np.ndarray]:
        return [*self.first.components(), *(part + len(self.first) for part in self.second.components())]

    def build(self, basis: np.ndarray, held: int, seed: Seed, dual: bool = False) -> Built:
        from jaxmc.kernels.composite import Side, SumKernel

        sides, notes, border = [], [], len(self.first)
        for number, matroid in enumerate((self.first, self.second)):
            own, kept = (np.array(self._sides(part.tolist())[number], int) for part in (basis, basis[:held]))
            kernel, state, note = matroid.build(own, len(kept), seed.child(number), dual)
            sides.append(Side.build(kernel, state, len(own), kept, number * border + np.arange(len(matroid))))
            notes += [note] if note else []
        return Built(*SumKernel.build(*sides), "; ".join(notes) or None)
