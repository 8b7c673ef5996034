"""Which configs may run on which of a task's problems."""

import numpy as np
from numpy.typing import NDArray

from dse.search.base import Task
from dse.space.configs import Rows, row_keys


class Validity:
    """Answers as `Configs.valid` does, for all problems at once and without reading a table again."""

    def __init__(self, task: Task) -> None:
        space = task.space
        self.problems = list(task.weights)
        self._traits = [problem.only(space.traits) for problem in self.problems]
        self._configs = {traits: task.configs[traits] for traits in self._traits}
        self.configs = list(self._configs.values())  # for each set of traits, in the order of first use
        recorded = (space.kernel.recorded_rows(space, problem) for problem in self.problems)
        self._recorded = [None if rows is None else np.sort(row_keys(rows)) for rows in recorded]

    def of(self, rows: Rows) -> NDArray[np.bool_]:
        """A row for each config and a column for each problem."""
        keys = row_keys(rows)
        allowed = {traits: each.passes(each.unsized, rows, {}) for traits, each in self._configs.items()}
        valid = np.zeros((len(rows), len(self.problems)), bool)
        for place, problem in enumerate(self.problems):
            traits, recorded = self._traits[place], self._recorded[place]
            configs = self._configs[traits]
            valid[:, place] = allowed[traits] & configs.passes(configs.sized, rows, problem)
            if recorded is not None:
                valid[:, place] &= len(recorded) > 0 and _holds(recorded, keys)
        return valid


def _holds(ordered: NDArray[np.uint64], keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = ordered.take(np.searchsorted(ordered, keys), mode="clip") == keys
    return found
