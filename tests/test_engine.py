import os
import subprocess
import sys

import brute
import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest

import jaxmc
from jaxmc.core.seeds import Seed
from jaxmc.lanes import loops, masks, streams
from jaxmc.lanes import tables as lanes
from jaxmc.runtime import device

GRID = nx.grid_2d_graph(4, 4)


def test_streams_are_xoshiro128_plus_plus():
    state, outputs = tuple(jnp.array([word], jnp.uint32) for word in (1, 2, 3, 4)), []
    for _ in range(4):
        state, bits = streams.draw(state)
        outputs.append(int(bits[0]))
    assert outputs == [641, 1573767, 3222811527, 3517856514]  # the reference generator's, from this state


def test_a_stream_depends_on_its_index_alone():
    assert (Seed(1).words(0, 100)[:, 37:] == Seed(1).words(37, 63)).all()
    assert not (Seed(1).child("a").words(0, 4) == Seed(1).child("b").words(0, 4)).any()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("items", [16, 104, 1040, 8192])
def test_choice_follows_the_weights_at_every_depth(items, weighted):
    generator, chains = np.random.default_rng(items), 4096
    present = generator.random(items) < 0.8
    weights = generator.choice([0, 1, 5], items).astype(np.float32) if weighted else np.ones(items, np.float32)
    mask = np.repeat(masks.pack_host(present)[:, None], chains, axis=1)
    choose = jax.jit(masks.choose)
    found = [choose(mask, weights[:, None] if weighted else None, tuple(Seed(s).words(0, chains)))[1] for s in range(8)]
    chosen, odds = np.concatenate([choice.item for choice in found]), weights * present
    assert (found[0].total == odds.sum()).all()
    assert odds[chosen].all()
    for bins in (np.arange(items) * 16 // items, np.arange(items) % 16):
        expected = {frozenset([b]): odds[bins == b].sum() / odds.sum() for b in range(16)}
        assert brute.fits(np.eye(16, dtype=bool)[bins[chosen]], expected)


def _results():
    forests, dimers = jaxmc.IndependentSets(jaxmc.GraphicMatroid(GRID)), jaxmc.Matchings(GRID, fugacity=2)
    return [
        np.asarray(jaxmc.sample(forests, 700, steps=30, seed=5)).tolist(),
        np.asarray(jaxmc.sample(dimers, 700, seed=5)).tolist(),
        np.asarray(jaxmc.sample(jaxmc.SpanningTrees(GRID), 3000, seed=5)).tolist(),
        jaxmc.count(forests, "mcmc", rel_error=0.005, seed=5).log_interval,
        jaxmc.count(jaxmc.Permanent(np.tri(40, k=20)), "mcmc", seed=5).log_interval,
        jaxmc.mix(dimers, chains=1500, method="mcmc", seed=5).tv_lower.tolist(),
    ]


@pytest.mark.usefixtures("by_chains")
def test_a_seed_gives_one_result_on_any_threads(monkeypatch):
    monkeypatch.setenv("JAXMC_THREADS", "1")
    expected = _results()
    monkeypatch.setenv("JAXMC_THREADS", "3")
    assert _results() == expected


def test_a_seed_gives_one_result_in_another_process():
    program = (
        "import jaxmc, networkx as nx; graph = nx.relabel_nodes(nx.wheel_graph(6), str);"
        "print(jaxmc.sample(jaxmc.SpanningTrees(graph), 50, seed=3).to_dict()['samples'])"
    )
    here = jaxmc.sample(jaxmc.SpanningTrees(nx.relabel_nodes(nx.wheel_graph(6), str)), 50, seed=3)
    environment = os.environ | {"PYTHONHASHSEED": "99", "JAX_ENABLE_X64": "1"}
    there = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
    assert there.stdout.strip() == str(here.to_dict()["samples"])


@pytest.mark.quick
def test_no_seed_is_a_fresh_one_that_the_result_records():
    first, second = (jaxmc.sample(jaxmc.SpanningTrees(GRID), 20) for _ in range(2))
    assert first.sets() != second.sets()
    assert jaxmc.sample(jaxmc.SpanningTrees(GRID), 20, seed=first.seed).sets() == first.sets()


@pytest.mark.quick
def test_the_compiler_passes_that_are_turned_off_still_have_those_names():
    """XLA ignores a name that it does not know, and the chains would be several times slower."""

    def add_to_rows(table, row):
        return table + lanes.once(row * row + 1)

    arguments = jax.ShapeDtypeStruct((4096, 1024), np.uint32), jax.ShapeDtypeStruct((1024,), np.uint32)
    own, default = (jit(add_to_rows).lower(*arguments).compile().as_text() for jit in (device.compiled, jax.jit))
    assert "opt-barrier(" in own and "opt-barrier(" not in default
    assert "outer_dimension_partitions" not in own
    assert "outer_dimension_partitions" in default or device.threads() == 1


@pytest.mark.skipif(not loops.MARKS_LOOPS, reason="this JAX cannot compile every loop whole")
def test_a_long_loop_is_compiled_as_one_function():
    def step(words):
        for turn in range(80):
            words = lanes.once(words * words + turn)
        return words

    def plain(words, count):
        return jax.lax.fori_loop(0, count, lambda _, words: step(words), words)

    def repeated(words, count):
        return loops.repeat(step, words, count)

    arguments = np.arange(64, dtype=np.uint32), np.int32(3)
    texts = [device.compiled_for(True, own).lower(*arguments).compile().as_text() for own in (repeated, plain)]
    assert ["xla_cpu_small_call" in text for text in texts] == [True, False]


@pytest.mark.quick
def test_an_unknown_compiler_option_is_left_out(monkeypatch):
    monkeypatch.setitem(device.CPU_OPTIONS, "xla_no_such_option", 1)
    assert device.compiler_options.__wrapped__(True).keys() == device.CPU_OPTIONS.keys() - {"xla_no_such_option"}
