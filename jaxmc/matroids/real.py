"""Linear matroids over the reals, in double precision.

The columns have length 1. The *clearance* of a column over some others is the smallest change to them all that
makes it depend on them: its distance from their span, over the length of (its coefficients, 1). Unlike the distance
alone, rounding moves it by about 1e-16 however ill-conditioned the others are.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.graphs import groups, merged_vertices
from jaxmc.ground import Ground
from jaxmc.kernels.tolerances import DEPENDENT, INDEPENDENT, TOLERANCE
from jaxmc.matroids.base import Built, Matroid

if TYPE_CHECKING:
    from jaxmc.engine.streams import Seed

SINGLE_INDEPENDENT = 1e-5  # for the rank of a matrix that came in float32
LEAST_GAP = 1e4  # between the last direction kept and the first dropped
DOUBTFUL_SHARE = 1e-5  # of the exchanges probed
PROBE_WORK = 3e8
ADVICE = "give the entries to more digits, or use the field 'rational' to take them as exact"


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.where((sizes := lengths(vectors)) > 0, sizes, 1)


class Elimination:
    """Modified Gram-Schmidt: each column as a combination of those taken, and what is left of it."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.residuals, self.taken = vectors.copy(), []
        self._coefficients = np.zeros((min(vectors.shape), vectors.shape[1]))

    @property
    def coefficients(self) -> np.ndarray:
        return self._coefficients[: len(self.taken)]

    def cleared(self) -> np.ndarray:
        """The residuals, scaled so that their lengths are the clearances."""
        return self.residuals / np.hypot(1, lengths(self.coefficients))

    def clearances(self) -> np.ndarray:
        return lengths(self.residuals) / np.hypot(1, lengths(self.coefficients))

    def take(self, column: int) -> None:
        shares = self.residuals[:, column] @ self.residuals
        shares /= shares[column]
        for table in (self.residuals, self.coefficients):
            table -= table[:, column, None] * shares
        self._coefficients[len(self.taken)] = shares
        self.taken.append(column)


def independent_columns(vectors: np.ndarray, floor: float) -> tuple[list[int], list[float]]:
    """The columns whose clearance over those found before them exceeds `floor`, and those clearances."""
    elimination, found, first = Elimination(vectors), [], 0
    while len(found) < min(vectors.shape) and (clear := (rest := elimination.clearances()[first:]) > floor).any():
        found.append(rest[step := int(clear.argmax())])
        elimination.take(first + step)
        first += step + 1
    return elimination.taken, found


def doubt(columns: Any, clearance: float) -> InputError:
    return InputError(
        f"the independence of the columns {checks.shown(columns)} is a matter of rounding: a relative change of "
        f"{clearance:.0e} makes them dependent, and the tolerance is {TOLERANCE:.0e}; {ADVICE}"
    )


def pivoted(vectors: np.ndarray) -> Any:
    """The triangle of a QR factorisation that always takes the farthest column next, and the columns' order."""
    from scipy.linalg import qr

    return qr(vectors, mode="r", pivoting=True)


class Span(NamedTuple):
    vectors: np.ndarray  # [rank, elements]
    basis: list[int]  # a well-conditioned one


def span(vectors: np.ndarray, independent: float = INDEPENDENT) -> Span:
    """The same columns in as many coordinates as their rank, which must be beyond doubt."""
    if not vectors.any():
        return Span(vectors[:0], [])
    triangle, order = pivoted(vectors)
    distances = np.append(np.abs(triangle.diagonal()), 0)
    rank = int((distances > TOLERANCE).argmin())
    kept, dropped = np.linalg.svdvals(triangle[:rank, :rank]).min(initial=1), distances[rank]
    if dropped > DEPENDENT or kept < max(independent, LEAST_GAP * dropped):
        least, most = (int((distances > floor).argmin()) for floor in (independent, DEPENDENT))
        raise InputError(
            f"the rank of the matrix is a matter of rounding: it is about {min(least, most - 1)} to {most}, and a "
            f"relative change of {dropped if dropped > DEPENDENT else kept:.0e} alters it; {ADVICE}"
        )
    return Span(triangle[:rank, np.argsort(order)], order[:rank].tolist())


def precision_floor(matrix: Any) -> float:
    """The least clearance that the entries' own precision can vouch for."""
    dtype = getattr(matrix, "dtype", None)
    return (
        SINGLE_INDEPENDENT if isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8 else INDEPENDENT
    )


