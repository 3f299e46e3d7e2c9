"""Count and sample matroid bases, forests and matchings, and see how fast their Markov chains mix."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxmc.errors import AccuracyError, InputError
from jaxmc.version import __version__

if TYPE_CHECKING:
    from jaxmc.counting.count import count

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "counting.count": ["count"],
    "matroids.base": ["Matroid"],
    "matroids.graphic": ["GraphicMatroid"],
    "matroids.linear": ["LinearMatroid"],
    "matroids.partition": ["PartitionMatroid", "UniformMatroid"],
    "models": [
        "Bases",
        "DownUp",
        "Hypercube",
        "IndependentSets",
        "Matchings",
        "PerfectMatchings",
        "Reliability",
        "SpanningSets",
        "SpanningTrees",
    ],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"jaxmc.{module}"), name)
    raise AttributeError(f"module 'jaxmc' has no attribute {name!r}")
