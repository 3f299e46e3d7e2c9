"""Random small matroids, each with a rank function from the definitions."""

from fractions import Fraction

import brute
import numpy as np
from hypothesis import strategies as st

import jaxmc

multigraphs = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=8)
weights = st.sampled_from([0, 1, 1, 2, 7, Fraction(1, 3), 10**12])


def disguised(matrix, seed=0):
    """The same real matroid: rotated, so that no zero is left, and with rows and columns on scales far apart."""
    generator, matrix = np.random.default_rng(seed), np.array(matrix, float)
    rows, columns = matrix.shape
    rotated = np.linalg.qr(generator.normal(size=(rows, rows)))[0] @ matrix
    return 10 ** generator.uniform(-50, 50, (rows, 1)) * rotated * 10 ** generator.uniform(-200, 200, columns)


@st.composite
def plain_matroids(draw, most=7):
    kind, n = (
        draw(st.sampled_from(["graph", "graph", "matrix", "matrix", "real", "partition"])),
        draw(st.integers(0, most)),
    )
    if kind == "graph":
        pairs = draw(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=n, max_size=n))
        return jaxmc.GraphicMatroid(pairs), brute.graph_rank(pairs)
    matrices = st.lists(st.lists(st.integers(-2, 2), min_size=n, max_size=n), min_size=1, max_size=4)
    if kind == "real":
        rows = draw(matrices)
        return jaxmc.LinearMatroid(disguised(rows), "real"), brute.matrix_rank(rows, "rational")
    if kind == "matrix":
        field, rows = draw(st.sampled_from([2, 3, 2**31 - 1, "rational"])), draw(matrices)
        return jaxmc.LinearMatroid(rows, field), brute.matrix_rank(rows, field)
    border = draw(st.integers(0, n))
    blocks, capacities = [range(border), range(border, n)], [draw(st.integers(0, 3)), draw(st.integers(0, 3))]
    return jaxmc.PartitionMatroid(blocks, capacities), brute.partition_rank(blocks, capacities)


def _constructed(draw, matroid, rank):
    n, kind = len(matroid), draw(st.sampled_from(["dual", "truncate", "delete", "contract", "sum"]))
    if kind == "dual":
        return matroid.dual(), brute.dual_rank(rank, n)
    if kind == "truncate":
        k = draw(st.integers(0, 4))
        return matroid.truncate(k), lambda chosen: min(k, rank(chosen))
    if kind == "sum":
        other, other_rank = draw(plain_matroids(max(0, min(4, 8 - n))))
        return matroid.direct_sum(
            other
        ), lambda s: rank([e for e in s if e < n]) + other_rank([e - n for e in s if e >= n])
    gone = [e for e in range(n) if draw(st.integers(0, 3)) == 0]
    kept, labels = [e for e in range(n) if e not in gone], [matroid.elements[e] for e in gone]
    if kind == "delete":
        return matroid.delete(labels), lambda chosen: rank([kept[e] for e in chosen])
    return matroid.contract(labels), lambda chosen: rank([kept[e] for e in chosen] + gone) - rank(gone)


@st.composite
def matroids(draw):
    """Up to three nested constructions on a graphic, linear, real or partition matroid."""
    found = draw(plain_matroids())
    for _ in range(draw(st.integers(0, 3))):
        found = _constructed(draw, *found)
    return found
