"""Fits each kernel's coefficients for given terms.

A time is a sum of terms plus the largest of a few more sums, called branches: whichever of arithmetic,
memory and latency limits the kernel. The logarithms of the coefficients are fitted, so every coefficient is
positive and no cost falls towards zero beyond the tuned sizes.
"""

from dataclasses import dataclass

import numpy as np

from dse.receipt.cost_data import Array, Indices

BRANCHES = 3
NOISE = 0.1  # errors in log time well beyond this count as outliers
SHRINKAGE = 0.04  # (NOISE / 0.5)^2: a log coefficient is expected within about 0.5 of similar kernels'
DAMPING = 0.02


@dataclass(frozen=True)
class Observations:
    """By kernel and problem. `kinship` turns the kernels' coefficients into each one's expected ones."""

    log_times: Array
    weights: Array  # zero where there is no trial
    kinship: Array


@dataclass(frozen=True)
class Solution:
    """The first axis of everything runs over alternative models, which are solved side by side."""

    log_coefficients: Array  # by kernel and term
    times: Array  # by kernel and problem
    shares: Array  # by kernel, term and problem: the derivative of log time by log coefficient
    loss: Array


def observe(times_ms: Array, described: Array) -> Observations:
    """`described` has a row of numbers for each kernel's config."""
    weights = np.isfinite(times_ms).astype(float)
    # A Gaussian process over configs predicts each kernel from the others, trusting those with more trials.
    noise = 0.3 + 4 / (weights.sum(axis=1) + 0.01) ** 2
    precision = np.linalg.inv(1e4 + described @ described.T + np.diag(noise))
    kinship = np.eye(len(noise)) - precision / np.diag(precision)[:, None]
    totals = kinship.sum(axis=1, keepdims=True)
    kinship = kinship / totals if len(noise) > 1 else np.ones((1, 1))
    # A cost must be right where its kernel has a chance to win; elsewhere it need only be high.
    fastest = np.nan_to_num(times_ms, nan=np.inf).min(axis=0)
    weights *= np.maximum(np.nan_to_num(fastest / times_ms), 0.1)
    return Observations(np.log(np.nan_to_num(times_ms, nan=1.0)), weights, kinship)


def robust_loss(errors: Array) -> Array:
    return np.log1p((errors / NOISE) ** 2)


def robust_weights(errors: Array, noise: float = NOISE) -> Array:
    return 1 / (1 + (errors / noise) ** 2)


def predict(values: Array, branches: Indices, log_coefficients: Array) -> tuple[Array, Array]:
    """Times and shares. `values` is by model, kernel, term and problem; branch 0 is always added."""
    parts = values * np.exp(log_coefficients)[..., None]
    members = (branches[:, None, None, :] == np.arange(BRANCHES + 1)[:, None]).astype(float)
    sums = members @ parts
    largest = sums[:, :, 1:].max(axis=2, keepdims=True)
    times = sums[:, :, :1] + largest
    # A branch that nearly limits gets some of the derivative, or it could never come to limit.
    nearness = np.square(np.square(np.square(sums / np.maximum(largest, 1e-30 * times))))
    nearness[:, :, 1:] /= np.maximum(nearness[:, :, 1:].sum(axis=2, keepdims=True), 1)
    nearness[:, :, 0] = 1
    return times[:, :, 0], parts * (members.swapaxes(2, 3) @ (nearness / times))


def solve(seen: Observations, values: Array, branches: Indices, start: Array, rounds: int) -> Solution:
    """Damped Gauss-Newton steps on a Cauchy loss, which is lenient in the first rounds."""
    log_coefficients = start
    ridge = (SHRINKAGE + DAMPING) * np.eye(start.shape[-1])
    for done in range(rounds):
        times, shares = predict(values, branches, log_coefficients)
        errors = seen.log_times - np.log(times)
        noise = NOISE * max(1, 4 - 6 * done / rounds)
        weighted = shares * (seen.weights * robust_weights(errors, noise))[:, :, None]
        pull = SHRINKAGE * (seen.kinship @ log_coefficients - log_coefficients)
        step = np.linalg.solve(
            weighted @ shares.swapaxes(2, 3) + ridge, weighted @ errors[..., None] + pull[..., None]
        )[..., 0]
        log_coefficients = log_coefficients + step / np.maximum(
            np.abs(step).max(axis=2, keepdims=True) / 1.5, 1
        )
    times, shares = predict(values, branches, log_coefficients)
    misfit = (seen.weights * robust_loss(seen.log_times - np.log(times))).sum(axis=(1, 2))
    spread = np.square(seen.kinship @ log_coefficients - log_coefficients).sum(axis=(1, 2))
    return Solution(log_coefficients, times, shares, misfit + spread * SHRINKAGE / NOISE**2)
