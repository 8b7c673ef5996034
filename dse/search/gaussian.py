"""A Gaussian process with a Matérn kernel and one fitted weight for each group of columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

Array = NDArray[Any]

NOISE = 0.008  # the expected variance of noise, against a signal of 1
LEAST_NOISE = 1e-3  # keeps single precision safe
LEVEL = 2.0  # the variance of the constant term
ADDITIVE = 0.2  # the variance of the term in which each column acts alone
WEIGHT_SPREAD = 1.5  # of the logarithm of a weight, before any data
FIT_STEPS = 8
SPIKE = 2.0  # in standard deviations
DOUBT = 1.5  # the fitted variance is too low where trials were chosen for being good


@dataclass(frozen=True)
class Evidence:
    """`shared` is any further covariance between the observations."""

    features: Array
    values: Array
    shared: Array | float = 0.0


class Metric:
    """How far apart two points are, and how noisy one observation is."""

    def __init__(self, groups: Array, weights: Array) -> None:
        self.groups = groups
        self.expected = np.log([*weights, NOISE])
        self.logs = self.expected.copy()

    @property
    def noise(self) -> float:
        return float(np.exp(self.logs[-1])) + LEAST_NOISE

    def scale(self, features: Array, first: int = 0) -> Array:
        """`features` may be a run of columns that starts at `first`."""
        groups = self.groups[first : first + features.shape[1]]
        scaled: Array = features * np.exp(self.logs[groups] / 2).astype(np.float32)
        return scaled

    def fit(self, evidence: Evidence, steps: int = FIT_STEPS) -> None:
        """Climbs the posterior by resilient propagation, which needs no line search."""
        if not np.ptp(evidence.values):
            return
        sizes, previous = np.full(len(self.logs), 0.3), np.zeros(len(self.logs))
        for _ in range(steps):
            signs = np.sign(self._gradient(evidence) - (self.logs - self.expected) / WEIGHT_SPREAD**2)
            sizes *= np.where(signs * previous > 0, 1.2, np.where(signs * previous < 0, 0.5, 1))
            self.logs = np.clip(self.logs + signs * sizes, -9, 4)
            previous = signs

    def _gradient(self, evidence: Evidence) -> Array:
        """Of the log likelihood, with the amplitude at its best."""
        points = self.scale(evidence.features)
        products = points @ points.T
        distances = _distances(points, points, products)
        decay = np.exp(-distances)
        covariance = (1 + distances + distances**2 / 3) * decay + ADDITIVE * products + LEVEL
        whitener = _whitener(covariance + evidence.shared, self.noise)
        inverse = whitener.T @ whitener
        values = _without_spikes(evidence.values - evidence.values.mean(), whitener)
        solved = inverse @ values
        pull = (np.outer(solved, solved * len(values) / (values @ solved)) - inverse) / 2
        pull = pull.astype(np.float32)
        slopes = pull * (1 + distances) * decay * (-5 / 6)
        columns = 2 * slopes.sum(axis=1) @ points**2
        columns += (points * ((ADDITIVE * pull - 2 * slopes) @ points)).sum(axis=0)
        weights = np.bincount(self.groups, columns, len(self.logs) - 1)
        return np.append(weights, np.trace(pull) * (self.noise - LEAST_NOISE))


class Posterior:
    def __init__(self, metric: Metric, evidence: Evidence) -> None:
        self.points = metric.scale(evidence.features)
        whitener = _whitener(_covariance(self.points, self.points) + evidence.shared, metric.noise)
        self.noise = metric.noise
        self.level = float(evidence.values.mean())
        values = _without_spikes(evidence.values - self.level, whitener)
        whitened = whitener @ values
        self.amplitude = max(float(np.mean(whitened**2)), 1e-4) * DOUBT
        solved = whitener.T @ whitened
        self.smoothed = values + self.level - metric.noise * solved  # the observations without their noise
        self._solved, self._whitener = solved.astype(np.float32), whitener.astype(np.float32)

    def mean(self, points: Array) -> Array:
        """`points` are features as the metric scales them."""
        mean: Array = _covariance(points, self.points) @ self._solved + self.level
        return mean

    def predict(self, points: Array, trend: Array | float, terms: Array, known_terms: Array) -> "Running":
        """`terms` are the columns of a linear part, and `known_terms` the same for the evidence."""
        covariance = _covariance(points, self.points)
        if terms.any():
            covariance += terms * known_terms.T if terms.shape[1] == 1 else terms @ known_terms.T
        mean = covariance @ self._solved + (self.level + trend)
        return Running(self, points, terms, mean, covariance @ self._whitener.T)


class Running:
    """A prediction at fixed points, which can take in observations of those points one at a time."""

    def __init__(
        self, posterior: Posterior, points: Array, terms: Array, mean: Array, whitened: Array
    ) -> None:
        self.mean = mean
        self._posterior, self._points, self._terms, self._whitened = posterior, points, terms, whitened
        self._variance = 1 + LEVEL + _squares(terms) + ADDITIVE * _squares(points) - _squares(whitened)
        self._effects: dict[int, tuple[Array, float]] = {}

    @property
    def deviation(self) -> Array:
        deviation: Array = np.sqrt(np.maximum(self._variance, 1e-6) * self._posterior.amplitude)
        return deviation

    def expect(self, index: int) -> None:
        """The doubt that an observation removes is known before its value is."""
        column = _covariance(self._points[index : index + 1], self._points)[0]
        column += self._terms @ self._terms[index] - self._whitened @ self._whitened[index]
        for effect, _ in self._effects.values():
            column -= effect * effect[index]
        spread = (max(float(column[index]), 0) + self._posterior.noise) ** 0.5
        column /= spread
        self._variance -= column**2
        self._effects[index] = column, spread

    def observe(self, index: int, value: float) -> None:
        """Exact when values arrive in the order in which they were expected."""
        effect, spread = self._effects[index]
        self.mean += effect * ((value - self.mean[index]) / spread)


def correlation(first: Array, second: Array) -> Array:
    return _matern(_distances(first, second, first @ second.T))


def _covariance(first: Array, second: Array) -> Array:
    products = first @ second.T
    covariance = _matern(_distances(first, second, products))
    covariance += LEVEL
    products *= ADDITIVE
    covariance += products
    return covariance


def _squares(points: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", points, points)
    return squares


def _distances(first: Array, second: Array, products: Array) -> Array:
    """Times the square root of 5, as the Matérn 5/2 kernel wants them."""
    distances: Array = products * -10
    distances += 5 * _squares(first)[:, None]
    distances += 5 * _squares(second)
    np.sqrt(np.abs(distances, out=distances), out=distances)
    return distances


def _matern(distances: Array) -> Array:
    """Overwrites `distances`."""
    values: Array = distances * (1 / 3)
    values += 1
    values *= distances
    values += 1
    values *= np.exp(np.negative(distances, out=distances), out=distances)
    return values


def _without_spikes(values: Array, whitener: Array) -> Array:
    """Raises each value that lies far below what all others predict. A disturbance only ever slows."""
    roots = np.sqrt(_squares(whitener.T))
    for _ in range(2):
        scores = whitener.T @ (whitener @ values) / roots
        values = values + np.maximum(-scores - SPIKE * np.sqrt(np.mean(scores**2)), 0) / roots
    return values


def _whitener(covariance: Array, noise: float) -> Array:
    """The inverse of the Cholesky factor."""
    while True:
        noisy = covariance.astype(np.float64)
        noisy.flat[:: len(noisy) + 1] += noise
        factor, failed = lapack.dpotrf(noisy.T, lower=True, overwrite_a=True)
        if not failed:
            whitener: Array = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
            return whitener
        noise *= 10
