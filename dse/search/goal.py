"""Steers the search to what the receipt will hold: a limited set of kernels, and a good fallback."""

import math

import numpy as np

from dse.search.base import Task
from dse.search.cover import Cover
from dse.search.gaussian import Array
from dse.search.outlook import Outlook
from dse.search.plan import Step

FALLBACK_SHARE = 0.15  # what a gain for the fallback counts, against one for the problem's own kernel
PROBES = 2  # how many problems a challenger runs on in one round


class Goal:
    """`general` has a row for each config of the pool and a column for each set of traits."""

    def __init__(self, task: Task, outlook: Outlook, general: Array) -> None:
        self.task, self.outlook, self.general = task, outlook, general
        self.is_limited = task.kernels is not None or task.within is not None
        self.members = np.arange(general.shape[1])[:, None] == outlook.traits_of
        untried = outlook.open | outlook.pending
        self.speeds = np.where(
            untried, np.maximum(outlook.forecast.mean, 0.01), np.nan_to_num(outlook.measured)
        )
        self.doubts = np.where(untried, outlook.forecast.deviation, 0)
        self.proven = (outlook.measured > 0) @ self.members.T

    def fallback_gains(self) -> Array:
        """The expected gain of each pair over the best general kernel on its problem."""
        general = self.general[:, self.outlook.traits_of]
        best = np.nan_to_num(self.outlook.measured).max(axis=0, where=general, initial=0)
        gains: Array = FALLBACK_SHARE * general * self.outlook.forecast.improvement(best)
        return gains

    def finish(self) -> tuple[list[Step], list[Step]]:
        """The untried pairs of the leading kernels: where each would serve, and everywhere else."""
        serving, others = [], []
        if self.is_limited:
            leaders = self._best_set(self.speeds - 0.5 * self.doubts, self.proven)
        else:
            leaders = self._fallbacks()
        for place, traits, served in leaders:
            problems = np.flatnonzero(self.outlook.open[place] & self.members[traits])
            problems = problems[np.argsort(-self.speeds[place, problems], kind="stable")]
            serving.append((place, problems[served[problems]].tolist()))
            others.append((place, problems[~served[problems]].tolist()))
        return [step for step in serving if step[1]], [step for step in others if step[1]]

    def challenge(self, optimism: float, count: int) -> list[Step]:
        """About `count` pairs from the sets that would be best if the doubts came out well."""
        bonus, is_open = optimism * self.doubts * self.outlook.open, self.outlook.open.copy()
        steps: list[Step] = []
        for _ in range(12):
            for place, _, served in self._best_set(self.speeds + bonus, np.ones_like(self.proven)):
                worth = served * is_open[place] * self.outlook.shares * self.doubts[place]
                probes = max(PROBES, int(served.sum()) // 4)
                problems = [p for p in np.argsort(-worth)[:probes].tolist() if worth[p] > 0]
                steps += [(place, problems)] if problems else []
                bonus[place, served], is_open[place, served] = 0, False
            if sum(len(problems) for _, problems in steps) >= count:
                break
        return steps

    def _fallbacks(self) -> list[tuple[int, int, Array]]:
        scores = np.log(np.maximum(self.speeds, 0.01)) @ self.members.T
        scores[~(self.general & self.proven)] = -np.inf
        return [
            (int(place), traits, np.zeros(self.members.shape[1], bool))
            for traits, place in enumerate(scores.argmax(axis=0))
            if np.isfinite(scores[place, traits])
        ]

    def _best_set(self, speeds: Array, eligible: Array) -> list[tuple[int, int, Array]]:
        """Each kernel as its place in the pool, its traits, and the problems that it would serve."""
        places, traits = np.nonzero(eligible & ((self.speeds > 0) @ self.members.T))
        usable = (self.speeds[places] > 0) & self.members[traits]
        rows = np.flatnonzero(usable.any(axis=0))
        if not len(rows):
            return []
        speeds = np.where(usable, np.maximum(speeds[places], 0.005), np.nan)[:, rows].T.astype(np.float64)
        ratios = np.nanmax(speeds, axis=1, keepdims=True) / speeds
        costs = (ratios - 1 if self.task.minimize == "total" else np.log(ratios)) * self.outlook.shares[
            rows, None
        ]
        needs = (np.arange(len(self.members))[:, None] == traits) & self.general[places, traits]
        costs = np.vstack([np.nan_to_num(costs, nan=np.inf), np.where(needs, 0, np.inf)[needs.any(axis=1)]])
        cover = Cover(costs)
        target = 0.0 if self.task.within is None else min(math.log1p(self.task.within), cover.penalty / 2)
        chosen = cover.swap(cover.grow([], self.task.kernels or len(costs), target))
        owners = np.full(self.members.shape[1], -1)
        owners[rows] = costs[: len(rows), chosen].argmin(axis=1)
        return [(int(places[k]), int(traits[k]), owners == index) for index, k in enumerate(chosen)]
