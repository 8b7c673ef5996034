"""The first configs, before there is enough to model: hints from the priors, then a random sample."""

import itertools
from collections.abc import Iterator

import numpy as np

from dse.search.gaussian import Array
from dse.search.generality import Generality
from dse.search.pool import Candidates
from dse.search.priors import MOST_TRIALS, Prior
from dse.space.configs import Rows

SAMPLE = 1000
DONORS = 8
LOSERS = 8
CONTROL_AFTER = 30  # trials: a shorter study could not use what it shows
COLD_OPENING = 8
MOST_SWITCHES = 4
PEAKS, MOST_PEAKS = 3, 12  # in the opening: of each prior, and of all


def opening(
    candidates: Candidates, generality: Generality, priors: list[Prior]
) -> Iterator[tuple[Rows, Array]]:
    """Distinct configs, each with the problems that it suits. Without priors, the first is a general one."""
    rng, encoder = candidates.rng, candidates.encoder
    sample = candidates.draw(SAMPLE)
    heaviest = int(np.argmax(list(encoder.task.weights.values())))
    hints = _hints(priors, heaviest, sample, candidates) if priors and len(sample) else sample[:0]
    pool = candidates.pool(np.vstack([sample, hints]))
    if not len(pool.rows):
        return
    lots = rng.gumbel(size=len(pool.rows)) + candidates.log_odds(pool.rows)
    if priors:
        favourites = pool.find(encoder.keys(hints))[1].tolist()
    else:
        reach = pool.valid.sum(axis=1) + generality.highest(pool.rows).sum(axis=1)
        favourites = [np.lexsort((lots, reach))[-1]]
    for place in dict.fromkeys([*map(int, favourites), *np.argsort(-lots).tolist()]):
        yield pool.rows[place], pool.valid[place]


def control(candidates: Candidates, priors: list[Prior]) -> tuple[Rows, int] | None:
    """What the priors think least of, and a problem for it. Favourites cannot test their order."""
    problem, sample = int(np.argmax(list(candidates.encoder.task.weights.values()))), candidates.draw(SAMPLE)
    if not len(sample):
        return None
    rows = np.vstack(
        [_completed(p, p.winners(problem, MOST_TRIALS)[-LOSERS:], sample, candidates) for p in priors]
    )
    rows = rows[candidates.validity.of(rows)[:, problem]] if len(rows) else rows
    return (rows[np.argmin(_merits(priors, problem, rows, candidates))], problem) if len(rows) else None


def opening_size(candidates: Candidates, priors: list[Prior]) -> int:
    """How many configs are tried before the model takes over."""
    return 1 + _first_peaks(priors) + len(_switches(candidates)) if priors else COLD_OPENING


def _first_peaks(priors: list[Prior]) -> int:
    return max(len(priors), min(PEAKS * len(priors), MOST_PEAKS))


def _switches(candidates: Candidates) -> Array:
    return np.flatnonzero(candidates.widths == 2)[:MOST_SWITCHES]


def _hints(priors: list[Prior], problem: int, sample: Rows, candidates: Candidates) -> Rows:
    """What the priors agree on, their best peaks, the first with each switch flipped, then lesser peaks.

    A switch tends to turn a feature of the hardware on, so devices are most likely to disagree on it.
    """
    peaks = [_completed(prior, prior.peaks(problem), sample, candidates) for prior in priors]
    rows = np.vstack([*peaks, sample])
    agreed = rows[np.argmax(_merits(priors, problem, rows, candidates))]
    switches = _switches(candidates)
    flipped = np.tile(agreed, (len(switches), 1))
    flipped[np.arange(len(switches)), switches] ^= 1
    turns = [row for turn in itertools.zip_longest(*peaks) for row in turn if row is not None]
    first = _first_peaks(priors)
    return np.vstack([agreed, *turns[:first], flipped, *turns[first:]])


def _merits(priors: list[Prior], problem: int, rows: Rows, candidates: Candidates) -> Array:
    features = candidates.encoder.of_configs(rows)
    return np.asarray(sum(prior.merits(features, problem) for prior in priors))


def _completed(prior: Prior, peaks: Rows, sample: Rows, candidates: Candidates) -> Rows:
    """Those of a prior's configs that are valid here, with what it lacks taken from valid ones."""
    donors = sample[candidates.rng.integers(len(sample), size=(len(peaks), DONORS))]
    options = np.where(prior.shared, peaks[:, None], donors)
    valid = candidates.validity.of(np.vstack(list(options))).any(axis=1).reshape(len(peaks), DONORS)
    completed: Rows = options[np.arange(len(peaks)), valid.argmax(axis=1)][valid.any(axis=1)]
    return completed
