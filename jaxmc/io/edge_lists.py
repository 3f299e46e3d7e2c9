"""Edge lists: plain, SNAP, KONECT, and CSV or TSV with a header."""

import re
import unicodedata
from itertools import chain
from typing import NamedTuple

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.io.files import LineError
from jaxmc.io.numerals import declared_count, is_integer, is_number, natural
from jaxmc.io.records import MATRIX_CHOICES, Edges
from jaxmc.io.tables import Row, Table

HEADER_ROWS = 10
CHOICES = f"--format edgelist reads an edge list, {MATRIX_CHOICES}"
_END_NAMES = [
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("from", "to"),
    ("origin", "destination"),
    ("start", "end"),
    ("tail", "head"),
    ("1", "2"),
    ("a", "b"),
    ("u", "v"),
    ("i", "j"),
]
_WEIGHT_NAMES = ("weight", "weights", "edgeweight", "w", "value")
_NOT_VERTICES = ("na", "n/a", "#n/a", "nan", "null", "none", "total", "sum", "?", "-")


class Columns(NamedTuple):
    tail: int = 0
    head: int = 1
    weight: int | None = None


def read_edge_list(table: Table, stated: bool) -> Edges:
    """`stated` means that the user called it an edge list, so that a likeness to something else is no fault."""
    header = _take_header(table)
    if not table.rows:
        raise InputError("there is a header, but no edges")
    width = len(header) if header else table.usual_width()
    ends = _named_ends(header)
    if not (ends or stated or _konect_kind(table)):
        _refuse_matrices(table, width)
    columns = _columns(table, header, ends, width)
    # Without a header, a row that is longer than the others may hold a name with a space.
    needed = max(columns.tail, columns.head) + 1
    table.require_width(needed if header or table.separator else max(width, 2), max(width, 2))
    edges = Edges([(row[columns.tail], row[columns.head]) for row in table.rows], table.lines, notes=table.notes)
    if (place := columns.weight) is not None:
        edges.weights = _weights(table, [row[place] if place < len(row) else "" for row in table.rows], header, stated)
    names = {name: name for name in dict.fromkeys(chain.from_iterable(edges.pairs))}
    _check_names(edges, table, list(names), stated)
    edges.undirected = _says_undirected(table, header)
    if _konect_kind(table):
        _name_konect(edges, table, names)
    else:
        if not (header or stated):
            _check_first_row(edges)
        edges.rename(names)
        _note_snap_counts(edges, table)
    return edges


def _key(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell.casefold())


def _named_ends(row: Row) -> tuple[int, int] | None:
    """The columns that a header names as an edge's ends, such as Source and Target, or node_1 and node_2."""
    keys = [_key(cell) for cell in row[:100]]
    bare = [re.sub("node|vertex|id|name", "", key) for key in keys]
    for tail, head in _END_NAMES:
        for words in (keys, bare):
            if tail in words and head in words and (len(tail) > 1 or keys[words.index(tail)] != tail):
                return words.index(tail), words.index(head)
    return None


def _take_header(table: Table) -> Row:
    """Take off any titles and the header, which is returned."""
    rows = table.rows
    for place, row in enumerate(rows[:HEADER_ROWS]):
        if (ends := _named_ends(row)) and _is_header(table, place, ends):
            for _ in range(place):
                table.skip("a title")
            return table.skip("a header")
    # Above rows of numbers, text can only be a title or a header.
    start = next((place for place, row in enumerate(rows[:HEADER_ROWS]) if is_number(row[0])), 0)
    if (
        start
        and _numbers_only(rows[start:])
        and not any(all(map(is_number, row[1:2] or "x")) and len(row) == len(rows[-1]) for row in rows[:start])
    ):
        for _ in range(start - 1):
            table.skip("a title")
        if len(rows[0]) == table.usual_width() > 1:
            return table.skip("a header")
        table.skip("a title")
    elif len(rows) > 1 and len(rows[0]) == 3 and not is_number(rows[0][2]) and not any(map(is_number, rows[0])):
        if all(len(row) == 3 and is_number(row[2]) for row in rows[1:]) and not _recurs(table, 0, (0, 1)):
            return table.skip("a header")
    for _, comment in [entry for entry in table.comments if entry[0] < table.lines[0]][-1:]:
        row = tuple(cell.strip() for cell in comment.lstrip("#% \t").split(table.separator))
        if len(row) == len(rows[0]) and _named_ends(row):
            return row
    return ()


def _numbers_only(rows: list[Row]) -> bool:
    return all(map(is_number, {cell for row in rows for cell in row[:2]} - {""}))


