"""Chains from one start, scored on the device at chosen times."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.chains.reference import Reference
from jaxmc.engine import progress
from jaxmc.engine.device import Lanes
from jaxmc.engine.ensemble import CHUNK_NANOSECONDS, Chain, Ensemble, Program, Tiled
from jaxmc.engine.lanes import pad, padded, pytree
from jaxmc.engine.parallel import in_parallel
from jaxmc.engine.streams import Seed, Streams

LOOKS = 32  # in one call


@pytree
class Scorer(Tiled):
    chain: Chain
    directions: Any  # [scores, elements] whole numbers, so that sums are the same in any order

    @property
    def lanes(self) -> Lanes:
        return Lanes(least=self.chain.lanes.least)


def _trace(scorer: Scorer, state: Any, streams: Streams, schedule: Array) -> tuple[Any, Streams, Array]:
    """`schedule` is the number of looks, then the steps before each."""

    def look(number: Array, carry: Any) -> Any:
        state, streams = scorer.chain.advance(carry[0], carry[1], schedule[number + 1])
        members = scorer.chain.members(state)[: scorer.directions.shape[1]].astype(jnp.int32)
        scores = jnp.dot(scorer.directions[:, : len(members)], members, preferred_element_type=jnp.int32)
        return state, streams, lax.dynamic_update_index_in_dim(carry[2], scores, number, 0)

    table = jnp.zeros((LOOKS, len(scorer.directions), len(streams[0])), jnp.int32)
    return lax.fori_loop(jnp.int32(0), schedule[0], look, (state, streams, table))


class Cohort:
    def __init__(self, walk: Reference, directions: np.ndarray, chains: int, seed: Seed) -> None:
        width = padded(directions.shape[1])
        scorer = Scorer(walk.chain, np.stack([pad(row, width, np.int32) for row in directions]))
        program = Program(scorer, walk.start, chains)
        self.ensembles = [Ensemble(program, seed, span) for span in program.blocks(range(chains))]
        self.chains, self.now, self.chunk = chains, 0, max(1, int(CHUNK_NANOSECONDS / walk.chain.cost))

    def scores(self, times: np.ndarray) -> np.ndarray:
        """[times, scores, chains], at ascending times from the last on."""
        stops = np.union1d(times, np.arange(self.now, times[-1], self.chunk))
        steps, wanted = np.diff(stops, prepend=self.now), np.isin(stops, times)
        calls = np.flatnonzero(np.diff(stops // self.chunk) | np.diff(np.arange(len(stops)) // LOOKS)) + 1

        def run(ensemble: Ensemble) -> np.ndarray:
            tables = []
            for part, keep in zip(np.split(steps, calls), np.split(wanted, calls), strict=True):
                tables.append(ensemble.apply(_trace, pad([len(part), *part], LOOKS + 1, np.int32))[: len(part)][keep])
                progress.advance(int(part.sum()) * len(ensemble.span))
            return np.concatenate(tables)

        tables: list[np.ndarray] = []
        with progress.stage("mixing", (times[-1] - self.now) * self.chains):
            in_parallel(run, self.ensembles, tables.append)
        self.now = int(times[-1])
        return np.concatenate(tables, axis=-1)
