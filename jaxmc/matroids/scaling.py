"""A real matrix with the scales of its rows and columns taken out."""

from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from jaxmc import checks
from jaxmc.errors import InputError

LEVEL_BITS = 10  # entries this close are of one size
SMALL_BITS = 27  # an entry this far below the largest of its column has lost half its digits to any sum
ROUNDING_BITS = (43, 66)  # what rounding leaves of a zero: from 1e-13 to 1e-20 of its neighbours


class Scaled(NamedTuple):
    """The matrix is diag(2^row_bits) · entries · diag(2^column_bits). No column of `entries` has an entry above 1."""

    entries: np.ndarray
    row_bits: np.ndarray
    column_bits: np.ndarray


def _split(rows: list[list[Any]], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Mantissas and powers of two, so that no entry overflows or underflows."""
    try:
        floats = np.array(rows, float).reshape(len(rows), width)
    except (TypeError, ValueError, OverflowError):
        floats = np.full((len(rows), width), np.nan)
    mantissas, bits = np.frexp(np.nan_to_num(floats))
    for row, column in np.argwhere(~np.isfinite(floats) | (np.abs(floats) < 1e-300)).tolist():
        if not (isinstance(entry := rows[row][column], int | float) and entry == 0):
            number = checks.exact(entry, "a matrix entry")
            shift = int(number.p.bit_length() - number.q.bit_length())
            mantissas[row, column], rest = np.frexp(float(number / fmpq(2) ** shift))
            bits[row, column] = shift + rest
    return mantissas, bits


def _tops(sizes: np.ndarray, axis: int) -> np.ndarray:
    return np.nan_to_num(sizes.max(axis, keepdims=True, initial=-np.inf), neginf=0)


def _levelled(sizes: np.ndarray) -> np.ndarray:
    """The row sizes that, with free column sizes, fit the entries that are not zero by least squares."""
    present = np.isfinite(sizes)
    known, shares = np.where(present, sizes, 0), present / np.maximum(present.sum(axis=0), 1)
    if len(sizes) > sizes.shape[1]:  # solve on the shorter side
        rest = known - present * _levelled(sizes.T).T
        return (rest.sum(axis=1) / np.maximum(present.sum(axis=1), 1))[:, None]
    laplacian = np.diag(present.sum(axis=1)) - shares @ present.T
    return np.linalg.lstsq(laplacian, known.sum(axis=1) - shares @ known.sum(axis=0), rcond=1e-12)[0][:, None]


def _depths(sizes: np.ndarray, row_sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows scaled up until each leads in some column; and how far each entry then lies below its column's largest."""
    row_sizes = np.round(row_sizes + _tops(sizes - row_sizes - _tops(sizes - row_sizes, 0), 1))
    return row_sizes, _tops(sizes - row_sizes, 0) - (sizes - row_sizes)


def _balanced_rows(sizes: np.ndarray) -> np.ndarray:
    """Least squares undoes any scaling of the rows, but is led astray by entries that are small at every scale.

    Rounded zeros are such entries. Where they show, the rows are only scaled by their largest entries.
    """
    by_rows = _tops(sizes, 1)
    has_even_columns = _tops(sizes - by_rows, 0).min(initial=0) > -SMALL_BITS
    plain_rows, plain = _depths(sizes, by_rows * has_even_columns)
    fitted_rows, fitted = _depths(sizes, _levelled(sizes))
    plain_small, fitted_small = (np.isfinite(sizes) & (depths > SMALL_BITS) for depths in (plain, fitted))
    raised = plain_small & (fitted < ROUNDING_BITS[0])
    raises_noise = raised.any() and plain[raised].min() > ROUNDING_BITS[0] and np.median(fitted[raised]) > LEVEL_BITS
    if raises_noise or 2 * fitted_small.sum() >= max(plain_small.sum(), 1):
        return plain_rows
    _refuse_two_readings(sizes, fitted)
    return fitted_rows


def _refuse_two_readings(sizes: np.ndarray, depths: np.ndarray) -> None:
    """An entry near 1e-16 of both its row and its column may be a rounded zero, though scaling can make it large."""
    neighbours = np.minimum(_tops(sizes, 0), _tops(sizes, 1))
    faintness, is_ordinary = neighbours - sizes, neighbours > sizes.max(initial=-np.inf) - LEVEL_BITS
    raised = (faintness > SMALL_BITS) & (depths < ROUNDING_BITS[0])
    like_noise = (ROUNDING_BITS[0] < faintness) & (faintness < ROUNDING_BITS[1]) & is_ordinary
    if raised.any() and like_noise[raised].all():
        row, column = np.argwhere(raised)[0]
        raise InputError(
            f"the matroid is a matter of rounding: the entry [{row}, {column}] may be a rounded zero, or its row and "
            "its column may both be on a small scale; write 0, or rescale the row"
        )


def scaled(rows: list[list[Any]], width: int) -> Scaled:
    mantissas, bits = _split(rows, width)
    with np.errstate(divide="ignore"):
        sizes = np.log2(np.abs(mantissas)) + bits
    row_bits = _balanced_rows(sizes).astype(int)
    column_bits = np.ceil(_tops(sizes - row_bits, 0)).astype(int)
    return Scaled(np.ldexp(mantissas, bits - row_bits - column_bits), row_bits[:, 0], column_bits[0])
