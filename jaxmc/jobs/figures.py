"""A figure for each task and swept name: the headline number against it, with its interval and the bounds."""

import re
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from jaxmc import plots
from jaxmc.jobs.config import Job
from jaxmc.jobs.store import Store
from jaxmc.jobs.table import Row
from jaxmc.output import replacing

COLOURS = (plots.BLUE, plots.ORANGE, plots.GREEN, plots.PURPLE, "#e69f00", "#56b4e9", "black")
MAX_CURVES = 8

Series = dict[str, list[tuple[float, Row]]]


def draw_sweeps(store: Store, jobs: dict[str, Job], rows: dict[str, Row]) -> None:
    """The first name of a sweep is the horizontal axis; the others, and the jobs' labels, tell the series apart."""
    figures: dict[tuple[str, str], Series] = defaultdict(lambda: defaultdict(list))
    for name, job in jobs.items():
        if job.swept and rows[name]["status"] in ("done", "unconverged") and job.settings["task"] in DRAWERS:
            (axis, position), *others = job.swept.items()
            if type(position) in (int, float):
                label = ", ".join([job.label, *(f"{key} = {value}" for key, value in others)])
                figures[job.settings["task"], axis][label].append((position, rows[name]))
    for (task, axis), series in figures.items():
        stem = f"{task}-against-{re.sub(r'[^a-z0-9]+', '_', axis.lower())[:40]}"
        with replacing(store.folder / "plots" / f"{stem}.png") as scratch, plots.canvas(scratch, size=(6, 4)) as axes:
            for (label, points), colour in zip(series.items(), cycle(COLOURS)):
                points.sort(key=lambda point: point[0])
                positions = np.array([position for position, _ in points])
                DRAWERS[task](axes, positions, [row for _, row in points], label, colour, len(series) == 1)
            positions = [position for points in series.values() for position, _ in points]
            if min(positions) > 0 and max(positions) >= 16 * min(positions):
                axes.set_xscale("log")
                plots.plain_log_axis(axes.xaxis)
            if len(ticks := sorted(set(positions))) <= MAX_CURVES:
                axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
                axes.set_xticks([], minor=True)
            axes.set_xlabel(axis)
            if len(series) <= 2 * MAX_CURVES:
                axes.figure.legend(loc="outside lower center", ncols=2, fontsize=8)
        points = next(iter(series.values()))
        if task == "mix" and len(series) == 1 and len(points) <= MAX_CURVES:
            with replacing(store.folder / "plots" / f"{stem}-curves.png") as scratch:
                _draw_curves(store, {f"{axis} = {position}": row for position, row in points}, scratch)


def _draw_curves(store: Store, rows: dict[str, Row], path: Path) -> None:
    curves = {label: _curves(store, row) for label, row in rows.items()}
    if all(row["model"] == "hypercube" and float(row["source"]) > 1 for row in rows.values()):
        sizes = {label: float(row["source"]) for label, row in rows.items()}
        plots.cutoff(curves, {label: n * np.log(n) / 2 for label, n in sizes.items()}, path, "(½ n ln n)")
    else:
        plots.cutoff(curves, path=path)


def _curves(store: Store, row: Row) -> Any:
    record = store.load(row["id"]) or {}
    return SimpleNamespace(**record | {"steps": np.array(record["steps"])})


def _column(rows: list[Row], key: str) -> np.ndarray:
    return np.array([row.get(key) for row in rows], float)


def _counts(axes: Any, positions: np.ndarray, rows: list[Row], label: str, colour: str, alone: bool) -> None:
    axes.plot(positions, _column(rows, "log_value"), ".-", color=colour, label=label)
    axes.vlines(positions, _column(rows, "log_low"), _column(rows, "log_high"), color=colour)
    axes.set_ylabel("log of the total, with its interval")


def _steps_axis(axes: Any, positions: np.ndarray, rows: list[Row], with_bounds: bool) -> None:
    names = dict.fromkeys(key for row in rows for key in row if key.startswith("bound_")) if with_bounds else {}
    for name, colour in zip(names, cycle(COLOURS[1:])):
        label = f"theorem: {name.removeprefix('bound_').replace('_', ' ')}"
        axes.plot(positions, _column(rows, name), "--", color=colour, lw=1, label=label)
    axes.set(yscale="log", ylabel="mixing time, steps")
    plots.plain_log_axis(axes.yaxis)


def _brackets(axes: Any, positions: np.ndarray, rows: list[Row], label: str, colour: str, alone: bool) -> None:
    lower, exact = np.maximum(1, _column(rows, "tau_lower")), _column(rows, "tau_exact")
    axes.fill_between(positions, lower, _column(rows, "tau_upper"), color=colour, alpha=0.12, lw=0)
    axes.plot(positions, lower, ".-", color=colour, label=label)
    if np.isfinite(exact).any():
        axes.plot(positions, exact, "x", color="black", label="exact")
    _steps_axis(axes, positions, rows, alone)
    axes.set_ylabel("mixing time: bracket, lower end")


def _analyses(axes: Any, positions: np.ndarray, rows: list[Row], label: str, colour: str, alone: bool) -> None:
    if all("level" in row for row in rows):
        axes.plot(positions, _column(rows, "entropy_contraction"), ".-", color=colour, label=label)
        if len(axes.lines) == 1:
            axes.plot(positions, 1 - 1 / np.maximum(1, _column(rows, "level")), "k--", lw=1, label="theorem: 1 − 1/k")
        axes.set_ylabel("most entropy found to survive a step down")
    else:
        axes.plot(positions, _column(rows, "t_mix"), ".-", color=colour, label=label)
        _steps_axis(axes, positions, rows, alone)


DRAWERS = {"count": _counts, "mix": _brackets, "analyze": _analyses}