def _recurs(table: Table, place: int, ends: tuple[int, int]) -> bool:
    """Whether a row's would-be vertices occur in other rows."""
    row = table.rows[place]
    names = {row[end] for end in ends}
    return any(other != row and not names.isdisjoint(other) for other in table.rows)


def _is_header(table: Table, place: int, ends: tuple[int, int]) -> bool:
    row = table.rows[place]
    if any(map(is_number, row)) or (len(row) == 2 and _recurs(table, place, ends)):
        return False
    if len(row) > 2 and not any(_key(cell) in _WEIGHT_NAMES for cell in row) and _recurs(table, place, ends):
        return False
    above = [line for line, other in zip(table.lines, table.rows[:place], strict=False) if len(other) == len(row)]
    if above and table.separator:
        raise LineError(table.lines[place], f"the header {table.shown(row)} comes after data on line {above[0]}")
    if row in table.rows[place + 1 :]:
        raise LineError(table.lines[table.rows.index(row, place + 1)], f"the header {table.shown(row)} is repeated")
    return True


def _columns(table: Table, header: Row, ends: tuple[int, int] | None, width: int) -> Columns:
    keys = [_key(cell) for cell in header]
    tail, head = ends or ((1, 2) if header and not header[0] and width > 2 else (0, 1))  # pandas' index has no name
    others = [place for place in range(width) if place not in (tail, head)]
    if twice := [place for place in others if header and keys[place] and keys.count(keys[place]) > 1]:
        raise InputError(f"the header has more than one column {checks.shown(header[twice[0]])}")
    if not header:
        weight = others[0] if others else None
    else:
        named = [keys.index(name) for name in _WEIGHT_NAMES if name in keys and keys.index(name) in others]
        weight = named[0] if named else None
        if weight is None and width == 3 and others == [2] and is_number(table.rows[0][-1]):
            weight = 2
            table.notes.append(f"the column {checks.shown(header[2])} counts as the weights")
    if unused := [checks.shown(header[place]) if header else str(place + 1) for place in others if place != weight]:
        table.notes.append(f"columns not used: {', '.join(unused[:10])}{', ...' if unused[10:] else ''}")
    return Columns(tail, head, weight)


def _weights(table: Table, cells: list[str], header: Row, stated: bool) -> list[str]:
    if cells[0].startswith("{"):
        found = [re.search(r"""['"]weight['"]: *(?:np\.\w+\()?([^,})]*)""", cell) for cell in cells]
        return [match[1].strip() if match else "" for match in found]
    if not (header or stated):
        for cell in dict.fromkeys(cells):
            if cell and not is_number(cell):
                cause = f"the third column, {checks.shown(cell)}, is not a weight"
                advice = "quote names that hold a separator, add a header Source,Target,..., or give --format edgelist"
                raise LineError(table.lines[cells.index(cell)], f"{cause}; {advice}")
    return cells


def _refuse_matrices(table: Table, width: int) -> None:
    rows = table.rows
    if width > 3:
        raise LineError(
            table.lines[0],
            f"a table of {width} columns with no header Source,Target is ambiguous: {CHOICES}",
        )
    if width < 2 or any(len(row) != width for row in rows[:4]):
        return
    is_binary = all(cell in ("0", "1", "-1") for row in rows for cell in row)
    is_square = len(rows) == width and all(is_number(cell) for row in rows for cell in row)
    is_hollow = is_square and all(not row[place].strip("0.,") for place, row in enumerate(rows))
    is_symmetric = is_square and rows == list(zip(*rows, strict=True))
    if (width == 3 and len(rows) > 1 and (is_binary or is_hollow)) or (is_symmetric and (is_binary or is_hollow)):
        raise LineError(table.lines[0], f"this {len(rows)} × {width} table of numbers is ambiguous: {CHOICES}")


