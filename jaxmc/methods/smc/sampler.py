"""The replicates of one annealing path: their plan, their tally, and the checks on their error bars."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxmc.chains.annealer import AnnealingPath
from jaxmc.core.seeds import Seed
from jaxmc.core.statistics import BATCHES, Tally, log_sum, standard_error
from jaxmc.methods.smc import planning
from jaxmc.methods.smc.annealing import Plan, Run, anneal, particle_cost
from jaxmc.runtime.batches import Program
from jaxmc.runtime.parallel import plans_for_gpu

PILOT_REPLICATES = 8
USUAL_PARTICLES = 1 << 15  # sizes a GPU's tile
# Python's work on the weights holds its lock, and is the same for a task of one tile as for one of several.
TASK_NANOSECONDS, ENOUGH_TASKS = (2e7, 3e8), 128
MAX_LOG_VARIANCE = 0.1
ALARM = 5.5  # standard errors
NEGLIGIBLE = 1e-8  # a run may leave out sizes that hold less than this share of the total
WILD_VARIANCE = 1.0  # relative, of one level's increment
LEAST_GAP = 1e-3  # of a thousand levels, some are apart by chance, but not by this much
MAX_LOG_RARITY = math.log(3000)
MARKOV_ALARM = math.log(1000)  # an unbiased estimate is this many times too high at most once in as many runs


class Sums:
    """What the replicates of one plan have found. It is changed in place."""

    def __init__(self, columns: int, outputs: int) -> None:
        self.totals, self.from_above = Tally(columns), Tally(columns)
        self.variances, self.moments = np.zeros((2, columns)), np.zeros((2, outputs))
        self.particles, self.moves = np.zeros((), np.int64), np.zeros((), np.int64)

    @property
    def arrays(self) -> list[np.ndarray]:
        tallies = [array for tally in (self.totals, self.from_above) for array in (tally.log_sums, tally.counts)]
        return [*tallies, self.variances, self.moments, self.particles, self.moves]


class Doubt(NamedTuple):
    reason: str | None  # of the first check that failed
    outputs: np.ndarray  # whether each one's error bar is not to be trusted


class SMCSampler:
    """Estimates a path's *outputs*: its last total; or with `each`, that of every size; or their sum at a fugacity.

    The replicates form two *arms*, of which the second makes twice the moves. Both are unbiased, so both count towards
    the estimate, and they must agree.
    """

    def __init__(
        self,
        path: AnnealingPath,
        seed: Seed,
        each: bool = False,
        log_fugacity: float | None = None,
        largest: Callable[[], int] = int,
        plan: Plan | None = None,
    ) -> None:
        self.path, self.seed, self.each, self.log_fugacity, self.largest = path, seed, each, log_fugacity, largest
        self.program = Program(path.annealer, path.start, USUAL_PARTICLES)
        self.attempts: list[Sums] = []
        self.descents: list[SMCSampler] = []
        self.steadied = np.zeros(path.levels, bool)
        self.least_replicates, self.retries = PILOT_REPLICATES, 0
        self.breadth = planning.GPU if plans_for_gpu() else planning.CPU
        self.begin(plan or planning.pilot_plan(path, self.breadth))

    def begin(self, plan: Plan) -> None:
        """Start afresh. The replicates that chose a plan never count towards its estimate."""
        self.plan, self.issued, columns = plan, 0, len(plan.moves)
        self.attempts.append(Sums(columns, self.read(np.zeros((1, columns))).shape[1]))

    def descend(self) -> "list[SMCSampler]":
        """Particles that retrace the present plan from very heavy states, if the path can freeze."""
        self.attempts[-1].moves += sum(other.moves_made for other in self.descents)
        seed, ways = self.seed.child("descent", len(self.attempts)), enumerate(self.path.descents())
        self.descents = [SMCSampler(way.path, seed.child(n), plan=planning.mirrored(self.plan, way)) for n, way in ways]
        return self.descents

    @property
    def sums(self) -> Sums:
        """The sums of the last plan with enough replicates to judge, or else of the last with any."""
        enough = [sums for sums in self.attempts if sums.totals.counts.sum() >= PILOT_REPLICATES]
        return (enough or [sums for sums in self.attempts if sums.particles] or self.attempts)[-1]

    @property
    def totals(self) -> Tally:
        return self.sums.totals

    @property
    def moves_made(self) -> int:
        return sum(int(sums.moves) for sums in self.attempts) + sum(other.moves_made for other in self.descents)

    def _arm(self, doubled: int) -> Plan:
        return self.plan._replace(moves=-(-2 * self.plan.moves // 3) * (1 + doubled))

    def particle_cost(self, arm: int) -> float:
        return particle_cost(self.path, self._arm(arm).moves)

    @property
    def replicate_cost(self) -> float:
        return self.plan.particles * (self.particle_cost(0) + self.particle_cost(1)) / 2

    @property
    def replicates(self) -> int:
        """How many replicates the present estimate rests on."""
        return int(self.totals.counts.sum())

    def tasks(self, replicates: int) -> list[tuple[int, range]]:
        """The arm and the particles of each task that brings the number of replicates up to `replicates`."""
        size = self.plan.particles
        first, stop = self.issued // 2 * size, -(-replicates // 2) * size
        self.issued = max(self.issued, 2 * stop // size)
        nanoseconds = np.clip(2 * (stop - first) / size * self.replicate_cost / ENOUGH_TASKS, *TASK_NANOSECONDS)
        quick = min(2048, int(nanoseconds * size / self.replicate_cost))
        spans = self.program.blocks(range(first, stop), max(size, 1 << quick.bit_length() >> 1))
        return [(arm, span) for span in spans for arm in (1, 0)]

    def runner(self, arm: int) -> Callable[[range], Run]:
        return partial(anneal, self.path, self.program, self._arm(arm), self.seed.child(len(self.attempts), arm))

    @np.errstate(invalid="ignore")
    def record(self, arm: int, span: range, found: Run) -> None:
        sums, outputs = self.attempts[-1], self.read(found.log_totals)
        batches = (2 * (np.array(span[:: self.plan.particles]) // self.plan.particles) + arm) % BATCHES
        sums.totals.add(batches, found.log_totals)
        sums.from_above.add(batches, np.nan_to_num(found.log_from_above, nan=-np.inf, neginf=-np.inf))
        sums.variances += np.nansum(found.variances, axis=0), np.isfinite(found.variances).sum(axis=0)
        sums.moments += outputs.sum(axis=0), (outputs**2).sum(axis=0)
        sums.particles += len(span)
        sums.moves += len(span) * int(self._arm(arm).moves.sum() + len(self.plan.moves) - 1)

    def _terms(self, log_totals: np.ndarray) -> np.ndarray:
        return log_totals + (self.log_fugacity or 0) * np.arange(log_totals.shape[-1])

    def read(self, log_totals: np.ndarray) -> np.ndarray:
        if self.log_fugacity is not None:
            return log_sum(self._terms(log_totals))[:, None]
        return log_totals[:, 1:] if self.each else log_totals[:, -1:]

    @np.errstate(invalid="ignore")
    def bracket(self) -> tuple[np.ndarray, np.ndarray]:
        """The jackknife of every log total: by the ratios from below, and by those from above where there are any."""
        lower = self.totals.jackknife()
        if self.path.log_down_offset is None:
            return lower, lower
        ratios = (lower - self.sums.from_above.jackknife())[:, 1:]
        return lower, np.cumsum(np.concatenate([lower[:, :1], ratios], axis=1), axis=1)

    def _shares(self) -> np.ndarray:
        """By level: how much of the answer depends on its increment."""
        mean = self.totals.mean()
        if self.log_fugacity is None:
            return np.append(np.ones(len(mean) - 1), 0)
        terms = self._terms(mean)
        return np.append(np.cumsum(np.exp(terms - log_sum(terms))[:0:-1])[::-1], 0)

    def _increment_variances(self) -> np.ndarray:
        sums, counts = self.sums.variances
        return np.where(counts > 0, np.maximum(sums, 0) / np.maximum(counts, 1), planning.LEAST_PARTICLES)

    @np.errstate(invalid="ignore")
    def steady(self, errors: float = 3.5, variance: float = WILD_VARIANCE) -> bool:
        """Make safer each level whose two ratios differ by over `errors` standard errors, or whose increments'
        relative variance is over `variance`.

        Says whether any were not safe yet.
        """
        if self.path.safer is None:
            return False
        lower, upper = self.bracket()
        gaps, shares = np.diff(upper - lower, axis=1), self._shares()[:-1]
        apart = np.abs(gaps[0]) > np.maximum(errors * (standard_error(gaps) + 1 / int(self.sums.particles)), LEAST_GAP)
        marked = (apart | (self._increment_variances()[:-1] * shares**2 > variance)) & (shares > NEGLIGIBLE)
        if not (marked & ~self.steadied[: len(marked)]).any():
            return False
        self.steadied[: len(marked)] |= marked
        self.path = self.path.safer(self.steadied)
        self.program = Program(self.path.annealer, self.path.start, USUAL_PARTICLES)
        return True

    def work_needed(self, target_variance: float) -> float:
        """At least so many nanoseconds, if the increments stay as they are."""
        variance = float(self._shares() ** 2 @ self._increment_variances())
        return variance / target_variance * particle_cost(self.path, self.plan.moves)

    def tuned_work(self, target_variance: float) -> float:
        """The nanoseconds that the plan which `tune` would choose is forecast to take on one core."""
        return planning.work(self.path, self._shares() ** 2 * self._increment_variances(), target_variance)

    def tune(self, target_variance: float) -> int:
        """Leave the pilot for the real plan, and predict how many replicates it needs."""
        variances, shares = self._increment_variances(), self._shares()
        if self.log_fugacity is not None:
            if self._tail() > NEGLIGIBLE:  # the pilot died out where it still matters
                shares = np.append(np.where(self.sums.variances[1] > 0, shares, 1)[: self.largest()], 0)
            else:
                shares = np.append(shares[: max(2, int((shares > NEGLIGIBLE).sum()) + 1)][: len(shares) - 1], 0)
        variances = shares**2 * variances[: len(shares)]
        plan, variance = planning.tuned_plan(self.path, variances, target_variance, self.breadth)
        self.begin(plan)
        return int(variance / target_variance / plan.particles)

    def harder_plan(self) -> Plan:
        plan = planning.harder(self.plan, float(self.log_variances().max()))
        if self._tail() > 100 * NEGLIGIBLE:
            extra = self.largest() + 1 - len(plan.moves)
            moves = np.append(plan.moves[:-1], np.full(extra + 1, plan.moves.max()))
            plan = Plan(plan.particles, moves, [*plan.stops, *range(len(plan.moves) + 1, len(moves) + 1)])
        return plan

    def replicates_to_clear(self, plan: Plan) -> int:
        """A retry with fewer particles than the run that failed could pass by missing what that run saw."""
        return max(planning.LEAST_REPLICATES, int(self.sums.particles) // plan.particles)

    def retry(self, plan: Plan) -> None:
        self.least_replicates, self.retries = self.replicates_to_clear(plan), self.retries + 1
        self.steady()
        self.begin(plan)

    def _tail(self) -> float:
        """A bound on the share of the sizes not reached, assuming that the totals by size are log-concave."""
        if self.log_fugacity is None:
            return 0.0
        terms = self._terms(self.totals.mean())
        last = int(np.isfinite(terms).sum()) - 1
        ratio = math.exp(min(0.0, terms[last] - terms[last - 1]))
        bound = math.exp(terms[last] - log_sum(terms)) * ratio / (1 - ratio) if ratio < 1 else math.inf
        return bound if bound <= NEGLIGIBLE or last < self.largest() else 0.0

    @np.errstate(invalid="ignore")
    def log_variances(self) -> np.ndarray:
        """Of one replicate's estimate, for each output. Infinite if a replicate died out."""
        first, second = self.sums.moments / self.replicates
        return np.nan_to_num(
            (second - first**2) * self.replicates / max(self.replicates - 1, 1), nan=np.inf, posinf=np.inf
        )

    def _log_rarity(self) -> float:
        """The log of how many times rarer a very heavy state's phase is among the particles than in their target law.

        By Crooks's identity that is the ratio of totals that a descent from it finds, over the true one. A frozen
        particle's importance weight grows with its state's weight, so these phases are the likeliest to be missed.
        """
        if not (ways := self.path.descents()):
            return 0.0
        rise = float(self.totals.mean()[ways[0].stop] - self.totals.mean()[ways[0].first])
        if not math.isfinite(rise) or min((own.replicates for own in self.descents), default=0) < PILOT_REPLICATES:
            return math.inf
        return max(0.0, *(float(-own.totals.mean()[-1]) - rise for own in self.descents))

    @property
    def frozen(self) -> bool:
        """Whether a phase is so rare that no affordable number of moves would reach it."""
        return 2 * MAX_LOG_RARITY < self._log_rarity() < math.inf

    @np.errstate(invalid="ignore")
    def unseen(self) -> np.ndarray:
        """For each output, the largest share of it in states of probability 1/N, for N particles in all."""
        factors = np.ones(len(self.totals.mean()) - 1)
        if (largest := self.path.log_largest_increments) is not None:
            above_mean = np.exp(largest[: len(factors)] - np.diff(self.totals.mean()))
            factors = np.fmax(1, np.where(np.isfinite(above_mean), above_mean * self._shares()[:-1], 1))
        factors = np.maximum.accumulate(factors) * math.exp(min(self._log_rarity(), MAX_LOG_RARITY))
        return (factors if self.each else factors[-1:]) / int(self.sums.particles)

    @np.errstate(invalid="ignore")
    def doubt(self) -> Doubt:
        """Every check on the error bars. What fails for one size fails for the larger ones too."""
        if self.replicates < self.least_replicates or (self.retries and self.sums is not self.attempts[-1]):
            return Doubt("too few replicates finished", np.array([True]))
        lower, upper = map(self.read, self.bracket())
        error, gap = standard_error(lower) + self.unseen(), upper - lower
        arms = [slice(arm, None, 2) if self.totals.counts[arm::2].any() else slice(None) for arm in (0, 1)]
        plain, doubled = (self.read(self.totals.mean(arm)[None])[0] for arm in arms)
        earlier = [self.read(sums.totals.mean()[None])[0] for sums in self.attempts if sums.particles]
        checks = {
            "independent replicates disagree too widely": self.log_variances() > MAX_LOG_VARIANCE,
            "no particle reached the largest sizes, and they may matter": (
                self._tail() > 100 * NEGLIGIBLE + 0.1 / int(self.sums.particles)
            ),
            "the particles seldom or never reach the phase of a very heavy state": self._log_rarity() > MAX_LOG_RARITY,
            "doubling the moves changes the estimate": np.abs(plain - doubled) > ALARM * 2 * error,
            "the upward and downward ratios disagree": np.abs(gap[0]) > ALARM * (standard_error(gap) + self.unseen()),
            "an earlier run found far more weight": np.max(earlier, axis=0) > lower[0] + MARKOV_ALARM,
        }
        failed = np.array([np.broadcast_to(outcome, error.shape) for outcome in checks.values()])
        reason = next((name for name, outputs in zip(checks, failed, strict=True) if outputs.any()), None)
        return Doubt(reason, np.logical_or.accumulate(failed.any(axis=0)))

    @np.errstate(invalid="ignore", over="ignore")
    def ratios(self) -> list[dict[str, float]]:
        lower, upper = (np.diff(table, axis=1) for table in self.bracket())
        logs = (lower + upper) / 2
        errors = np.hypot(standard_error(logs), np.hypot((upper[0] - lower[0]) / 4, 1 / int(self.sums.particles)))
        levels = zip(self.path.labels, logs[0].tolist(), errors.tolist(), strict=False)
        return [label | {"log_ratio": value, "log_stderr": error} for label, value, error in levels]
