"""Reading a million edges, and refusing absurd sizes. Each row is a whole process. Linux only."""

import gzip
import io
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.report import command, header, row, verdict

EDGES, VERTICES = 1_000_000, 300_000
MEMORY_CAP = 2 << 30
BAD_INPUT = 2


def _lists() -> Iterator[tuple[str, str, str, bytes]]:
    """Each with a description, a file name and options. Random ends are the worst case for the caches."""
    generator = np.random.default_rng(0)
    ends = np.sort(generator.integers(VERTICES, size=(EDGES, 2))).tolist()
    edges = list(zip(ends, generator.random(EDGES).round(6).tolist(), strict=True))
    plain = "".join(f"{u} {v}\n" for u, v in ends).encode()
    yield "numbers", "plain.txt", "", plain
    yield "numbers, gzipped", "plain.txt.gz", "", gzip.compress(plain, 1)
    for description, line in (("names", "user{},user{},{}\n"), ("quoted names", '"Doe, J{}","Doe, J{}",{}\r\n')):
        text = "Source,Target,Weight\n" + "".join(line.format(*pair, weight) for pair, weight in edges)
        yield f"CSV with {description} and weights", "named.csv", "--weighted", text.encode()


def _absurdities() -> Iterator[tuple[str, str, bytes | None]]:
    """Each with a source, options and, for a file, its content."""
    npy = io.BytesIO()
    np.lib.format.write_array_header_1_0(npy, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    yield "huge.col", "", b"p edge 99999999999 1\ne 1 2\n"
    yield "huge.net", "", b"*Vertices 99999999999\n*Edges\n"
    yield "out.huge", "", b"% sym\n% 1 99999999999 99999999999\n1 2\n"
    yield "huge.s6", "", b":~~~~~~~~"
    yield "huge.mtx", "--field real", b"%%MatrixMarket matrix coordinate real general\n1000000 1000000 1\n1 1 1\n"
    yield "huge.alist", "", b"1000000 1000000\n1 1\n1\n1\n"
    yield "huge.npy", "--field real", npy.getvalue()
    yield "4-GiB.gz", "", gzip.compress(b"0" * (1 << 24)) * 256
    yield "11-million-lines.gz", "", gzip.compress(b"0 1\n" * (1 << 20)) * 11
    yield "6000-by-6000.gz", "--field 2", gzip.compress((b"0 1 " * 3000 + b"\n") * 600) * 10
    for generator in ("complete:1000000", "grid:100000,100000", "pg:40,2", "cube:60", "signs:100000,100000"):
        yield generator, "", None


def _refusal(folder: str, line: str) -> tuple[bool, float]:
    begun = time.perf_counter()
    ended = subprocess.run(
        [sys.executable, "-m", "jaxmc", "info", *line.split()],
        cwd=folder,
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves address space, which the cap counts
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP)),
    )
    return ended.returncode == BAD_INPUT and "limit" in ended.stderr, time.perf_counter() - begun


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header("`jaxmc info` on a million edges", "seconds", "MiB", "5 s, 1 GiB")
        for description, name, options, content in _lists():
            (path := Path(folder, name)).write_bytes(content)
            run = command(f"info {path} {options}")
            met = run.output["elements"] == EDGES and run.seconds < 5 and run.mebibytes < 1024
            row(description, f"{run.seconds:.1f}", f"{run.mebibytes:.0f}", verdict(met))
        header("absurd size", "seconds to refuse", "2 s under a 2 GiB cap")
        for source, options, content in _absurdities():
            if content is not None:
                Path(folder, source).write_bytes(content)
            refused, seconds = _refusal(folder, f"{source} {options}")
            row(source, f"{seconds:.2f}", verdict(refused and seconds < 2))