def _check_names(edges: Edges, table: Table, names: list[str], stated: bool) -> None:
    """Refuse names that show a misreading, and point out those that may be slips."""

    def line_of(name: str) -> int:
        return next(line for line, pair in zip(edges.lines, edges.pairs, strict=True) if name in pair)

    odd = [name for name in names if not (is_integer(name) and name[0] != "-")]
    mostly_numbers = len(odd) < len(names) / 2
    spellings: dict[str, str] = {}
    for name in odd:
        shown = checks.shown(name)
        if not name:
            raise LineError(line_of(name), "a vertex is missing")
        if name[0] in "#%" and table.comments:
            cause = f"the vertex {shown} starts like the comment on line {table.comments[0][0]}; quote such names"
            if any(comment[1:2].strip() for _, comment in table.comments):
                raise LineError(line_of(name), cause)
        if not stated and not name.isdecimal():
            if all(map(is_number, re.split(r"[\s;]+|,", name.strip(",;")))) or is_number(name):
                raise LineError(line_of(name), f"{shown} is an unlikely vertex, so the table is ambiguous: {CHOICES}")
            if mostly_numbers and name.casefold() in _NOT_VERTICES:
                raise LineError(line_of(name), f"{shown} is not a vertex number; --format edgelist takes it as a name")
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        spellings.setdefault(plain.lstrip("0") or "0" if plain.isdecimal() else plain, name)
    if mostly_numbers and odd:
        edges.notes.append(f"line {line_of(odd[0])}: {checks.shown(odd[0])} is no plain number, so all names are text")
    if odd:
        alike = set(odd) - set(spellings.values()) or {
            spellings[name] for name in set(names) - set(odd) if name in spellings
        }
        if alike:
            edges.notes.append(
                f"line {line_of(min(alike))}: {checks.shown(min(alike))} differs from another name only in letter case, "
                "spacing, leading zeros or the coding of accents; they were kept as two vertices"
            )


def _check_first_row(edges: Edges) -> None:
    """A first row may be a header in words that are not known here, or the numbers of vertices and edges."""
    (u, v), line = edges.pairs[0], edges.lines[0]
    if len(edges.pairs) < 3 or (u.isdecimal() and v != str(len(edges.pairs) - 1)):
        return
    later = set(chain.from_iterable(edges.pairs[1:]))
    if not is_integer(u):
        if u not in later and v not in later:
            edges.notes.append(f"line {line} was read as the edge {checks.shown((u, v))}; if a header, put # before it")
    elif all(is_integer(name) and int(name) <= int(u) for name in later):
        cause = f"'{u} {v}' may be the numbers of vertices and edges; if so, put # before it"
        if u not in later or v not in later:
            raise LineError(line, f"{cause}; if it is an edge, give --format edgelist")
        edges.notes.append(f"line {line} was read as an edge, but {cause}")


def _says_undirected(table: Table, header: Row) -> bool:
    if "type" in (keys := [_key(cell) for cell in header]):  # Gephi's column
        place = keys.index("type")
        return all(_key("".join(row[place : place + 1])) == "undirected" for row in table.rows)
    says_so = any(re.match(r"[#%\s]*undirected\b", comment.lower()) for _, comment in table.comments[:20])
    return says_so or _konect_kind(table) in ("sym", "bip")


def _konect_kind(table: Table) -> str | None:
    found = table.comments and re.match(r"%\s*(sym|asym|bip)\b", table.comments[0][1].lower())
    return found[1] if found else None


def _name_konect(edges: Edges, table: Table, names: dict[str, str]) -> None:
    """KONECT may declare `% edges rows columns`, and numbers the two sides of a bipartite graph apart."""
    sides = ("L", "R") if _konect_kind(table) == "bip" else ("", "")
    if sides[0]:
        edges.pairs = [(f"L{u}", f"R{v}") for u, v in edges.pairs]
        edges.notes.append("the graph is bipartite: its vertices are named L1, L2, ... and R1, R2, ...")
        names = {name: name for name in chain.from_iterable(edges.pairs)}
    for line, comment in table.comments[1:2]:
        if len(words := comment[1:].split()) == 3 and all(map(str.isdecimal, words)):
            if (count := natural(words[0], line, "the number of edges")) != len(edges.pairs):
                raise LineError(line, f"{count:,} edges are declared, but the file has {len(edges.pairs):,}")
            sizes = {side: declared_count(word, line, "vertices") for side, word in zip(sides, words[1:], strict=True)}
            declared = [f"{side}{number}" for side, size in sizes.items() for number in range(1, size + 1)]
            if names.keys() <= set(declared):
                names = {name: name for name in declared}
            elif len(names) != len(declared):
                edges.notes.append(
                    f"line {line} declares {len(declared):,} vertices, but the edges name {len(names):,}"
                )
    edges.rename(names)


def _note_snap_counts(edges: Edges, table: Table) -> None:
    """Published SNAP files count in several ways, so a mismatch is no proof of damage."""
    for line, comment in table.comments[:20]:
        found = re.search(r"Nodes:\s*(\d+)\s+Edges:\s*(\d+)", comment, re.IGNORECASE)
        if found and found.groups() != (str(len(edges.vertices)), str(len(edges.pairs))):
            edges.notes.append(
                f"line {line} declares {found[1]} vertices and {found[2]} edges, "
                f"but the file lists {len(edges.vertices)} and {len(edges.pairs)}"
            )
