import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.search.choice import choice_curve, choose
from dse.space.errors import NegativeAnswer
from dse.space.records import Kernel, Point


def kernel(number, dtype="fp32"):
    return Kernel(Point(dtype=dtype), Point(tile=number))


def random_case(seed):
    rng = np.random.default_rng(seed)
    kernels = [kernel(i, "ab"[i % 2] if seed % 3 == 0 else "a") for i in range(rng.integers(2, 9))]
    times = {}
    for size in range(rng.integers(1, 9)):
        own = kernels[rng.integers(len(kernels))]
        measured = [k for k in kernels if k == own or (k.traits == own.traits and rng.random() < 0.6)]
        times[Point(n=size, **own.traits)] = {k: float(rng.integers(1, 30)) for k in measured}
    weights = {problem: float(rng.integers(1, 10)) for problem in times}
    general = [k for k in kernels if rng.random() < 0.4]
    return times, weights, ["total", "relative"][seed % 2], general


def loss_of(times, weights, minimize, kernels):
    got = np.array([min(row.get(k, math.inf) for k in kernels) for row in times.values()])
    best, shares = np.array([min(row.values()) for row in times.values()]), np.array([*weights.values()])
    if minimize == "total":
        return shares @ got / (shares @ best) - 1
    return math.exp(shares @ np.log(got / best) / shares.sum()) - 1


def optimum(times, weights, minimize, general, limit):
    kernels = list({*general, *(k for row in times.values() for k in row)})
    sets = combinations(kernels, min(limit, len(kernels)))
    sets = [s for s in sets if {k.traits for k in general} == {k.traits for k in s if k in general}]
    return min((loss_of(times, weights, minimize, s) for s in sets), default=math.inf)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 5))
def test_a_limited_choice_is_sound_and_optimal_on_small_cases(seed, limit):
    case = times, weights, minimize, general = random_case(seed)
    best = optimum(*case, limit)
    if best == math.inf:
        needed = next(count for count in range(1, 9) if optimum(*case, count) < math.inf)
        with pytest.raises(NegativeAnswer, match=f"{needed} are needed"):
            choose(*case, kernels=limit)
        return
    choice = choose(*case, kernels=limit)
    assert len(choice.kernels) <= limit
    assert set(choice.kernels) == {*choice.assignment.values(), *choice.fallbacks.values()}
    assert all(choice.assignment[problem] in row for problem, row in times.items())
    assert set(choice.fallbacks) == {k.traits for k in general}
    assert all(k in general and k.traits == traits for traits, k in choice.fallbacks.items())
    assert choice.loss == pytest.approx(loss_of(times, weights, minimize, choice.kernels), abs=1e-9)
    assert choice.loss == pytest.approx(best, abs=1e-9)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.02, 0.3, 100.0]))
def test_within_gives_the_fewest_kernels_that_meet_the_loss(seed, within):
    case = random_case(seed)
    choice = choose(*case, within=within)
    assert choice.loss <= within + 1e-9
    assert len(choice.kernels) == 1 or optimum(*case, len(choice.kernels) - 1) > within


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_curve_falls_to_no_loss(seed):
    case = random_case(seed)
    curve = choice_curve(*case)
    counts, losses = [len(c.kernels) for c in curve], [c.loss for c in curve]
    assert counts == sorted(set(counts))
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] == choose(*case).loss == 0


def test_a_fallback_that_serves_no_problem_is_the_best_general_kernel():
    times = {Point(n=n): {kernel(0): 1.0, kernel(1): 9.0, kernel(2): 3.0} for n in (1, 2)}
    choice = choose(times, dict.fromkeys(times, 1.0), "relative", [kernel(1), kernel(2)], kernels=2)
    assert choice.kernels == [kernel(0), kernel(2)]


def test_ties_do_not_depend_on_the_order_of_trials():
    row = {kernel(i): 1.0 for i in range(5)}
    first, second = ({Point(n=1): order} for order in (row, dict(reversed(row.items()))))
    assert choose(first, {}, "total", []) == choose(second, {}, "total", [])


@pytest.mark.parametrize(("time_ms", "winner"), [(1.1, 3), (1.11, 2)])
def test_of_two_sets_that_tie_the_one_with_the_better_worst_problem_wins(time_ms, winner):
    rows = [(1, 9, 1.21, time_ms), (9, 1, 1, 1.101)]
    times = {Point(n=n): {kernel(i): time for i, time in enumerate(row)} for n, row in enumerate(rows)}
    assert choose(times, {}, "relative", [], kernels=1).kernels == [kernel(winner)]
