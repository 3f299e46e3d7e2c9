"""Steps, a count and a sweep on the card, beside two cores and both yardsticks."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import jaxmc
from benchmarks.kernels import CHAINS_ON_GPU, c_arguments, measure
from benchmarks.report import header, row, verdict
from benchmarks.yardsticks import SOURCES, Yardstick
from jaxmc.runtime import convoy

# Chain, instance, its kind in the CUDA yardstick, and the goal in C cores.
STEPS = [
    ("graphic", "grid16", "graphic", 200),
    ("GF(p)", "signs20x100", None, 200),
    ("GF(2)", "binary32x64", "binary", 50),
    ("matching", "grid16", "matching", 50),
]
JOBS = {
    "forests of the 32×32 grid": "count forests grid:32,32 --seed 0",
    "an eighth of configs/mixing-sweep.toml": "run configs/mixing-sweep.toml --shard 1/8 --out {folder}",
}
SWEEP = """seed = 1
[[job]]
task = "mix"
model = "forests"
source = "grid:12,12"
chains = 4096
plot = false
sweep.fugacity = [0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.2, 1.5, 2, 3, 4, 5, 7, 10, 15, 20]
"""
JOB_GOAL = 10  # times as fast as two cores


def _built_for_cuda(folder: Path) -> Path | None:
    if not shutil.which("nvcc"):
        print("There is no nvcc, so the CUDA yardstick is left out.")
        return None
    program = folder / "yardstick-gpu"
    built = subprocess.run(["nvcc", "-O3", "-arch=native", "-o", program, SOURCES / "yardstick.cu"], check=False)
    return None if built.returncode else program


def _seconds(line: str, two_cores: bool) -> float:
    """The second of two runs, when the compiled code is cached. The child shares the card with this process."""
    cores = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))] if two_cores else []
    settings = {"JAX_PLATFORMS": "cpu"} if two_cores else {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    begun = 0.0
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            command, begun = [*cores, sys.executable, "-m", "jaxmc", *line.format(folder=folder).split()], time.time()
            subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
    return time.time() - begun


def _sweep(seats: int) -> tuple[float, list[dict]]:
    """The seconds and the results of a sweep of which so many jobs may share an array."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(convoy, "SEATS", seats):
        (config := Path(folder, "sweep.toml")).write_text(SWEEP, encoding="utf-8")
        begun = time.time()
        with redirect_stdout(io.StringIO()):
            rows = jaxmc.run(config, out=Path(folder, "out"))
        return time.time() - begun, [own | {"seconds": 0} for own in rows]


def main() -> None:
    with Yardstick.built() as yardstick:
        cuda = _built_for_cuda(yardstick.folder)
        header("chain", "instance", "steps/s", "C cores", "goal", "", "share of the CUDA yardstick")
        for chain, name, kind, goal in STEPS:
            path, share = yardstick.path(name), ""
            rate, (kind_in_c, parameter) = measure(chain, Path(path)), c_arguments(chain)
            cores = rate / yardstick.rate(kind_in_c, name, parameter)
            if cuda and kind:
                fused = float(subprocess.check_output([cuda, kind, path, str(CHAINS_ON_GPU)]).split()[0])
                share = f"{100 * rate / fused:.0f} %"
            row(chain, name, f"{rate:.2g}", f"{cores:.0f}", goal, verdict(cores >= goal), share)
    header("job", "two cores, s", "GPU, s", "times as fast", "goal", "")
    for name, line in JOBS.items():
        slow, fast = _seconds(line, two_cores=True), _seconds(line, two_cores=False)
        row(name, f"{slow:.1f}", f"{fast:.1f}", f"{slow / fast:.1f}", JOB_GOAL, verdict(slow >= JOB_GOAL * fast))
    _sweep(convoy.SEATS)  # compiles both forms
    (slow, alone), (fast, together) = _sweep(1), _sweep(convoy.SEATS)
    header("a sweep of 17 `mix` jobs", "one job to an array, s", "jobs in one array, s")
    row("forests of the 12×12 grid", f"{slow:.1f}", f"{fast:.1f}")
    if alone != together:
        raise SystemExit("jobs that shared an array gave other digits")
