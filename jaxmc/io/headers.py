"""The titles and the header above an edge list, and which columns hold what."""

import re
from typing import NamedTuple

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.io.files import LineError
from jaxmc.io.numerals import is_number
from jaxmc.io.tables import TITLE_ROWS, Row, Table

HEADER_OR_EDGE = "may be a title, a header or an edge: put # before it, or give --format edgelist if it is an edge"
_END_WORDS = [
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("from", "to"),
    ("origin", "destination"),
    ("start", "end"),
    ("tail", "head"),
]
_END_MARKS = [("1", "2"), ("a", "b"), ("u", "v"), ("i", "j")]
_WEIGHT_NAMES = ("weight", "weights", "edgeweight", "w", "value", "probability", "reliability")
_INDEX_NAMES = ("", "id", "index", "edge", "edgeid", "no", "nr", "row")
Ends = tuple[int, int]


class Columns(NamedTuple):
    tail: int
    head: int
    weight: int | None


def plain(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell.casefold())


def worded_ends(row: Row) -> Ends | None:
    """Columns such as Source and Target, or FromNodeId and ToNodeId."""
    keys = [plain(cell) for cell in row[:100]]
    for words in (keys, [re.sub("node|vertex|id|name", "", key) for key in keys]):
        for tail, head in _END_WORDS:
            if tail in words and head in words:
                return words.index(tail), words.index(head)
    return None


def _marked_ends(row: Row, shortest: int) -> Ends | None:
    """Columns such as node_1 and node_2, Person A and Person B, or u and v."""
    keys = [plain(cell) for cell in row[:100]]
    for place, key in enumerate(keys):
        for tail, head in _END_MARKS:
            if len(key) >= shortest and key.endswith(tail) and not key.isdecimal() and key[:-1] + head in keys:
                return place, keys.index(key[:-1] + head)
    return None


def named_ends(header: Row) -> Ends | None:
    return worded_ends(header) or _marked_ends(header, 1)


def take_header(table: Table, stated: bool) -> Row:
    """Take off any titles and the header, which is returned."""
    rows = table.rows
    for place in range(min(len(rows), TITLE_ROWS)):
        if _is_named_header(table, place, stated):
            for _ in range(place):
                table.skip("a title")
            return table.skip("a header")
    if titles := _rows_above_numbers(rows):
        for _ in range(titles - 1):
            table.skip("a title")
        if len(rows[0]) == table.usual_width() > 1:
            return table.skip("a header")
        table.skip("a title")
    elif _heads_weights(table):
        return table.skip("a header")
    for _, comment in [entry for entry in table.comments if entry[0] < table.lines[0]][-1:]:
        row = tuple(cell.strip() for cell in comment.lstrip("#% \t").split(table.separator))
        if len(row) == len(rows[0]) and (worded_ends(row) or any(plain(cell) in _WEIGHT_NAMES for cell in row)):
            return row if named_ends(row) else ()
    return ()


def _is_named_header(table: Table, place: int, stated: bool) -> bool:
    row, line = table.rows[place], table.lines[place]
    worded = worded_ends(row)
    if not (ends := worded or _marked_ends(row, 4)) or any(is_number(cell) for cell in row):
        return False
    if not any(plain(cell) in _WEIGHT_NAMES for cell in row) and _looks_like_data(table, row, ends, not worded):
        if worded and place == 0 and not stated:
            raise LineError(line, f"{table.shown(row)} {HEADER_OR_EDGE}")
        return False
    full_rows = [above for above in table.rows[:place] if len(above) == len(row)]
    if full_rows and not worded:
        return False
    if any(all(is_number(above[end]) for end in ends) or _looks_like_data(table, above, ends) for above in full_rows):
        if stated:
            return False
        raise LineError(line, f"the header {table.shown(row)} has data above it; put # before any title")
    if row in table.rows[place + 1 :]:
        raise LineError(table.lines[table.rows.index(row, place + 1)], f"the header {table.shown(row)} is repeated")
    return True


def _looks_like_data(table: Table, row: Row, ends: Ends, by_stem: bool = False) -> bool:
    """Whether other rows have these names, or names of the same stem, as node7 is of node1."""
    names = {other[end] for other in table.rows if other != row for end in ends if end < len(other)}
    if by_stem:
        stem = plain(row[ends[0]])[:-1]
        return any(plain(name).startswith(stem) for name in names)
    return any(row[end] in names for end in ends)


def _rows_above_numbers(rows: list[Row]) -> int:
    """Above edges between numbers, text can only be a title or a header."""
    start = next((place for place, row in enumerate(rows[:TITLE_ROWS]) if is_number(row[0])), 0)
    if not start or any(len(row) == len(rows[-1]) > 1 and is_number(row[1]) for row in rows[:start]):
        return 0
    return start if all(map(is_number, {cell for row in rows[start:] for cell in row[:2]} - {""})) else 0


def _heads_weights(table: Table) -> bool:
    first = table.rows[0]
    if len(first) != 3 or len(table.rows) < 2 or any(map(is_number, first)):
        return False
    has_weights = all(len(row) == 3 and is_number(row[2]) for row in table.rows[1:])
    is_labelled_matrix = len(table.rows) == 3 and first[1:] == (table.rows[1][0], table.rows[2][0])
    return has_weights and (is_labelled_matrix or not _looks_like_data(table, first, (0, 1)))


def choose_columns(table: Table, header: Row, width: int) -> Columns:
    keys = [plain(cell) for cell in header]
    if twice := [cell for cell, key in zip(header, keys, strict=True) if key and keys.count(key) > 1]:
        raise InputError(f"the header has more than one column {checks.shown(twice[0])}")
    ends = named_ends(header)
    if ends is None and width > 2 and header:
        free = [place for place, key in enumerate(keys) if key not in _WEIGHT_NAMES + _INDEX_NAMES]
        if len(free) < 2:
            raise InputError(f"the header {table.shown(header)} must name the ends' columns Source and Target")
        ends = free[0], free[1]
        table.notes.append(f"the columns {header[free[0]]!r} and {header[free[1]]!r} were read as the edges' ends")
    tail, head = ends or (0, 1)
    others = [place for place in range(width) if place not in (tail, head)]
    named = [place for name in _WEIGHT_NAMES for place in others if header and keys[place] == name]
    weight = next(iter(named if header else others), None)
    if header and not named and others == [2] and keys[2] not in _INDEX_NAMES and is_number(table.rows[0][-1]):
        weight = 2
    if header and weight is not None and keys[weight] != "weight":
        table.notes.append(f"the column {checks.shown(header[weight])} counts as the weights")
    if unused := [checks.shown(header[place]) if header else str(place + 1) for place in others if place != weight]:
        table.notes.append(f"columns not used: {', '.join(unused[:10])}{', ...' if unused[10:] else ''}")
    return Columns(tail, head, weight)
