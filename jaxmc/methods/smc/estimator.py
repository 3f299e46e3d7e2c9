"""A count by sequential Monte Carlo: anneal each part in rounds, until the answer is known well enough."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxmc.chains.annealer import AnnealingPath
from jaxmc.core import checks
from jaxmc.core.estimates import Estimate
from jaxmc.core.goal import Combine, Goal
from jaxmc.core.model import Subproblem
from jaxmc.core.seeds import Seed
from jaxmc.core.statistics import BATCHES, quantile
from jaxmc.core.totals import Coefficients, Diagnostics, Jackknife
from jaxmc.methods.refinement import MARGIN, Forecast, OutOfReach, refine
from jaxmc.methods.smc import planning
from jaxmc.methods.smc.annealing import particle_cost
from jaxmc.methods.smc.sampler import ALARM, PILOT_REPLICATES, WILD_VARIANCE, SMCSampler
from jaxmc.runtime import placement, progress
from jaxmc.runtime.parallel import accumulate

# Work is predicted from shapes, never from a clock, so a seed gives one result on any number of cores.
PATIENCE_NANOSECONDS = 10 * 3600e9  # on one core
RETRY_NANOSECONDS = 20e9  # for the first round of a second or later retry
STEADYING_NANOSECONDS = 5e8  # with more work than this to come, a fresh start with safer levels pays
RIVAL_NANOSECONDS = 2e9  # with less work than this, another path would not repay its compilation
MAX_RETRIES = 4
MAX_GROWTH = 16  # of the number of replicates, from one round to the next
BOUND_SLACK = (
    1e-6  # relative to a logarithm: a bound may be the truth itself, and the particles work in single precision
)

Wanted = list[tuple[SMCSampler, int]]  # how many replicates each is to have


class Task(NamedTuple):
    sampler: int
    arm: int
    span: range


def _samplers(subproblem: Subproblem, paths: list[AnnealingPath], seed: Seed) -> list[SMCSampler]:
    if len(paths) > 1 or not paths[0].by_size:
        return [SMCSampler(path, seed.child(size) if subproblem.each else seed) for size, path in enumerate(paths, 1)]
    log_fugacity = checks.log(subproblem.fugacity) if subproblem.size is None else None
    return [SMCSampler(paths[0], seed, subproblem.each, log_fugacity, lambda: subproblem.part.largest)]


def _work(wanted: Wanted) -> float:
    return sum(max(0, replicates - sampler.issued) * sampler.replicate_cost for sampler, replicates in wanted)


class Estimator:
    """`exact_top` is an output whose log is known: it checks the paths, and sharpens the other outputs."""

    def __init__(
        self,
        subproblems: list[Subproblem],
        combine: Combine,
        goal: Goal,
        exact_top: tuple[int, float] | None = None,
    ) -> None:
        self.subproblems, self.combine, self.goal, self.exact_top = subproblems, combine, goal, exact_top
        self.target = (goal.tolerance / quantile(goal.confidence, BATCHES)) ** 2 / len(subproblems)
        seeds = [Seed(goal.seed).child("count", number) for number in range(len(subproblems))]
        paths = [own.part.annealing_paths(own, seed) for own, seed in zip(subproblems, seeds, strict=True)]
        placement.expect(work := sum(planning.usual_work(path, self.target) for own in paths for path in own))
        self.factors = list(map(_samplers, subproblems, paths, seeds))
        self.expected: Wanted = []  # the replicates that each sampler is forecast to need in all
        self.steadied, self.forecast = False, Forecast(work)

    @property
    def samplers(self) -> list[SMCSampler]:
        return [sampler for factor in self.factors for sampler in factor]

    def run(self) -> tuple[Jackknife, Diagnostics]:
        reason = refine(self._round, MAX_GROWTH)
        found, doubt = self._current()
        paths = [(number, sampler.ratios()) for number, sampler in enumerate(self.samplers) if sampler.replicates > 1]
        return found, Diagnostics(
            "mcmc",
            reason or doubt,
            sum(sampler.moves_made for sampler in self.samplers),
            [{"ladder": number} | level for number, levels in paths for level in levels],
            tuple(dict.fromkeys(note for sampler in self.samplers for note in sampler.path.notes)),
            self.forecast.seconds() if reason else None,
        )

    def _require_patience(self, wanted: Wanted) -> None:
        if (work := _work(wanted)) > PATIENCE_NANOSECONDS and self.goal.max_seconds is None:
            self.forecast.work_left = max(work, self.forecast.work_left)
            raise OutOfReach.of(work)

    def _anneal(self, description: str, wanted: Wanted) -> None:
        """The bar shows the time left for all the replicates that are expected, in this round and later ones."""
        work = max(_work(wanted), _work(self.expected))
        if self.expected:
            self.forecast.work_left = work
        samplers = [sampler for sampler, _ in wanted]
        tasks = [
            Task(place, *task)
            for place, (sampler, replicates) in enumerate(wanted)
            for task in sampler.tasks(replicates)
        ]
        runners = [[sampler.runner(arm) for arm in (0, 1)] for sampler in samplers]
        costs = [[sampler.particle_cost(arm) for arm in (0, 1)] for sampler in samplers]
        with progress.stage(description, work) as bar, self.forecast.timing(bar):
            accumulate(
                "jackknife",
                lambda task: runners[task.sampler][task.arm](task.span),
                tasks,
                lambda task, found: samplers[task.sampler].record(task.arm, task.span, found),
                *(array for sampler in samplers for array in sampler.attempts[-1].arrays),
                work=lambda task: len(task.span) * costs[task.sampler][task.arm],
            )

    def _pilot(self) -> Wanted:
        """Choose the plans and the first round's replicates: a third of the forecast at most, since that is rough."""
        self._require_patience(wanted := [(sampler, PILOT_REPLICATES) for sampler in self.samplers])
        self._anneal("pilot", wanted)
        self.factors = [list(map(self._quicker, factor)) for factor in self.factors]
        long = sum(sampler.work_needed(self.target) for sampler in self.samplers) > STEADYING_NANOSECONDS
        if steadied := [own for own in self.samplers if own.steady(ALARM, WILD_VARIANCE * (1 if long else 8))]:
            for sampler in steadied:
                sampler.begin(planning.pilot_plan(sampler.path, sampler.breadth))
            self._anneal("pilot", [(sampler, PILOT_REPLICATES) for sampler in steadied])
        self.expected = [(sampler, sampler.tune(self.target)) for sampler in self.samplers]
        wanted = [(own, min(max(count // 3, planning.LEAST_REPLICATES), 4 * BATCHES)) for own, count in self.expected]
        self._require_patience(wanted)
        return wanted

    def _quicker(self, sampler: SMCSampler) -> SMCSampler:
        """Where the work is long and the path has a rival, give that a pilot too, and keep the more promising."""
        if sampler.path.rival is None or (work := sampler.tuned_work(self.target)) < RIVAL_NANOSECONDS:
            return sampler
        if planning.usual_work(path := sampler.path.rival(), self.target) > work:
            return sampler
        self._anneal("pilot", [(rival := SMCSampler(path, sampler.seed.child("rival")), PILOT_REPLICATES)])
        better, worse = (rival, sampler) if rival.tuned_work(self.target) < work else (sampler, rival)
        better.attempts[-1].moves += worse.moves_made
        return better

    def _round(self, factor: float) -> float:
        """Add replicates. A sampler that fails a check, or finds steadier increments, begins again within the round."""
        wanted = [(own, math.ceil(own.issued * factor)) for own in self.samplers] if self.expected else self._pilot()
        while True:
            descents = [descent for sampler, _ in wanted if not sampler.issued for descent in sampler.descend()]
            self._anneal("counting", [(descent, PILOT_REPLICATES) for descent in descents] + wanted)
            if doubted := [sampler for sampler in self.samplers if sampler.doubt().reason and self._retry(sampler)]:
                wanted = [(sampler, sampler.least_replicates) for sampler in doubted]
                continue
            growth = self._current()[0].growth(self.goal.tolerance)
            self.expected = [(sampler, int(sampler.issued * MARGIN * growth)) for sampler in self.samplers]
            if not (wanted := self._steady(growth)):
                if growth > 1:
                    self._require_patience(self.expected)
                return growth

    def _steady(self, growth: float) -> Wanted:
        """Once, if much work is still to come, begin again wherever a level looks worth making safer."""
        if self.steadied or growth <= 1.5 or _work(self.expected) <= STEADYING_NANOSECONDS:
            return []
        self.steadied, changed = True, [sampler for sampler in self.samplers if sampler.steady()]
        for sampler in changed:
            sampler.begin(sampler.plan)
        return [(sampler, sampler.least_replicates + planning.LEAST_REPLICATES) for sampler in changed]

    def _retry(self, sampler: SMCSampler) -> bool:
        plan = sampler.harder_plan()
        work = sampler.replicates_to_clear(plan) * plan.particles * particle_cost(sampler.path, plan.moves)
        patience = RETRY_NANOSECONDS if sampler.retries else PATIENCE_NANOSECONDS
        if sampler.retries >= (1 if sampler.frozen else MAX_RETRIES) or work > max(
            patience, (self.goal.max_seconds or 0) * 1e9
        ):
            return False
        sampler.retry(plan)
        return True

    def _columns(self, sampler: SMCSampler) -> tuple[np.ndarray, str | None]:
        """The rows of `Jackknife`, and one more that is NaN where in doubt, which carries that through `combine`."""
        if sampler.replicates < 2:
            shape = (Jackknife.ROWS + 1, sampler.path.levels if sampler.each else 1)
            return np.full(shape, np.nan), "too few replicates finished"
        (lower, upper), doubt = map(sampler.read, sampler.bracket()), sampler.doubt()
        allowed = lower[:1] + np.log1p(-math.log(1 - self.goal.confidence) * sampler.unseen())
        return np.concatenate([lower, upper, allowed, np.where(doubt.outputs, np.nan, lower[:1])]), doubt.reason

    @np.errstate(invalid="ignore")
    def _current(self) -> tuple[Jackknife, str | None]:
        tables, doubt = [], None
        for subproblem, factor in zip(self.subproblems, self.factors, strict=True):
            columns, reasons = zip(*map(self._columns, factor), strict=True)
            tables.append(np.concatenate([np.zeros((Jackknife.ROWS + 1, int(subproblem.each))), *columns], axis=1))
            doubt = doubt or next(filter(None, reasons), None)
        outputs, replicates = self.combine(tables), min(BATCHES, *(sampler.replicates for sampler in self.samplers))
        found = Jackknife(outputs[:-1], np.isnan(outputs[-1]), quantile(self.goal.confidence, max(2, replicates)))
        if self.exact_top is None or found.doubtful[self.exact_top[0]]:
            return found, doubt if found.doubtful.any() else None
        return _anchored(found, *self.exact_top)


@np.errstate(invalid="ignore")
def _anchored(found: Jackknife, top: int, exact: float) -> tuple[Jackknife, str | None]:
    """Check the top coefficient against its exact value, and use its error as a control variate for the others."""
    misses, error = found.middle[:, top] - exact, found.errors[top]
    if abs(misses[0]) > ALARM * error:
        return replace(found, doubtful=np.ones_like(found.doubtful)), "the estimate misses the exact top coefficient"
    deviations = np.nan_to_num(found.middle[1:] - found.middle[0])
    slopes = deviations[:, top] @ deviations / error**2
    return replace(found, table=found.table - np.concatenate([misses, misses, misses[:1]])[:, None] * slopes), None


def simulate(
    subproblems: list[Subproblem],
    combine: Combine,
    goal: Goal,
    limits: Callable[[int], tuple[float, float]],
    exact_top: tuple[int, float] | None = None,
) -> tuple[Coefficients, Diagnostics]:
    """Every output of `combine`. `limits` gives the bounds on an output that need no simulation."""
    return within_limits(*Estimator(subproblems, combine, goal, exact_top).run(), goal, limits)


def within_limits(
    found: Jackknife, diagnostics: Diagnostics, goal: Goal, limits: Callable[[int], tuple[float, float]]
) -> tuple[Coefficients, Diagnostics]:
    """The outputs' intervals, checked against bounds that are certain, and cut by them."""
    estimates, doubtful = [], found.doubtful.copy()
    rows = zip(found.lower[0].tolist(), found.middle[0].tolist(), found.errors.tolist(), strict=True)
    for output, (unbiased, value, error) in enumerate(rows):
        low, high = limits(output)
        low, high = low - BOUND_SLACK * (1 + abs(low)), high + BOUND_SLACK * (1 + abs(high))
        if not doubtful[output] and not low - ALARM * error <= value <= high + ALARM * error:
            doubtful[output] = True
            diagnostics = replace(
                diagnostics, reason=diagnostics.reason or "the estimate lies outside bounds that are certain"
            )
        if not doubtful[output]:
            estimates.append(Estimate.around(value, error, found.quantile * error).within(low, high))
            continue
        if low < unbiased < high:  # Markov's inequality: an unbiased estimate is seldom far too high
            low = max(low, unbiased + math.log(1 - goal.confidence))
        estimates.append(Estimate.between(low, high, unbiased, quantile(goal.confidence)))
    return Coefficients(estimates, replace(found, doubtful=doubtful)), diagnostics
