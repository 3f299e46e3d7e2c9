"""Linear matroids, and those over a finite field or the rationals in exact arithmetic."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from flint import fmpz

from jaxmc.core import InputError, checks
from jaxmc.core.fields import LARGEST_ORDER, finite_field, is_extension, is_prime_power
from jaxmc.core.graphs import groups, merged_vertices
from jaxmc.core.seeds import Seed
from jaxmc.ground import Ground
from jaxmc.matroids.base import Built, Matroid
from jaxmc.matroids.echelon import pivots_of, reduced_form
from jaxmc.matroids.entries import as_rows

RATIONAL = 0  # in place of a finite field's order
FIXED_PRIMES = (32749, 2**31 - 1)
PRIMES_OF_31_BITS = 50_697_537


def is_real(field: object) -> bool:
    return str(field).strip().lower() in ("real", "reals", "r")


def parse_field(field: object) -> int:
    """The order of a finite field, or `RATIONAL`."""
    word = str(field).strip().lower().removeprefix("gf(").removesuffix(")")
    if word in ("rational", "rationals", "q"):
        return RATIONAL
    if power := re.fullmatch(r"([0-9]{1,10})(?:\^|\*\*)([0-9]{1,2})", word):
        word = str(int(power[1]) ** int(power[2]))
    if not word.isdecimal():
        raise InputError(f"the field must be a prime power, 'rational' or 'real', not {checks.shown(field)}")
    if len(word) > 10 or int(word) >= 2**31:
        raise InputError(f"the field's prime must be below 2^31, not {checks.shown(field)}")
    if not is_prime_power(int(word)):
        raise InputError(f"the field's order {word} is not prime, nor a power of a prime")
    if is_extension(int(word)) and int(word) > LARGEST_ORDER:
        raise InputError(f"a field whose order is not prime may have at most {LARGEST_ORDER:,} elements, not {word}")
    return int(word)


def _integer_column(column: Sequence[Any], field: int) -> list[int]:
    """A column as integers: a finite field's elements, or over the rationals scaled to have no common factor."""
    if not all(isinstance(entry, int) for entry in column):
        fractions = [checks.exact(entry, "a matrix entry") for entry in column]
        scale = math.lcm(*(int(fraction.q) for fraction in fractions))
        if field and scale > 1:
            odd = next(entry for entry, fraction in zip(column, fractions, strict=True) if fraction.q > 1)
            raise InputError(f"entries over GF({field}) must be whole numbers, not {odd}")
        column = [int((fraction * scale).p) for fraction in fractions]
    if is_extension(field):
        for entry in (entry for entry in column if abs(entry) >= field):
            raise InputError(f"entries over GF({field}) must be from 0 to {field - 1}, not {checks.shown(entry)}")
        return [int(entry if entry >= 0 else finite_field(field).negative(-entry)) for entry in column]
    if field:
        return [entry % field for entry in column]
    divisor = math.gcd(*column) or 1
    return [entry // divisor for entry in column]


class LinearMatroid(Matroid):
    """The matroid on a matrix's columns in which a set is independent if it is linearly independent over `field`.

    Over a finite field or the rationals, ranks are exact, and a float means its digits as printed. Over the reals,
    columns count as dependent if a relative change the size of their rounding errors would make them so: 1e-13 for
    doubles and text, and 5e-7 for float32. Where that is too close to call, `InputError` is raised.

    Args:
        matrix: A list of rows, an array, a sparse matrix or a data frame. Entries may be integers of any size,
            fractions or decimals. The elements are the columns, labelled 0, 1, …
        field: A prime below 2³¹, a prime power pᵏ up to 2¹⁶, "rational" or "real". Over GF(pᵏ), an entry's digits in
            base p are the coefficients of a polynomial modulo Conway's, and a minus sign negates it in the field.

    >>> from jaxmc import LinearMatroid
    >>> rows = [[1, 0, 1], [1, 1, 0], [0, 1, 1]]
    >>> LinearMatroid(rows, 2)
    <LinearMatroid of rank 2 on 3 elements>
    >>> LinearMatroid(rows, "real")
    <LinearMatroid of rank 3 on 3 elements>
    """

    @cached_property
    def kind(self) -> str:
        """The same for every field, although each has its own subclass."""
        return "LinearMatroid"

    def __new__(cls, matrix: object, field: int | str) -> Matroid:
        from jaxmc.matroids.real import RealMatroid

        return object.__new__((RealMatroid if is_real(field) else ExactMatroid) if cls is LinearMatroid else cls)

    def __getnewargs__(self) -> tuple[object, object]:
        """`copy` and `pickle` call `__new__` on the field's own class, which ignores the arguments."""
        return None, None

    def greedy(self, order: Sequence[int]) -> list[int]:
        raise NotImplementedError("each field's subclass has its own")


class ExactMatroid(LinearMatroid):
    """A linear matroid over a finite field or the rationals, held as columns of integers."""

    def __init__(self, matrix: object, field: int | str) -> None:
        self.field, (rows, width) = parse_field(field), as_rows(matrix)
        super().__init__(Ground(range(width)))
        self.columns = [_integer_column([row[j] for row in rows], self.field) for j in range(width)]

    def _reduced(self, order: Sequence[int], prime: int) -> tuple[list[int], np.ndarray]:
        return reduced_form([self.columns[element] for element in order], prime)

    @cached_property
    def _standard(self) -> np.ndarray:
        return self._reduced(range(len(self)), self.field)[1]

    @property
    def test_seconds(self) -> float:
        return 2e-5 * (1 + 2 * self.rank() * is_extension(self.field)) + 2e-7 * len(self) * self.rank()

    def greedy(self, order: Sequence[int]) -> list[int]:
        return [order[place] for place in pivots_of([self.columns[element] for element in order], self.field)]

    def minor(self, keep: Sequence[int], contracted: Sequence[int]) -> Matroid:
        columns = [self.columns[element] for element in keep]
        if gone := len(contracted):
            remainder = self._reduced([*contracted, *keep], self.field)[1][gone:, gone:]
            columns = [_integer_column(column, self.field) for column in remainder.T.tolist()]
        return ExactMatroid.assembled(self.ground.restricted(keep), columns=columns, field=self.field)

    def summed(self, other: Matroid, ground: Ground) -> Matroid:
        if not (isinstance(other, ExactMatroid) and other.field == self.field and self and other):
            return super().summed(other, ground)
        above, below = [0] * len(self.columns[0]), [0] * len(other.columns[0])
        columns = [column + below for column in self.columns] + [above + column for column in other.columns]
        return ExactMatroid.assembled(ground, columns=columns, field=self.field)

    def components(self) -> list[np.ndarray]:
        rows, columns = np.nonzero(self._standard)
        return groups(merged_vertices(len(self), np.stack([np.array(self.first_basis, int)[rows], columns], axis=1)))

    def parallel_classes(self, dual: bool = False) -> list[np.ndarray]:
        vectors = self._standard.T
        if dual:
            others = self.outside(self.first_basis)
            if len(self) * len(others) > checks.MAX_MATRIX_CELLS:
                return super().parallel_classes()
            vectors = np.zeros((len(self), len(others)), vectors.dtype)
            vectors[others, range(len(others))] = 1
            vectors[self.first_basis] = self._standard[:, others]
        seen: dict[tuple[int, ...], int] = {}
        return groups([seen.setdefault(self._direction(vector), len(seen)) for vector in vectors])

    def _direction(self, vector: np.ndarray) -> tuple[int, ...]:
        lead = int(vector[np.flatnonzero(vector)[0]])
        if is_extension(self.field):
            return tuple((field := finite_field(self.field)).multiply(vector, field.inverse(lead)).tolist())
        if self.field:
            return tuple((vector * pow(lead, -1, self.field) % self.field).tolist())
        return tuple(vector // (math.gcd(*vector) * (1 if lead > 0 else -1)))

    def _minor_bits(self) -> float:
        """Hadamard's bound on log₂ of any minor, by columns or by rows."""

        def by(vectors: Iterable[Sequence[int]]) -> float:
            lengths = sorted((sum(entry * entry for entry in vector) for vector in vectors), reverse=True)
            return sum(math.log2(length) for length in lengths[: self.rank()]) / 2

        return min(by(self.columns), by(zip(*self.columns, strict=True))) + 1e-9

    def _primes(self, seed: Seed) -> Iterator[tuple[int, str | None]]:
        """The orders of the fields to try for the kernel, each with a note if it might make a basis look dependent."""
        if self.field:
            yield self.field, None
        bits = self._minor_bits()
        yield from ((prime, None) for prime in FIXED_PRIMES if bits < math.log2(prime))
        generator, share = seed.generator(), bits // 30 / PRIMES_OF_31_BITS
        while True:
            if fmpz(prime := int(generator.integers(2**30, 2**31))).is_prime():
                yield prime, f"ran modulo the random prime {prime}: each basis is missed with chance below {share:.1e}"

    def has_quick_dual(self) -> bool:
        return True

    def build(self, basis: np.ndarray, held: int, seed: Seed, dual: bool = False) -> Built:
        from jaxmc.kernels.binary import BinaryKernel
        from jaxmc.kernels.extension import ExtensionKernel
        from jaxmc.kernels.prime import PrimeKernel

        others = np.setdiff1d(np.arange(len(self)), basis)
        inside, outside = (others, basis) if dual else (basis, others)
        primes = self._primes(seed)
        while True:
            prime, note = next(primes)
            pivots, reduced = self._reduced(inside.tolist() + outside.tolist(), prime)
            if pivots == list(range(len(inside))):
                break
        tableau = reduced[:, len(inside) :].T if dual else reduced[:, len(inside) :]
        if prime == 2:
            return Built(*BinaryKernel.build(basis, others, tableau, held))
        if is_extension(prime):
            return Built(*ExtensionKernel.build(basis, others, tableau, prime))
        return Built(*PrimeKernel.build(basis, others, tableau, prime), note)
