"""Markdown tables, a row at a time, and whole-process timing."""

import json
import os
import subprocess
import sys
import time
from typing import Any, NamedTuple


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")


def row(*cells: Any) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "missed"


def on_one_core() -> None:
    """Before JAX starts."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["JAX_PLATFORMS"] = "cpu"


class Run(NamedTuple):
    output: Any
    seconds: float
    mebibytes: float


def python(*arguments: str) -> Run:
    """Run Python, whose last line of output is JSON."""
    begun = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        text = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    return Run(json.loads(text.splitlines()[-1]), time.perf_counter() - begun, usage.ru_maxrss / 1024)


def command(line: str) -> Run:
    return python("-m", "jaxmc", *line.split(), "--json")
