"""All that one round knows of the pool: what is measured, what is expected, and what may still be tried."""

from dataclasses import dataclass

import numpy as np

from dse.search.gaussian import Array
from dse.search.history import History
from dse.search.pool import Pool
from dse.search.surrogate import Forecast, Surrogate


@dataclass(frozen=True)
class Outlook:
    """Matrices have a row for each config of the pool, and a column for each problem."""

    pool: Pool
    forecast: Forecast
    measured: Array  # the speed; 0 for a failure, NaN where there was no trial
    pending: Array
    open: Array
    built: Array  # whether the pair's kernel needs no further build
    traits_of: Array  # for each problem
    shares: Array  # of each problem in what is minimized
    points: Array  # of each config, for `correlation`
    likeness: Array  # between problems


def survey(surrogate: Surrogate, pool: Pool, pending: Array, built: Array, dead: Array) -> Outlook:
    """`built` and `dead` have a column for each set of traits."""
    history, traits_of = surrogate.history, surrogate.encoder.traits_of
    measured = np.full(pool.valid.shape, np.nan, np.float32)
    found, places = pool.find(history.keys)
    place_of = np.full(len(found), -1)
    place_of[found] = places
    trials = found[history.configs]
    measured[place_of[history.configs[trials]], history.problems[trials]] = history.speeds[trials]
    untried = pool.valid & np.isnan(measured) & ~dead[:, traits_of]
    return Outlook(
        pool,
        surrogate.forecast(pool.rows, untried),
        measured,
        pending & untried,
        untried & ~pending,
        built[:, traits_of],
        traits_of,
        shares(history),
        surrogate.config_points(pool.rows),
        surrogate.problem_likeness(),
    )


def shares(history: History) -> Array:
    task = history.encoder.task
    weights = np.array(list(task.weights.values()), float)
    if task.minimize == "total" and (known := np.isfinite(history.best_ms)).any():
        weights *= np.where(known, history.best_ms, history.best_ms[known].mean())
    weights = weights / (weights.sum() or 1)
    return np.maximum(weights, 1e-6).astype(np.float32)
