"""Kernel launches and bytes written in a step. XLA compiles for an H100 without one, given jax[cuda13]."""

import math
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks.gpu.laws import model_of
from benchmarks.report import header, row, verdict
from jaxmc.core.seeds import Seed
from jaxmc.lanes.loops import BLOCK, repeat
from jaxmc.lanes.lowering import for_cpu
from jaxmc.lanes.tables import spread
from jaxmc.methods.sampling import reference_chain
from jaxmc.models.matroid.annealing import matroid_path
from jaxmc.runtime.batches import stacked
from jaxmc.runtime.convoy import SEATS

CHAINS = 1 << 16
H100 = """
    platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
    gpu_device_info {
        cuda_compute_capability: { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
        threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
        registers_per_block_limit: 65536 registers_per_core_limit: 65536
        shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
        block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
        l2_cache_size: 52428800 device_memory_size: 84825604096 memory_bandwidth: 3350000000000
    }
"""


def _steps(settings: dict[str, object]) -> tuple[Callable, object, object]:
    model = model_of(settings)
    started = reference_chain(model, model.default_start(), Seed(0))
    return lambda chain, *arguments: chain.advance(*arguments), started.chain, started.start


def _sweep(settings: dict[str, object]) -> tuple[Callable, object, object, int]:
    return *_steps(settings), SEATS


def _moves(settings: dict[str, object]) -> tuple[Callable, object, object]:
    def run(annealer: Any, state: object, streams: tuple, count: jax.Array) -> tuple:
        def step(carry: tuple) -> tuple:
            state, streams, inverse = annealer.mutation(count)(*carry[:2])
            return state, streams, carry[2] + inverse

        return repeat(step, (state, streams, jnp.zeros(CHAINS, jnp.float32)), count)

    model = model_of(settings)
    path = matroid_path(model, model.largest, Seed(0))
    return run, path.annealer, path.start


# What is compiled, and the goals: the most launches, and the bytes that version 0.1.0 wrote for a chain.
ROWS = {
    "trees of the 16×16 grid": (_steps, {"model": "trees", "source": "grid:16,16"}, 8, 2493),
    "GF(2), 32×64": (_steps, {"model": "bases", "source": "binary:32,64"}, 4, 253),
    "GF(2), 110×250": (_steps, {"model": "bases", "source": "binary:110,250"}, 4, 3081),
    "GF(5), 17×70": (_steps, {"model": "bases", "source": "signs:17,70", "field": 5}, 8, 3311),
    "rational, 11×90": (_steps, {"model": "bases", "source": "signs:11,90"}, 8, 6441),
    "a matching proposal, 16×16 grid": (_steps, {"model": "matchings", "source": "grid:16,16"}, 5, 1790),
    "trees, as 16 jobs in one array": (_sweep, {"model": "trees", "source": "grid:16,16"}, 8, 2493),
    "matchings, as 16 jobs in one array": (_sweep, {"model": "matchings", "source": "grid:16,16"}, 5, 1790),
    "an SMC move, forests of the 16×16 grid": (_moves, {"model": "trees", "source": "grid:16,16"}, 12, 3084),
}


def _compiled(card: NamedSharding, function: Callable, data: object, start: object, jobs: int = 1) -> str:
    states = jax.eval_shape(lambda start: spread(start, CHAINS // jobs, jnp), start)
    arguments = data, states, (jax.ShapeDtypeStruct((CHAINS // jobs,), np.uint32),) * 4, np.int32(0)
    shapes = jax.tree.map(lambda table: jax.ShapeDtypeStruct(table.shape, table.dtype, sharding=card), arguments)
    if jobs > 1:
        function, shapes = stacked(function), ([shapes] * jobs,)
    with for_cpu(False):
        return jax.jit(function).lower(*shapes).compile({"xla_gpu_autotune_level": 0}).as_text() or ""


def _of_a_step(program: str) -> tuple[float, float]:
    """The launches and a chain's bytes in the loop of fixed length, whose pass is two steps and a count."""
    (name,) = re.findall(rf'body=(%[\w.-]+).*known_trip_count":{{"n":"{BLOCK // 2}"', program)
    body = program.partition(f"\n{name} (")[2].partition("\n}")[0]
    assert not re.search(r" (while|conditional|call)\(", body), "the step has control flow, which is not counted"
    results = re.findall(r" = (.*?) (?:fusion|copy|custom-call|sort)\(", body)
    arrays = re.findall(r"[a-z]+(\d*)\[([\d,]+)\]", " ".join(results))
    size = sum(int(bits or 8) // 8 * math.prod(map(int, sides.split(","))) for bits, sides in arrays)
    return (len(results) - 1) / 2, size / 2 / CHAINS


def main() -> None:
    try:
        devices = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1").devices
    except (jax.errors.JaxRuntimeError, NotImplementedError):
        raise SystemExit('To compile for an H100, install its plug-in: .venv/bin/pip install "jax[cuda13]"') from None
    card = NamedSharding(Mesh(devices, "gpu"), PartitionSpec())
    print(f"A step of {CHAINS:,} chains, compiled for an H100. A write to one entry counts as its whole table.")
    header("step", "launches", "goal", "", "bytes written a chain", "goal", "")
    for name, (program, settings, most_launches, most_bytes) in ROWS.items():
        launches, written = _of_a_step(_compiled(card, *program(settings)))
        cells = f"{launches:g}", most_launches, verdict(launches <= most_launches)
        row(name, *cells, f"{written:,.0f}", f"{most_bytes:,}", verdict(written <= most_bytes))


if __name__ == "__main__":
    main()
