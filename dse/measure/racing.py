"""Times entrants against each other in shuffled, interleaved rounds."""

import random
import time
from collections.abc import Callable, Sequence
from statistics import median

from dse.measure.statistics import FEWEST_ROUNDS, is_settled, speedup

MOST_ROUNDS = 400
HEAT_ROUNDS = 60  # kernels that so many cannot tell apart are as good as each other


def race(
    entrants: Sequence[Callable[[], float]], seconds: float, fewest_rounds: int, settle_from: int, seed: int
) -> list[list[float]]:
    """Each entrant's samples, one a round.

    From round `settle_from`, an entrant leaves once its standing against the leader is settled. The race ends
    when only the leader is left, or when the time is up and `fewest_rounds` are done. Without
    `settle_from` it only picks a winner, and is shorter.
    """
    samples: list[list[float]] = [[] for _ in entrants]
    active, shuffler = list(range(len(entrants))), random.Random(seed)
    started, look = time.monotonic(), max(settle_from, FEWEST_ROUNDS)
    for rounds in range(1, (MOST_ROUNDS if settle_from else HEAT_ROUNDS) + 1):
        for index in shuffler.sample(active, len(active)):
            samples[index].append(entrants[index]())
        if rounds >= fewest_rounds and (time.monotonic() - started) * (1 + 1 / rounds) > seconds:
            break
        if rounds == look:
            look = look * 3 // 2
            best = leader(samples)
            active = [i for i in active if i == best or not is_settled(speedup(samples[i], samples[best]))]
            if len(active) == 1:
                break
    return samples


def leader(samples: Sequence[Sequence[float]]) -> int:
    """The fastest of those that ran every round, judged against each round's own pace."""
    rounds = max(map(len, samples))
    finishers = [index for index, own in enumerate(samples) if len(own) == rounds]
    paces = [median(samples[index][round_] for index in finishers) for round_ in range(rounds)]
    return max(finishers, key=lambda index: speedup(samples[index], paces).value)


def standings(samples: Sequence[Sequence[float]]) -> list[float]:
    """Comparable times, although entrants left after different rounds."""
    best = samples[leader(samples)]
    return [median(best) / speedup(own, best).value for own in samples]
