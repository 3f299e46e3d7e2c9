"""The verb `mix`: bracket the distance from stationarity, and the mixing time, from a bad start."""

from typing import Any

import numpy as np

from jaxmc import checks
from jaxmc.chains.reference import heaviest_state, is_still
from jaxmc.engine import progress
from jaxmc.engine.streams import Seed
from jaxmc.mixing.result import Mixing
from jaxmc.mixing.study import Study
from jaxmc.models import Family, Hypercube, Model, as_model
from jaxmc.results import Stopwatch
from jaxmc.sampling.sample import MAX_STEPS
from jaxmc.sampling.walks import require_chain

MAX_CHAINS = 1 << 20
EXACT_STATES = 200_000
EXACT_WORK = 1e10  # non-zeros touched


def mix(
    model: Model,
    epsilon: float = 0.25,
    confidence: float = 0.95,
    start: Any = None,
    chains: int | None = None,
    max_steps: int | None = None,
    method: str = "auto",
    seed: int | None = None,
) -> Mixing:
    """Lower and upper curves that hold together with `confidence`, and the mixing time at `epsilon` between them.

    The default start is the slowest of several bad ones. "auto" adds the exact curve where that is cheap; "mcmc"
    only simulates.
    """
    watch, family = Stopwatch(), require_chain(as_model(model))
    epsilon, confidence = (
        checks.positive(epsilon, "epsilon", below=1),
        checks.positive(confidence, "confidence", below=1),
    )
    method, seed = checks.one_of(method, ("auto", "mcmc"), "method"), checks.seed_or_fresh(seed)
    limit = MAX_STEPS if max_steps is None else checks.whole(max_steps, "max_steps", most=MAX_STEPS)
    chains = None if chains is None else checks.whole(chains, "chains", least=2, most=MAX_CHAINS)
    states = _bad_starts(family, Seed(seed).child("starts")) if start is None else [family.state_of(start)]
    if is_still(family):
        steps, lower, uppers, begun = np.zeros(1, int), np.zeros(1), {"proved": np.zeros(1)}, None
    else:
        study = Study(family, states, epsilon, 1 - confidence, chains, limit, Seed(seed).child("mix"))
        steps, lower, uppers = study.curves()
        begun, chains = study.start, study.chains
    state = begun.state if begun else states[0]
    uppers = {name: np.minimum.accumulate(curve) for name, curve in (uppers or {"none": np.ones(len(steps))}).items()}
    upper = np.min(list(uppers.values()), axis=0)
    lower = np.minimum(np.maximum.accumulate(np.maximum(lower, 0)[::-1])[::-1], upper)
    reached = np.flatnonzero(upper <= epsilon)
    exact, tau_exact = _exact_curve(family, state, steps, epsilon) if method == "auto" else (None, None)
    return Mixing(
        **watch.stamp(family, seed),
        notes=begun.walk.notes if begun else (),
        epsilon=epsilon,
        confidence=confidence,
        chains=chains or 0,
        start=family.ground.named(family.to_elements(state)),
        steps=steps,
        tv_lower=lower,
        tv_upper=upper,
        tv_exact=exact,
        tau_lower=int(steps[lower > epsilon].max(initial=-1)) + 1,
        tau_upper=int(steps[reached[0]]) if len(reached) else None,
        tau_exact=tau_exact,
        upper_method=min(uppers, key=lambda name: uppers[name][reached[0] if len(reached) else -1]),
        upper_bounds=uppers,
        meeting_times=begun.meetings.times if begun and begun.meetings else None,
    )


def _bad_starts(model: Family, seed: Seed) -> list[list[int]]:
    """Greedy sets from either end of the weights' order and from a random one, and the empty set."""
    if is_still(model) or isinstance(model, Hypercube):
        return [heaviest_state(model)]
    orders = [model.by_weight, model.by_weight[::-1], seed.generator().permutation(model.by_weight).tolist()]
    found = [sorted(model.greedy(order)[: model.size]) for order in orders] + ([[]] if model.size is None else [])
    return [list(state) for state in dict.fromkeys(map(tuple, found))]


def _exact_curve(
    model: Family, state: list[int], steps: np.ndarray, epsilon: float
) -> tuple[np.ndarray | None, int | None]:
    from jaxmc.analysis.states import small_chain

    if (small := small_chain(model, EXACT_STATES)) is None:
        return None, None
    law, distances = np.zeros(len(small.states)), []
    law[small.index(sorted(state))] = 1
    while len(distances) <= steps[-1] and (not distances or distances[-1] > 1e-13):
        if len(distances) * (small.step_cost + 1e4) > EXACT_WORK:
            return None, None
        distances.append(np.abs(law - small.stationary).sum() / 2)
        law = small.push(law)
        progress.advance(0)
    curve = np.array(distances)
    return curve[np.minimum(steps, len(curve) - 1)], next(iter(np.flatnonzero(curve <= epsilon).tolist()), None)
