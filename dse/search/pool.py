"""The configs that one round of the model search weighs, out of a space of any size."""

from dataclasses import dataclass

import numpy as np

from dse.search.encoding import Encoder, Keys, is_round
from dse.search.gaussian import Array
from dse.search.history import History
from dse.space.configs import Rows

PAIRS = 50_000  # about how many pairs one round predicts
FEWEST_CONFIGS, MOST_CONFIGS = 300, 900
WIDEST_STEP = 32  # a parameter with more values than this moves to a sample of them
ODD_VALUE = 0.3  # how likely a value that is no power of two is drawn, against one that is
LEADERS = 3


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
        self.configs = [encoder.task.configs[traits] for traits in encoder.traits]
        self.widths = np.array([len(values) for values in space.params.values()], int)
        self.size = int(np.clip(PAIRS // len(encoder.problems), FEWEST_CONFIGS, MOST_CONFIGS))
        self._odd = [np.array([not is_round(value) for value in values]) for values in space.params.values()]
        recorded = (space.kernel.recorded_rows(space, problem) for problem in encoder.problems)
        self._recorded = [None if rows is None else np.sort(encoder.keys(rows)) for rows in recorded]

    def draw(self, count: int) -> Rows:
        """Listed configs at random, or all of them if they are no more."""
        share = max(1, count // len(self.configs))
        listings = (configs.listing.rows for configs in self.configs)
        return np.vstack(
            [r if len(r) <= share else r[self.rng.integers(len(r), size=share)] for r in listings]
        )

    def oddness(self, rows: Rows) -> Array:
        """How many of each config's values are no power of two."""
        return sum((odd[rows[:, place]] for place, odd in enumerate(self._odd)), np.zeros(len(rows)))

    def around(self, history: History, promising: Rows, needed: Rows) -> Pool:
        """The leaders' neighbours, what promised most last time, changes of both, and a fresh sample."""
        several = len(self.encoder.problems) > 1
        fastest = history.rows[history.fastest(max(LEADERS, self.size // 8 * several))]
        leaders = fastest[: max(LEADERS, 2 * len(self.encoder.problems))]
        near = self._thin(self._neighbours(self._thin(leaders, 64)), self.size // 3)
        parents = np.vstack([leaders, promising[: self.size // 30]])
        parts = [near, needed, promising, self._changed(parents, self.size // 4), self.draw(self.size // 3)]
        if several:
            parts.append(fastest[: self.size // 2])
        if sum(len(configs.listing.rows) for configs in self.configs) <= self.size:
            parts += [configs.listing.rows for configs in self.configs]
        return self.pool(np.vstack(parts), near=len(near))

    def pool(self, rows: Rows, near: int = 0) -> Pool:
        """Of the distinct rows that suit some problem. The first `near` are marked as such."""
        keys, first = np.unique(self.encoder.keys(rows), return_index=True)
        rows = rows[first]
        allowed = [configs.passes(configs.unsized, rows, {}) for configs in self.configs]
        valid = np.zeros((len(rows), len(self.encoder.problems)), bool)
        for place, problem in enumerate(self.encoder.problems):
            traits, recorded = self.encoder.traits_of[place], self._recorded[place]
            configs = self.configs[traits]
            valid[:, place] = allowed[traits] & configs.passes(configs.sized, rows, problem)
            if recorded is not None:
                found = np.searchsorted(recorded, keys, "right") > np.searchsorted(recorded, keys)
                valid[:, place] &= found
        kept = valid.any(axis=1)
        return Pool(rows[kept], keys[kept], valid[kept], first[kept] < near)

    def _thin(self, rows: Rows, count: int) -> Rows:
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
