"""Exact totals and coefficients of one part, where a time budget allows them."""

import math
from collections import Counter

from flint import fmpq, fmpq_poly

from jaxmc.bounds import log_binomial
from jaxmc.counting import determinants
from jaxmc.counting.determinants import Rounded
from jaxmc.counting.goal import Budget
from jaxmc.counting.parts import product, weights_of
from jaxmc.counting.transfer import Transfer
from jaxmc.engine import progress
from jaxmc.matroids.graphic import as_trees
from jaxmc.models import Family, Matchings, MatroidModel


def free_polynomial(free: Counter[fmpq], degree: int) -> fmpq_poly:
    """Π (1 + w x) over the weights, up to `degree`."""

    def power(weight: fmpq, times: int) -> fmpq_poly:
        terms = [fmpq(1)]
        for k in range(min(times, degree)):
            terms.append(terms[-1] * weight * (times - k) / (k + 1))
        return fmpq_poly(terms)

    return multiply([power(weight, times) for weight, times in free.items()], degree)


def multiply(factors: list[fmpq_poly], degree: int) -> fmpq_poly:
    while len(factors) > 1:
        pairs = (factors[i : i + 2] for i in range(0, len(factors), 2))
        factors = [fmpq_poly(math.prod(pair, start=fmpq_poly([1])).coeffs()[: degree + 1]) for pair in pairs]
    return factors[0] if factors else fmpq_poly([1])


def listing_seconds(part: MatroidModel, sizes: range) -> float:
    """An upper estimate of the time to list the independent sets of these sizes."""
    n = part.items
    log_sets = max(log_binomial(n, k) for k in sizes)
    return math.exp(min(log_sets, 600)) * min(len(sizes), math.sqrt(2 * n)) * part.matroid.test_seconds


def _listed_total(part: MatroidModel, size: int) -> fmpq:
    total, weights = fmpq(0), part.weights
    for number, found in enumerate(part.matroid.sets_of_size(size)):
        total += math.prod((weights[item] for item in found), start=fmpq(1)) if weights else 1
        if number % 4096 == 4095:
            progress.advance(0)
    return total


def polynomial(part: Family, degree: int, seconds: float) -> fmpq_poly | None:
    """The total weight of each size up to `degree`."""
    if isinstance(part, Matchings):
        transfer = Transfer.within(part, seconds)
        return None if transfer is None else transfer.polynomial
    assert isinstance(part, MatroidModel)
    degree = min(degree, part.largest)
    if degree <= 1 or _is_uniform(part):
        return free_polynomial(Counter(weights_of(part)), degree)
    if listing_seconds(part, range(degree + 1)) > seconds:
        return None
    return fmpq_poly([_listed_total(part, size) for size in range(degree + 1)])


def _is_uniform(part: MatroidModel) -> bool:
    """A part has no coloops, so at corank one it is a circuit."""
    return part.matroid.is_uniform() or part.largest == part.items - 1


def coefficient(part: Family, size: int, budget: Budget) -> fmpq | Rounded | None:
    """The total weight of one size. Where its digits are slow, a logarithm good to `rounding` will do."""
    found = _by_determinant(part, size, budget)
    if found is not None:
        return found
    if isinstance(part, MatroidModel) and not _is_uniform(part) and size > 1:
        return _listed_total(part, size) if listing_seconds(part, range(size, size + 1)) <= budget.seconds else None
    whole = polynomial(part, size, budget.seconds)
    return None if whole is None else whole[size]


def _by_determinant(part: Family, size: int, budget: Budget) -> fmpq | Rounded | None:
    weights = weights_of(part)
    if isinstance(part, Matchings):
        assert part.graph is not None
        if 2 * size < len(part.graph.vertices):
            return None
        return determinants.planar_perfect_matchings(part.graph, weights, budget)
    assert isinstance(part, MatroidModel)
    if size < part.largest or (trees := as_trees(part.matroid)) is None:
        return None
    if not trees.outside:
        return determinants.spanning_trees(trees.ends, weights, budget)
    inverse = determinants.spanning_trees(trees.ends, [1 / w for w in weights], budget)
    return None if inverse is None else inverse * product(weights, fmpq(1))
