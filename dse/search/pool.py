"""The configs that one round of the model search weighs, out of a space of any size."""

import math
from dataclasses import dataclass

import numpy as np

from dse.search.encoding import Encoder, Keys, is_round
from dse.search.gaussian import Array
from dse.search.history import History
from dse.search.validity import Validity
from dse.space.configs import Rows

PAIRS = 14_000  # about how many pairs one round predicts
FEWEST_CONFIGS, MOST_CONFIGS = 300, 900
WIDEST_STEP = 32  # a parameter with more values than this moves to a sample of them
ODD_VALUE = 0.2  # how likely a value that is no power of two is drawn, against one that is
LEADERS = 3  # the fewest configs whose neighbours are weighed


@dataclass(frozen=True)
class Pool:
    """Sorted by key. `valid` has a column for each problem; `near` is one step from a leader."""

    rows: Rows
    keys: Keys
    valid: Array
    near: Array

    def find(self, keys: Keys) -> tuple[Array, Array]:
        """Which of the keys are in the pool, and where those are."""
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        found = self.keys[places] == keys
        return found, places[found]


class Candidates:
    def __init__(self, encoder: Encoder, rng: np.random.Generator) -> None:
        self.encoder, self.rng = encoder, rng
        space = encoder.task.space
        self.validity = Validity(encoder.task)
        self.configs = self.validity.configs
        self.widths = np.array([len(values) for values in space.params.values()], int)
        self.size = int(np.clip(PAIRS // len(encoder.problems), FEWEST_CONFIGS, MOST_CONFIGS))
        self._odd = [np.array([not is_round(value) for value in values]) for values in space.params.values()]

    def draw(self, count: int) -> Rows:
        """Listed configs at random, or all of them if they are no more."""
        share = max(1, count // len(self.configs))
        listings = (configs.listing.rows for configs in self.configs)
        return np.vstack(
            [r if len(r) <= share else r[self.rng.integers(len(r), size=share)] for r in listings]
        )

    def log_odds(self, rows: Rows) -> Array:
        """Of each config being a winner, before any trial."""
        odd = sum((odd[rows[:, place]] for place, odd in enumerate(self._odd)), np.zeros(len(rows)))
        return odd * math.log(ODD_VALUE)

    def around(self, history: History, promising: Rows, finalists: Rows | None) -> Pool:
        """The leaders' neighbours, what promised most last time, changes of both, and a fresh sample."""
        problems, size = len(self.encoder.problems), self.size
        fastest = history.rows[history.fastest(size // 8 if problems > 1 else LEADERS)]
        leaders = fastest[: max(LEADERS, 2 * problems)]
        near = self.thin(self._neighbours(self.thin(leaders, 64)), size // (3 if finalists is None else 5))
        if finalists is not None:
            near = np.vstack([finalists, self.thin(self._neighbours(finalists), size // 2), near])
        parents = np.vstack([leaders, promising[: size // 30]])
        parts = [near, promising, fastest[: size // 2], self._changed(parents, size // 4)]
        is_small = sum(len(configs.listing.rows) for configs in self.configs) <= size
        parts += [configs.listing.rows for configs in self.configs] if is_small else [self.draw(size // 3)]
        return self.pool(np.vstack(parts), near=len(near))

    def pool(self, rows: Rows, near: int = 0) -> Pool:
        """Of the distinct rows that suit some problem. The first `near` are marked as such."""
        keys, first = np.unique(self.encoder.keys(rows), return_index=True)
        rows = rows[first]
        valid = self.validity.of(rows)
        kept = valid.any(axis=1)
        return Pool(rows[kept], keys[kept], valid[kept], first[kept] < near)

    def thin(self, rows: Rows, count: int) -> Rows:
        return rows if len(rows) <= count else rows[self.rng.permutation(len(rows))[:count]]

    def _neighbours(self, rows: Rows) -> Rows:
        steps = np.minimum(self.widths - 1, WIDEST_STEP)
        places = np.repeat(np.arange(len(steps)), steps)
        shifts = np.arange(len(places)) - np.repeat(np.cumsum(steps) - steps, steps) + 1
        widths = self.widths[places]
        if (wide := widths > WIDEST_STEP + 1).any():
            reach = (widths[wide] ** self.rng.random(wide.sum())).astype(int)
            shifts[wide] = reach * self.rng.choice([-1, 1], len(reach))
        moved = np.repeat(rows[:, None], len(places), axis=1)
        moved[:, np.arange(len(places)), places] = (rows[:, places] + shifts) % widths
        return moved.reshape(len(rows) * len(places), len(steps))

    def _changed(self, parents: Rows, count: int) -> Rows:
        """Parents with about two parameters drawn anew."""
        if not parents.size:
            return parents
        rows = parents[self.rng.integers(len(parents), size=count)]
        changing = self.rng.random(rows.shape) < 2.5 / len(self.widths)
        return np.where(changing, self.rng.random(rows.shape) * self.widths, rows).astype(np.uint16)
