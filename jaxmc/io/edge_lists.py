"""Edge lists: plain, SNAP, KONECT, and CSV or TSV with a header."""

import re
from operator import itemgetter
from typing import Any

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.io.files import LineError
from jaxmc.io.headers import choose_columns, named_ends, plain, take_header
from jaxmc.io.numerals import declared_count, is_number, is_zero, natural
from jaxmc.io.records import TABLE_CHOICES, Edges
from jaxmc.io.tables import Row, Table
from jaxmc.io.vertex_names import check_first_row, checked_names


def read_edge_list(table: Table, stated: bool) -> Edges:
    """`stated` means that the user called it an edge list, so that a likeness to something else is no fault."""
    header = take_header(table, stated)
    if not table.rows:
        raise InputError("there is a header, but no edges")
    width = max(len(header) or table.usual_width(), 2)
    if not (stated or _konect_kind(table)):
        _refuse_matrices(table, header, width)
    tail, head, weight = choose_columns(table, header, width)
    # Between spaces, a short row may lack any of its cells; elsewhere it lacks the last.
    table.require_width(max(tail, head) + 1 if table.separator else width, width)
    pairs: list[Any] = table.rows if (tail, head, width) == (0, 1, 2) else list(map(itemgetter(tail, head), table.rows))
    edges = Edges(pairs, table.lines, notes=table.notes, separator=table.separator)
    edges.undirected = _says_undirected(table, header)
    if weight is not None:
        cells = [row[weight] if weight < len(row) else "" for row in table.rows]
        edges.weights = _weights(table, cells, header, stated)
    table.rows = []  # a long list needs the memory
    names = checked_names(edges, stated)
    _check_comments(table, names)
    if _konect_kind(table):
        _name_konect(edges, table, names)
    else:
        if not (header or stated):
            check_first_row(edges)
        edges.name(names)
        _note_snap_counts(edges, table)
    return edges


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


def _refuse_matrices(table: Table, header: Row, width: int) -> None:
    rows = table.rows
    if len(rows) == width - 1 and header[1:] == tuple(row[0] for row in rows):
        cause = "a table with the same labels on its rows and its columns"
    elif header and named_ends(header):
        return
    elif width > 3:
        cause = f"a table of {width} columns with no header Source,Target"
    elif width == 3 and all(row[0] == "e" and is_number(row[-1]) for row in rows):
        cause = "a list of DIMACS edges with no line 'p edge VERTICES EDGES'"
    elif table.has_brackets:
        cause = "a table in brackets"
    elif _may_be_matrix(rows, width):
        cause = f"this {len(rows)} × {width} table of numbers"
    else:
        return
    raise LineError(table.lines[0], f"{cause} is ambiguous: {TABLE_CHOICES}")


def _may_be_matrix(rows: list[Row], width: int) -> bool:
    is_binary = all(is_zero(cell) or re.fullmatch(r"-?1(\.0*)?(e\+0+)?", cell, re.I) for row in rows for cell in row)
    if width == 3 and len(rows) > 1 and is_binary:
        return True
    if not (1 < len(rows) <= width and all(len(row) == width and all(map(is_number, row)) for row in rows)):
        return False
    is_hollow = len(rows) == width and all(is_zero(row[place]) for place, row in enumerate(rows))
    is_symmetric = rows == list(zip(*rows, strict=True))
    if width == 2:
        return is_symmetric and (is_binary or is_hollow)
    edges_never_meet = len({cell for row in rows for cell in row[:2]}) == 2 * len(rows)
    return is_symmetric or is_hollow or edges_never_meet


def _check_comments(table: Table, names: list[str]) -> None:
    """Where names start with # or %, so do some of the edges' lines."""
    marks = {name[0] for name in names} if table.comments else set()
    for line, comment in table.comments:
        if comment[0] in marks and comment[1:2].strip():
            raise LineError(line, f"{checks.shown(comment)} starts as comments and some vertices do; quote such names")


def _says_undirected(table: Table, header: Row) -> bool:
    if "type" in (keys := [plain(cell) for cell in header]):  # Gephi's column
        place = keys.index("type")
        return all(plain("".join(row[place : place + 1])) == "undirected" for row in table.rows)
    says_so = any(re.match(r"[#%\s]*undirected\b", comment.lower()) for _, comment in table.comments[:20])
    return says_so or _konect_kind(table) in ("sym", "bip")


def _konect_kind(table: Table) -> str | None:
    found = re.match(r"%\s*(sym|asym|bip)\b", table.comments[0][1].lower()) if table.comments else None
    return found[1] if found else None


def _name_konect(edges: Edges, table: Table, names: list[str]) -> None:
    """KONECT may declare `% edges rows columns`, and numbers the two sides of a bipartite graph apart."""
    sides = ("L", "R") if _konect_kind(table) == "bip" else ("", "")
    if sides[0]:
        edges.pairs = [(f"L{u}", f"R{v}") for u, v in edges.pairs]
        edges.notes.append("the graph is bipartite: its vertices are named L1, L2, ... and R1, R2, ...")
        names = edges.find_vertices()
    for line, comment in table.comments[1:2]:
        if len(words := comment[1:].split()) == 3 and all(map(str.isdecimal, words)):
            if (count := natural(words[0], line, "the number of edges")) != len(edges.pairs):
                raise LineError(line, f"{count:,} edges are declared, but the file has {len(edges.pairs):,}")
            sizes = {side: declared_count(word, line, "vertices") for side, word in zip(sides, words[1:], strict=True)}
            declared = [f"{side}{number}" for side, size in sizes.items() for number in range(1, size + 1)]
            if set(names) <= set(declared):
                return edges.rename({name: name for name in declared})
            if len(names) != len(declared):
                edges.notes.append(
                    f"line {line} declares {len(declared):,} vertices, but the edges name {len(names):,}"
                )
    return edges.name(names)


def _note_snap_counts(edges: Edges, table: Table) -> None:
    """Published SNAP files count in several ways, so a mismatch is no proof of damage."""
    for line, comment in table.comments[:20]:
        found = re.search(r"Nodes:\s*(\d+)\s+Edges:\s*(\d+)", comment, re.IGNORECASE)
        if found and found.groups() != (str(len(edges.vertices)), str(len(edges.pairs))):
            edges.notes.append(
                f"line {line} declares {found[1]} vertices and {found[2]} edges, "
                f"but the file lists {len(edges.vertices)} and {len(edges.pairs)}"
            )
