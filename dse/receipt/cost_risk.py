"""Charges a kernel for spikes: short problems on which it ran far slower than its formula says.

A launch that now and then waits for the host adds tens of microseconds. That ruins a short kernel and hardly
touches a long one, so the mean slowdown in log time is modelled as (risk / time)^2.
"""

import numpy as np

from dse.receipt.cost_data import Array

SPIKE = 0.45  # an error in log time above this is a spike
SHORT = 6.0  # a time is short up to this many times the shortest
CAUTION = 1.5  # a search drops a kernel at its first spikes, so the well-measured ones understate the risk
OWN_SPIKES = 12.0  # the expected spikes at which a kernel's own record counts as much as similar kernels'

# max(time + SURCHARGE * risk, FLOOR * risk) follows time * exp((risk / time)^2) and names the time once.
SURCHARGE = 0.25
FLOOR = 2.33


def with_risk(times_ms: Array, risks: Array) -> Array:
    return np.maximum(times_ms + SURCHARGE * risks[:, None], FLOOR * risks[:, None])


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
    design = np.column_stack([np.full(len(spikes), 10.0), described])
    mean, slopes = spikes.sum() / exposure.sum(), np.zeros(design.shape[1])
    precisions = np.ones(len(slopes))
    for done in range(14):
        expected = exposure * mean * np.exp(design @ slopes)
        curvature = (design.T * expected) @ design + np.diag(precisions)
        step = np.linalg.solve(curvature, design.T @ (spikes - expected) - precisions * slopes)
        slopes += step / max(1, np.abs(design @ step).max())
        if done >= 4:  # few parameters are to blame, so small slopes are drawn to zero
            precisions[1:] = 3 / (slopes[1:] ** 2 + 0.05)
    return np.asarray(mean * np.exp(design @ slopes))
