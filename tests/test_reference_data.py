"""Published and independently computed values. A comparison allows 4.5 standard errors: a false alarm in 10,000."""

import json
import math
import os
import random
import secrets
import subprocess
import sys
from fractions import Fraction
from itertools import product

import brute
import networkx as nx
import numpy as np
import pytest

import jaxmc
from benchmarks import cases

SIMULATED = [
    "trees-multigraph12", "trees-disconnected", "forests-karate", "forests-K50-size25", "spanning-grid8x8-size80",
    "reliability-grid10x10-p0.99", "matchings-grid16x16", "perfect-derangement20", "bases-PG9_2", "bases-rootsE8",
    "trap-trees-grid8x8-one-heavy", "trap-bases-vandermonde-rational",
]  # fmt: skip
EXACT = [
    "trees-K100", "trees-lesmis-weighted", "matchings-grid8x8", "matchings-karate", "perfect-C60", "bases-R10",
    "perfect-cubic16-none", "reliability-abilene-p0.9", "trap-forests-parallel-coloops", "trap-spanning-cycle1000",
    "trap-perfect-hexagon-chain", "trap-trees-wide-weights", "trap-matchings-wide-weights",
]  # fmt: skip


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_counts(truth, name):
    case = cases.load(truth)[name]
    found = jaxmc.count(cases.model_of(case, truth), "mcmc", rel_error=0.05, seed=0)
    assert found.converged
    assert abs(found.log_value - case["log"]) < 4.5 * found.log_stderr


@pytest.mark.parametrize("name", EXACT)
def test_exact_counts(truth, name):
    case = cases.load(truth)[name]
    assert jaxmc.count(cases.model_of(case, truth)).value == case["value"]


@pytest.fixture
def awkward(truth):
    def find(words):
        (case,) = (case for case in json.loads((truth / "awkward.json").read_text()) if words in case["kind"])
        given = case["input"]
        edges, weights = [edge[:2] for edge in given.get("edges", [])], [edge[-1] for edge in given.get("edges", [])]
        return given.get("matrix") or edges or nx.empty_graph(given["nodes"]), weights, case["right_answer"]

    return find


def number(model):
    return Fraction(jaxmc.count(model).value)


@pytest.mark.parametrize("words", ["Parallel edges lose", "hash seed", "re-seeded", "fixed-width"])
def test_trees_and_their_marginals(awkward, words):
    graph, _, answer = awkward(words)
    model = jaxmc.SpanningTrees(graph)
    assert number(model) == answer["spanning_trees"]
    if "edge_marginals" in answer:
        expected = [float(Fraction(text)) for text in answer["edge_marginals"]]
        assert jaxmc.marginals(model).value == pytest.approx(expected)
        assert np.asarray(jaxmc.sample(model, 10_000, seed=0)).mean(axis=0) == pytest.approx(expected, abs=4.5 * 0.005)


def test_degenerate_graphs(awkward):
    graph, _, answer = awkward("one-vertex")
    models = jaxmc.SpanningTrees(graph), jaxmc.IndependentSets(jaxmc.GraphicMatroid(graph)), jaxmc.Matchings(graph)
    for model, key in zip(models, ("spanning_trees", "forests", "matchings"), strict=True):
        assert number(model) == answer[key]
        for steps in (None, 3):
            assert jaxmc.sample(model, 2, steps).to_dict()["samples"] == [answer["only_sample"]] * 2
    graph, _, answer = awkward("empty instance")
    assert number(jaxmc.PerfectMatchings(graph)) == answer["perfect_matching_weight"]
    assert number(jaxmc.Matchings(graph)) == answer["matchings"]


def test_disconnected_and_doubled_graphs(awkward):
    graph, _, answer = awkward("disconnected")
    matroid = jaxmc.GraphicMatroid(graph)
    models = jaxmc.SpanningTrees(graph), jaxmc.Bases(matroid), jaxmc.IndependentSets(matroid), jaxmc.Matchings(graph)
    assert list(map(number, models)) == list(answer.values())
    graph, _, answer = awkward("silently simplified")
    assert number(jaxmc.Bases(jaxmc.GraphicMatroid(graph))) == answer["graphic_matroid_bases"]


def test_zero_and_negative_weights(awkward):
    graph, weights, answer = awkward("zero weights")
    assert number(jaxmc.SpanningTrees(graph, weights)) == answer["weighted_basis_sum"]
    with pytest.raises(jaxmc.InputError, match="no states"):
        jaxmc.sample(jaxmc.SpanningTrees(graph, weights), 1)
    with pytest.raises(jaxmc.InputError, match="negative"):
        jaxmc.SpanningTrees(*awkward("weight is negative")[:2])


def test_matrices(awkward):
    def figures(matrix, field):
        matroid = jaxmc.LinearMatroid(matrix, field)
        if field != "real":
            simulated = jaxmc.count(jaxmc.Bases(matroid), "mcmc", seed=0)
            assert abs(simulated.log_value - math.log(number(jaxmc.Bases(matroid)))) <= 4.5 * simulated.log_stderr
        return {"rank": matroid.rank(), "bases": number(jaxmc.Bases(matroid))}

    over_reals = product(("rounding noise", "well-conditioned"), ("rational", "real"))
    for words, field in (*over_reals, ("0/1 matrix", 2)):
        matrix, _, answer = awkward(words)
        assert figures(matrix, field).items() <= answer.items()
    assert figures(matrix, "rational") == answer["over_Q"]
    for field, key in ((2, "first_three_columns_rank_GF2"), ("rational", "first_three_columns_rank_Q")):
        assert jaxmc.LinearMatroid(matrix, field).rank([0, 1, 2]) == answer[key]


def test_a_small_volume(awkward):
    matrix, _, answer = awkward("well-conditioned")
    model, expected = jaxmc.Volume(matrix), answer["column_marginals"]
    assert jaxmc.count(model).log_value / math.log(10) == pytest.approx(answer["log10_normaliser"], abs=1e-12)
    assert jaxmc.marginals(model).value == pytest.approx(expected, abs=1e-14)
    assert jaxmc.analyze(model).n_states == answer["bases"]
    for steps in (None, 50):
        members = np.asarray(jaxmc.sample(model, 10_000, steps, seed=0))
        assert members.mean(axis=0) == pytest.approx(expected, abs=4.5 * 0.005)


def test_samples_do_not_depend_on_the_hash_seed(awkward):
    program = (
        f"import jaxmc, networkx; model = jaxmc.SpanningTrees(networkx.Graph({awkward('hash seed')[0]}));"
        "print(jaxmc.sample(model, 20, seed=0).to_dict()['samples'])"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": hashing})
        for hashing in "12"
    )
    assert first == second


def test_successive_calls_give_fresh_samples(awkward, monkeypatch):
    graph, _, answer = awkward("re-seeded")
    monkeypatch.setattr(secrets, "randbits", random.Random(0).getrandbits)  # the fresh seeds, made repeatable
    model, chance = jaxmc.SpanningTrees(graph), float(Fraction(answer["each_tree_probability"]))
    law = dict.fromkeys(brute.bases(brute.graph_rank(graph), len(graph)), chance)
    assert brute.fits(np.concatenate([jaxmc.sample(model, 1) for _ in range(200)]), law)
    assert brute.fits(jaxmc.sample(model, 1000), law)
