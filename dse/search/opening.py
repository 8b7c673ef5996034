"""The first configs, before there is enough to model: the priors' winners, then a spread of the space."""

from collections.abc import Iterator

import numpy as np

from dse.search import pool as pools
from dse.search.gaussian import Array
from dse.search.pool import Candidates
from dse.search.priors import Prior
from dse.space.configs import Rows

SAMPLE = 1000
CHOICES = 8  # each config is the farthest from the earlier ones among this many


def opening(candidates: Candidates, priors: list[Prior]) -> Iterator[tuple[Rows, Array]]:
    """Distinct configs, each with the problems that it suits. The first suits as many as any does."""
    rng, encoder = candidates.rng, candidates.encoder
    sample = candidates.draw(SAMPLE)
    heaviest = int(np.argmax(list(encoder.task.weights.values())))
    winners = [_completed(prior, heaviest, sample, rng) for prior in priors] if len(sample) else []
    pool = candidates.pool(np.vstack([sample, *winners]))
    if not len(pool.rows):
        return
    features = encoder.of_configs(pool.rows)
    lots = rng.gumbel(size=len(pool.rows)) + candidates.oddness(pool.rows) * np.log(pools.ODD_VALUE)
    if priors:
        speeds = np.array([prior.speeds(features, heaviest) for prior in priors])
        favourites = [speeds.mean(axis=0).argmax(), *speeds.argmax(axis=1)]
    else:
        favourites = [(lots + 100 * pool.valid.sum(axis=1)).argmax()]
    waiting, taken = np.argsort(-lots).tolist(), list[int]()
    while waiting:
        place = next((int(each) for each in favourites if each not in taken), None)
        if place is None:
            gaps = ((features[waiting[:CHOICES], None] - features[taken]) ** 2).sum(axis=2).min(axis=1)
            place = waiting[int(gaps.argmax())]
            waiting = waiting[CHOICES:] + waiting[:CHOICES]
        waiting.remove(place)
        taken.append(place)
        yield pool.rows[place], pool.valid[place]


def _completed(prior: Prior, problem: int, sample: Rows, rng: np.random.Generator) -> Rows:
    """The prior's winners, with the parameters that it lacks taken from valid configs."""
    winners = np.repeat(prior.winners(problem, 16), 4, axis=0)
    return np.where(prior.shared, winners, sample[rng.integers(len(sample), size=len(winners))])
