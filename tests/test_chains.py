"""The reference chains against their exact laws. Each `brute.fits` raises a false alarm once in a million."""

import brute
import jax
import networkx as nx
import numpy as np
import pytest
import strategies
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

import jaxmc
from jaxmc.kernels.graphic import GraphicKernel
from jaxmc.lanes import masks

CHAINS = 30_000
PAIRS = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 0), (0, 1), (4, 4), (5, 6), (6, 5)]
MATRIX = [
    [1, 0, 1, 1, 0, 2, 0, 1, 3],
    [0, 1, 1, 2, 0, 4, 0, 1, 1],
    [0, 0, 0, 0, 1, 1, 0, 1, 2],
    [1, 1, 2, 3, 0, 6, 0, 2, 4],
]
HUGE = [[entry * 10**30 + (entry == 3) for entry in row] for row in MATRIX]
BLOCKS, CAPACITIES = [[0, 1, 2, 3], [4], [5, 6, 7], [8]], [2, 1, 1, 0]
WEIGHTS = [1, 2, 0.5, 3, 1, 4, 1, 2, 5]


def laminar_rank(chosen):
    return min(3, any(e < 4 for e in chosen) + sum(e >= 4 for e in chosen))


KINDS = {
    "uniform": (jaxmc.UniformMatroid(3, 9), lambda chosen: min(3, len(chosen))),
    "partition": (jaxmc.PartitionMatroid(BLOCKS, CAPACITIES), brute.partition_rank(BLOCKS, CAPACITIES)),
    "graphic": (jaxmc.GraphicMatroid(PAIRS), brute.graph_rank(PAIRS)),
    "huge": (jaxmc.LinearMatroid(HUGE, "rational"), brute.matrix_rank(HUGE, "rational")),
} | {str(f): (jaxmc.LinearMatroid(MATRIX, f), brute.matrix_rank(MATRIX, f)) for f in (2, 3, 2**31 - 1, "rational")}
KINDS |= {f"dual {name}": (matroid.dual(), brute.dual_rank(rank, 9)) for name, (matroid, rank) in KINDS.items()}
KINDS["oracle"] = jaxmc.OracleMatroid(9, lambda mask: (mask[:4].sum() <= 1) & (mask.sum() <= 3)), laminar_rank
KINDS["python"] = jaxmc.OracleMatroid.from_python(range(9), lambda s: laminar_rank(s) == len(s)), laminar_rank
KINDS["truncated"] = KINDS["graphic"][0].truncate(2), lambda chosen: min(2, KINDS["graphic"][1](chosen))
KINDS["dual truncated"] = KINDS["truncated"][0].dual(), brute.dual_rank(KINDS["truncated"][1], 9)
KINDS["dual oracle"] = KINDS["oracle"][0].dual(), brute.dual_rank(laminar_rank, 9)


def _sum(first, second):
    """Of the first five elements of one kind, and the first four of another."""
    (left, left_rank), (right, right_rank) = KINDS[first], KINDS[second]
    matroid = left.delete(range(5, 9)).direct_sum(right.delete(range(4, 9)))
    return (
        matroid,
        lambda chosen: left_rank([e for e in chosen if e < 5]) + right_rank([e - 5 for e in chosen if e >= 5]),
    )


KINDS["sum"], KINDS["sum of truncated"] = _sum("3", "dual graphic"), _sum("truncated", "partition")


def follows(model, step, start, times=(1, 4, 30), chains=CHAINS):
    expected, labels = brute.laws(step, start, max(times)), [model.elements[e] for e in start]
    return all(brute.fits(jaxmc.sample(model, chains, steps=t, start=labels, seed=t), expected[t]) for t in times)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.quick] * (k in ("graphic", "2", "3"))) for k in KINDS]
)
def test_basis_exchange(kind, weights):
    matroid, rank = KINDS[kind]
    bases = brute.bases(rank, 9)
    assert follows(jaxmc.Bases(matroid, weights), brute.exchange_step(bases, 9, weights), bases[-1])


