"""The first configs, before there is enough to model: the priors' winners, then a random sample."""

import itertools
from collections.abc import Iterator

import numpy as np

from dse.search.gaussian import Array
from dse.search.generality import Generality
from dse.search.pool import Candidates
from dse.search.priors import Prior
from dse.space.configs import Rows

SAMPLE = 1000
DONORS = 8


def opening(
    candidates: Candidates, generality: Generality, priors: list[Prior]
) -> Iterator[tuple[Rows, Array]]:
    """Distinct configs, each with the problems that it suits. Without priors, the first is a general one."""
    rng, encoder = candidates.rng, candidates.encoder
    sample = candidates.draw(SAMPLE)
    heaviest = int(np.argmax(list(encoder.task.weights.values())))
    peaks = [_completed(prior, heaviest, sample, candidates) for prior in priors] if len(sample) else []
    pool = candidates.pool(np.vstack([sample, *peaks]))
    if not len(pool.rows):
        return
    lots = rng.gumbel(size=len(pool.rows)) + candidates.log_odds(pool.rows)
    if priors:
        features = encoder.of_configs(pool.rows)
        agreed = sum(prior.merits(features, heaviest) for prior in priors)
        turns = itertools.zip_longest(*(pool.find(encoder.keys(rows))[1] for rows in peaks))
        favourites = [np.argmax(agreed), *(place for turn in turns for place in turn if place is not None)]
    else:
        reach = pool.valid.sum(axis=1) + generality.highest(pool.rows).sum(axis=1)
        favourites = [np.lexsort((lots, reach))[-1]]
    for place in dict.fromkeys([*map(int, favourites), *np.argsort(-lots).tolist()]):
        yield pool.rows[place], pool.valid[place]


def _completed(prior: Prior, problem: int, sample: Rows, candidates: Candidates) -> Rows:
    """The prior's peaks that are valid here, with the parameters that it lacks taken from valid configs."""
    peaks = prior.peaks(problem)
    donors = sample[candidates.rng.integers(len(sample), size=(len(peaks), DONORS))]
    options = np.where(prior.shared, peaks[:, None], donors)
    valid = candidates.validity.of(np.vstack(list(options))).any(axis=1).reshape(len(peaks), DONORS)
    completed: Rows = options[np.arange(len(peaks)), valid.argmax(axis=1)][valid.any(axis=1)]
    return completed
