"""The squared volumes that sets of a real matrix's columns span, as logarithms, at any scale."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from jaxmc.ground import Ground
from jaxmc.kernels.tolerances import INDEPENDENT, TOLERANCE
from jaxmc.matroids.linear import as_rows
from jaxmc.matroids.real import (
    Elimination,
    RealVectors,
    doubt,
    independent_columns,
    lengths,
    pivoted,
    precision_floor,
    span,
    unit,
)
from jaxmc.matroids.scaling import scaled

ROUNDOFF = 2.0**-53
LN2 = math.log(2)
START_CLEARANCE = 1e-8
EVEN_BITS = 8


class Whitened(NamedTuple):
    frame: np.ndarray  # orthonormal rows, with the same volumes up to a factor
    basis: list[int]  # the greedy choice by volume
    log_total: float
    error: float  # of the logarithm, from rounding


def _graded_tableau(vectors: np.ndarray, bits: np.ndarray) -> tuple[list[int], np.ndarray]:
    """What rounding leaves of a long dependent column could outweigh the short ones, so it is set to zero."""
    elimination = Elimination(vectors)
    for _ in vectors:
        clearances = elimination.clearances()
        elimination.residuals[:, clearances <= TOLERANCE] = 0
        with np.errstate(divide="ignore"):
            column = int((np.log2(lengths(elimination.residuals)) + bits).argmax())
        if clearances[column] < INDEPENDENT:
            raise doubt(sorted([*elimination.taken, column]), clearances[column])
        elimination.take(column)
    return elimination.taken, elimination.coefficients


def whitened(vectors: np.ndarray, bits: np.ndarray) -> Whitened:
    """Of the columns vectors · 2^bits, which have full row rank."""
    if bits.size and bits.max() - bits.min() <= EVEN_BITS:  # LAPACK is far quicker, and rounding then does no harm
        basis = pivoted(np.ldexp(vectors, bits - bits.max()))[1][: len(vectors)].tolist()
        tableau = np.linalg.solve(vectors[:, basis], vectors)
    else:
        basis, tableau = _graded_tableau(vectors, bits)
    tableau, square = np.ldexp(tableau, bits - bits[basis, None]), vectors[:, basis]
    triangle = np.linalg.qr(tableau.T, mode="r")
    logs = 2 * np.r_[np.linalg.slogdet(square)[1], LN2 * bits[basis], np.log(np.abs(triangle.diagonal()))]
    error = 16 * ROUNDOFF * (len(basis) * np.linalg.norm(np.linalg.inv(square)) + len(bits) ** 0.5 + np.abs(logs).sum())
    return Whitened(np.linalg.solve(triangle.T, tableau), basis, math.fsum(logs), float(error))


class Volumes:
    """Sets of as many columns as the rank. Those that are dependent within the tolerance have no volume."""

    def __init__(self, matrix: Any) -> None:
        self.rows, width = as_rows(matrix)
        entries, row_bits, self.column_bits = scaled(self.rows, width)
        columns = span(unit(entries), precision_floor(matrix))
        # A set near the tolerance has next to no weight, so it does not matter on which side it falls.
        self.matroid = RealVectors(Ground(range(width)), columns, strict=False)
        self.vectors = columns.vectors * lengths(entries)
        self.frame, self.basis, log_total, error = whitened(self.vectors, self.column_bits)
        # By Cauchy and Binet, the squared volume of one basis is a total over sets of its rows.
        rows = whitened(entries[:, self.basis].T, row_bits)
        self._log_unit = rows.log_total - 2 * np.linalg.slogdet(self.vectors[:, self.basis])[1]
        self.log_total, self.error = float(log_total + self._log_unit), error + 2 * rows.error
        self._entries, self._row_bits = entries, row_bits

    @property
    def squared_lengths(self) -> list[fmpq]:
        tops = np.where(self._entries != 0, self._row_bits[:, None], -(2**30)).max(axis=0, initial=-(2**30))
        squares = lengths(np.ldexp(self._entries, self._row_bits[:, None] - tops)) ** 2
        pairs = zip(squares.tolist(), (tops + self.column_bits).tolist(), strict=True)
        return [fmpq(*square.as_integer_ratio()) * fmpq(4) ** bits if square else fmpq(0) for square, bits in pairs]

    def greedy(self, order: Sequence[int]) -> list[int]:
        """Given more than a basis, it keeps well clear of the tolerance, so as to find a start that a chain can use."""
        if len(order) <= len(self.basis):
            return self.matroid.greedy(order)
        places = independent_columns(self.matroid.vectors[:, list(order)], START_CLEARANCE)[0]
        if len(places) < len(self.basis):
            return self.basis if set(self.basis) <= set(order) else self.matroid.greedy(order)
        return [order[place] for place in places]

    def log_weights(self, sets: Sequence[Sequence[int]]) -> np.ndarray:
        chosen = np.array(sets, int).reshape(len(sets), len(self.basis))
        parts = np.array_split(chosen, 1 + chosen.size * len(self.basis) // 2**22)
        logs = np.concatenate([np.linalg.slogdet(self.vectors.T[part])[1] for part in parts])
        return 2 * (logs + LN2 * self.column_bits[chosen].sum(axis=1)) + self._log_unit

    @property
    def leverages(self) -> np.ndarray:
        """Each column's probability."""
        return np.minimum(lengths(self.frame) ** 2, 1)

    @property
    def notes(self) -> tuple[str, ...]:
        rank, notes = len(self.basis), []
        if rank < len(self.rows):
            notes.append(
                f"the {len(self.rows)} rows have rank {rank}, so det(AAᵀ) is 0; "
                f"the sets have {rank} columns, and weigh the square of the volume that they span"
            )
        if self.error > 1e-6:
            notes.append(f"the matrix is ill-conditioned: rounding may move probabilities by {self.error:.0e}")
        return tuple(notes)
