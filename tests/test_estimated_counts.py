"""Estimates against exact values. A single comparison allows 4.5 standard errors: a false alarm in 10,000."""

import itertools
import json
import math
from dataclasses import replace
from fractions import Fraction

import jax
import networkx as nx
import numpy as np
import pytest
import strategies
from hypothesis import given, settings
from scipy.stats import binom

import jaxmc
from jaxmc.core.seeds import Seed
from jaxmc.lanes import tables
from jaxmc.methods.smc import estimator
from jaxmc.models.matroid import annealing
from jaxmc.models.matroid.chains import matroid_chain
from jaxmc.runtime import progress

MATROID_PATH = annealing.matroid_path
WHEEL, GRID = nx.wheel_graph(7), nx.grid_2d_graph(5, 4)
FORESTS = jaxmc.IndependentSets(jaxmc.GraphicMatroid(WHEEL))


def spread(graph, decades):
    return (10 ** (decades * np.random.default_rng(1).random(graph.number_of_edges()))).round(2)


def close(estimate, truth):
    return abs(estimate.log_value - truth) <= 4.5 * estimate.log_stderr + 1e-9 or estimate.log_value == truth


def connected_chance(n, p):
    """Of the complete graph, by the size of one vertex's component."""
    chance = {}
    for m in range(1, n + 1):
        chance[m] = 1 - sum(math.comb(m - 1, k - 1) * chance[k] * (1 - p) ** (k * (m - k)) for k in range(1, m))
    return chance[n]


TWO_PARTS = jaxmc.GraphicMatroid(nx.disjoint_union_all([WHEEL, nx.complete_graph(4), nx.path_graph(3)]))
MODELS = {
    "forests": FORESTS,
    "cold forests": jaxmc.IndependentSets(FORESTS.matroid, fugacity=0.01),
    "wide forests": jaxmc.IndependentSets(FORESTS.matroid, weights=spread(WHEEL, 12)),
    "truncated": jaxmc.IndependentSets(FORESTS.matroid.truncate(4), fugacity=3),
    "wide trees": jaxmc.SpanningTrees(GRID, spread(GRID, 12)),
    "parts": jaxmc.IndependentSets(TWO_PARTS),
    "parts of a size": jaxmc.IndependentSets(TWO_PARTS, size=8, fugacity=2),
    "spanning": jaxmc.SpanningSets(FORESTS.matroid),
    "unreliable": jaxmc.Reliability(WHEEL, 0.3),
    "uneven p": jaxmc.Reliability(nx.complete_graph(6), [0.9, 0.99, 1, 0.7, 0.95, 0] + [0.5, 0.8, 0.6] * 3),
    "matchings": jaxmc.Matchings(GRID, fugacity=2),
    "mild matchings": jaxmc.Matchings(GRID, weights=spread(GRID, 1)),
    "wide matchings": jaxmc.Matchings(GRID, weights=spread(GRID, 12)),
    "wide of a size": jaxmc.Matchings(GRID, size=7, weights=spread(GRID, 6)),
    "permanent": jaxmc.PerfectMatchings(
        nx.complete_bipartite_graph(6, 6), spread(nx.complete_bipartite_graph(6, 6), 6)
    ),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.quick] * (n in ("forests", "matchings"))) for n in MODELS]
)
def test_estimates_reach_the_accuracy_and_hold_the_truth(name):
    truth, found = jaxmc.count(MODELS[name], "exact"), jaxmc.count(MODELS[name], "mcmc", rel_error=0.03, seed=0)
    assert (found.method, found.converged) == ("mcmc", True)
    assert 0 < found.half_width <= math.log(1.03)
    assert close(found, truth.log_value)
    if found.failure:
        assert found.failure.converged
        assert close(found.failure, truth.failure.log_value)
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("name", ["wide forests", "parts", "spanning", "unreliable", "mild matchings"])
def test_by_size_gives_the_whole_polynomial(name):
    truth, found = (jaxmc.count(MODELS[name], method, 0.03, by_size=True, seed=1) for method in ("exact", "mcmc"))
    for estimate, exact in zip(found.by_size, truth.by_size, strict=True):
        assert close(estimate, exact.log_value)
        assert estimate.half_width <= math.log(1.03)
    for argument in (0, 0.2, 0.9):
        assert close(found.at(argument), truth.at(argument).log_value)