class RealVectors(Matroid):
    """If `strict`, a set that is within rounding of the tolerance is an error wherever it is met."""

    def __init__(self, ground: Ground, columns: Span, strict: bool = True) -> None:
        super().__init__(ground)
        (self.vectors, self.sturdy_basis), self.strict = columns, strict

    def rank(self, subset: Any = None) -> int:
        return len(self.vectors) if subset is None else super().rank(subset)

    @property
    def test_seconds(self) -> float:
        return (2e-5 + 5e-9 * self.vectors.size) * (1 + self.rank())

    def greedy(self, order: Sequence[int]) -> list[int]:
        places, clearances = independent_columns(self.vectors[:, list(order)], DEPENDENT if self.strict else TOLERANCE)
        found = [order[place] for place in places]
        for count, clearance in enumerate(clearances if self.strict else (), 1):
            if clearance < INDEPENDENT:
                raise doubt(self.ground.named(found[:count]), clearance)
        return found

    def minor(self, keep: Sequence[int], contracted: Sequence[int]) -> Matroid:
        elimination = Elimination(self.vectors[:, [*contracted, *keep]])
        for column in range(len(contracted)):
            elimination.take(column)
        # What is left is not scaled back to length 1, which would magnify its rounding errors.
        return RealVectors(self.ground.restricted(keep), span(elimination.cleared()[:, len(contracted) :]), self.strict)

    def summed(self, other: Matroid, ground: Ground) -> Matroid:
        if not isinstance(other, RealVectors):
            return super().summed(other, ground)
        vectors = np.zeros((self.rank() + other.rank(), len(ground)))
        vectors[: self.rank(), : len(self)], vectors[self.rank() :, len(self) :] = self.vectors, other.vectors
        return RealVectors(ground, Span(vectors, self.sturdy_basis + [len(self) + e for e in other.sturdy_basis]))

    def _exchanges(self, basis: Sequence[int]) -> np.ndarray:
        """[slots, elements]: the clearance of each element over the basis without that slot."""
        square = self.vectors[:, basis]
        tableau = np.linalg.solve(square, self.vectors)
        return np.abs(tableau) / lengths(np.linalg.inv(square).T)[:, None] / np.hypot(1, lengths(tableau))

    def _doubt(self, basis: list[int], slot: int, element: int, clearances: np.ndarray) -> InputError:
        return doubt(self.ground.named(sorted([*basis[:slot], element, *basis[slot + 1 :]])), clearances[slot, element])

    def components(self) -> list[np.ndarray]:
        basis = np.array(self.sturdy_basis, int)
        clearances = self._exchanges(self.sturdy_basis)
        slots, elements = np.nonzero(clearances >= INDEPENDENT)
        part = merged_vertices(len(self), np.stack([basis[slots], elements], axis=1))
        for slot, element in np.argwhere((clearances > DEPENDENT) & (part[basis, None] != part)).tolist():
            raise self._doubt(self.sturdy_basis, slot, element, clearances)
        return groups(part)

    def parallel_classes(self, dual: bool = False) -> list[np.ndarray]:
        """Parallel columns are parallel in a random plane too, which leaves few classes to check."""
        plane = np.random.default_rng(0).normal(size=(2, len(self) if dual else self.rank()))
        if dual:
            frame = np.linalg.qr(self.vectors.T)[0]
            shadows = plane - plane @ frame @ frame.T
        else:
            shadows = plane @ self.vectors
        angles = np.arctan2(*shadows) % np.pi
        order, side = np.argsort(angles), self.dual() if dual else self
        found = []
        for near in np.split(order, np.flatnonzero(np.diff(angles[order]) > 1e-11) + 1):
            is_class = len(near) == 1 or len(side.greedy(near.tolist())) == 1
            found += [np.sort(near)] if is_class else list(near[:, None])
        return found

    @cached_property
    def _doubtful_exchange(self) -> InputError | None:
        """A chain cannot stop to complain, so look at the neighbours of some random bases before it starts."""
        generator, doubtful, seen, example = np.random.default_rng(0), 0, 0, None
        for _ in range(int(np.clip(PROBE_WORK / max(1, self.vectors.size * self.rank()), 2, 64))):
            order = generator.permutation(len(self))
            basis = order[independent_columns(self.vectors[:, order], INDEPENDENT)[0]].tolist()
            basis = basis if len(basis) == self.rank() else self.sturdy_basis
            clearances = self._exchanges(basis)
            unsure = np.argwhere((clearances > DEPENDENT) & (clearances < INDEPENDENT))
            doubtful, seen = doubtful + len(unsure), seen + int((clearances > DEPENDENT).sum())
            for slot, element in unsure[:1].tolist():
                example = self._doubt(basis, slot, element, clearances)
        return example if doubtful > DOUBTFUL_SHARE * seen else None

    def build(self, basis: np.ndarray, held: int, seed: "Seed", dual: bool = False) -> Built:
        from jaxmc.kernels.real import RealKernel

        if self.strict and self._doubtful_exchange:
            raise self._doubtful_exchange
        return Built(*RealKernel.build(self.vectors, basis, dual, seed.generator()))
