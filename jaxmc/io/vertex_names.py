"""The names in an edge list. A table has no syntax to break, so a misreading shows only in odd names."""

import re
import unicodedata
from decimal import Decimal
from itertools import compress, filterfalse
from typing import Any

import numpy as np

from jaxmc import checks
from jaxmc.io.files import LineError
from jaxmc.io.headers import HEADER_OR_EDGE
from jaxmc.io.numerals import is_integer, is_number, may_be_thousands
from jaxmc.io.records import TABLE_CHOICES, Edges

_is_wordlike = re.compile(r"[^\W\d][^][(){}#]*(?<![,;])").fullmatch
_NO_VALUE = ("na", "n/a", "nan", "inf", "null", "none", "total", "sum")


def checked_names(edges: Edges, stated: bool) -> list[str]:
    """The distinct names, in file order. `stated` means that the user vouches for odd ones."""
    names = edges.find_vertices()
    odd = [name for name in names if not (is_integer(name) and name[0] != "-")]
    if not odd:
        return names
    if "" in odd:
        raise LineError(_line_of(edges, ""), "a vertex is missing")
    if all(map(_is_whole_float, odd)):
        _respell(edges, {name: str(int(Decimal(name))) for name in odd})
        return checked_names(edges, stated)
    if tidied := {name: tidy for name in odd if (tidy := " ".join(unicodedata.normalize("NFC", name).split())) != name}:
        _respell(edges, tidied)
        return checked_names(edges, stated)
    if not stated:
        _refuse_fragments(edges, odd)
    if len(odd) < len(names) / 2:
        _check_text_among_numbers(edges, odd, stated)
    _check_lookalikes(edges, names, stated)
    return names


def _line_of(edges: Edges, name: str) -> int:
    return next(line for line, pair in zip(edges.lines, edges.pairs, strict=True) if name in pair)


def _is_whole_float(name: str) -> bool:
    """As NumPy and pandas write vertex numbers. A spreadsheet's 1.23E+11 has lost digits, so it is not one."""
    if not re.fullmatch(r"[0-9]{1,15}\.0+|[0-9](\.[0-9]{1,30})?[eE]\+?[0-9]{1,2}", name) or may_be_thousands(name):
        return False
    number = Decimal(name)
    return number == int(number) and int(number.as_tuple().exponent) <= 0


def _respell(edges: Edges, spelling: dict[str, str]) -> None:
    old, new = next(iter(spelling.items()))
    edges.notes.append(f"line {_line_of(edges, old)}: the vertex {old!a} was read as {new!a}, and others likewise")
    edges.pairs = [(spelling.get(u, u), spelling.get(v, v)) for u, v in edges.pairs]


def _refuse_fragments(edges: Edges, odd: list[str]) -> None:
    """Entries of a matrix, and pieces of a line that was split at the wrong mark."""
    for name in filterfalse(_is_wordlike, odd):
        if (name.isalnum() and not is_number(name)) or name.isdecimal():
            continue
        is_numeric = all(map(is_number, re.split(r"[\s;,]+", name.strip(",;:"))))
        is_unbalanced = any(name.count(left) != name.count(right) for left, right in ("()", "[]", "{}"))
        if is_numeric or is_unbalanced or not name.strip("-<>=?:,;|") or name[-1] in ",;" or " # " in name:
            cause = f"{checks.shown(name)} is an unlikely name for a vertex, so the table is ambiguous"
            raise LineError(_line_of(edges, name), f"{cause}: {TABLE_CHOICES}")


def _check_text_among_numbers(edges: Edges, odd: list[str], stated: bool) -> None:
    degrees = dict(zip(edges.vertices, np.bincount(edges.ends().ravel()).tolist(), strict=True))
    for name in () if stated else odd:
        is_word = name.isidentifier() and name.casefold() not in _NO_VALUE and (len(name) < 3 or degrees[name] > 1)
        if not (is_word or (name.isascii() and name.isdecimal())):
            raise LineError(
                _line_of(edges, name),
                f"{checks.shown(name)} is not a number, as most vertices are; --format edgelist takes it as a name",
            )
    edges.notes.append(f"line {_line_of(edges, odd[0])}: {checks.shown(odd[0])} is no plain number, so names are text")


def _check_lookalikes(edges: Edges, names: list[str], stated: bool) -> None:
    first_spelling: dict[str, str] = {}
    is_noted = False
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold()
        other = first_spelling.setdefault(folded.lstrip("0") if folded.isdecimal() else folded, name)
        if other == name:
            continue
        if folded.isdecimal() and not stated:
            cause = f"{name!r} and {other!r} are one number; spell them alike, or give --format edgelist to keep both"
            raise LineError(_line_of(edges, name), cause)
        if not is_noted:
            edges.notes.append(f"line {_line_of(edges, name)}: {name!r} and {other!r} were kept as two vertices")
            is_noted = True


def check_first_row(edges: Edges) -> None:
    """A first row may be a header in words that are not known here, or the numbers of vertices and edges."""
    (u, v), line = edges.pairs[0], edges.lines[0]
    if len(edges.pairs) < 2 or (u.isdecimal() and v != str(len(edges.pairs) - 1)):
        return
    later: set[Any] = set(compress(edges.vertices, np.bincount(edges.ends()[1:].ravel()).tolist()))
    shown = checks.shown(f"{u} {v}")
    if is_integer(u):
        if len(edges.pairs) > 2 and all(is_integer(name) and int(name) <= int(u) for name in later):
            cause = f"{shown} may be the numbers of vertices and edges; if so, put # before it"
            if u not in later or v not in later:
                raise LineError(line, f"{cause}; if it is an edge, give --format edgelist")
            edges.notes.append(f"line {line} was read as an edge, but {cause}")
    elif u not in later and v not in later:
        is_wordy = min(len(u), len(v)) > 2 and not re.search(r"\d", u + v)
        others_meet = len(later) < 2 * (len(edges.pairs) - 1)
        has_gap = edges.lines[1] > line + 1 and edges.lines[-1] - edges.lines[1] == len(edges.lines) - 2
        if (is_wordy and others_meet) or has_gap:
            raise LineError(line, f"{shown} {HEADER_OR_EDGE}")
        edges.notes.append(f"line {line}, {shown}, was read as an edge; if it is a header, put # before it")
