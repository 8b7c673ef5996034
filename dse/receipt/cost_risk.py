"""Charges a kernel for spikes: short problems on which it ran far slower than its formula says.

A launch that now and then waits for the host adds tens of microseconds. That ruins a short kernel and hardly
touches a long one, so the mean slowdown in log time is modelled as (risk / time)^2. The rule adds the risk
to the time, which comes near that and keeps kernels of equal risk in their order.
"""

import numpy as np

from dse.receipt.cost_data import Array

SPIKE = 0.45  # an error in log time above this is a spike
SHORT = 6.0  # a time is short up to this many times the shortest
CAUTION = 1.25  # a search drops a kernel at its first spikes, so the well-measured ones understate the risk
EVIDENCE = 2.0  # in log likelihood, for blaming a parameter
RIDGE = 0.2
OWN_SPIKES = 100.0  # the expected spikes at which a kernel's own record counts as much as similar kernels'


def risks_ms(errors: Array, times_ms: Array, described: Array, chosen: int) -> Array:
    """Each kernel's risk above the safest chosen one's, from errors in log time by kernel and problem.

    A chosen kernel was lucky wherever it won, so its own trials understate its risk. A Poisson regression
    on the parameters lets the other kernels speak for it.
    """
    measured = np.isfinite(errors)
    shortest = times_ms[measured].min()
    short = measured & (times_ms < SHORT * shortest)
    spikes = np.where(short & (errors > SPIKE), errors, 0).sum(axis=1)
    exposure = np.where(short, (shortest / times_ms) ** 2, 0).sum(axis=1)
    if np.count_nonzero(short & (errors > SPIKE)) < 4:
        return np.zeros(len(spikes))
    rates = _regress(spikes, exposure, described)
    rates *= (spikes + OWN_SPIKES) / (rates * exposure + OWN_SPIKES)
    return np.asarray(CAUTION * shortest * np.sqrt((rates - rates[:chosen].min()).clip(0, 1)))


def _regress(spikes: Array, exposure: Array, described: Array) -> Array:
    """Rates of spikes. They are few, so one parameter at most is blamed, and only on good evidence."""
    constant = np.full((len(spikes), 1), 10.0)
    plain, likelihood = _poisson(spikes, exposure, constant)
    fits = [_poisson(spikes, exposure, np.column_stack([constant, column])) for column in described.T]
    return max([(plain, likelihood + EVIDENCE), *fits], key=lambda fit: fit[1])[0]


def _poisson(spikes: Array, exposure: Array, design: Array) -> tuple[Array, float]:
    """The fitted rates and their log likelihood."""
    mean, slopes = spikes.sum() / exposure.sum(), np.zeros(design.shape[1])
    for _ in range(8):
        expected = exposure * mean * np.exp(design @ slopes)
        curvature = (design.T * expected) @ design + RIDGE * np.eye(len(slopes))
        step = np.linalg.solve(curvature, design.T @ (spikes - expected) - RIDGE * slopes)
        slopes += step / max(1, np.abs(design @ step).max())
    rates = mean * np.exp(design @ slopes)
    return rates, float(spikes @ np.log(rates) - rates @ exposure - RIDGE * slopes @ slopes / 2)
