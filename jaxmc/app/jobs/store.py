"""The folder of a run. A job's file is written atomically, so a job is finished exactly when its file exists."""

import hashlib
import io
import json
import re
import secrets
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple

import numpy as np
from filelock import SoftFileLease

from jaxmc.app.jobs.config import Job
from jaxmc.app.registry import VERBS
from jaxmc.core import InputError, checks
from jaxmc.core.output import replacing
from jaxmc.core.results import FORMAT, plain
from jaxmc.runtime.checkpoint import Checkpoint
from jaxmc.version import __version__

Record = dict[str, Any]

REVISION = 3  # raise it when a change alters results, or the state that a checkpoint holds: jobs are then run again
MARK, LISTING, OUTPUTS, LOCK = "jaxmc-run.json", "jaxmc-jobs.json", "jaxmc-outputs.json", ".jaxmc-lease"
LEASE_SECONDS = 10  # a run that has not renewed its lease on the folder for this long is taken to be dead
TABLE, REPORT = "results.csv", "report.html"
OWN_NAMES = ("jobs", "failures", "checkpoints", "plots", LISTING, OUTPUTS, TABLE, REPORT)
JOB_NAME = re.compile(rf"({'|'.join(VERBS)})-[a-z0-9-]+-[0-9a-f]{{16}}")
FIGURE_NAME = re.compile(r"plots/[a-z0-9_-]+\.png")
# Every job's file holds these fields, besides those of its verb.
COMMON = dict.fromkeys(("id", "model", "device", "version", "jax_version"), str) | {"settings": dict, "seconds": float}


class Failure(NamedTuple):
    """Why a job gave no result."""

    reason: str
    unconverged: bool  # the job raised `AccuracyError`: nothing broke, but the accuracy was out of reach


class Entry(NamedTuple):
    """A job, as the folder lists it."""

    id: str
    label: str
    swept: dict[str, object]
    settings: Record
    x_axis: str | None = None
    y_axis: str | None = None


def digest(*parts: object) -> str:
    """Return the SHA-256 of the parts as JSON, in which 2 and 2.0 count as the same number."""
    text = json.dumps(plain(parts), sort_keys=True)
    normal = json.loads(text, parse_float=lambda digits: int(x) if (x := float(digits)).is_integer() else x)
    return hashlib.sha256(json.dumps(normal).encode()).hexdigest()


def _read(path: Path, **kinds: type | UnionType) -> Record | None:
    """Return a file's JSON object, or None if it is missing, damaged, or lacks fields of the types in `kinds`."""
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError, RecursionError):
        return None
    except OSError as error:
        raise OSError(f"cannot read {path}: {error.strerror}") from error
    if newer:
        raise InputError(f"{path} has format {record['format']}, from a newer jaxmc; this one reads format {FORMAT}")
    return record if all(key in record and isinstance(record[key], kind) for key, kind in kinds.items()) else None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "finished jobs are safe, and running again goes on from them"
        raise OSError(f"cannot write {path}: {error.strerror or error}; {advice}") from error


def _write(path: Path, content: bytes | Record) -> None:
    if isinstance(content, dict):
        content = json.dumps({"format": FORMAT, "version": __version__} | content, allow_nan=False).encode()
    with _writing(path):
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(content)


def _set_aside(path: Path, why: str) -> None:
    with _writing(path), suppress(FileNotFoundError):
        path.replace(path.with_name(f"{path.name}.{why}-{secrets.token_hex(4)}"))


