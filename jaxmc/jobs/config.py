"""A TOML config, expanded into jobs that are all checked before any runs."""

import itertools
import math
import re
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.io.sources import fingerprint, load_sources
from jaxmc.options import OPTIONS, optional
from jaxmc.tasks import Loader, Task, prepare

MAX_JOBS = 1_000_000
REQUIRED = ("task", "model", "source")
SETTINGS = (*REQUIRED, *OPTIONS)
JOB_KEYS = (*SETTINGS, "label", "plot", "repeats", "sweep")
PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True, eq=False)
class Job:
    settings: dict[str, Any]  # all that the result depends on, besides the source's content and the config's seed
    content: str  # the source's fingerprint
    swept: dict[str, Any]
    label: str
    plot: bool


@dataclass(frozen=True, eq=False)
class Config:
    seed: int | None
    out: Path
    jobs: list[Job]
    base: Path
    load: Loader

    def task(self, job: Job) -> Task:
        return prepare(job.settings, self.base, self.load)[job.settings.get("graph", 0)]


def read_config(path: Path) -> Config:
    try:
        table = _known(tomllib.loads(path.read_text(encoding="utf-8-sig")), ("seed", "out", "job"))
        tables = table.get("job")
        if not (isinstance(tables, list) and tables and all(isinstance(item, dict) for item in tables)):
            raise InputError("there are no jobs; begin each with a line [[job]]")
        if not isinstance(out := table.get("out", f"results/{path.stem}"), str):
            raise InputError(f"out must be a folder's name, not {checks.shown(out)}")
        config = Config(
            optional("seed", table.get("seed")), path.parent / Path(out).expanduser(), [], path.parent, _loader()
        )
        identify = cache(lambda source: fingerprint(source, path.parent))
        for number, item in enumerate(tables, 1):
            try:
                config.jobs.extend(_expand(_known(item, JOB_KEYS), config, identify))
            except InputError as error:
                raise InputError(f"job {number}: {error}") from None
        return config
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: a config must be saved as UTF-8") from None
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {error}") from None


def _loader() -> Loader:
    """Jobs of a sweep share their source, which is read once."""
    remembered = lru_cache(8)(load_sources)

    def load(source: str, **options: Any) -> Any:
        for name, value in options.items():
            if isinstance(value, list | dict):
                raise InputError(f"{name} must be one value; to try several, use sweep")
        return remembered(source, **options)

    return load


def _normal(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _known(table: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in table.items():
        if (name := _normal(key)) not in keys:
            place = " here; it belongs under [[job]]" if name in JOB_KEYS else checks.suggestion(name, keys)
            raise InputError(f"unknown key {key!r}{place}")
        if name in found:
            raise InputError(f"the key {name} is given twice")
        found[name] = value
    return found


def _expand(table: dict[str, Any], config: Config, identify: Any) -> list[Job]:
    sweep, repeats = table.pop("sweep", {}), checks.whole(table.pop("repeats", 1), "repeats", least=1)
    label, plot = table.pop("label", None), checks.flag(table.pop("plot", True), "plot")
    if not (isinstance(sweep, dict) and all(isinstance(values, list) and values for values in sweep.values())):
        raise InputError("sweep must give a list of values for each name, as in sweep = { n = [4, 8] }")
    if len(config.jobs) + repeats * math.prod(map(len, sweep.values())) > MAX_JOBS:
        raise InputError(f"there are more than the limit of {MAX_JOBS:,} jobs")
    texts = [str(value) for value in (*table.values(), *sweep.values())]
    fills = {name.lower() for text in texts for name in PLACEHOLDER.findall(text)} & {name.lower() for name in sweep}
    as_options = _known({name: name for name in sweep if name.lower() not in fills}, SETTINGS)
    for name in as_options.keys() & table.keys():
        raise InputError(f"{name} is both set and swept")
    for name in set(REQUIRED) - as_options.keys() - table.keys():
        raise InputError(f"the key {name} is missing")
    jobs = []
    for values in itertools.product(*sweep.values()):
        swept = dict(zip(sweep, values, strict=True))
        by_name = {name.lower(): value for name, value in swept.items()}
        given = table | {option: swept[name] for option, name in as_options.items()}
        settings = {key: _filled(value, by_name) for key, value in given.items()}
        tasks = prepare(settings, config.base, config.load)
        settings |= {"task": tasks[0].verb, "model": _normal(settings["model"]).replace("_", "-")}
        content = "" if settings["model"] == "hypercube" else identify(str(settings["source"]))
        source = PLACEHOLDER.sub(r"\1", str(table.get("source", settings["source"])))
        name = str(label or f"{settings['model']} of {source}")
        for graph, repeat in itertools.product(range(len(tasks)), range(repeats)):
            own = settings | {"repeat": repeat} | ({"graph": graph} if len(tasks) > 1 else {})
            jobs.append(Job(own, content, swept, name, plot))
    return jobs


def _filled(value: Any, by_name: dict[str, Any]) -> Any:
    """A text that is one placeholder takes the value itself, with its type."""
    if not isinstance(value, str):
        return value
    for name in PLACEHOLDER.findall(value):
        if name.lower() not in by_name:
            raise InputError(f"nothing in sweep fills {{{name}}}")
    if whole := PLACEHOLDER.fullmatch(value):
        return by_name[whole[1].lower()]
    return PLACEHOLDER.sub(lambda match: str(by_name[match[1].lower()]), value)
