"""The kernels behind a study's trials. One build serves many trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dse.report.sample import Indices
from dse.space.fields import Field
from dse.space.records import Kernel, Point, Problem, Trial


@dataclass(frozen=True)
class Builds:
    """`kernel` has each trial's place in `kernels`. The other arrays are by kernel."""

    kernels: list[Kernel]
    kernel: Indices
    compile_ms: NDArray[np.float64]
    binary_bytes: NDArray[np.float64]


def list_builds(trials: Sequence[Trial], fields: Sequence[Field]) -> Builds:
    """A table may give a build's cost on one of its rows alone, so the largest counts."""
    names = [field.name for field in fields if field.values is not None]

    @cache
    def traits(problem: Problem) -> Point:
        return problem.only(name for name in names if name in problem)

    places: dict[tuple[Point, Point], int] = {}
    kernel = np.array(
        [places.setdefault((traits(t.problem), t.config), len(places)) for t in trials], np.intp
    )
    compile_ms, binary_bytes = np.zeros((2, len(places)))
    np.maximum.at(compile_ms, kernel, [trial.compile_ms for trial in trials])
    np.maximum.at(binary_bytes, kernel, [float(trial.resources.get("binary_bytes", 0)) for trial in trials])
    return Builds([Kernel(*pair) for pair in places], kernel, compile_ms, binary_bytes)
