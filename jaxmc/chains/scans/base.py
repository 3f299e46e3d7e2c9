"""What every scan shares: its edges packed eight to a word, and their coins."""

from abc import abstractmethod
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.chains.scans.law import EdgeLaw
from jaxmc.lanes.chain import Chain, TileWidths
from jaxmc.lanes.streams import Streams, draw, threefry
from jaxmc.lanes.tables import Table, once, pad, padded, pytree, take, union

BITS = 8  # the edges of one word
MARKS = np.uint16(0xFF)


class ScanState(NamedTuple):
    """A start may lack its table. Its first sweep then moves no edge, and fills the table in."""

    words: Table  # [words, lanes]: the low byte says which edges are marked, the high one which were free when reached
    table: Table  # [rows, lanes]: what the scan keeps in order to tell whether an edge is free
    begun: Table  # [lanes]


def thresholds(log_odds: np.ndarray) -> np.ndarray:
    """A random 32-bit word is below these with the given odds."""
    odds = np.exp(np.minimum(log_odds, 50))
    return np.minimum(np.round(odds / (1 + odds) * 2.0**32), 2.0**32 - 1).astype(np.uint32)


def by_kind(values: np.ndarray) -> np.ndarray:
    """`values`, whose last axis is the kinds, with zeros for the padding up to a power of two."""
    return np.pad(
        values, [(0, 0)] * (values.ndim - 1) + [(0, (16 << (values.shape[-1] // 16).bit_length()) - values.shape[-1])]
    )


def at(table: Table, index: Array) -> Array:
    return lax.dynamic_index_in_dim(table, index, keepdims=False, allow_negative_indices=False)


def write(table: Table, rows: Array, first: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(table, rows, first, 0, allow_negative_indices=False)


def packing(law: EdgeLaw, places: np.ndarray, words: int) -> tuple[Table, Table, Table, Table, Table]:
    """The fields of a `Scan` whose edges are at `places`, each of which is BITS × word + bit. The last is padding."""
    distinct, kind = law.kinds()
    kinds = np.full(words * BITS, distinct.shape[1], np.uint32)
    kinds[places] = kind
    element_of = np.arange(len(places)) if law.element_of is None else law.element_of
    member_places = np.full(max(words * BITS, padded(law.elements or 0)), words * BITS - 1, np.uint32)
    flips = np.zeros(len(member_places), bool)
    member_places[element_of], flips[element_of] = places, law.complemented
    edge_places = pad(places, words * BITS, np.uint32)
    return kinds.reshape(words, BITS).T.copy(), by_kind(thresholds(distinct)), edge_places, member_places, flips


@pytree
class Scan(Chain[ScanState]):
    """One step is a sweep. Edges of equal odds are of one *kind*, and padding is of a kind that is never marked."""

    kinds: Table  # [BITS, words]
    chances: Table  # [2, kinds]: the `thresholds` of an edge that is free, and of one that is not
    edge_places: Table  # [edges]
    member_places: Table  # [elements]
    flips: Table  # [elements]: true for an element that is a member unless it is marked

    @abstractmethod
    def sweep(self, state: ScanState, coins: Array) -> tuple[Array, Array]:
        """The new words and table. `coins` is [words, lanes]: a byte of marks for free edges, and one for the rest."""

    @abstractmethod
    def blank_table(self) -> np.ndarray:
        """One chain's table before its first sweep."""

    @property
    def lanes(self) -> TileWidths:
        return TileWidths(256, 256, tables=0)

    def state_at(self, marked: np.ndarray) -> ScanState:
        """One chain's state on the host, from a boolean for each edge."""
        bits = np.zeros(self.kinds.size, bool)
        bits[self.edge_places[: len(marked)]] = marked
        return ScanState(np.packbits(bits, bitorder="little").astype(np.uint16), self.blank_table(), np.array(False))

    def coins(self, key: tuple[Array, Array], number: Array | np.uint32, chances: Table) -> Array:
        """The coins of sweep `number`, which depend on nothing but the arguments."""
        word = lax.broadcasted_iota(jnp.uint32, (self.kinds.shape[1], 1), 0)
        bits = [own for half in range(BITS // 2) for own in threefry(key, (BITS // 2 * word + half, number))]
        if_free, if_not = once([take(chances[row], self.kinds)[..., None] for row in (0, 1)])
        heads = (
            jnp.where(random < limits[bit], np.uint32(1 << bit + shift), np.uint32(0))
            for bit, random in enumerate(bits)
            for limits, shift in ((if_free, 0), (if_not, BITS))
        )
        return union(heads).astype(jnp.uint16)

    def step_with(self, chances: Table, state: ScanState, streams: Streams) -> tuple[ScanState, Streams]:
        streams, low = draw(streams)
        streams, high = draw(streams)
        words, table = self.sweep(state, once(self.coins(once((low, high)), np.uint32(0), chances)))
        return ScanState(words, table, jnp.ones_like(state.begun)), streams

    def step(self, state: ScanState, streams: Streams) -> tuple[ScanState, Streams]:
        return self.step_with(self.chances, state, streams)

    def members(self, state: ScanState) -> Array:
        places = jnp.asarray(self.member_places)
        bits = once((1 << places % BITS).astype(jnp.uint16))[:, None]
        return (take(state.words, once(places // BITS)) & bits != 0) != jnp.asarray(self.flips)[:, None]
