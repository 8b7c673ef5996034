"""Which configs could be a receipt's fallback: those whose constraints admit the most sizes."""

import numpy as np

from dse.search.gaussian import Array
from dse.search.pool import Candidates
from dse.space.configs import Configs, Rows

SAMPLE = 4000


class Generality:
    def __init__(self, candidates: Candidates) -> None:
        self.configs = candidates.configs
        sample = candidates.draw(SAMPLE if self.configs[0].sized else 1)
        scores = [_scores(configs, sample) for configs in self.configs]
        self._highest = np.array([each.max(initial=0) for each in scores])
        self.varies = any(len(np.unique(each[each >= 0])) > 1 for each in scores)

    def highest(self, rows: Rows) -> Array:
        """For each config and each set of traits, whether it is as general as any."""
        highest: Array = np.transpose([_scores(configs, rows) for configs in self.configs]) >= self._highest
        return highest


def _scores(configs: Configs, rows: Rows) -> Array:
    return np.where(configs.passes(configs.unsized, rows, {}), configs.generality(rows), -1)