@pytest.mark.parametrize("kind", KINDS)
def test_independent_sets(kind):
    (matroid, rank), weights = (
        KINDS[kind],
        WEIGHTS if kind in ("partition", "dual graphic", "3", "oracle", "sum") else None,
    )
    states = brute.independent_sets(rank, 9)
    model = jaxmc.IndependentSets(matroid, fugacity=1.5, weights=weights)
    assert follows(model, brute.independent_step(states, 9, weights, 1.5), states[len(states) // 4], (1, 9, 80))


@pytest.mark.parametrize("field", [None, 2, 3])
@pytest.mark.parametrize("dual", [False, True])
def test_a_chain_that_often_has_nothing_to_add_keeps_its_law(field, dual):
    graph = nx.complete_graph(4)
    matroid, rank = jaxmc.GraphicMatroid(list(graph.edges)), brute.graph_rank(list(graph.edges))
    if field:
        matroid = jaxmc.LinearMatroid(nx.incidence_matrix(graph, oriented=True).toarray(), field)
    matroid, rank = (matroid.dual(), brute.dual_rank(rank, 6)) if dual else (matroid, rank)
    found = jaxmc.sample(jaxmc.IndependentSets(matroid, fugacity=5), CHAINS, steps=1000, seed=0)
    assert brute.fits(found, brute.law(brute.independent_sets(rank, 6), None, 5))


def test_spanning_sets_are_complements():
    matroid, rank = KINDS["graphic"]
    states, start = brute.independent_sets(brute.dual_rank(rank, 9), 9), frozenset([0])
    expected = brute.laws(brute.independent_step(states, 9), start, 5)[5]
    found = jaxmc.sample(jaxmc.SpanningSets(matroid), CHAINS, steps=5, start=range(1, 9), seed=0)
    assert brute.fits(~np.asarray(found), expected)


def test_a_graph_and_its_incidence_matrix_have_one_law():
    pairs = list(nx.wheel_graph(5).edges)
    incidence = nx.incidence_matrix(nx.wheel_graph(5), oriented=True).toarray()
    trees = brute.bases(brute.graph_rank(pairs), 8)
    for matroid in (jaxmc.GraphicMatroid(pairs), *(jaxmc.LinearMatroid(incidence, f) for f in (2, 7, "rational"))):
        assert follows(jaxmc.Bases(matroid), brute.exchange_step(trees, 8), trees[0], (3,))


@pytest.mark.parametrize(
    ("fugacity", "weights"),
    [(1, None), (0.3, None), (3, None), pytest.param(2, [*WEIGHTS[:-1], 0], marks=pytest.mark.quick)],
)
def test_matchings(fugacity, weights):
    model, step = (
        jaxmc.Matchings(PAIRS, fugacity=fugacity, weights=weights),
        brute.matching_step(PAIRS, weights, fugacity),
    )
    assert follows(model, step, [1, 7], (1, 2, 33))
    chain = jaxmc.chain(model, start=[1, 7])  # its step is the one that the coupling uses
    state = jax.jit(lambda key: lax.fori_loop(0, 9, lambda _, s: chain.step(s), chain.init(key, CHAINS)))(
        jax.random.key(0)
    )
    assert brute.fits(chain.members(state), brute.laws(step, [1, 7], 9)[9])


def test_hypercube():
    def step(state):
        return [(after, 1 / 10) for bit in range(5) for after in (state - {bit}, state | {bit})]

    assert follows(jaxmc.Hypercube(5), step, [1], (1, 6))


def test_down_up_below_the_top():
    bases = brute.bases(KINDS["graphic"][1], 9)

    def step(state):
        for e in state:
            uppers = [state - {e} | {f} for basis in bases if state - {e} <= basis for f in basis - (state - {e})]
            yield from ((upper, 1 / len(state) / len(uppers)) for upper in uppers)

    assert follows(jaxmc.DownUp(KINDS["graphic"][0], 2), step, [0, 1])


def test_the_law_test_rejects_a_kernel_that_never_stays(monkeypatch):
    def never_stay(self, state, slot, weights, streams):
        spare = masks.single(len(state.edges) // 8, slot)
        state, streams = self.drop(state, slot, slot >= 0, streams)
        others = self.extenders(state, spare) & ~masks.single(
            2, state.edges[slot, np.arange(len(slot))].astype("uint32")
        )
        streams, (edge, _) = masks.choose(others, None, streams)
        return self.add(state, spare, edge, slot >= 0)[0], streams

    pairs = list(nx.wheel_graph(5).edges)
    trees = brute.bases(brute.graph_rank(pairs), 8)
    monkeypatch.setattr(GraphicKernel, "exchange", never_stay)
    jax.clear_caches()
    try:
        found = jaxmc.sample(jaxmc.SpanningTrees(pairs), CHAINS, steps=4, start=trees[0], seed=0)
    finally:
        monkeypatch.undo()
        jax.clear_caches()
    assert set(found.sets()) <= set(trees)
    assert not brute.fits(found, brute.laws(brute.exchange_step(trees, 8), trees[0], 4)[4])


@settings(max_examples=25)
@given(strategies.matroids(), st.booleans())
def test_random_matroids(case, all_sizes):
    matroid, rank = case
    n = len(matroid)
    states = brute.independent_sets(rank, n) if all_sizes else brute.bases(rank, n)
    step = (brute.independent_step if all_sizes else brute.exchange_step)(states, n)
    model = jaxmc.IndependentSets(matroid) if all_sizes else jaxmc.Bases(matroid)
    assert follows(model, step if states[-1] else lambda state: [(state, 1)], states[-1], (5, 60), 2000)


def _sparse(rows, columns, prime):
    generator = np.random.default_rng(0)
    return generator.integers(prime, size=(rows, columns)) * (generator.random((rows, columns)) < 3 / rows)


LARGE = {
    "one-byte tour": lambda: jaxmc.GraphicMatroid(nx.grid_2d_graph(16, 16)),
    "one-byte tour with room": lambda: jaxmc.GraphicMatroid(nx.gnm_random_graph(80, 130, seed=1)),
    "partition": lambda: jaxmc.PartitionMatroid([range(90), range(90, 101), range(101, 300)], [40, 3, 77]),
    "two-byte tour": lambda: jaxmc.GraphicMatroid(nx.gnm_random_graph(300, 420, seed=1)),
    "cographic": lambda: jaxmc.GraphicMatroid(nx.gnm_random_graph(300, 420, seed=1)).dual(),
    "binary": lambda: jaxmc.LinearMatroid(_sparse(40, 150, 2), 2),
    "wide binary": lambda: jaxmc.LinearMatroid(_sparse(12, 600, 2), 2),
    "prime": lambda: jaxmc.LinearMatroid(_sparse(20, 50, 65537), 65537),
}


@pytest.mark.parametrize("kind", LARGE)
@pytest.mark.parametrize("model", [jaxmc.Bases, jaxmc.IndependentSets])
def test_every_state_visited_is_independent(kind, model):
    matroid = LARGE[kind]()
    chain = jaxmc.chain(model(matroid))

    def visit(state, _):
        return chain.step(state), chain.members(state)

    path = jax.jit(
        lambda key: lax.scan(visit, chain.init(key, 2), length=500)[1], compiler_options=chain.compiler_options
    )
    states = np.asarray(path(jax.random.key(0))).reshape(-1, len(matroid))
    assert all(
        matroid.is_independent(matroid.ground.named(np.flatnonzero(state))) for state in np.unique(states, axis=0)
    )
    assert model is jaxmc.IndependentSets or (states.sum(axis=1) == matroid.rank()).all()
    assert (states[0] != states[-1]).sum() > 10


@pytest.mark.quick
@pytest.mark.parametrize("x64", [False, True])
def test_chain_under_vmap(x64):
    matroid, rank = KINDS["graphic"]
    bases = brute.bases(rank, 9)
    with jax.enable_x64(x64):
        chain = jaxmc.chain(jaxmc.Bases(matroid), start=bases[0])
        run = jax.jit(jax.vmap(lambda key: chain.members(chain.step(chain.step(chain.init(key, 50))))))
        members = np.asarray(run(jax.random.split(jax.random.key(1), 200))).reshape(-1, 9)
    assert brute.fits(members, brute.laws(brute.exchange_step(bases, 9), bases[0], 2)[2])


@pytest.mark.parametrize(
    "kind", ["partition", "graphic", "dual graphic", "2", "3", "huge", "oracle", "sum of truncated", "matchings"]
)
def test_every_kernel_lowers_for_cuda_with_64_bit_types_on(kind):
    models = [jaxmc.Matchings(PAIRS, weights=WEIGHTS), jaxmc.Hypercube(9)]
    if kind != "matchings":
        models = [jaxmc.Bases(KINDS[kind][0]), jaxmc.IndependentSets(KINDS[kind][0], weights=WEIGHTS)]
    for chain in map(jaxmc.chain, models):
        with jax.enable_x64(True):
            state = jax.eval_shape(lambda key, chain=chain: chain.init(key, 1024), jax.random.key(0))
            run = jax.jit(lambda s, chain=chain: chain.members(lax.fori_loop(0, 5, lambda _, s: chain.step(s), s)))
            assert jax.export.export(run, platforms=["cuda"])(state).out_avals[0].shape == (1024, 9)


def test_a_lane_that_exchanges_nothing_keeps_its_tour_whole():
    """A cographic step that puts a spare element back names a column of padding, which has no arc to move."""
    chain = jaxmc.chain(jaxmc.IndependentSets(jaxmc.GraphicMatroid(nx.complete_graph(4)).dual(), fugacity=5))
    run = jax.jit(lambda key: lax.fori_loop(0, 40, lambda _, state: chain.step(state), chain.init(key, 4096)))
    tour = run(jax.random.key(0))[0].basis.entries.tour
    places = np.sort(np.concatenate([tour.points[:4], tour.low[:3], tour.high[:3]]), axis=0)
    assert (np.diff(places, axis=0) == 0).any(axis=0).mean() == 0
