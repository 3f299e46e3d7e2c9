"""Climb the ladders of several parts, in rounds, until their product is known well enough."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxmc import checks
from jaxmc.counting import matching_ladder, planning
from jaxmc.counting.climber import ALARM, PILOT_GROUPS, Climber
from jaxmc.counting.estimates import Replicates, Report
from jaxmc.counting.goal import Combine, Goal, Need
from jaxmc.counting.ladder import chain_cost
from jaxmc.counting.matroid_ladder import matroid_course
from jaxmc.counting.tally import BATCHES, quantile
from jaxmc.engine import progress
from jaxmc.engine.parallel import accumulate
from jaxmc.engine.streams import Seed
from jaxmc.models import Matchings, MatroidModel

# Work is predicted from shapes, never from a clock, so a seed gives one result on any machine.
PATIENCE_NANOSECONDS = 10 * 3600e9  # on one core
RETRY_NANOSECONDS = 20e9  # for the first round of a second or later retry
MAX_ATTEMPTS = 6
MAX_GROWTH = 16  # of the number of groups, from one round to the next


class Task(NamedTuple):
    ladder: int
    arm: int
    span: range


def _climbers(need: Need, seed: Seed) -> list[Climber]:
    part, size = need.part, need.size
    if isinstance(part, MatroidModel):
        course = matroid_course(part, part.largest if size is None else size, seed)
    else:
        assert isinstance(part, Matchings)
        if size is not None and need.each and not matching_ladder.is_even(part):
            sizes = range(1, size + 1)
            return [Climber(matching_ladder.size_course(part, k, False), seed.child(k)) for k in sizes]
        if size is None and not matching_ladder.is_even(part):
            return [Climber(matching_ladder.activity_course(part, checks.log(need.fugacity)), seed)]
        top = (int(part.ends.max()) + 1) // 2 if size is None else size
        course = matching_ladder.size_course(part, top, size is None or need.each)
    return [Climber(course, seed, need.each, checks.log(need.fugacity) if size is None else None, lambda: part.largest)]


def _work(wanted: list[tuple[Climber, int]]) -> float:
    return sum(max(0, groups - climber.issued) * climber.group_cost for climber, groups in wanted)


def _run(description: str, wanted: list[tuple[Climber, int]], expected: list[tuple[Climber, int]]) -> None:
    """One round. The bar shows the time left for all the groups `expected`, in this round and later ones."""
    work = max(_work(wanted), _work(expected))
    climbers = [climber for climber, _ in wanted]
    tasks = [Task(number, *task) for number, (climber, groups) in enumerate(wanted) for task in climber.tasks(groups)]
    runners = [[climber.runner(arm) for arm in (0, 1)] for climber in climbers]
    costs = [[climber.chain_cost(arm) for arm in (0, 1)] for climber in climbers]
    with progress.stage(description, work):
        accumulate(
            lambda task: runners[task.ladder][task.arm](task.span),
            tasks,
            lambda task, found: climbers[task.ladder].record(task.arm, task.span, found),
            *(array for climber in climbers for array in climber.attempts[-1].arrays),
            work=lambda task: len(task.span) * costs[task.ladder][task.arm],
        )


class Simulation:
    """`exact_top` is an output whose log is known: it checks the ladders, and sharpens the other outputs."""

    def __init__(
        self,
        needs: list[Need],
        combine: Combine,
        goal: Goal,
        exact_top: tuple[int, float] | None = None,
    ) -> None:
        self.needs, self.combine, self.goal, self.exact_top = needs, combine, goal, exact_top
        seed = Seed(goal.seed).child("count")
        self.factors = [_climbers(need, seed.child(number)) for number, need in enumerate(needs)]
        self.climbers = [climber for factor in self.factors for climber in factor]

    def run(self) -> tuple[Replicates, Report]:
        try:
            reason = self._refine()
        except progress.Stopped:
            reason = progress.OUT_OF_TIME
        except KeyboardInterrupt:
            reason = progress.INTERRUPTED
        found, doubt = self._current()
        accurate = self._excess(found) <= 1 and not found.doubtful.any()
        ladders = [(number, climber.ratios()) for number, climber in enumerate(self.climbers) if climber.groups > 1]
        return found, Report(
            "mcmc",
            None if accurate else reason or doubt or "the checks on the ladder failed",
            sum(climber.moves_made for climber in self.climbers),
            [{"ladder": number} | rung for number, rungs in ladders for rung in rungs],
            tuple(dict.fromkeys(note for climber in self.climbers for note in climber.course.notes)),
        )

    def _out_of_reach(self, wanted: list[tuple[Climber, int]]) -> str | None:
        work = _work(wanted)
        if work > PATIENCE_NANOSECONDS and self.goal.max_seconds is None:
            return f"this accuracy needs about {work / 3600e9:.2g} core-hours; ask for less, or set max_seconds"
        return None

    def _refine(self) -> str | None:
        wanted = [(climber, PILOT_GROUPS) for climber in self.climbers]
        if reason := self._out_of_reach(wanted):
            return reason
        _run("pilot", wanted, wanted)
        target = (self.goal.tolerance / quantile(self.goal.confidence, BATCHES)) ** 2 / len(self.factors)
        for climber in self.climbers:
            climber.tune(target)
        # The prediction is rough: the first round does part of it, and measures.
        expected = [(climber, int(climber.predicted / target / climber.plan.group)) for climber in self.climbers]
        wanted = [(climber, min(max(groups // 3, planning.LEAST_GROUPS), 4 * BATCHES)) for climber, groups in expected]
        reason = self._out_of_reach(wanted)
        while not reason:
            _run("counting", wanted, expected)
            if doubted := [climber for climber in self.climbers if climber.doubt()[0] and self._retry(climber)]:
                wanted = [(climber, planning.LEAST_GROUPS) for climber in doubted]
                continue
            if (excess := self._excess(self._current()[0])) <= 1:
                break
            growth = 1.1 * excess**2
            expected = [(climber, int(climber.issued * growth)) for climber in self.climbers]
            reason = self._out_of_reach(expected)
            wanted = [(climber, math.ceil(climber.issued * min(growth, MAX_GROWTH))) for climber in self.climbers]
        return reason

    def _retry(self, climber: Climber) -> bool:
        plan = climber.harder_plan()
        work = planning.LEAST_GROUPS * plan.group * chain_cost(climber.course, plan.moves)
        patience = PATIENCE_NANOSECONDS if len(climber.attempts) == 2 else RETRY_NANOSECONDS  # the pilot was attempt 1
        if len(climber.attempts) == MAX_ATTEMPTS or work > max(patience, (self.goal.max_seconds or 0) * 1e9):
            return False
        climber.begin(plan)
        return True

    def _excess(self, found: Replicates) -> float:
        """The widest trusted interval, as a multiple of what was asked for."""
        trusted = ~found.doubtful & np.isfinite(found.table[0])
        return float(found.errors[trusted].max(initial=0)) * found.quantile / self.goal.tolerance

    @np.errstate(invalid="ignore")
    def _current(self) -> tuple[Replicates, str | None]:
        """A last row, NaN for each doubtful coefficient, carries the doubt through `combine`."""
        tables, reasons = [], []
        for need, factor in zip(self.needs, self.factors, strict=True):
            columns = [np.zeros((BATCHES + 2, 1))] if need.each else []
            for climber in factor:
                if climber.groups < 2:
                    columns.append(np.full((BATCHES + 2, climber.course.rungs if climber.each else 1), np.nan))
                    continue
                (reason, doubtful), outputs = climber.doubt(), climber.read(climber.totals.replicates())
                reasons += [reason] if reason else []
                columns.append(np.concatenate([outputs, np.where(doubtful, np.nan, outputs[:1])]))
            tables.append(np.concatenate(columns, axis=1))
        outputs = self.combine(tables)
        found, doubt = Replicates(outputs[:-1], np.isnan(outputs[-1])), next(iter(reasons), None)
        if any(climber.groups < 2 for climber in self.climbers):
            return found, doubt
        spread = quantile(self.goal.confidence, min(BATCHES, *(climber.groups for climber in self.climbers)))
        unseen = math.hypot(*(max(climber.unseen() for climber in factor) for factor in self.factors))
        found = replace(found, quantile=spread, floor=unseen * -math.log(1 - self.goal.confidence) / spread)
        if self.exact_top is None or found.doubtful[self.exact_top[0]]:
            return found, doubt
        return _anchored(found, *self.exact_top)


@np.errstate(invalid="ignore")
def _anchored(found: Replicates, top: int, exact: float) -> tuple[Replicates, str | None]:
    """Check the top coefficient against its exact value, and take from the others what its error explains."""
    misses = found.table[:, top] - exact
    if abs(misses[0]) > ALARM * found.errors[top]:
        return replace(found, doubtful=np.ones_like(found.doubtful)), "the ladder misses the exact top coefficient"
    deviations = np.nan_to_num(found.table[1:] - found.table[0])
    slopes = deviations[:, top] @ deviations / (deviations[:, top] @ deviations[:, top] + found.floor**2)
    return replace(found, table=found.table - misses[:, None] * slopes), None
