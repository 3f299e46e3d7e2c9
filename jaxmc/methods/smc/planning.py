"""How many moves each level gets, and how many particles each replicate, from the variances that a pilot run saw."""

from typing import NamedTuple

import numpy as np

from jaxmc.chains.annealer import AnnealingPath, Descent
from jaxmc.methods.smc.annealing import CHUNK_LEVELS, Plan, particle_cost
from jaxmc.runtime.batches import CHUNK_NANOSECONDS

LEAST_PARTICLES, MOST_PARTICLES = 32, 1 << 14
LEAST_REPLICATES = 32
# The mean of a few log-normal estimates is too low and looks precise, so a replicate's log-variance must be small.
REPLICATE_VARIANCE = 0.03
CHUNK_VARIANCE = 0.2
USUAL_VARIANCE = 0.3  # the sum over the levels


class Breadth(NamedTuple):
    """How many particles suit a kind of device."""

    replicate: int  # the fewest in a replicate
    free: int  # so many take no longer than one, so it pays to trade moves for particles until there are as many


CPU, GPU = Breadth(LEAST_PARTICLES, 1), Breadth(1 << 11, 1 << 16)


def _stops(path: AnnealingPath, moves: np.ndarray, variances: np.ndarray) -> list[int]:
    stops, length, work, variance = [], 0, 0.0, 0.0
    for level, (count, spread) in enumerate(zip(moves.tolist(), variances.tolist(), strict=True), 1):
        length, variance = length + 1, variance + spread
        work += count * path.move_cost + path.level_costs[level - 1]
        if length == CHUNK_LEVELS or work > CHUNK_NANOSECONDS or variance > CHUNK_VARIANCE or level == len(moves):
            stops.append(level)
            length, work, variance = 0, 0.0, 0.0
    return stops


def _some_moves(path: AnnealingPath, wanted: np.ndarray) -> np.ndarray:
    """Whole moves for each law: at least one if it can move. The last law's serve only the estimate from above."""
    moves = np.clip(np.round(wanted), 1, path.relaxation[: len(wanted)]).astype(int)
    if path.least_moves is not None:
        moves[:-1] = np.maximum(moves[:-1], np.ceil(path.least_moves))
    moves[-1] = min(moves[-1], 0 if path.log_down_offset is None else 16)
    return moves


def pilot_plan(path: AnnealingPath, breadth: Breadth = CPU) -> Plan:
    moves = _some_moves(path, path.relaxation / 32)
    left = np.arange(len(moves), 0, -1)  # increments vary most near the top
    return Plan(breadth.replicate, moves, _stops(path, moves, 3 * CHUNK_VARIANCE / left))


def tuned_plan(
    path: AnnealingPath, variances: np.ndarray, target_variance: float, breadth: Breadth = CPU
) -> tuple[Plan, float]:
    """The cheapest plan, given the variance that each level adds to the answer; and one particle's variance under it.

    Increments are correlated over about relaxation/moves levels, so moves in proportion to √(variance · relaxation)
    give the least variance for their cost.
    """
    relaxation = path.relaxation[: len(variances)]
    need = np.sqrt(np.maximum(variances, np.append(variances[1:], variances[-2:-1])) * relaxation)

    def consider(scale: float) -> tuple[float, np.ndarray, np.ndarray]:
        moves = _some_moves(path, scale * need)
        spread = variances * (1 + relaxation / np.maximum(moves, 1) / 2)
        particles = max(LEAST_REPLICATES * _particles(spread.sum()), spread.sum() / target_variance, breadth.free)
        return particles * particle_cost(path, moves), moves, spread

    _, moves, spread = min(map(consider, 2.0 ** np.arange(0, 16, 0.5)), key=lambda option: option[0])
    particles = max(breadth.replicate, _particles(spread.sum()))
    return Plan(particles, moves, _stops(path, moves, spread)), float(spread.sum())


def work(path: AnnealingPath, variances: np.ndarray, target_variance: float) -> float:
    """The nanoseconds of a count under the tuned plan."""
    plan, variance = tuned_plan(path, variances, target_variance)
    return max(LEAST_REPLICATES * plan.particles, variance / target_variance) * particle_cost(path, plan.moves)


def usual_work(path: AnnealingPath, target_variance: float) -> float:
    """A guess at that before any pilot has ended, from the variances that lattices have."""
    return work(path, np.full(path.levels + 1, USUAL_VARIANCE / path.levels), target_variance)


def mirrored(plan: Plan, descent: Descent) -> Plan:
    """The plan of a descent. It rests at the top for as many moves as the way up took, and then retraces that way."""
    levels = descent.stop - descent.first
    moves = plan.moves[descent.first : descent.stop][::-1]
    stops = [descent.stop - stop for stop in reversed(plan.stops) if descent.first < stop < descent.stop] + [levels]
    return Plan(
        plan.particles, np.concatenate([moves, moves, [0]]), [*stops, *(levels + s for s in stops), 2 * levels + 1]
    )


def _particles(variance: float) -> int:
    return 1 << (int(np.clip(variance / REPLICATE_VARIANCE, LEAST_PARTICLES, MOST_PARTICLES // 4)) - 1).bit_length()


def harder(plan: Plan, log_variance: float) -> Plan:
    """Twice the moves and larger replicates."""
    growth = 4 if log_variance > 8 * REPLICATE_VARIANCE else 2
    return Plan(min(MOST_PARTICLES, plan.particles * growth), 2 * plan.moves, plan.stops)
