"""Volume sampling beside DPPy, and basis exchange on a real matroid, on one core."""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from benchmarks.report import header, python, row, verdict

TARGETED = [(20, 100), (100, 1000)]
OTHERS = [(5, 30), (50, 300), (10, 20_000)]
TARGETS = {"exact samples": 10, "exchange steps": 20}
SECONDS = 0.3  # of one timing


def _rates(jobs: dict[str, Callable[[int], Any]]) -> dict[str, float]:
    """Units a second of each job, which does as many as it is told. The best of three turns, after compiling."""

    def seconds(job: Callable[[int], Any], units: int) -> float:
        begun = time.perf_counter()
        job(units)
        return time.perf_counter() - begun

    sizes = dict.fromkeys(jobs, 2)
    for name, job in jobs.items():
        job(2)
        while (spent := seconds(job, sizes[name])) < SECONDS:
            sizes[name] = int(sizes[name] * min(16, 1.5 * SECONDS / spent))
    turns = [{name: sizes[name] / seconds(job, sizes[name]) for name, job in jobs.items()} for _ in range(3)]
    return {name: max(turn[name] for turn in turns) for name in jobs}


def measure(rank: int, size: int) -> dict[str, float]:
    """DPPy gets its eigenvectors and its kernel for nothing, and its two quickest exact samplers are both tried."""
    import numpy as np

    proj_dpp_sampler_eig = import_module("dppy.exact_sampling").proj_dpp_sampler_eig
    basis_exchange_sampler = import_module("dppy.mcmc_sampling").basis_exchange_sampler

    import jaxmc

    matrix = np.random.default_rng(rank).normal(size=(rank, size))
    model, frame = jaxmc.Volume(matrix), np.linalg.qr(matrix.T)[0]

    def walk(model: Any, steps: int) -> None:
        jaxmc.sample(model, 64, steps)

    def theirs(mode: str, samples: int) -> list[Any]:
        return [proj_dpp_sampler_eig(frame, mode) for _ in range(samples)]

    jobs: dict[str, Callable[[int], Any]] = {
        "exact samples": lambda tiles: jaxmc.sample(model, 64 * tiles),
        "exchange steps": partial(walk, model),
        "GS": partial(theirs, "GS"),
        "GS_bis": partial(theirs, "GS_bis"),
    }
    if size <= 5000:  # its kernel is dense
        jobs["their steps"] = partial(basis_exchange_sampler, frame @ frame.T, theirs("GS", 1)[0])
    if (rank, size) in TARGETED:
        jobs["real"] = partial(walk, jaxmc.Bases(jaxmc.LinearMatroid(np.sign(matrix), "real")))
    return {name: rate * (64 if name in (*TARGETS, "real") else 1) for name, rate in _rates(jobs).items()}


def main() -> None:
    header("Gaussian matrix", "a second", "jaxmc", "DPPy", "ratio", "target", "")
    found = {}
    for rank, size in TARGETED + OTHERS:
        rates = found[rank, size] = python("-m", "benchmarks.volume", str(rank), str(size)).output
        peers = max(rates["GS"], rates["GS_bis"]), rates.get("their steps")
        for (name, target), peer in zip(TARGETS.items(), peers, strict=True):
            compared = (f"{peer:,.0f}", f"{rates[name] / peer:.0f}") if peer else ("", "")
            judged = (target, verdict(rates[name] >= target * peer)) if (rank, size) in TARGETED else ("", "")
            row(f"{rank} × {size}", name, f"{rates[name]:,.0f}", *compared, *judged)
    header("±1 matrix", "steps of Bases a second, over the reals")
    for rank, size in TARGETED:
        row(f"{rank} × {size}", f"{found[rank, size]['real']:,.0f}")


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before NumPy and JAX count the cores
    print(json.dumps(measure(*map(int, sys.argv[1:]))))
