"""Run what is missing of a config's jobs, in this process or on workers, and then write the report."""

import io
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from jaxmc.app.jobs.config import PLOTTED_JOBS, Config, Job
from jaxmc.app.jobs.report import publish
from jaxmc.app.jobs.schedule import SHORT_SECONDS, Schedule
from jaxmc.app.jobs.store import REPORT, Failure, Record, Store, digest
from jaxmc.app.jobs.table import check_column, status
from jaxmc.app.registry import VERBS
from jaxmc.app.tasks import Task
from jaxmc.core import AccuracyError, InputError, checks
from jaxmc.runtime import checkpoint, process, progress, remote
from jaxmc.runtime.isolation import Child, Died
from jaxmc.runtime.threads import run_tasks

TRIAL_SECONDS = 1.0  # a job that simulates for longer is worth spreading
MAX_SPREAD_JOBS = 8  # the most jobs that spread their chains over the workers at one time
MAX_AT_ONCE = 4096


def run(
    config: str | Path, out: str | Path | None = None, client: object = None, shard: tuple[int, int] | None = None
) -> list[Record]:
    """Run the jobs of a TOML config that have no result yet, write the report, and return the rows that `load` gives.

    A run that was interrupted goes on from its finished jobs and its checkpoints.

    Args:
        config: The path of the config.
        out: The folder of results, in place of the one that the config names.
        client: A `distributed.Client`, on whose workers the jobs then run.
        shard: A pair (i, n), to run only part i of n of the jobs.

    >>> import pathlib, jaxmc
    >>> config = pathlib.Path("trees.toml")
    >>> _ = config.write_text('job = [{task = "count", model = "trees", source = "petersen"}]')
    >>> rows = jaxmc.run(config, out="trees")
    trees of petersen
    ...
    >>> rows[0]["value"]
    '2000'
    """
    return Run(Path(config), None if out is None else Path(out), shard).finish(client)


class Outcome(NamedTuple):
    record: Record
    lines: list[str]
    figure: bytes | None


def perform(task: Task, seed: int, plot: bool) -> Outcome:
    """Run one job, here or on a worker, without touching any file. The result is kept even if its figure fails."""
    process.one_blas_thread()
    process.release_programs()
    result: Any = task.run(**({"seed": seed} if "seed" in VERBS[task.verb].options else {}))
    if result.interrupted:
        raise KeyboardInterrupt
    record = result.to_dict() | {"instance": task.sizes()}
    lines, figure = [line for line in repr(result).splitlines() if not line.startswith("  size ")], None
    if plot and result.has_figure:
        try:
            result.plot(image := io.BytesIO())
            figure = image.getvalue()
        except Exception as error:
            lines.append(f"note: the figure could not be drawn: {type(error).__name__}: {error}")
    return Outcome(record, lines, figure)


def _by_source(jobs: Iterable[Job]) -> list[Job]:
    """Put the jobs on one source next to each other, so that it is read once and their compiled code is reused."""
    groups = defaultdict(list)
    for job in jobs:
        groups[job.settings["task"], job.settings["model"], str(job.settings["source"])].append(job)
    return [job for group in groups.values() for job in group]


def _reason(error: Exception) -> str:
    if isinstance(error, InputError | AccuracyError | ChildProcessError):
        return str(error)
    return "out of memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"


