"""Run what is missing of a config's jobs, then write the table and the figures."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxmc.engine import progress
from jaxmc.errors import AccuracyError, InputError
from jaxmc.jobs.config import Config, Job
from jaxmc.jobs.store import Store
from jaxmc.jobs.table import Row, headline, write_table
from jaxmc.output import replacing
from jaxmc.results import plain


def run_config(config: Config, out: Path | None = None) -> list[Row]:
    """The rows of results.csv. A job that fails is recorded there, and the rest go on."""
    store = Store(out or config.out, config.seed)
    jobs = {store.name_of(job): job for job in config.jobs}
    rows = {name: _row(name, job, store.load(name)) for name, job in jobs.items()}
    missing = [name for name, row in rows.items() if row["status"] == "missing"]
    try:
        with progress.stage("jobs", len(missing)):
            for name in missing:
                rows[name] = _run(config, store, name, jobs[name])
                progress.advance(1)
    finally:
        write_table(store.folder / "results.csv", list(rows.values()))
    if any(job.swept for job in jobs.values()):
        from jaxmc.jobs.figures import draw_sweeps

        draw_sweeps(store, jobs, rows)
    print(f"ran {len(missing)} of {len(jobs)} jobs; results are in {store.folder.resolve()}", file=sys.stderr)
    return list(rows.values())


def _row(name: str, job: Job, record: dict[str, Any] | None) -> Row:
    status = "missing" if record is None else "done" if record.get("converged", True) else "unconverged"
    results = headline(record or {})
    given = {"asked_method" if key == "method" else key: value for key, value in (job.swept | job.settings).items()}
    own = {"id": name, "status": status, "label": job.label}
    return own | given | results | own


def _run(config: Config, store: Store, name: str, job: Job) -> Row:
    title = job.label + "".join(f", {key} = {value}" for key, value in job.swept.items())
    try:
        task = config.task(job)
        result: Any = task.run(**({} if task.verb == "analyze" else {"seed": store.seed_of(job)}))
        if result.interrupted:
            raise KeyboardInterrupt
        record = result.to_dict() | {"settings": plain(job.settings)}
    except (InputError, AccuracyError, MemoryError) as error:
        print(f"{title}: failed: {error}", file=sys.stderr)
        return _row(name, job, None) | {"status": "failed", "reason": str(error) or "out of memory"}
    store.save(name, record)
    print(
        title,
        *(f"  {line}" for line in repr(result).splitlines() if not line.startswith("  size ")),
        sep="\n",
        flush=True,
    )
    if job.plot and hasattr(result, "plot"):
        with suppress(InputError), replacing(store.folder / "plots" / f"{name}.png") as scratch:  # nothing to draw
            result.plot(scratch)
    return _row(name, job, record)
