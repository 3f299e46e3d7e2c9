"""The C yardstick and its instances, built in a scratch folder."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

SOURCES = Path(__file__).parent / "yardstick"
REPEATS = 3


class Yardstick(NamedTuple):
    folder: Path

    @classmethod
    @contextmanager
    def built(cls) -> Iterator["Yardstick"]:
        with tempfile.TemporaryDirectory() as scratch:
            compiler = ["cc", "-O3", "-march=native", "-o", Path(scratch, "yardstick"), SOURCES / "yardstick.c"]
            subprocess.run(compiler, check=True)
            subprocess.run([sys.executable, SOURCES / "instances.py", scratch], check=True)
            yield cls(Path(scratch))

    def path(self, name: str) -> str:
        return str(next(self.folder.glob(f"{name}.*")))

    def rate(self, kind: str, name: str, parameter: int) -> float:
        command = [self.folder / "yardstick", kind, self.path(name), str(parameter), "0.3"]
        return median(float(subprocess.check_output(command).split()[0]) for _ in range(REPEATS))