class Run:
    """One run of a config. Making it checks the whole config, and writes nothing."""

    def __init__(self, path: Path, out: Path | None, shard: tuple[int, int] | None) -> None:
        if not (shard is None or (isinstance(shard, tuple | list) and len(shard) == 2)):
            raise InputError(f"shard must be a pair (i, n), not {checks.shown(shard)}")
        index, shards = shard or (0, 1)
        self.shards = checks.whole(shards, "the number of shards", least=1)
        self.shard = checks.whole(index, "the shard's number", most=self.shards) % self.shards
        self.config, self.interval = Config(path), checkpoint.snapshot_seconds()
        for job in {job.table: job for job in self.config.jobs}.values():
            for name in filter(None, job.axes):
                check_column(name, [*job.swept, *job.settings], f"{path}: job {job.table}: ")
        self.store = Store(out or self.config.out, self.config.seed)
        self._plan()

    def _plan(self) -> None:
        self.states: dict[str, str] = {}
        self.finished: set[str] = set()  # the jobs that have a result, converged or not
        named: dict[Job, dict[str, Job]] = {}
        for job in _by_source(self.config.jobs):  # a finished job was checked when it ran
            parts = [job] if self._refresh(name := self.store.name_of(job)) else self.config.checked(job)
            named[job] = {name: job} if parts == [job] else {self.store.name_of(part): part for part in parts}
        self.jobs = {name: part for job in self.config.jobs for name, part in named[job].items()}
        for name in self.jobs.keys() - self.states.keys():
            self._refresh(name)
        self.own = list(self.jobs)
        # The jobs are shuffled so that no shard gets all the large ones. The order depends on their settings alone,
        # so every shard finds the same order.
        if self.shards > 1:
            shuffled = sorted(self.own, key=lambda name: digest(self.jobs[name].settings))
            chosen = set(shuffled[self.shard :: self.shards])
            self.own = [name for name in self.own if name in chosen]

    def _refresh(self, name: str) -> bool:
        """Read the job's state from the folder, and say whether it is finished."""
        record = self.store.load(name)
        self.states[name] = status(record, None if record else self.store.failure(name))
        if record:
            self.finished.add(name)
        return record is not None

    def missing(self) -> list[str]:
        """Return the names of the jobs with no result, in the order in which they run. Failed jobs are among them."""
        names = {self.jobs[name]: name for name in self.own if name not in self.finished}
        return [names[job] for job in _by_source(names)]

    def listing(self) -> Iterator[str]:
        for name in self.own:
            repeat = self.jobs[name].settings["repeat"]
            yield f"{self.states[name]:<12} {name}  {self.jobs[name].title}{f', repeat {repeat}' if repeat else ''}"
        left = len(self.missing())
        yield f"{len(self.own):,} jobs: {len(self.own) - left:,} finished, {left:,} to run in {self.store.folder}"

    def finish(self, client: object) -> list[Record]:
        """Run the missing jobs and write the report. A job that fails is recorded, and the others go on."""
        cluster, seed = None if client is None else remote.Cluster(client), self.store.seed
        self.store.claim()
        if self.store.seed != seed:
            self._plan()
        self.store.save_entries(self.jobs)
        try:
            ran = self._run_missing(cluster)
        except (KeyboardInterrupt, OSError):
            with suppress(OSError):  # the first error is the one to show
                publish(self.store)
            raise
        rows, counts = publish(self.store), Counter(self.states[name] for name in self.own)
        trouble = "".join(f", {counts[state]:,} {state}" for state in ("failed", "unconverged") if counts[state])
        if elsewhere := sum(row["status"] == "missing" for row in rows):
            trouble += f"; {elsewhere:,} jobs of other shards are still missing"
        page = self.store.folder.resolve() / REPORT
        print(f"ran {ran:,} of {len(self.own):,} jobs{trouble}; see {page}", file=sys.stderr)
        return rows

    def _run_missing(self, cluster: remote.Cluster | None) -> int:
        names, ran = self.missing(), 0
        self.left = len(names)
        with process.one_blas_thread() if names else nullcontext(), progress.counting("jobs", len(names)) as tick:

            def is_missing(name: str) -> bool:
                if finished := self._refresh(name):  # by another run
                    self.left -= 1
                    tick()
                return not finished

            def record(name: str, outcome: Callable[[], Outcome]) -> None:
                nonlocal ran
                self._record(name, outcome)
                self.left, ran = self.left - 1, ran + 1
                tick()

            work = partial(self._perform, cluster=cluster)
            if cluster:
                run_tasks(work, filter(is_missing, names), record, MAX_AT_ONCE, cluster.threads)
            else:
                timed = any("max_seconds" in self.jobs[name].settings for name in names)
                Schedule({name: self.jobs[name].table for name in names}, timed, is_missing, work, record).run()
        return ran

    def _perform(self, name: str, child: Child | None = None, *, cluster: remote.Cluster | None) -> Outcome:
        """Run one job. If workers would stand idle, a long job runs here and spreads its chains over them.

        What a `child` does not finish in one turn goes on here too.
        """
        job = self.jobs[name]
        plot = len(self.jobs) <= PLOTTED_JOBS if job.plot is None else job.plot
        work = partial(perform, task := self.config.task(job), self.store.seed_of(job), plot)
        with checkpoint.recording(self.store.checkpoint(name, self.interval)), progress.stage(job.title, 0):
            with suppress(Died, InputError, RuntimeError):  # the last two may mean only that it could not be sent
                if child and (turn := remote.turn_in(child, work, SHORT_SECONDS)).snapshots is None:
                    return turn.result
            if cluster is None:
                return work()

            def has_room() -> bool:
                return VERBS[task.verb].spreads and self.left <= min(MAX_SPREAD_JOBS, cluster.threads() / 2)

            while (turn := cluster.turn(work, TRIAL_SECONDS if has_room() else math.inf)).snapshots is not None:
                if has_room():
                    with remote.spreading(cluster.client):
                        return work()
            return turn.result

    def _record(self, name: str, outcome: Callable[[], Outcome]) -> None:
        job = self.jobs[name]
        try:
            record, lines, figure = outcome()
        except Exception as error:
            # A failure of the disk or of the cluster is not the job's, and it ends the run.
            if isinstance(error, OSError) and not isinstance(error, ChildProcessError):
                raise
            self.store.save_failure(name, job, failure := Failure(_reason(error), isinstance(error, AccuracyError)))
            self.states[name] = status(None, failure)
            print(f"{job.title}: {self.states[name]}: {failure.reason}", file=sys.stderr)
            return
        self.store.save(name, job, record, figure)
        self.states[name] = status(record, None)
        self.finished.add(name)
        print(job.title, *(f"  {line}" for line in lines), sep="\n", flush=True)
