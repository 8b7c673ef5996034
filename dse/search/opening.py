"""The first configs, before there is enough to model: the priors' winners, then a random sample."""

from collections.abc import Iterator

import numpy as np

from dse.search.gaussian import Array
from dse.search.generality import Generality
from dse.search.pool import Candidates
from dse.search.priors import Prior
from dse.space.configs import Rows

SAMPLE = 1000


def opening(
    candidates: Candidates, generality: Generality, priors: list[Prior]
) -> Iterator[tuple[Rows, Array]]:
    """Distinct configs, each with the problems that it suits. Without priors, the first is a general one."""
    rng, encoder = candidates.rng, candidates.encoder
    sample = candidates.draw(SAMPLE)
    heaviest = int(np.argmax(list(encoder.task.weights.values())))
    winners = [_completed(prior, heaviest, sample, rng) for prior in priors] if len(sample) else []
    pool = candidates.pool(np.vstack([sample, *winners]))
    if not len(pool.rows):
        return
    features = encoder.of_configs(pool.rows)
    lots = rng.gumbel(size=len(pool.rows)) + candidates.log_odds(pool.rows)
    if priors:
        merits = np.array([prior.merits(features, heaviest) for prior in priors])
        favourites = [merits.mean(axis=0).argmax(), *merits.argmax(axis=1)]
    else:
        reach = pool.valid.sum(axis=1) + generality.highest(pool.rows).sum(axis=1)
        favourites = [np.lexsort((lots, reach))[-1]]
    for place in dict.fromkeys([*map(int, favourites), *np.argsort(-lots).tolist()]):
        yield pool.rows[place], pool.valid[place]


def _completed(prior: Prior, problem: int, sample: Rows, rng: np.random.Generator) -> Rows:
    """The prior's winners, with the parameters that it lacks taken from valid configs."""
    winners = np.repeat(prior.winners(problem, 16), 4, axis=0)
    return np.where(prior.shared, winners, sample[rng.integers(len(sample), size=len(winners))])
