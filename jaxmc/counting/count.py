"""The verb `count`."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from flint import fmpq

from jaxmc import checks
from jaxmc.counting.goal import Goal
from jaxmc.counting.reliability import reliability
from jaxmc.counting.result import CountResult, Estimate, digits, scientific
from jaxmc.counting.totals import ZERO, Totals, powers_of, scaled, totals
from jaxmc.engine import progress
from jaxmc.errors import AccuracyError
from jaxmc.matroids.partition import UniformMatroid
from jaxmc.models import (
    DownUp,
    Family,
    Hypercube,
    IndependentSets,
    MatroidModel,
    Model,
    Reliability,
    SpanningSets,
    as_model,
)
from jaxmc.options import METHODS, checked, optional
from jaxmc.results import Stopwatch


def count(
    model: Model,
    method: str = "auto",
    rel_error: float = 0.02,
    confidence: float = 0.95,
    by_size: bool = False,
    max_seconds: float | None = None,
    seed: int | None = None,
) -> CountResult:
    """The total weight of the model's sets, with an interval whose log half-width is at most ln(1 + rel_error).

    "auto" is exact where that is cheap, else "mcmc". "exact" and "certified" refuse a job of over an hour unless
    `max_seconds` allows it. `by_size` adds each size's coefficient, and holds each to the accuracy.
    """
    watch, family, by_size = Stopwatch(), as_model(model), checked("by_size", by_size)
    goal = Goal(
        checks.one_of(method, METHODS["count"], "method"),
        checked("rel_error", rel_error),
        checked("confidence", confidence),
        checks.seed_or_fresh(seed),
        optional("max_seconds", max_seconds),
    )
    try:
        with progress.time_limit(goal.max_seconds):
            found, failure = reliability(family, goal) if isinstance(family, Reliability) else (None, None)
            sizes = _totals(family, goal, by_size) if by_size or found is None else found
    except progress.Stopped:
        raise AccuracyError("max_seconds ran out before the exact count was whole") from None
    if found is None:
        found = sizes
    elif found is not sizes:
        method = max(found.method, sizes.method, key=lambda name: name != "exact")
        found = replace(found, method=method, reason=found.reason or sizes.reason, steps=found.steps + sizes.steps)
    return CountResult(
        **watch.stamp(family, goal.seed, on_device=found.method != "exact"),
        **vars(found.total),
        notes=found.notes,
        value=scientific(found.total.log_value, found.total.log_stderr)
        if found.number is None
        else digits(found.number),
        method=found.method,
        converged=found.reason is None,
        reason=found.reason,
        confidence=goal.confidence,
        steps=found.steps,
        ratios=found.ratios or sizes.ratios,
        by_size=sizes.by_size if by_size else None,
        failure=failure,
        evaluate=_evaluator(family, sizes) if by_size else None,
    )


def _totals(model: Family, goal: Goal, by_size: bool) -> Totals:
    """With the coefficients indexed by the number of elements, which is not always the number of items."""
    if isinstance(model, Hypercube):
        return totals(IndependentSets(UniformMatroid(len(model.ground), len(model.ground))), goal, by_size)
    if isinstance(model, DownUp):  # each basis adds (rank − level)! to each of its subsets
        found = scaled(totals(model.bases, goal, False), fmpq(math.perm(model.largest, model.largest - model.level)))
        return replace(found, by_size=[ZERO] * model.level + [found.total])
    if isinstance(model, Reliability):
        if model.disconnected:
            return Totals(ZERO, by_size=[ZERO] * (len(model.ground) + 1))
        model = SpanningSets(model.whole)
    found = totals(model, goal, by_size)
    if found.by_size is None or not isinstance(model, MatroidModel) or model.kept is None:
        return found
    missing = model.items + 1 - len(found.by_size)
    if found.replicates is not None and found.doubtful is not None:
        found.replicates = np.pad(found.replicates[:, ::-1], ((0, 0), (missing, 0)), constant_values=-np.inf)
        found.doubtful = np.pad(found.doubtful[::-1], (missing, 0))
    return replace(found, by_size=[ZERO] * missing + found.by_size[::-1])


def _evaluator(model: Family, found: Totals) -> Callable[[Any], Estimate]:
    length = len(found.by_size or [])

    def at_fugacity(fugacity: Any) -> Estimate:
        return found.evaluate(powers_of(checks.non_negative(fugacity, "the fugacity"), length))

    def at_chance(p: Any) -> Estimate:
        p = checks.probability(p, "p")
        chance = found.evaluate(powers_of(p, length) + powers_of(1 - p, length)[::-1])
        low, high = (min(end, 0.0) for end in chance.log_interval)
        return replace(chance, log_value=min(chance.log_value, 0.0), log_interval=(low, high))

    return at_chance if isinstance(model, Reliability) else at_fugacity