def _checksum(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


class Store:
    """A folder of results. Opening it and reading from it change nothing on disk."""

    def __init__(self, folder: Path, seed: int | None = None) -> None:
        """Without a `seed`, the folder's own is used, so that a run can be resumed."""
        self.folder, self.given_seed = folder, seed
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, not a folder for results")
        for name in OWN_NAMES:
            if (folder / name).exists() and not (folder / MARK).exists():
                raise InputError(f"{folder / name} was not written by jaxmc; choose another folder")
        own = self._own_seed()
        self.seed = checks.seed_or_fresh(own if seed is None else seed)

    @classmethod
    def existing(cls, folder: str | Path) -> "Store":
        if not (Path(folder) / MARK).exists():
            raise InputError(f"{folder} is not a folder of results: it has no {MARK}")
        return cls(Path(folder))

    def _own_seed(self) -> int | None:
        if mark := _read(self.folder / MARK, seed=int):
            return mark["seed"]
        records = (_read(path, run_seed=int) for path in sorted(self.folder.glob("jobs/*.json")))
        return next((record["run_seed"] for record in records if record), None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For one run at a time. Jobs need no lock: two runs of one job give the same result.

        The lease is a plain file, because on Lustre and NFS `flock` may be absent, fail, or hold on one machine only.
        """
        with _writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            held = SoftFileLease(self.folder / LOCK, lease_duration=LEASE_SECONDS).acquire()
        with held:
            yield

    def claim(self) -> None:
        """Mark the folder as a run's. If several runs without a seed start together, all use the first one's seed."""
        if not _read(mark := self.folder / MARK, seed=int):
            with self.locked():
                if not _read(mark, seed=int):
                    if mark.exists():  # it is copied, not moved, because the folder must never be without its mark
                        _write(self.folder / f"{MARK}.damaged-{secrets.token_hex(4)}", mark.read_bytes())
                    _write(mark, {"seed": self.seed})
        if self.given_seed is None:
            self.seed = checks.seed_or_fresh(self._own_seed())

    def seed_of(self, job: Job) -> int:
        """Derive a job's seed from the run's seed and the job's settings, so that reordering the config changes
        nothing.
        """
        if "seed" in job.settings and not job.settings["repeat"]:
            return int(job.settings["seed"])
        return int(digest(job.settings.get("seed", self.seed), job.settings)[:13], 16)

    def name_of(self, job: Job) -> str:
        identity = digest(job.settings, job.content, self.seed_of(job), REVISION)
        return f"{job.settings['task']}-{job.settings['model']}-{identity[:16]}"

    def _path(self, kind: str, name: str, suffix: str = ".json") -> Path:
        return self.folder / kind / (name + suffix)

    def load(self, name: str) -> Record | None:
        record = _read(self._path("jobs", name), **COMMON, **VERBS[name.partition("-")[0]].fields)
        return record if record and record["id"] == name else None

    def save(self, name: str, job: Job, result: Record, figure: bytes | None) -> None:
        if figure and not self._path("plots", name, ".png").exists():
            _write(self._path("plots", name, ".png"), figure)
        present = self._path("jobs", name).exists()  # asked first, because another run may finish the job at any time
        if not (present and self.load(name)):
            if present:
                _set_aside(self._path("jobs", name), "damaged")
            identity = {"id": name, "content": job.content, "run_seed": self.seed, "revision": REVISION}
            _write(self._path("jobs", name), result | identity | {"settings": plain(job.settings)})
        for path in (self._path("failures", name), self._path("checkpoints", name, ".npz")):
            path.unlink(missing_ok=True)

    def failure(self, name: str) -> Failure | None:
        record = _read(self._path("failures", name), reason=str)
        return Failure(record["reason"], record.get("unconverged") is True) if record else None

    def save_failure(self, name: str, job: Job, failure: Failure) -> None:
        _write(self._path("failures", name), failure._asdict() | {"settings": plain(job.settings)})

    def checkpoint(self, name: str, interval: float) -> Checkpoint:
        """Return the job's last checkpoint, or an empty one. It holds only arrays, which any version of this revision
        reads.
        """
        path, snapshots, seconds = self._path("checkpoints", name, ".npz"), defaultdict(list), 0.0

        def save(checkpoint: Checkpoint) -> None:
            arrays = {f"{loop}:{i}": part for loop, own in checkpoint.snapshots.items() for i, part in enumerate(own)}
            about = {"format": FORMAT, "version": __version__, "job": name, "seconds": checkpoint.seconds}
            np.savez(content := io.BytesIO(), allow_pickle=False, **about, **arrays)
            _write(path, content.getvalue())

        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
                if [saved[key].item() for key in ("format", "job")] == [FORMAT, name]:
                    for key in (key for key in saved.files if ":" in key):
                        snapshots[key.partition(":")[0]].append(np.asarray(saved[key]))
                    seconds = float(saved["seconds"])
        except FileNotFoundError:
            pass
        except (zipfile.BadZipFile, OSError, EOFError, ValueError, KeyError, NotImplementedError, RuntimeError):
            snapshots.clear()
            _set_aside(path, "damaged")
        return Checkpoint(dict(snapshots), seconds, interval, save)

    def entries(self) -> list[Entry]:
        """Return the jobs of the config that was run last or, if their list is lost, all the finished jobs."""
        with suppress(KeyError, TypeError):
            listed = (_read(self.folder / LISTING, jobs=list) or {})["jobs"]
            entries = [
                Entry(
                    job["id"],
                    str(job["label"]),
                    {**job["swept"]},
                    {**job["settings"]},
                    *(job.get(key) and str(job[key]) for key in ("x_axis", "y_axis")),
                )
                for job in listed
            ]
            if all(JOB_NAME.fullmatch(entry.id) and entry.settings["task"] in VERBS for entry in entries):
                return entries
        records = ((name, self.load(name)) for name in self.finished())
        return [Entry(name, record["model"], {}, record["settings"]) for name, record in records if record]

    def finished(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("jobs/*.json") if JOB_NAME.fullmatch(path.stem))

    def save_entries(self, jobs: dict[str, Job]) -> None:
        listed = [
            plain(Entry(name, job.label, job.swept, job.settings, *job.axes)._asdict()) for name, job in jobs.items()
        ]
        present, known = (self.folder / LISTING).exists(), _read(self.folder / LISTING, jobs=list)
        if present and known is None:
            _set_aside(self.folder / LISTING, "damaged")
        if known is None or json.dumps(known["jobs"]) != json.dumps(listed):
            _write(self.folder / LISTING, {"jobs": listed})

    def publish(self, inputs: str, make: Callable[[], dict[str, bytes]]) -> None:
        """Write the files that `make` gives, unless they are up to date with `inputs`. A file that a user edited is
        kept.

        It is renamed before the new one takes its place.
        """
        known = _read(self.folder / OUTPUTS, inputs=str, files=dict) or {"inputs": None, "files": {}}
        own = {
            name: mark
            for name, mark in known["files"].items()
            if name in (TABLE, REPORT) or FIGURE_NAME.fullmatch(name)
        }
        intact = {name for name, mark in own.items() if _checksum(self.folder / name) == mark}
        if known["inputs"] == inputs and intact == own.keys():
            return
        files = make()
        marks = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        for name, content in files.items():
            if name not in intact and _checksum(self.folder / name) != marks[name]:
                _set_aside(self.folder / name, "edited")
            _write(self.folder / name, content)
        for name in intact - files.keys():
            (self.folder / name).unlink()
        _write(self.folder / OUTPUTS, {"inputs": inputs, "files": marks})
