"""One job, here or on a worker. It touches no file."""

import io
from contextlib import suppress
from typing import Any, NamedTuple

from jaxmc.engine import process
from jaxmc.errors import InputError
from jaxmc.tasks import Task


class Outcome(NamedTuple):
    record: dict[str, Any]
    lines: list[str]
    figure: bytes | None


def perform(task: Task, seed: int, plot: bool) -> Outcome:
    process.one_blas_thread()
    with process.bounded_code():
        result: Any = task.run(**({} if task.verb == "analyze" else {"seed": seed}))
    if result.interrupted:
        raise KeyboardInterrupt
    record, figure = result.to_dict(), io.BytesIO()
    if plot and hasattr(result, "plot"):
        with suppress(InputError):  # there is nothing to draw
            result.plot(figure)
    lines = [line for line in repr(result).splitlines() if not line.startswith("  size ")]
    return Outcome(record, lines, figure.getvalue() or None)
