"""Which reader a file gets: the one asked for, else the one that its content or its name shows."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.io.edge_lists import read_edge_list
from jaxmc.io.files import as_text
from jaxmc.io.matrices import adjacency_edges, read_matrix
from jaxmc.io.matrix_formats import MatrixMarket, read_alist, read_npy
from jaxmc.io.nested_graphs import read_gml, read_graphml, read_json
from jaxmc.io.numbered_graphs import read_dimacs, read_graph6, read_pajek
from jaxmc.io.records import MATRIX_CHOICES, Edges, Matrix
from jaxmc.io.tables import read_table

FORMATS = {  # each with the endings and other words that stand for it
    "edgelist": ("edge-list", "edges", "snap", "konect"),
    "adjacency": ("adjacency-matrix",),
    "matrix": (),
    "csv": ("tsv", "table"),
    "4ti2": (),
    "gml": (),
    "graphml": (),
    "json": ("node-link",),
    "pajek": ("net", "paj"),
    "dimacs": ("col", "clq", "gr", "pace"),
    "graph6": ("g6", "s6", "sparse6"),
    "mtx": ("mm", "matrix-market"),
    "alist": (),
    "npy": (),
}
_BY_WORD = {word: format for format, words in FORMATS.items() for word in (format, *words)}
# What a table means is never taken from its file's name.
_MEANINGS = ("edgelist", "adjacency", "matrix")
_UNREAD_ENDINGS = ("xlsx", "xls", "ods", "zip", "npz", "bz2", "xz", "pkl", "pickle", "gpickle", "dot", "gv", "gexf")
_LIST_ENDINGS = ("adjlist", "adj", "graph", "metis")
_COMMENTS = rb"(?:\s*+[#%].*+)*+\s*+"
_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "mtx": rb"\s*%+MatrixMarket",
    "graphml": rb"\s*<(\?xml|!--|!DOCTYPE|graphml)",
    "graph6": rb">>(graph|sparse)6<<",
    "json": rb'\s*\{\s*"',
    "pajek": _COMMENTS + rb"\*(vertices|network)\b",
    "gml": _COMMENTS + rb"((creator|version)\b.*+\s*+)*graph\s*\[",
    "dimacs": rb"(?:\s*+(?:c\b|[#%]).*+)*+\s*+p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+",
}


def read_records(data: bytes, name: str, format: str | None, as_matrix: bool) -> Sequence[Edges | Matrix]:
    """`as_matrix` means that a field was given."""
    stated = None if format is None else _format_named(format)
    if as_matrix and stated in ("edgelist", "adjacency"):
        raise InputError(f"--field says that this is a linear matroid, but --format {stated} that it is a graph")
    if stated is None:
        chosen = _by_content(data) or _by_name(name, data)
    elif stated in ("adjacency", "matrix"):
        chosen = _by_content(data) or _by_name(name, data)
        chosen = chosen if chosen in ("mtx", "npy", "alist") else "csv"
    else:
        chosen = stated
    records = _read(data, chosen, stated, as_matrix or stated in ("adjacency", "matrix", "4ti2"))
    if not records:
        raise InputError(f"read as {chosen}, the file holds no graph")
    if stated == "adjacency":
        return [adjacency_edges(record) if isinstance(record, Matrix) else record for record in records]
    return records


def _format_named(word: str) -> str:
    word = word.strip().lower().lstrip(".")
    return _BY_WORD.get(word) or checks.one_of(word, list(FORMATS), "format")


def _by_content(data: bytes) -> str | None:
    start = data[: 1 << 16].removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n")
    return next((format for format, mark in _SIGNATURES.items() if re.match(mark, start, re.IGNORECASE)), None)


def _by_name(name: str, data: bytes) -> str:
    ending = PurePath(name.lower().removesuffix(".gz")).suffix[1:]
    if ending in _UNREAD_ENDINGS:
        raise InputError(f".{ending} files are not read; save it as CSV, or in another of: {', '.join(FORMATS)}")
    if ending in _LIST_ENDINGS:
        raise InputError(
            f"a .{ending} file often lists each vertex's neighbours, which is not read; "
            "if it is an edge list or an adjacency matrix, say so with --format edgelist or --format adjacency"
        )
    format = _BY_WORD.get(ending, "csv")
    is_json_table = format == "json" and re.match(rb"[^{]*\Z", data)
    return "csv" if format in _MEANINGS or is_json_table else format


def _read(data: bytes, format: str, stated: str | None, as_matrix: bool) -> Sequence[Edges | Matrix]:
    if format == "npy":
        return [read_npy(data)]
    if format == "graphml":  # XML declares its own encoding
        return read_graphml(data)
    text = as_text(data)
    match format:
        case "gml":
            return read_gml(text)
        case "json":
            return [read_json(text)]
        case "pajek":
            return [read_pajek(text)]
        case "dimacs":
            return [read_dimacs(text)]
        case "graph6":
            return read_graph6(text)
        case "alist":
            return [read_alist(text)]
        case "mtx":
            market = MatrixMarket(text)
            if stated == "adjacency" or (market.symmetry == "symmetric" and not as_matrix):
                return [market.graph()]
            if not as_matrix:
                raise InputError(f"a {market.symmetry} Matrix Market file is ambiguous: {MATRIX_CHOICES}")
            return [market.matrix()]
    if as_matrix:
        return [read_matrix(read_table(text), stated in ("matrix", "4ti2"), sized=format == "4ti2")]
    return [read_edge_list(read_table(text), stated == "edgelist")]
