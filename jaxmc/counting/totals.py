"""A family's total and its coefficients: split it, solve what is cheap, and simulate the rest."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from flint import fmpq, fmpq_poly

from jaxmc import bounds, checks
from jaxmc.counting import exact
from jaxmc.counting.determinants import Rounded
from jaxmc.counting.goal import AUTO_SECONDS, LONGEST_SECONDS, Goal, Need
from jaxmc.counting.parts import Split, product, split, weights_of
from jaxmc.counting.result import Estimate
from jaxmc.counting.tally import log_convolve, log_sum, quantile, standard_error
from jaxmc.errors import InputError
from jaxmc.models import Family

ZERO = Estimate.exactly(fmpq(0))


@dataclass
class Totals:
    total: Estimate
    method: str = "exact"
    number: fmpq | None = None  # the total, where every digit is known
    by_size: list[Estimate] | None = None
    replicates: np.ndarray | None = None  # of the coefficients
    quantile: float = 0.0
    floor: float = 0.0
    doubtful: np.ndarray | None = None
    reason: str | None = None
    steps: int = 0
    ratios: list[dict[str, Any]] = field(default_factory=list)
    notes: tuple[str, ...] = ()

    @classmethod
    def exactly(cls, number: fmpq) -> "Totals":
        return cls(Estimate.exactly(number), number=number)

    def evaluate(self, log_factors: np.ndarray) -> Estimate:
        """Σ coefficient × factor. Where the replicates cannot speak, the ends of the intervals add up."""
        assert self.by_size is not None
        table = np.array([[item.log_value, *item.log_interval, item.log_stderr] for item in self.by_size]).T
        value, low, high = log_sum(table[:3] + log_factors).tolist()
        if low == high:
            return Estimate.around(value, 0, 0)
        if self.replicates is None or self.doubtful is None:
            return Estimate.between(low, high, value, max(self.quantile, 2))
        trusted = np.where(self.doubtful, -np.inf, log_factors)
        sums = log_sum(self.replicates + trusted)
        error = math.hypot(float(np.nan_to_num(standard_error(sums))), self.floor)
        found = Estimate.around(float(sums[0]), error, self.quantile * error)
        extra = log_sum((table[1:3] + log_factors)[:, self.doubtful])
        if extra[1] < found.log_value + math.log(error / 100):
            return found
        low, high = np.logaddexp(found.log_interval, extra).tolist()
        return Estimate.between(low, high, value, self.quantile)


def powers_of(argument: fmpq, count: int) -> np.ndarray:
    """The logs of argument⁰, argument¹, …"""
    return np.append(0.0, checks.log(argument) * np.arange(1, count))


def _needs(model: Family, pieces: Split, by_size: bool) -> tuple[list[Need], int | None]:
    """What each part must give, and the degree of their product: None if they are plain numbers."""
    if model.size is None and not by_size and model.untruncated is model:
        return [Need(part, None, False, model.fugacity) for part in pieces.parts], None
    if model.size is not None and len(pieces.parts) == 1 and not pieces.free:
        return [Need(pieces.parts[0], model.size, False, model.fugacity)], None
    if model.size is not None and model.size == model.untruncated.largest:
        return [Need(part, part.largest, False, model.fugacity) for part in pieces.parts], None
    degree = model.largest if model.size is None else model.size
    return [Need(part, min(degree, part.largest), True, model.fugacity) for part in pieces.parts], degree


def solve_exactly(need: Need, goal: Goal) -> fmpq | fmpq_poly | Rounded | None:
    seconds = (goal.max_seconds or LONGEST_SECONDS) if goal.method == "exact" else AUTO_SECONDS
    if need.size is not None and not need.each:
        return exact.coefficient(need.part, need.size, seconds, 0 if goal.method == "exact" else goal.tolerance / 100)
    found = exact.polynomial(need.part, need.part.items if need.size is None else need.size, seconds)
    return found if found is None or need.each else found(need.fugacity)


def solve_parts(needs: list[Need], goal: Goal) -> tuple[list[Any], list[Need]]:
    """The exact values, and the needs left over. A method that simulates always does so on the largest part."""
    spared = (
        max(needs, key=lambda need: need.part.items, default=None) if goal.method not in ("auto", "exact") else None
    )
    values, hard = [], []
    for need in needs:
        if (value := None if need is spared else solve_exactly(need, goal)) is not None:
            values.append(value)
        elif goal.method == "exact":
            raise InputError(
                f"an exact count of a part with {need.part.items:,} elements is past the time or memory allowed; "
                "use method='auto', or raise max_seconds"
            )
        else:
            hard.append(need)
    return values, hard


def totals(model: Family, goal: Goal, by_size: bool) -> Totals:
    """The total with the fugacity, and if asked for the coefficients without it."""
    if by_size and model.size is not None:  # one coefficient is all there is
        plain = totals(model.varied(fugacity=fmpq(1)), goal, False)
        sizes = [ZERO] * (min(model.size, model.items + 1) + 1)
        sizes[-1] = plain.total
        return replace(scaled(plain, model.fugacity ** (len(sizes) - 1)), by_size=sizes)
    if model.why_empty():
        return replace(Totals.exactly(fmpq(0)), by_size=[ZERO] if by_size else None)
    if model.size == 0 or not model.heavy_set or (model.fugacity == 0 and not by_size):
        return replace(Totals.exactly(fmpq(1)), by_size=[Estimate.exactly(fmpq(1))] if by_size else None)
    pieces = split(model.untruncated, merge=False if goal.method == "certified" else None)
    needs, degree = _needs(model, pieces, by_size)
    values, hard = solve_parts(needs, goal)
    if degree is None:
        found = _product(model, pieces, values, hard, goal)
    else:
        known = exact.multiply([*values, exact.free_polynomial(pieces.free, degree)], degree)
        found = _polynomial(model, pieces, known, hard, degree, goal)
    return scaled(found if by_size else replace(found, by_size=None), model.fugacity ** (model.size or 0))


def scaled(found: Totals, factor: fmpq) -> Totals:
    if found.number is not None:
        return replace(found, total=Estimate.exactly(found.number * factor), number=found.number * factor)
    if factor == 0:
        return replace(found, total=ZERO, number=factor)
    shift, (low, high) = checks.log(factor), found.total.log_interval
    total = replace(found.total, log_value=found.total.log_value + shift, log_interval=(low + shift, high + shift))
    return replace(found, total=total)


def _product(model: Family, pieces: Split, values: list[Any], hard: list[Need], goal: Goal) -> Totals:
    free = (((1 + model.fugacity * w) if model.size is None else w) ** times for w, times in pieces.free.items())
    known = product([*free, *(value for value in values if not isinstance(value, Rounded))], fmpq(1))
    rounded = [value for value in values if isinstance(value, Rounded)]
    if not hard and not rounded:
        return Totals.exactly(known)
    rest = math.prod(rounded, start=Rounded(checks.log(known), 0))
    if not hard:
        return Totals(Estimate.around(rest.log_value, rest.error / 2, rest.error))
    limits = bounds.total_bounds(model if model.size is None else model.varied(fugacity=fmpq(1)))
    found = _estimate(hard, lambda tables: sum(tables, np.array(rest.log_value)), goal, lambda _: limits, None)
    assert found.by_size is not None
    return replace(found, total=found.by_size[0], by_size=None)


def _polynomial(model: Family, pieces: Split, known: fmpq_poly, hard: list[Need], degree: int, goal: Goal) -> Totals:
    if not hard:
        found = Totals.exactly(known(model.fugacity) if model.size is None else known[degree])
        return replace(
            found, by_size=[Estimate.exactly(known[k]) for k in range(degree + 1)] if model.size is None else None
        )
    known_logs = np.array([[checks.log(term) for term in known.coeffs()]])

    def combine(tables: list[np.ndarray]) -> np.ndarray:
        whole = known_logs
        for table in tables:
            whole = log_convolve(whole, table, min(degree + 1, whole.shape[1] + table.shape[1] - 1))
        return whole if model.size is None else whole[:, -1:]

    if model.size is not None:
        found = _estimate(hard, combine, goal, lambda _: bounds.size_bounds(model, degree), None)
        assert found.by_size is not None
        return replace(found, total=found.by_size[0], by_size=None)
    singles = sum((weight for need in hard for weight in weights_of(need.part)), known[1])
    certain = {0: Estimate.exactly(fmpq(1)), 1: Estimate.exactly(singles)}
    if goal.method == "auto" and (top := _cheap_top(model, pieces)) is not None:
        certain[degree] = top
    anchor = (degree, certain[degree].log_value) if degree in certain and degree > 1 else None
    found = _estimate(hard, combine, goal, partial(bounds.size_bounds, model), anchor)
    assert found.by_size is not None
    for size, estimate in certain.items():
        found.by_size[size] = estimate
        if found.replicates is not None and found.doubtful is not None:
            found.replicates[:, size], found.doubtful[size] = estimate.log_value, False
    if max(item.half_width for item in found.by_size) <= goal.tolerance:
        found.reason = None
    return replace(found, total=found.evaluate(powers_of(model.fugacity, degree + 1)))


def _cheap_top(model: Family, pieces: Split) -> Estimate | None:
    """The total of the largest size, without the fugacity, if an exact route is cheap."""
    if model.largest < model.untruncated.largest:
        return None
    goal = Goal("auto", rel_error=1e-3, confidence=0.95, seed=0, max_seconds=None)
    values, hard = solve_parts([Need(part, part.largest, False, fmpq(1)) for part in pieces.parts], goal)
    return None if hard else _product(model.varied(size=model.largest), pieces, values, [], goal).total


def cheap_log_total(model: Family) -> float | None:
    """An upper end for the log total of a model of bases, if an exact route is cheap."""
    top = _cheap_top(model, split(model.untruncated)) if model.size and model.size == model.largest else None
    return None if top is None else top.log_interval[1] + model.largest * checks.log(model.fugacity)


def _estimate(needs: list[Need], combine: Any, goal: Goal, limits: Any, anchor: tuple[int, float] | None) -> Totals:
    """Every output of `combine`, in `by_size`. `limits` gives an output's bounds, should its ladder fail."""
    if goal.method == "certified":
        from jaxmc.counting.certified import certify

        estimates, steps, ratios, notes = certify(needs, combine, goal)
        return Totals(ZERO, "certified", by_size=estimates, steps=steps, ratios=ratios, notes=notes)
    from jaxmc.counting.simulate import Simulation

    found = Simulation(needs, combine, goal, anchor).run()
    estimates = []
    for output, (value, error) in enumerate(zip(found.replicates[0].tolist(), found.errors.tolist(), strict=True)):
        if found.doubtful[output]:
            low, high = limits(output)
            if low < value < high:  # Markov's inequality: an unbiased estimate is seldom far too high
                low = max(low, value + math.log(1 - goal.confidence))
            estimates.append(Estimate.between(low, high, value, quantile(goal.confidence)))
        else:
            estimates.append(Estimate.around(value, error, found.quantile * error))
    return Totals(
        ZERO,
        "mcmc",
        by_size=estimates,
        replicates=np.nan_to_num(found.replicates, nan=-np.inf, neginf=-np.inf),
        **{
            name: getattr(found, name)
            for name in ("quantile", "floor", "doubtful", "reason", "steps", "ratios", "notes")
        },
    )
