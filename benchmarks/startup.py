"""Small jobs, whole process, in multiples of the time that importing JAX takes."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.report import header, row, verdict

REPEATS = 5
COMPILE_SECONDS = 5
COMMANDS = {
    "--help": 0.5,
    "count trees grid:8,8": 2,
    "count matchings petersen": 2,
    "count forests grid:6,6 --method mcmc": 4,
    "count reliability grid:5,7 --p 0.6 --method mcmc": 4,
    "mix trees grid:5,5": 5,
    "mix matchings grid:5,5": 5,
}


def seconds(cache: str, *arguments: str) -> float:
    begun, environment = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": cache}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)
    return time.perf_counter() - begun


def main() -> None:
    unit = median(seconds("", "-c", "import jax") for _ in range(REPEATS))
    print(f"Importing JAX takes {unit:.2f} s.")
    header("command", "seconds", "imports of JAX", "target", "a first run compiles for, s", "")
    for line, target in COMMANDS.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (seconds(cache, "-m", "jaxmc", *line.split()) for _ in range(1 + REPEATS))
        usual, compiling = median(later), max(0.0, first - median(later))
        met = usual <= target * unit and compiling <= COMPILE_SECONDS
        row(line, f"{usual:.2f}", f"{usual / unit:.1f}", target, f"{compiling:.1f}", verdict(met))