@settings(max_examples=15)
@given(strategies.matroids())
def test_random_matroids(case):
    model = jaxmc.IndependentSets(case[0])
    assert close(jaxmc.count(model, "mcmc", seed=0), jaxmc.count(model, "exact").log_value)


def test_the_ratios_multiply_to_the_count():
    found = jaxmc.count(jaxmc.SpanningTrees(WHEEL), "mcmc", seed=0)
    assert [level["size"] for level in found.ratios] == [1, 2, 3, 4, 5, 6]
    assert sum(level["log_ratio"] for level in found.ratios) == pytest.approx(found.log_value)
    assert found.ratios[0]["log_ratio"] == pytest.approx(math.log(12))


def test_an_exact_top_coefficient_serves_by_size():
    found = jaxmc.count(jaxmc.IndependentSets(jaxmc.GraphicMatroid(nx.complete_graph(9))), by_size=True, seed=0)
    assert found.method == "mcmc"
    assert found.by_size[8].log_interval == pytest.approx((7 * math.log(9),) * 2)
    assert close(found.by_size[7], math.log(8 * 15 * 9**5 / 2))  # Rényi's count of forests with two trees


def covered(model, truth, seeds, method="mcmc", **options):
    intervals = (jaxmc.count(model, method, seed=seed, **options).log_interval for seed in range(seeds))
    return sum(low <= truth <= high for low, high in intervals)


LEAST_COVERED = binom.ppf(1e-4, 150, 0.95)


def test_intervals_cover():
    assert covered(jaxmc.SpanningTrees(WHEEL), math.log(320), 150, rel_error=0.05) >= LEAST_COVERED


def biased(monkeypatch, upward, downward):
    """Add to the log of the count from below, and to that from above."""

    def path(*arguments):
        found = MATROID_PATH(*arguments)
        found.log_offsets[3] += upward
        return replace(found, log_down_offset=found.log_down_offset - downward / found.levels, safer=None)

    monkeypatch.setattr(annealing, "matroid_path", path)


def test_the_coverage_test_rejects_a_slightly_biased_estimate(monkeypatch):
    biased(monkeypatch, 0.015, 0.015)
    assert covered(jaxmc.SpanningTrees(WHEEL), math.log(320), 150, rel_error=0.05) < LEAST_COVERED


def test_an_estimate_that_is_low_from_below_alone_still_covers(monkeypatch):
    biased(monkeypatch, -0.015, 0)
    assert covered(jaxmc.SpanningTrees(WHEEL), math.log(320), 150, rel_error=0.05) >= LEAST_COVERED


def test_an_estimate_whose_two_directions_disagree_says_so(monkeypatch):
    biased(monkeypatch, 0.3, 0)
    monkeypatch.setattr(estimator, "MAX_RETRIES", 1)
    found = jaxmc.count(jaxmc.SpanningTrees(WHEEL), "mcmc", seed=0)
    assert not found.converged
    assert "downward" in found.reason
    assert found.log_interval[0] < math.log(320) < found.log_interval[1]
    assert found.value.startswith("between")
    assert str(found).startswith("trees: between")


def test_an_estimate_below_the_weight_of_one_set_is_an_alarm(monkeypatch):
    biased(monkeypatch, -7, -7)
    found = jaxmc.count(jaxmc.SpanningTrees(WHEEL), "mcmc", seed=0)
    assert (found.converged, found.reason) == (False, "the estimate lies outside bounds that are certain")
    assert found.log_interval[0] < math.log(320) < found.log_interval[1]


def test_no_interruption_erases_an_alarm(monkeypatch):
    """Wherever a run with a failed check is stopped, its bounds hold. A part of a retry cannot clear the alarm."""
    biased(monkeypatch, -0.3, 0)
    monkeypatch.setattr(estimator, "MAX_RETRIES", 2)
    monkeypatch.setenv("JAXMC_THREADS", "1")
    advance = progress.advance
    for last in range(12):
        calls = itertools.count()

        def stop(work, calls=calls, last=last):
            if work and next(calls) >= last:
                raise progress.Stopped
            advance(work)

        monkeypatch.setattr(progress, "advance", stop)
        found = jaxmc.count(jaxmc.SpanningTrees(WHEEL), "mcmc", seed=0)
        assert not found.converged
        assert found.log_interval[0] < math.log(320) < found.log_interval[1] + 0.05


