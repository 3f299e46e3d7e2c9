"""Random small models, and their chains written out from the definitions."""

import math
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import jaxmc

FUGACITIES = st.sampled_from([0.01, 0.25, 1, 1, 3, 20])


def subsets(elements):
    return [frozenset(chosen) for size in range(len(elements) + 1) for chosen in combinations(elements, size)]


def multigraphs(vertices=5, edges=7):
    return st.lists(st.tuples(*[st.integers(0, vertices - 1)] * 2), min_size=3, max_size=edges)


def simple_graphs(vertices=6, edges=9):
    return st.lists(st.sampled_from(list(combinations(range(vertices), 2))), min_size=3, max_size=edges, unique=True)


@st.composite
def matroids(draw):
    kind = draw(st.sampled_from(["simple", "multigraph", "linear", "partition", "uniform"]))
    if kind == "linear":
        column = st.tuples(*[st.integers(0, 2)] * 3)
        columns = draw(st.lists(column, min_size=4, max_size=7, unique=True))
        matroid = jaxmc.LinearMatroid(np.array(columns).T, draw(st.sampled_from([2, 3, "rational"])))
    elif kind == "partition":
        matroid = jaxmc.PartitionMatroid([["a", "b"], ["c", "d", "e"], ["f", "g"]], [1, draw(st.integers(0, 3)), 1])
    elif kind == "uniform":
        matroid = jaxmc.UniformMatroid(draw(st.integers(1, 4)), draw(st.integers(4, 6)))
    else:
        matroid = jaxmc.GraphicMatroid(draw(simple_graphs(5, 7) if kind == "simple" else multigraphs()))
    return draw(st.sampled_from([matroid, matroid.dual(), matroid.truncate(2)]))


class Case(NamedTuple):
    model: object
    weights: dict  # of each state, by labels
    step: object  # from a state to {state: probability}

    def chain(self, states):
        """The stationary law and the matrix, in the order of `states`."""
        weights, rows = np.array([self.weights[x] for x in states], float), [self.step(x) for x in states]
        return weights / weights.sum(), np.array([[row.get(y, 0) for y in states] for row in rows])


def positive_weights(sets, weight_of, fugacity=1):
    weights = {x: math.prod(fugacity * weight_of[e] for e in x) for x in sets}
    return {x: weight for x, weight in weights.items() if weight > 0}


def exchange_step(weights):
    def step(x):
        row = defaultdict(float)
        for dropped in x:
            above = [y for y in weights if x - {dropped} <= y]
            for y in above:
                row[y] += weights[y] / sum(weights[z] for z in above) / len(x)
        return row or {x: 1}

    return step


def all_sizes_step(weights, activity):
    def step(x):
        row = defaultdict(float)
        for picked in activity:
            rest = x - {picked}
            odds = {rest | {f}: activity[f] for f in activity if f not in rest and rest | {f} in weights}
            odds[rest] = len(activity) - len(rest)
            for y in odds:
                row[y] += odds[y] / sum(odds.values()) / len(activity)
        return row

    return step


def matching_step(weights, edges):
    def step(x):
        row = defaultdict(float, {x: 1})
        for e, ends in enumerate(edges):
            covering = [other for end in ends for other in x if end in edges[other]]
            y = x - {e} if e in x else (x | {e}) - set(covering) if len(covering) < 2 else x
            chance = min(1, weights.get(y, 0) / weights[x]) / (2 * len(edges))
            row[y] += chance
            row[x] -= chance
        return row

    return step


def element_weights(elements):
    uneven = st.fixed_dictionaries({e: st.sampled_from([1, 2, 0.1, 7, 0]) for e in elements})
    return st.just(dict.fromkeys(elements, 1)) | uneven


def independent_sets(matroid):
    return [x for x in subsets(matroid.elements) if matroid.is_independent(x)]


@st.composite
def exchange_cases(draw):
    matroid = draw(matroids())
    weight_of = draw(element_weights(matroid.elements))
    weights = positive_weights(independent_sets(matroid), weight_of)
    size = max(0, max(map(len, weights)) - draw(st.integers(0, 1)))
    weights = {x: weight for x, weight in weights.items() if len(x) == size}
    return Case(jaxmc.IndependentSets(matroid, size, weights=weight_of), weights, exchange_step(weights))


@st.composite
def all_sizes_cases(draw):
    matroid, fugacity = draw(matroids()), draw(FUGACITIES)
    weight_of = draw(element_weights(matroid.elements))
    weights = positive_weights(independent_sets(matroid), weight_of, fugacity)
    step = all_sizes_step(weights, {e: fugacity * weight for e, weight in weight_of.items()})
    return Case(jaxmc.IndependentSets(matroid, fugacity=fugacity, weights=weight_of), weights, step)


def level_weights(matroid, level):
    sets, rank = independent_sets(matroid), matroid.rank()
    bases = [x for x in sets if len(x) == rank]
    return {x: math.factorial(rank - level) * sum(x <= basis for basis in bases) for x in sets if len(x) == level}


@st.composite
def down_up_cases(draw):
    matroid = draw(matroids())
    level = matroid.rank() - draw(st.integers(0, matroid.rank()))
    weights = level_weights(matroid, level)
    return Case(jaxmc.DownUp(matroid, level), weights, exchange_step(weights))


@st.composite
def matching_cases(draw, graphs=None, weighted=True):
    edges, fugacity = draw(graphs if graphs is not None else multigraphs(6, 8) | simple_graphs()), draw(FUGACITIES)
    weight_of = draw(element_weights(range(len(edges)))) if weighted else dict.fromkeys(range(len(edges)), 1)
    matchings = [x for x in subsets(weight_of) if len({end for e in x for end in edges[e]}) == 2 * len(x)]
    weights = positive_weights(matchings, weight_of, fugacity)
    return Case(jaxmc.Matchings(edges, fugacity=fugacity, weights=weight_of), weights, matching_step(weights, edges))


MATROID_CASES = exchange_cases() | all_sizes_cases() | down_up_cases()
CASES = MATROID_CASES | matching_cases()


def distances(stationary, matrix, steps):
    """From each start."""
    return np.abs(np.linalg.matrix_power(matrix, steps) - stationary).sum(axis=1) / 2
