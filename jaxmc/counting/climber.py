"""One ladder's groups: their plan, their tally, and the checks on them."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from jaxmc.counting import planning
from jaxmc.counting.ladder import Climb, Course, Plan, chain_cost, climb
from jaxmc.counting.tally import BATCHES, Tally, log_sum, standard_error
from jaxmc.engine.ensemble import Program
from jaxmc.engine.streams import Seed

PILOT_GROUPS = 8
USUAL_CHAINS = 1 << 14  # sizes a GPU's tile
TASK_NANOSECONDS = 2e7
MAX_LOG_VARIANCE = 0.1
ALARM = 5.5  # standard errors
NEGLIGIBLE = 1e-8  # a share of the total, at which the climb may end


class Sums:
    """What the groups of one plan have found. It is changed in place."""

    def __init__(self, columns: int, outputs: int) -> None:
        self.totals, self.from_above = Tally(columns), Tally(columns)
        self.variances, self.moments = np.zeros((2, columns)), np.zeros((2, outputs))
        self.chains, self.moves = np.zeros((), np.int64), np.zeros((), np.int64)

    @property
    def arrays(self) -> list[np.ndarray]:
        tallies = [array for tally in (self.totals, self.from_above) for array in (tally.log_sums, tally.counts)]
        return [*tallies, self.variances, self.moments, self.chains, self.moves]


class Climber:
    """Estimates the last total of a course; or with `each`, every size from 1; or their sum at `log_fugacity`.

    Odd batches make twice the moves of even ones. Both are unbiased, so all count, and they must agree.
    """

    def __init__(
        self,
        course: Course,
        seed: Seed,
        each: bool = False,
        log_fugacity: float | None = None,
        largest: Callable[[], int] = int,
    ) -> None:
        self.course, self.seed, self.each, self.log_fugacity, self.largest = course, seed, each, log_fugacity, largest
        self.program = Program(course.ladder, course.start, USUAL_CHAINS)
        self.attempts: list[Sums] = []
        self.predicted = 1.0
        self.begin(planning.pilot_plan(course))

    def begin(self, plan: Plan) -> None:
        """Start afresh. What chose a plan never counts towards its estimate."""
        self.plan, self.issued, columns = plan, 0, len(plan.moves)
        self.attempts.append(Sums(columns, self.read(np.zeros((1, columns))).shape[1]))

    @property
    def sums(self) -> Sums:
        """Those of the last plan with a finished group."""
        return next((sums for sums in reversed(self.attempts) if sums.chains), self.attempts[-1])

    @property
    def totals(self) -> Tally:
        return self.sums.totals

    @property
    def moves_made(self) -> int:
        return sum(int(sums.moves) for sums in self.attempts)

    def _arm(self, doubled: int) -> Plan:
        return self.plan._replace(moves=-(-2 * self.plan.moves // 3) * (1 + doubled))

    def chain_cost(self, arm: int) -> float:
        return chain_cost(self.course, self._arm(arm).moves)

    @property
    def group_cost(self) -> float:
        return self.plan.group * (self.chain_cost(0) + self.chain_cost(1)) / 2

    @property
    def groups(self) -> int:
        """How many groups the present estimate rests on."""
        return int(self.totals.counts.sum())

    def tasks(self, groups: int) -> list[tuple[int, range]]:
        """The arm and the chains of each task that brings the number of groups up to `groups`."""
        size = self.plan.group
        first, stop = self.issued // 2 * size, -(-groups // 2) * size
        self.issued = max(self.issued, 2 * stop // size)
        quick = min(2048, int(TASK_NANOSECONDS * size / self.group_cost))
        spans = self.program.blocks(range(first, stop), max(size, 1 << quick.bit_length() >> 1))
        return [(arm, span) for span in spans for arm in (1, 0)]

    def runner(self, arm: int) -> Callable[[range], Climb]:
        return partial(climb, self.course, self.program, self._arm(arm), self.seed.child(len(self.attempts), arm))

    @np.errstate(invalid="ignore")
    def record(self, arm: int, span: range, found: Climb) -> None:
        sums, outputs = self.attempts[-1], self.read(found.log_totals)
        batches = (2 * (np.array(span[:: self.plan.group]) // self.plan.group) + arm) % BATCHES
        sums.totals.add(batches, found.log_totals)
        sums.from_above.add(batches, np.nan_to_num(found.log_from_above, nan=-np.inf, neginf=-np.inf))
        sums.variances += np.nansum(found.variances, axis=0), np.isfinite(found.variances).sum(axis=0)
        sums.moments += outputs.sum(axis=0), (outputs**2).sum(axis=0)
        sums.chains += len(span)
        sums.moves += len(span) * int(self._arm(arm).moves.sum() + len(self.plan.moves) - 1)

    def _terms(self, log_totals: np.ndarray) -> np.ndarray:
        return log_totals + (self.log_fugacity or 0) * np.arange(log_totals.shape[-1])

    def read(self, log_totals: np.ndarray) -> np.ndarray:
        if self.log_fugacity is not None:
            return log_sum(self._terms(log_totals))[:, None]
        return log_totals[:, 1:] if self.each else log_totals[:, -1:]

    def _shares(self) -> np.ndarray:
        """By rung: how much of the answer depends on its gain."""
        mean = self.totals.mean()
        if self.log_fugacity is None:
            return np.append(np.ones(len(mean) - 1), 0)
        terms = self._terms(mean)
        return np.append(np.cumsum(np.exp(terms - log_sum(terms))[:0:-1])[::-1], 0)

    def tune(self, target_variance: float) -> None:
        """Leave the pilot for the real plan."""
        sums, counts = self.sums.variances
        variances = np.where(counts > 0, np.maximum(sums, 0) / np.maximum(counts, 1), planning.LEAST_GROUP)
        shares = self._shares()
        if self.log_fugacity is not None:
            if self._tail() > NEGLIGIBLE:  # the pilot died out where it still matters
                top = self.largest()
                shares = np.append(np.where(counts > 0, shares, 1)[:top], 0)
            else:
                shares = np.append(shares[: max(2, int((shares > NEGLIGIBLE).sum()) + 1)][: len(shares) - 1], 0)
        plan, self.predicted = planning.tuned_plan(self.course, shares**2 * variances[: len(shares)], target_variance)
        self.begin(plan)

    def harder_plan(self) -> Plan:
        plan = planning.harder(self.plan, float(self.log_variances().max()))
        if self._tail() > 100 * NEGLIGIBLE:
            extra = self.largest() + 1 - len(plan.moves)
            moves = np.append(plan.moves[:-1], np.full(extra + 1, plan.moves.max()))
            plan = Plan(plan.group, moves, [*plan.stops, *range(len(plan.moves) + 1, len(moves) + 1)])
        return plan

    def _tail(self) -> float:
        """A bound on the share of the sizes not reached. The coefficients are log-concave."""
        if self.log_fugacity is None:
            return 0.0
        terms = self._terms(self.totals.mean())
        last = int(np.isfinite(terms).sum()) - 1
        ratio = math.exp(min(0.0, terms[last] - terms[last - 1]))
        bound = math.exp(terms[last] - log_sum(terms)) * ratio / (1 - ratio) if ratio < 1 else math.inf
        return bound if bound <= NEGLIGIBLE or last < self.largest() else 0.0

    @np.errstate(invalid="ignore")
    def log_variances(self) -> np.ndarray:
        """Of one group's estimate, for each output. Infinite if a group died out."""
        first, second = self.sums.moments / self.groups
        return np.nan_to_num((second - first**2) * self.groups / max(self.groups - 1, 1), nan=np.inf, posinf=np.inf)

    def unseen(self) -> float:
        """The mean number of chains that would have met a relative change this large is one."""
        return 1 / int(self.sums.chains)

    @np.errstate(invalid="ignore")
    def doubt(self) -> tuple[str | None, np.ndarray]:
        """Why the error bar should not be trusted, if so, and for which outputs."""
        if self.groups < PILOT_GROUPS:
            return "too few groups finished", np.array([True])
        if (wide := self.log_variances() > MAX_LOG_VARIANCE).any():
            return "independent groups of chains disagree too widely", wide
        if self._tail() > 100 * NEGLIGIBLE + self.unseen() / 10:
            return "no chain reached the largest sizes, and they may matter", ~wide
        replicates = self.totals.replicates()
        error = float(standard_error(self.read(replicates))[-1]) + self.unseen()
        if self.groups >= planning.LEAST_GROUPS and self.totals.counts[::2].any():
            plain, doubled = (self.read(self.totals.mean(slice(arm, None, 2))[None])[0, -1] for arm in (0, 1))
            if abs(plain - doubled) > ALARM * 2 * error:
                return "doubling the moves changes the estimate", ~wide
            if self.course.log_down_offsets is not None:
                top = replicates.shape[1] - 1
                above = self.sums.from_above.replicates()[:, 1:] + self.course.log_down_offsets[:top]
                gap = (above - replicates[:, :-1]) @ self._shares()[:top]
                if abs(gap[0]) > ALARM * (standard_error(gap) + error):
                    return "the upward and downward ratios disagree", ~wide
        return None, wide

    @np.errstate(invalid="ignore", over="ignore")
    def ratios(self) -> list[dict[str, float]]:
        logs = np.diff(self.totals.replicates(), axis=1)
        errors = np.hypot(standard_error(logs), self.unseen())
        rungs = zip(self.course.labels, logs[0].tolist(), errors.tolist(), strict=False)
        return [label | {"log_ratio": value, "log_stderr": error} for label, value, error in rungs]
