"""Every proved bound on a small chain's mixing time, from its least likely state."""

import math

import numpy as np

from jaxmc import checks
from jaxmc.analysis.spectrum import slots
from jaxmc.analysis.states import SmallChain
from jaxmc.graphs import pair_codes
from jaxmc.models import Hypercube, Matchings
from jaxmc.theorems import Decay, entropy_decay, matching_congestion


def mixing_bounds(chain: SmallChain, epsilon: float, gap: float | None, congestion: float | None) -> dict[str, int]:
    """Numbers of steps, the least first."""
    model, surprise = chain.model, -float(chain.log_stationary.min())
    relaxation = {"spectral_gap": gap and 1 / gap, "canonical_paths": congestion}  # each is at least 1/gap
    bounds = {}
    if size := slots(model):
        relaxation["rank"] = size
        bounds["entropy"] = entropy_decay(size, surprise).steps(epsilon)
    if isinstance(model, Hypercube) and (bits := len(model.ground)):
        relaxation |= {"pair_counting": bits**2, "encoding": 2 * bits**2}
        bounds["coupling"] = Decay("coupling", math.log(bits), 1 / bits).steps(epsilon)
    if isinstance(model, Matchings):
        relaxation["jerrum_sinclair"] = _unwinding_bound(model)
    bounds |= {name: Decay(name, surprise, 1 / time).steps(epsilon) for name, time in relaxation.items() if time}
    return dict(sorted(bounds.items(), key=lambda bound: bound[1]))


def _unwinding_bound(model: Matchings) -> float | None:
    """For equal weights. Parallel edges can share a code, so the largest number of them is a factor."""
    logs = model.log_weights[model.usable] + checks.log(model.fugacity)
    if not len(logs) or not -math.inf < logs.min() == logs.max() < 600:
        return None
    parallel = int(np.unique(pair_codes(model.ends[model.usable]), return_counts=True)[1].max())
    return parallel * matching_congestion(model.items, len(np.unique(model.ends)), math.exp(logs[0]))
