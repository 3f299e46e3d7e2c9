"""What a GPU runs, run on the CPU: its forms of the primitives, its tiles and its plans."""

import math
import os
import subprocess
import sys
from functools import partial

import jax
import networkx as nx
import numpy as np
import pytest
from jax import lax

import jaxmc
from jaxmc.app.jobs import runner
from jaxmc.methods.smc import planning, sampler
from jaxmc.runtime import batches, checkpoint, convoy, device, parallel, placement

GRID = nx.grid_2d_graph(4, 4)
FORESTS = jaxmc.IndependentSets(jaxmc.GraphicMatroid(GRID))
MATRIX = np.random.default_rng(0).integers(5, size=(4, 11))


@pytest.fixture
def gpu(monkeypatch):
    """Call it to pretend that the CPU is a GPU, and one that every job repays unless `small` says otherwise."""

    def pretend(small=0):
        monkeypatch.setattr(device, "has_gpu", lambda: True)
        monkeypatch.setattr(placement, "SMALL_NANOSECONDS", small)
        monkeypatch.setattr(planning, "GPU", planning.Breadth(512, 1 << 14))
        monkeypatch.setattr(sampler, "USUAL_PARTICLES", 1 << 12)

    return pretend


def watch_transfers(monkeypatch):
    """A list that gets the size of each device array that NumPy is given. JAX's transfer guard ignores a CPU."""
    sizes = []

    def spy(function, given, *arguments, **options):
        sizes.extend(leaf.size for leaf in jax.tree.leaves(given) if isinstance(leaf, jax.Array))
        return function(given, *arguments, **options)

    for name in ("array", "asarray", "concatenate", "stack", "take"):
        monkeypatch.setattr(np, name, partial(spy, getattr(np, name)))
    return sizes


def count_forests():
    return jaxmc.count(FORESTS, "mcmc", seed=5)


@pytest.mark.parametrize(
    "model",
    [
        jaxmc.SpanningTrees(nx.grid_2d_graph(7, 14)),
        jaxmc.IndependentSets(jaxmc.LinearMatroid(MATRIX % 2, 2)),
        jaxmc.Bases(jaxmc.LinearMatroid(MATRIX, 5)),
        jaxmc.Matchings(GRID, fugacity=2),
    ],
    ids=["graphic", "binary", "prime", "matchings"],
)
def test_both_forms_of_a_chain_take_the_same_steps(model, gpu):
    expected = np.asarray(jaxmc.sample(model, 700, steps=37, seed=5))
    gpu()
    assert (np.asarray(jaxmc.sample(model, 700, steps=37, seed=5)) == expected).all()


def test_a_count_keeps_its_particles_on_the_device_and_its_digits_in_less_memory(gpu, monkeypatch):
    gpu()
    fetched, resampled, resample = watch_transfers(monkeypatch), [], batches.ChainBatch.resample
    monkeypatch.setattr(batches.ChainBatch, "resample", lambda *given: resampled.append(resample(*given)))
    found = count_forests()
    assert abs(found.log_value - math.log(8_790_016)) < 5 * found.log_stderr  # OEIS A080691
    assert resampled and 0 < max(fetched) < sampler.USUAL_PARTICLES // 4

    call = batches.Program.call

    def with_little_memory(program, function, *arguments, **options):
        if options and len(arguments[1][0]) == sampler.USUAL_PARTICLES:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return call(program, function, *arguments, **options)

    monkeypatch.setattr(batches.Program, "call", with_little_memory)
    assert count_forests().log_interval == found.log_interval
    jaxmc.sample(FORESTS, 2048, steps=0)  # the spies do see a table that comes back
    assert max(fetched) >= 2048


def test_a_sweeps_jobs_share_their_calls_and_keep_their_digits(gpu, monkeypatch, tmp_path):
    gpu()
    config, sizes, together = tmp_path / "sweep.toml", [], batches.Program._together
    config.write_text(
        'seed = 1\n[[job]]\ntask = "count"\nmodel = "matchings"\nsource = "grid:4,4"\nmethod = "mcmc"\nplot = false\n'
        "rel_error = 0.1\nsweep.fugacity = [0.1, 0.5, 2, 9]"
    )
    monkeypatch.setattr(sampler, "USUAL_PARTICLES", 1 << 10)
    monkeypatch.setattr(planning, "GPU", planning.Breadth(256, 1))
    monkeypatch.setattr(runner, "publish", lambda store: [])
    monkeypatch.setattr(batches.Program, "_together", lambda *given: sizes.append(len(given[2])) or together(*given))

    def results(seats):
        monkeypatch.setattr(convoy, "SEATS", seats)
        jaxmc.run(config, out=(folder := tmp_path / str(seats)))
        return [(row["log_value"], row["log_stderr"], row["steps"]) for row in jaxmc.load(folder)]

    alone = results(1)
    assert not sizes and len(set(alone)) == 4
    assert results(3) == alone and sizes


def test_memory_that_no_piece_fits_is_an_error(monkeypatch):
    def refuse(*_, **__):
        raise MemoryError

    monkeypatch.setattr(batches.Program, "call", refuse)
    with pytest.raises(MemoryError):
        jaxmc.sample(FORESTS, 100, steps=5)


def test_a_small_job_stays_on_the_cpu(gpu):
    expected = count_forests().log_interval
    gpu(small=math.inf)
    assert count_forests().log_interval == expected  # a GPU's plan would give other digits


def test_a_checkpoint_keeps_the_kind_of_device_that_was_planned_for(gpu):
    saved = checkpoint.Checkpoint({}, 0, math.inf, print)
    with checkpoint.recording(saved):
        assert not parallel.plans_for_gpu()
    gpu()
    assert parallel.plans_for_gpu()
    with checkpoint.recording(saved):
        assert not parallel.plans_for_gpu()


def test_several_devices_share_the_work_and_change_no_digit():
    program = """if True:
        import jaxmc, networkx as nx
        from jaxmc.runtime import batches, device
        used, update = set(), batches.Program.update
        def watched(*given):
            found = update(*given)
            used.update(found[2].devices())
            return found
        batches.Program.update = watched
        forests = jaxmc.IndependentSets(jaxmc.GraphicMatroid(nx.grid_2d_graph(4, 4)))
        print(jaxmc.count(forests, "mcmc", seed=5).log_interval, len(used))
    """
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAXMC_THREADS": "4", "JAX_PLATFORMS": "cpu"}
    there = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
    assert there.stdout.strip() == f"{count_forests().log_interval} 2"


def test_a_users_own_program_has_barriers_only_on_a_cpu():
    chain = jaxmc.chain(jaxmc.SpanningTrees(GRID))
    state = jax.eval_shape(lambda key: chain.init(key, 64), jax.random.key(0))
    traced = jax.jit(lambda state: lax.fori_loop(0, 5, lambda _, own: chain.step(own), state)).trace(state)
    cpu, cuda = (traced.lower(lowering_platforms=(platform,)).as_text() for platform in ("cpu", "cuda"))
    assert "optimization_barrier" in cpu and "optimization_barrier" not in cuda
