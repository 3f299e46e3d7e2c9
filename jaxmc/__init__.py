"""Count and sample matroid bases, forests and matchings, and see how fast their Markov chains mix."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxmc.errors import AccuracyError, InputError
from jaxmc.version import __version__

if TYPE_CHECKING:
    from jaxmc import levels, plots
    from jaxmc.analysis.analyze import analyze
    from jaxmc.counting.count import count
    from jaxmc.io.sources import load_sources
    from jaxmc.jobs.report import report
    from jaxmc.jobs.runner import run
    from jaxmc.jobs.table import load
    from jaxmc.matroids.base import Matroid
    from jaxmc.matroids.graphic import GraphicMatroid
    from jaxmc.matroids.linear import LinearMatroid
    from jaxmc.matroids.oracle import OracleMatroid
    from jaxmc.matroids.partition import PartitionMatroid, UniformMatroid
    from jaxmc.mixing.mix import mix
    from jaxmc.models import (
        Bases,
        DownUp,
        Hypercube,
        IndependentSets,
        Matchings,
        PerfectMatchings,
        Reliability,
        SpanningSets,
        SpanningTrees,
        Volume,
    )
    from jaxmc.sampling.marginals import marginals
    from jaxmc.sampling.sample import sample
    from jaxmc.sampling.walks import chain

__all__ = [
    "AccuracyError", "Bases", "DownUp", "GraphicMatroid", "Hypercube", "IndependentSets", "InputError", "LinearMatroid",
    "Matchings", "Matroid", "OracleMatroid", "PartitionMatroid", "PerfectMatchings", "Reliability", "SpanningSets",
    "SpanningTrees", "UniformMatroid", "Volume", "__version__", "analyze", "chain", "count", "levels", "load",
    "load_sources", "marginals", "mix", "plots", "report", "run", "sample",
]  # fmt: skip

# Each name is imported on first use, so that the command line starts at once. The models are the rest.
_HOMES = {
    "GraphicMatroid": "matroids.graphic",
    "LinearMatroid": "matroids.linear",
    "Matroid": "matroids.base",
    "OracleMatroid": "matroids.oracle",
    "PartitionMatroid": "matroids.partition",
    "UniformMatroid": "matroids.partition",
    "analyze": "analysis.analyze",
    "chain": "sampling.walks",
    "count": "counting.count",
    "load": "jobs.table",
    "load_sources": "io.sources",
    "marginals": "sampling.marginals",
    "mix": "mixing.mix",
    "report": "jobs.report",
    "run": "jobs.runner",
    "sample": "sampling.sample",
}


def __getattr__(name: str) -> Any:
    if name in ("levels", "plots"):
        return import_module(f"jaxmc.{name}")
    if name in __all__:
        return getattr(import_module(f"jaxmc.{_HOMES.get(name, 'models')}"), name)
    raise AttributeError(f"module 'jaxmc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
