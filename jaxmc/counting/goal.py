"""What a count is asked for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from flint import fmpq

from jaxmc.models import Family

AUTO_SECONDS = 0.5  # what `auto` spends on an exact route for one part
LONGEST_SECONDS = 3600.0  # what `exact` and `certified` take on unasked

# From a table of log coefficients for each need to the log outputs, row by row.
Combine = Callable[[list[np.ndarray]], np.ndarray]


@dataclass(frozen=True)
class Goal:
    method: str
    rel_error: float
    confidence: float
    seed: int
    max_seconds: float | None

    @property
    def tolerance(self) -> float:
        """The interval's half-width on the log scale."""
        return math.log1p(self.rel_error)


class Need(NamedTuple):
    """What is wanted of one part: its total at `fugacity`, its total of one `size`, or `each` size up to that."""

    part: Family
    size: int | None
    each: bool
    fugacity: fmpq