def test_no_variance_is_not_a_zero_width():
    found = jaxmc.count(jaxmc.Bases(jaxmc.UniformMatroid(5, 12)), "mcmc", seed=0)
    assert found.log_value == pytest.approx(math.log(792))
    assert found.log_interval[0] < found.log_value < found.log_interval[1]


def test_a_size_that_no_chain_reaches_is_unconverged_not_zero(monkeypatch):
    hexagons = nx.Graph([((i, 3), (i + 1, 0)) for i in range(24)])
    hexagons.add_edges_from(((i, j), (i, (j + 1) % 6)) for i in range(25) for j in range(6))
    hexagons.add_edges_from([("left", (0, 0)), ("right", (24, 3))])
    monkeypatch.setattr(estimator, "RETRY_NANOSECONDS", 0)
    monkeypatch.setattr(estimator.planning, "MOST_PARTICLES", 256)
    assert jaxmc.count(jaxmc.PerfectMatchings(hexagons), "mcmc").value == "1"
    monkeypatch.setattr(jaxmc.Matchings, "_is_perfect", lambda *_: False)  # so that nothing is pruned
    found = jaxmc.count(jaxmc.PerfectMatchings(hexagons), "mcmc", seed=0)
    assert not found.converged
    assert -math.inf < found.log_interval[0] <= 0 <= found.log_interval[1]


def test_failures_far_too_rare_for_rejection():
    found = jaxmc.count(jaxmc.Reliability(nx.complete_graph(20), 0.8), rel_error=0.05, seed=0)
    assert found.failure.converged
    assert close(found.failure, math.log(1 - connected_chance(20, Fraction(4, 5))))


def test_unreachable_failures_get_a_true_bound():
    """The Reed–Muller code RM(2, 6) has 2,604 words of the least weight, 16."""
    matroid = jaxmc.load_sources("reed-muller:2,6")[0].matroid
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jaxmc.models.reliability.chances.PATIENCE_NANOSECONDS", 0)
        found = jaxmc.count(jaxmc.Reliability(matroid, 0.999), confidence=0.999, seed=0)
    assert found.converged
    assert not found.failure.converged
    low, high = found.failure.log_interval
    assert low < math.log(2604e-48) < high < 0


def test_an_accuracy_out_of_reach_stops_early():
    found = jaxmc.count(FORESTS, "mcmc", rel_error=1e-8, confidence=0.999, seed=0)
    assert not found.converged
    assert "core-hours" in found.reason
    assert found.log_interval[0] < jaxmc.count(FORESTS).log_value < found.log_interval[1]


@pytest.mark.parametrize("chunks", [0, 60])
def test_an_interrupt_gives_the_best_estimate_so_far(chunks, monkeypatch):
    calls, advance = iter(range(10**9)), progress.advance

    def interrupt(work):
        if work and next(calls) >= chunks:
            raise KeyboardInterrupt
        advance(work)

    truth = jaxmc.count(FORESTS).log_value
    monkeypatch.setenv("JAXMC_THREADS", "1")
    monkeypatch.setattr(progress, "advance", interrupt)
    found = jaxmc.count(FORESTS, "mcmc", rel_error=1e-4, seed=0)
    assert (found.converged, found.reason) == (False, "interrupted")
    assert close(found, truth)
    assert (found.half_width < 0.05) == bool(chunks)


def test_max_seconds_gives_the_best_estimate_so_far():
    found = jaxmc.count(FORESTS, "mcmc", rel_error=1e-6, max_seconds=1, seed=0)
    assert (found.converged, found.reason) == (False, "max_seconds ran out")
    assert found.seconds_needed > 100
    assert "would need roughly" in str(found)
    assert close(found, jaxmc.count(FORESTS).log_value)


