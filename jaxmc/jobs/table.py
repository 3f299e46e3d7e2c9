"""results.csv: a row for each job."""

import csv
from pathlib import Path
from typing import Any

from jaxmc.output import replacing, spreadsheet_cell

Row = dict[str, Any]

HEADLINES = (
    "method", "value", "log_value", "log_stderr", "converged", "reason", "steps", "guarantee", "tau_lower", "tau_upper",
    "tau_exact", "upper_method", "n_states", "spectral_gap", "t_mix", "congestion", "entropy_contraction", "seed",
    "seconds", "device",
)  # fmt: skip


def headline(record: dict[str, Any]) -> Row:
    """The single numbers of a result."""
    row = {key: record[key] for key in HEADLINES if key in record and not isinstance(record[key], list)}
    for prefix, estimate in (("", record), ("failure_", record.get("failure") or {})):
        if "log_interval" in estimate:
            row[f"{prefix}log_value"] = estimate["log_value"]
            row[f"{prefix}log_low"], row[f"{prefix}log_high"] = estimate["log_interval"]
    row |= {f"log_sobolev_{end}": value for end, value in (record.get("log_sobolev") or {}).items()}
    return row | {f"bound_{name}": steps for name, steps in record.get("bounds", {}).items()}


def write_table(path: Path, rows: list[Row]) -> None:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_cell, columns))
        writer.writerows([spreadsheet_cell(row.get(key)) for key in columns] for row in rows)
