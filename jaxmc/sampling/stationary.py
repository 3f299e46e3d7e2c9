"""Draws from a model's law: exactly, or after a number of steps that a theorem or a coupling backs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxmc import checks
from jaxmc.chains.reference import Reference, heaviest_state, is_still, reference
from jaxmc.chains.volume import ProjectionSampler
from jaxmc.counting.transfer import Transfer
from jaxmc.engine.ensemble import run_chains
from jaxmc.engine.streams import Seed
from jaxmc.errors import AccuracyError
from jaxmc.models import DownUp, Family, Hypercube, Matchings, Volume
from jaxmc.sampling.coupling import couple, pairs_for
from jaxmc.theorems import proved_decay

COUPLING_RISK = 0.05
PATIENCE_NANOSECONDS = 1200e9  # on one core: for a coupling, or for the theorem's steps in its place
TRANSFER_SECONDS = 10
TUNING_CHAINS = 1024
ROUND_BYTES = 1 << 26


class Backing(NamedTuple):
    guarantee: str  # "exact", "proved" or "measured"
    steps: int = 0
    notes: tuple[str, ...] = ()


def burn_in(
    model: Family, walk: Reference, state: Sequence[int], epsilon: float, batch: int, chains: int, seed: Seed
) -> Backing:
    """Steps after which `batch` of the `chains` are jointly within `epsilon` by proof, or each one by coupling."""
    decay = proved_decay(model, state)
    if is_still(model):
        return Backing("exact")
    if isinstance(model, Matchings):
        meetings = couple(model, walk, pairs_for(epsilon, COUPLING_RISK), PATIENCE_NANOSECONDS, seed.child("couple"))
        if meetings is not None and meetings.all_met:
            return Backing("measured", int(meetings.times[-1]))
        if decay is None or decay.steps(epsilon, batch) * max(chains, 32) * walk.chain.cost > PATIENCE_NANOSECONDS:
            raise AccuracyError(
                f"coupled chains do not meet soon enough to show a distance of {epsilon:.2g}, and no theorem does; "
                "raise epsilon, or choose the number of steps yourself"
            )
    assert decay is not None
    return Backing("proved", decay.steps(epsilon, batch), walk.notes)


def draw(
    model: Family, out: np.ndarray, epsilon: float, batch: int, seed: Seed, state: list[int] | None = None
) -> Backing:
    """Fill the rows of `out`, which is all false, with independent samples."""
    if is_still(model):
        out[:, model.to_elements([])] = True
        return Backing("exact")
    rows = max(1, ROUND_BYTES // (8 * out.shape[1]))
    if isinstance(model, Hypercube):
        generator = seed.generator()
        for first in range(0, len(out), rows):
            out[first : first + rows] = generator.integers(2, size=out[first : first + rows].shape, dtype=bool)
        return Backing("exact")
    if isinstance(model, Volume):
        run_chains(*ProjectionSampler.build(model.volumes), seed.child("chains"), model.largest, out)
        return Backing("exact", notes=model.volumes.notes)
    if isinstance(model, DownUp):  # a uniform subset of a uniform basis
        backing, generator = draw(model.bases, out, epsilon, batch, seed), seed.child("subsets").generator()
        for part in (out[first : first + rows] for first in range(0, len(out), rows)):
            bases = generator.permuted(np.nonzero(part)[1].reshape(len(part), -1), axis=1)
            np.put_along_axis(part, bases[:, model.level :], False, axis=1)
        return backing
    if isinstance(model, Matchings) and model.size is not None:
        if transfer := Transfer.within(model, TRANSFER_SECONDS):
            transfer.sample(model.size, seed.generator(), out)
            return Backing("exact")
        return _keep_size(model, model.size, out, epsilon, batch, seed)
    state = heaviest_state(model) if state is None else state
    walk = reference(model, state, seed)
    backing = burn_in(model, walk, state, epsilon, batch, len(out), seed)
    run_chains(walk.chain, walk.start, seed.child("chains"), backing.steps, out)
    return backing


def _tuned(model: Matchings, size: int, seed: Seed) -> tuple[Matchings, float]:
    """The model over all sizes at a fugacity that often gives `size`, and about how often."""
    low, high, log_fugacity = -math.inf, math.inf, -float(np.median(model.log_weights[model.usable]))
    members = np.zeros((TUNING_CHAINS, model.items), bool)
    for attempt in range(24):
        tilted = model.varied(size=None, fugacity=checks.exact(math.exp(log_fugacity), "the fugacity"))
        walk = reference(tilted, [], seed)
        run_chains(walk.chain, walk.start, seed.child("tune", attempt), 400 * model.items, members)
        sizes = members.sum(axis=1)
        if (sizes >= size).mean() < (0.1 if size == model.largest else 0.3):
            low = log_fugacity
        elif (sizes >= size).mean() > 0.3 and (sizes <= size).mean() < 0.3:
            high = log_fugacity
        elif (sizes == size).any():
            return tilted, float((sizes == size).mean())
        log_fugacity = (low + high) / 2 if math.isfinite(low + high) else low + 1 if low > -math.inf else high - 1
    raise AccuracyError(f"at no fugacity does the chain reach matchings of size {size} often enough to sample them")


def _keep_size(model: Matchings, size: int, out: np.ndarray, epsilon: float, batch: int, seed: Seed) -> Backing:
    """Conditioning on an event of chance p multiplies the distance by at most 1/p."""
    tilted, share = _tuned(model, size, seed)
    walk, filled, rounds = reference(tilted, [], seed), 0, 0
    backing = burn_in(tilted, walk, [], epsilon * share / 2, batch, math.ceil(len(out) / share), seed)
    while filled < len(out):
        wanted = min(math.ceil(1.2 * (len(out) - filled) / share) + 64, max(64, ROUND_BYTES // model.items))
        members = np.zeros((wanted, model.items), bool)
        run_chains(walk.chain, walk.start, seed.child("round", rounds := rounds + 1), backing.steps, members)
        kept = members[members.sum(axis=1) == size]
        if len(kept) < wanted * share / 2 - 4 * math.sqrt(wanted * share):
            raise AccuracyError(f"matchings of size {size} are rarer at equilibrium than the tuning run showed")
        kept = kept[: len(out) - filled]
        out[filled : filled + len(kept)] = kept
        filled += len(kept)
    return backing
