"""Matrices from tables of numbers, and graphs from adjacency matrices."""

from itertools import chain

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.io.files import LineError
from jaxmc.io.headers import worded_ends
from jaxmc.io.numerals import exact_values, is_integer, is_number
from jaxmc.io.records import Edges, Matrix
from jaxmc.io.tables import TITLE_ROWS, Row, Table


def read_matrix(table: Table, stated: bool = False, sized: bool = False) -> Matrix:
    """`stated` means that every row of numbers is data; `sized`, that the first is "rows columns"."""
    width = table.usual_width()
    header = _take_titles(table, width)
    if worded_ends(header) and not stated:
        raise InputError(f"the header {table.shown(header)} is an edge list's; drop --field, or give --format matrix")
    if sized or not stated:
        _take_size(table, sized)
    width = table.usual_width()
    checks.matrix_shape(len(table.rows), width)
    table.require_width(width, width)
    if width > 1 and ((header and not header[0]) or not any(is_number(row[0]) or not row[0] for row in table.rows)):
        header, width = header[1:] if len(header) == width else header, width - 1
        _take_row_labels(table, header)
    rows = table.rows
    if header and table.separator and len(header) > width:
        raise LineError(table.lines[0], f"the header has {len(header)} columns, but the rows have {width}")
    if not stated:
        _check_lookalikes(table, rows, header)
    cells = list(chain.from_iterable(rows))
    values = exact_values(
        cells, lambda cell: f"line {table.lines[cell // width]}", "an entry", separator=table.separator
    )
    matrix = [values[start : start + width] for start in range(0, len(values), width)]
    return Matrix(matrix, table.notes, labels=header if len(header) == width else None)


def _take_titles(table: Table, width: int) -> Row:
    """Take off the rows of text above the numbers. The last is returned if it names the columns."""
    header: Row = ()
    for _ in range(min(len(table.rows) - 1, TITLE_ROWS)):
        row = table.rows[0]
        numbers = sum(bool(is_number(cell)) for cell in row)
        counts_columns = row[1:] in (tuple(map(str, range(len(row) - 1))), tuple(map(str, range(1, len(row)))))
        is_corner = not row[0] and len(row) == width and (not numbers or (counts_columns and _is_indexed(table)))
        if is_corner or (not numbers and len(row) >= max(width - 1, 2)):
            header = table.skip("a header")
        elif not numbers or (row[0] and not is_number(row[0]) and 2 * numbers <= len(row) and len(row) != width):
            table.skip("a title")
        else:
            break
    return header


def _take_row_labels(table: Table, header: Row) -> None:
    labels = tuple(row[0] for row in table.rows)
    if labels != header and sorted(labels) == sorted(header):
        raise LineError(table.lines[0], "the rows have the labels of the columns in another order; sort them alike")
    table.notes.append(f"the first column was skipped as row labels: {checks.shown(labels[0])}, ...")
    table.rows = [row[1:] for row in table.rows]


def _is_indexed(table: Table) -> bool:
    """Whether the first column labels the rows below the first, as pandas writes it."""
    labels = [row[0] for row in table.rows[1:]]
    counts = [[str(number) for number in range(first, first + len(labels))] for first in (0, 1)]
    return labels in counts or not any(map(is_number, labels))


def _take_size(table: Table, sized: bool) -> None:
    first, line = table.rows[0], table.lines[0]
    if not (len(first) == 2 and all(is_integer(cell) and cell[0] != "-" for cell in first) and table.rows[1:]):
        if sized:
            raise LineError(line, f"expected the numbers of rows and columns, not {table.shown(first)}")
        return
    size, found = (int(first[0]), int(first[1])), (len(table.rows) - 1, table.usual_width())
    if size == found and size[1] == 2 and not sized:
        raise LineError(
            line,
            f"{table.shown(first)} may be the size or a row: --format 4ti2 reads a size, and --format matrix a row",
        )
    if size == found:
        table.skip("the numbers of rows and columns")
    elif sized or found[1] != 2:
        raise LineError(
            line, f"{table.shown(first)} is neither a full row nor the size of the {found[0]} × {found[1]} matrix below"
        )


def _check_lookalikes(table: Table, rows: list[Row], header: Row) -> None:
    first, line = rows[0], table.lines[0]
    if len(first) == 1 and len(first[0]) > 1 and not any(row[0].strip("01") for row in rows):
        raise LineError(
            line, f"{table.shown(first)} may be one number or a row of bits; put spaces between the entries"
        )
    for name, across in (("row", rows), ("column", list(zip(*rows, strict=True)))):
        cells = across[0]
        counts = (tuple(map(str, range(len(cells)))), tuple(map(str, range(1, len(cells) + 1))))
        if len(cells) > 2 and len(across) > 1 and cells in counts and not (header and name == "row"):
            cause = f"the first {name} counts {cells[0]}, {cells[1]}, {cells[2]}, ..., as labels would"
            if len(across) > 2 and len(cells) > 3 and set(chain.from_iterable(across[1:])) <= {"0", "1", "-1"}:
                raise LineError(line, f"{cause}; remove it, or give --format matrix if it is data")
            table.notes.append(f"{cause}; it was read as data")


def adjacency_edges(matrix: Matrix) -> Edges:
    """An edge for each entry that is not zero, with the entry as its weight."""
    rows, size = matrix.rows, len(matrix.rows)
    if size and len(rows[0]) != size:
        raise InputError(f"an adjacency matrix must be square, but this one is {size} × {len(rows[0])}")
    exact = {entry: checks.exact(entry, "an entry") for entry in set(chain.from_iterable(rows))}
    zeros = {entry for entry, value in exact.items() if value == 0}
    arcs = [(u, v) for u, row in enumerate(rows) for v, entry in enumerate(row) if entry not in zeros]
    is_symmetric = all(exact[rows[u][v]] == exact[rows[v][u]] for u, v in arcs)
    pairs = [(u, v) for u, v in arcs if u <= v] if is_symmetric else arcs
    edges = Edges(pairs, notes=matrix.notes)
    if not is_symmetric:
        edges.notes.append("the adjacency matrix is not symmetric, so each entry was read as an arc")
    if any(value not in (0, 1) for value in exact.values()):
        edges.weights = [str(rows[u][v]) for u, v in pairs]
    edges.label(dict(enumerate(matrix.labels or [""] * size)))
    return edges