K4 = jaxmc.GraphicMatroid(nx.complete_graph(4))


@pytest.mark.parametrize(
    "model",
    [
        jaxmc.Bases(K4, [1, 2, 3, 10**6, 1, 1]),
        jaxmc.IndependentSets(FORESTS.matroid, size=3),
        jaxmc.IndependentSets(K4, fugacity=2),
        jaxmc.Matchings(nx.cycle_graph(5)),
    ],
    ids=lambda model: model.name,
)
def test_certified_intervals_hold(model, capsys):
    assert covered(model, jaxmc.count(model).log_value, 3, "certified", rel_error=0.15) == 3
    assert "steps, about" in capsys.readouterr().err


def test_certified_refuses_what_its_budget_cannot_cover():
    with pytest.raises(jaxmc.InputError, match="raise rel_error or max_seconds"):
        jaxmc.count(jaxmc.SpanningTrees(nx.grid_2d_graph(16, 16)), "certified")


@pytest.mark.parametrize("name", ["forests", "truncated", "unreliable", "uneven p", "matchings", "parts of a size"])
@pytest.mark.parametrize("by_size", [False, True])
def test_no_time_at_all_still_gives_true_bounds(name, by_size):
    truth, found = jaxmc.count(MODELS[name], "exact"), jaxmc.count(MODELS[name], by_size=by_size, max_seconds=1e-9)
    assert found.log_interval[0] - 1e-12 <= truth.log_value <= found.log_interval[1] + 1e-12
    assert found.converged == (found.half_width == 0)
    json.dumps(found.to_dict(), allow_nan=False)


def test_one_simulated_size_at_another_fugacity():
    found = jaxmc.count(jaxmc.SpanningTrees(WHEEL), "mcmc", by_size=True, seed=0)
    assert close(found.at(2), math.log(320 * 2**6))


def test_a_reliability_too_near_one_for_a_float_is_not_called_exact():
    found = jaxmc.count(
        jaxmc.Reliability(nx.complete_graph(10), 1 - Fraction(1, 10**50)), "mcmc", rel_error=0.2, seed=0
    )
    assert found.log_interval[0] < 0
    assert "exact" not in str(found)
    assert close(found.failure, math.log(10) - 450 * math.log(10))


@pytest.mark.parametrize("field, rows, columns", [(2, 19, 60), (5, 6, 14), (4, 5, 9)])
def test_a_kernel_counts_the_extenders_without_each_member(field, rows, columns):
    generator = np.random.default_rng(field)
    matrix = generator.integers(1, field, (rows, columns)) * (generator.random((rows, columns)) < 2.5 / rows)
    matroid = jaxmc.LinearMatroid(matrix, field)
    members = matroid.greedy(generator.permutation(columns).tolist())[:-2]
    chain, start, _ = matroid_chain(matroid, None, members, Seed(0))
    found = jax.jit(lambda kernel, state: kernel.extenders_without(*state))(chain.kernel, tables.spread(start, 2))
    in_slot = chain.kernel.elements(start.basis).tolist()
    for member in members:
        rest = [other for other in members if other != member]
        assert found[in_slot.index(member), 1] == sum(matroid.accepts([*rest, e]) for e in matroid.outside(rest))


@pytest.mark.parametrize("weights", [None, [1, 3, 0.5, 7, 2] * 8], ids=["plain", "weighted"])
def test_bases_are_counted_through_the_dual_where_its_pilot_promises_less_work(weights, monkeypatch):
    """A sparse graph's incidence matrix has the trees for its bases, and its complements are the shorter way there."""
    graph = nx.circular_ladder_graph(14)
    graph.remove_edges_from([(0, 14), (7, 21)])
    matroid = jaxmc.LinearMatroid(nx.incidence_matrix(graph).toarray().astype(int), 2)
    monkeypatch.setattr(estimator, "RIVAL_NANOSECONDS", 0)
    found = jaxmc.count(jaxmc.Bases(matroid, weights), "mcmc", seed=1)
    assert found.converged and close(found, jaxmc.count(jaxmc.SpanningTrees(graph, weights)).log_value)
    assert [level["left_out"] for level in found.ratios] == list(range(1, 14))
