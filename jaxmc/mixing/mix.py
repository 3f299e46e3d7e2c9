"""The verb `mix`: bracket the distance from stationarity, and the mixing time, from a bad start."""

from bisect import bisect_left
from typing import Any

import numpy as np

from jaxmc import checks
from jaxmc.chains.reference import heaviest_state, is_still
from jaxmc.counting.totals import cheap_log_total
from jaxmc.engine import progress, remote
from jaxmc.engine.streams import Seed
from jaxmc.mixing.result import Mixing
from jaxmc.mixing.study import Study
from jaxmc.models import Family, Hypercube, Model, as_model
from jaxmc.options import MAX_STEPS, METHODS, checked, optional
from jaxmc.results import Stopwatch
from jaxmc.theorems import step_bounds, surprise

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
    client: Any = None,
) -> Mixing:
    """Lower and upper curves that hold together with `confidence`, and the mixing time at `epsilon` between them.

    The default start is the slowest of several bad ones. "auto" adds the exact curve where that is cheap; "mcmc"
    only simulates. With a `distributed.Client`, the chains run on its workers.
    """
    watch, family = Stopwatch(), as_model(model).require_chain()
    epsilon, confidence = checked("epsilon", epsilon), checked("confidence", confidence)
    method, seed = checks.one_of(method, METHODS["mix"], "method"), checks.seed_or_fresh(seed)
    limit = MAX_STEPS if max_steps is None else checked("max_steps", max_steps)
    chains = optional("chains", chains)
    states = _bad_starts(family, Seed(seed).child("starts")) if start is None else [family.state_of(start)]
    exact_total = cheap_log_total(family)
    with remote.spreading(client):
        if is_still(family):
            steps, lower, uppers, begun = np.zeros(1, int), np.zeros(1), {"proved": np.zeros(1)}, None
        else:
            study = Study(family, exact_total, states, epsilon, 1 - confidence, chains, limit, Seed(seed).child("mix"))
            steps, lower, uppers = study.curves()
            begun, chains = study.start, study.chains
        state = begun.state if begun else states[0]
        uppers = {
            name: np.minimum.accumulate(curve) for name, curve in (uppers or {"none": np.ones(len(steps))}).items()
        }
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
            bounds=step_bounds(family, surprise(family, state, exact_total), epsilon),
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
    law, curve, tau, work = np.zeros(len(small.states)), np.zeros(len(steps)), None, 0.0
    law[small.index(state)] = 1
    for place, stride in enumerate(np.diff(steps, prepend=0).tolist()):
        if (work := work + small.work(stride)) > EXACT_WORK:
            return None, None
        before, law = law, small.advanced(law, stride)
        curve[place] = small.distance(law)
        if tau is None and curve[place] <= epsilon:
            more = bisect_left(
                range(stride), True, key=lambda t, law=before: small.distance(small.advanced(law, t)) <= epsilon
            )
            tau = int(steps[place]) - stride + more
        if curve[place] < 1e-14:  # zero, to rounding, from here on
            break
        progress.advance(0)
    return curve, tau
