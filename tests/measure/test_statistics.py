import random
from collections import Counter

from dse.measure.racing import race, standings
from dse.measure.statistics import estimate, speedup, verdict


def noisy(rng, time_ms):
    """A few percent of jitter, and now and then a sample three times too long."""
    return lambda: time_ms * rng.lognormvariate(0, 0.04) * (3 if rng.random() < 0.1 else 1)


def verdicts(ours_ms, theirs_ms):
    rng = random.Random(0)
    races = (race([noisy(rng, ours_ms), noisy(rng, theirs_ms)], 60, 8, 24, seed) for seed in range(100))
    return Counter(verdict(speedup(*samples)) for samples in races)


def test_equal_kernels_and_gains_within_the_margin_are_ties():
    assert verdicts(1.0, 1.0)["tie"] >= 99
    assert verdicts(1.0, 1.01)["tie"] >= 95


def test_a_tenth_is_found_in_either_direction():
    assert verdicts(1.0, 1.1)["faster"] >= 98
    assert verdicts(1.1, 1.0)["slower"] >= 98


def test_the_interval_holds_the_true_median():
    rng = random.Random(0)
    intervals = [estimate([rng.lognormvariate(0, 1) for _ in range(rng.randint(8, 60))]) for _ in range(2000)]
    assert sum(interval.low <= 1 <= interval.high for interval in intervals) >= 1970


def test_a_race_drops_the_hopeless_early_and_ranks_the_rest():
    rng = random.Random(1)
    samples = race([noisy(rng, time_ms) for time_ms in (5.0, 1.0, 1.06)], 60, 3, 0, 0)
    assert len(samples[0]) <= 12 < len(samples[1])
    assert sorted(range(3), key=standings(samples).__getitem__) == [1, 2, 0]
