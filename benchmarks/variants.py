"""A step of basis exchange with weights, or on a derived matroid, as a multiple of the plain step's time."""

import numpy as np

import jaxmc
from benchmarks.report import header, row, verdict
from benchmarks.samplers import rate
from jaxmc.io.sources import load_sources

SOURCES = ("grid:13,11", "regular:3,700", "binary:30,70", "ldpc:100,300,3", "signs:15,60", "partition:40,7,2")
TARGET = 3
CHAINS = 2048


def steps_a_second(model: jaxmc.Bases) -> float:
    return rate(lambda steps: len(jaxmc.sample(model, CHAINS, steps=steps)) * steps, 100, seconds=0.25)


def main() -> None:
    header("matroid", "steps a second, all cores", "weighted", "dual", "minor", "truncation", "sum with Fano", "")
    for source in SOURCES:
        matroid = load_sources(source)[0].matroid
        labels, plain = matroid.elements, steps_a_second(jaxmc.Bases(matroid))
        derived = (
            matroid.dual(),
            matroid.delete(labels[:3]).contract(labels[-3:]),
            matroid.truncate(matroid.rank() // 2),
            matroid.direct_sum(load_sources("fano")[0].matroid),
        )
        models = [jaxmc.Bases(matroid, 1 + np.arange(len(labels)) % 7), *map(jaxmc.Bases, derived)]
        ratios = [plain / steps_a_second(model) for model in models]
        row(source, f"{plain:.2g}", *(f"{ratio:.1f}" for ratio in ratios), verdict(max(ratios) <= TARGET))
