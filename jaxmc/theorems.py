"""Proved bounds on the distance of the reference chains from their stationary laws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxmc import checks
from jaxmc.counting.bounds import log_binomial, total_bounds
from jaxmc.models import DownUp, Family, Hypercube, Matchings


@dataclass(frozen=True)
class Decay:
    """d(t) ≤ exp(log_start − rate · t)."""

    name: str
    log_start: float
    rate: float
    divergence: bool = False  # the bound comes from a KL divergence, which adds over independent chains

    def distance(self, steps: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(0, self.log_start - self.rate * np.asarray(steps, float)))

    def steps(self, epsilon: float, chains: int = 1) -> int:
        """After how many steps `chains` independent chains are jointly within `epsilon`."""
        batch = math.log(max(chains, 1)) / (2 if self.divergence else 1)
        return math.ceil(max(0.0, self.log_start + batch - math.log(epsilon)) / self.rate)


def surprise(model: Family, state: Sequence[int]) -> float:
    """A bound on ln(1/π(state))."""
    if isinstance(model, Hypercube):
        return len(model.ground) * math.log(2)
    if isinstance(model, DownUp):  # a set lies in some basis, and is one of its subsets
        return log_binomial(model.items, model.largest) + log_binomial(model.largest, model.level)
    log_total = total_bounds(model)[1]
    if not isinstance(model, Matchings) and model.size is not None:  # no set outweighs the greedy one
        log_total += model.log_weights[model.heavy_set[: model.size]].sum()
        log_total -= model.log_weights[model.by_weight[: model.size]].sum()
    return max(0.0, log_total - model.log_weight(state))


def entropy_decay(slots: int, surprise: float) -> Decay:
    """Cryan, Guo and Mousa: each step of a down-up walk on `slots` items takes a share 1/slots of the divergence."""
    return Decay("entropy", math.log(max(surprise, 1) / 2) / 2, 1 / (2 * max(slots, 1)), divergence=True)


def matching_congestion(edges: int, vertices: int, fugacity: float) -> float:
    """Jerrum and Sinclair's bound, from unwinding the paths and cycles of X ⊕ Y."""
    return 2 * edges * vertices * max(1.0, fugacity)


def proved_decay(model: Family, state: Sequence[int]) -> Decay | None:
    """None for matchings with unequal weights."""
    if not isinstance(model, Matchings):
        return entropy_decay(model.items if model.size is None else model.size, surprise(model, state))
    logs = model.log_weights[model.usable]
    if len(logs) and np.ptp(logs) > 0:
        return None
    fugacity = math.exp(min(checks.log(model.fugacity) + logs[:1].sum(), 600))
    congestion = matching_congestion(model.items, len(np.unique(model.ends)), fugacity)
    return Decay("canonical paths", surprise(model, state), 1 / max(congestion, 1))
