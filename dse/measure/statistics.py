"""What samples from interleaved rounds show. Nothing here assumes a distribution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import Literal

MARGIN = 0.02  # a smaller gain or loss is a tie
CONFIDENCE = 0.99  # high, since a race looks at its samples several times
FEWEST_ROUNDS = 8  # the fewest whose extremes hold the median with that confidence

Verdict = Literal["faster", "tie", "slower"]


@dataclass(frozen=True)
class Estimate:
    """A median and its confidence interval."""

    value: float
    low: float
    high: float


@cache
def _outer_rank(count: int) -> int:
    """How many samples to pass over at each end, by the binomial law of how many fall below the median."""
    rank, tail, allowed = 0, 1, (2**count * round((1 - CONFIDENCE) * 1000)) // 2000
    while (tail := tail + math.comb(count, rank + 1)) <= allowed:
        rank += 1
    return rank


def estimate(samples: Sequence[float]) -> Estimate:
    ordered, rank = sorted(samples), _outer_rank(len(samples))
    return Estimate(median(ordered), ordered[rank], ordered[-1 - rank])


def speedup(samples: Sequence[float], against: Sequence[float]) -> Estimate:
    """Ratios are taken within each round, so whatever slowed a whole round cancels."""
    return estimate([theirs / ours for ours, theirs in zip(samples, against, strict=False)])


def verdict(gain: Estimate) -> Verdict:
    return "faster" if gain.low > 1 + MARGIN else "slower" if gain.high < 1 / (1 + MARGIN) else "tie"


def is_settled(gain: Estimate) -> bool:
    """Whether more rounds are unlikely to change the verdict."""
    return verdict(gain) != "tie" or (gain.low >= 1 / (1 + MARGIN) and gain.high <= 1 + MARGIN)
