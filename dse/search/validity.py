"""Which configs may run on which of a task's problems."""

import numpy as np
from numpy.typing import NDArray

from dse.search.base import Task
from dse.space.configs import Rows, row_keys
from dse.space.records import Point


class Validity:
    """Answers as `Configs.valid` does, for all problems at once and without reading a table again."""

    def __init__(self, task: Task) -> None:
        space = task.space
        self.problems = list(task.weights)
        places: dict[Point, list[int]] = {}
        for place, problem in enumerate(self.problems):
            places.setdefault(problem.only(space.traits), []).append(place)
        self._places = list(places.values())
        self.configs = [task.configs[traits] for traits in places]  # in the order of first use
        self._sizes = {name: np.array([problem[name] for problem in self.problems]) for name in space.sizes}
        recorded = (space.kernel.recorded_rows(space, problem) for problem in self.problems)
        self._recorded = [None if rows is None else np.sort(row_keys(rows)) for rows in recorded]

    def of(self, rows: Rows) -> NDArray[np.bool_]:
        """A row for each config and a column for each problem."""
        valid = np.zeros((len(rows), len(self.problems)), bool)
        for configs, places in zip(self.configs, self._places, strict=True):
            valid[:, places] = configs.passes(configs.unsized, rows, {})[:, None]
            if configs.sized:
                sizes = {name: np.tile(column[places], len(rows)) for name, column in self._sizes.items()}
                fits = configs.passes(configs.sized, np.repeat(rows, len(places), axis=0), sizes)
                valid[:, places] &= fits.reshape(len(rows), len(places))
        keys = row_keys(rows)
        for place, recorded in enumerate(self._recorded):
            if recorded is not None:
                valid[:, place] &= len(recorded) > 0 and _holds(recorded, keys)
        return valid


def _holds(ordered: NDArray[np.uint64], keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = ordered.take(np.searchsorted(ordered, keys), mode="clip") == keys
    return found
