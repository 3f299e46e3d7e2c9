"""The folder of a run. A job's file appears whole or not at all, and is the mark that the job is done."""

import hashlib
import json
import secrets
from pathlib import Path
from typing import Any

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.jobs.config import Job
from jaxmc.output import replacing
from jaxmc.results import FORMAT, plain

REVISION = 1  # raise it when a change alters results: stored jobs are then run again
OWN_NAMES = ("jobs", "plots", "results.csv")


def _digest(*parts: Any) -> str:
    """A whole number is the same however it was typed."""
    text = json.dumps(plain(parts), sort_keys=True)
    normal = json.loads(text, parse_float=lambda digits: int(x) if (x := float(digits)).is_integer() else x)
    return hashlib.sha256(json.dumps(normal).encode()).hexdigest()


def _read(path: Path, needed: str) -> dict[str, Any] | None:
    """None if the file is missing or damaged. A damaged one is set aside."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise InputError(f"{path} has format {record['format']}, from a newer jaxmc; this one reads {FORMAT}")
        if needed in record:
            return record
    except FileNotFoundError:
        return None
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        pass
    path.replace(path.with_suffix(f".damaged-{secrets.token_hex(4)}"))
    return None


def _write(path: Path, record: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(record, allow_nan=False), encoding="utf-8")


class Store:
    def __init__(self, folder: Path, seed: int | None) -> None:
        """Without a `seed`, the folder's own is used, so that a run can be resumed."""
        self.folder, mark = folder, folder / "jaxmc-run.json"
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, not a folder for results")
        for name in OWN_NAMES:
            if (folder / name).exists() and not mark.exists():
                raise InputError(f"{folder / name} was not written by jaxmc; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        if (record := _read(mark, "seed")) is None:
            _write(mark, record := {"format": FORMAT, "seed": checks.seed_or_fresh(seed)})
        self.seed = record["seed"] if seed is None else seed
        for name in ("jobs", "plots"):
            (folder / name).mkdir(exist_ok=True)

    def seed_of(self, job: Job) -> int:
        """From the run's seed and the job's own settings, never from its place in the config."""
        if "seed" in job.settings and not job.settings["repeat"]:
            return int(job.settings["seed"])
        return int(_digest(job.settings.get("seed", self.seed), job.settings)[:13], 16)

    def name_of(self, job: Job) -> str:
        identity = _digest(job.settings, job.content, self.seed_of(job), REVISION)
        return f"{job.settings['task']}-{job.settings['model']}-{identity[:16]}"

    def load(self, name: str) -> dict[str, Any] | None:
        return _read(self.folder / "jobs" / f"{name}.json", "settings")

    def save(self, name: str, record: dict[str, Any]) -> None:
        _write(self.folder / "jobs" / f"{name}.json", record)
