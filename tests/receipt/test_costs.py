"""Costs are fitted to times from known laws, then judged on sizes that they never saw."""

import ast
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pytest

from dse.backends.recorded import Recorded
from dse.receipt.costs import Costs, fit_costs
from dse.space.expression import Expression
from dse.space.records import CRASH, OK, Kernel, Point, Trial
from dse.space.space import Space

Law = Callable[..., float | None]

FACTS = {"device.units": 100}
FEATURES = {
    "blocks": "cdiv(m, tile_m) * cdiv(n, tile_n)",
    "waves": "blocks / device.units",
}
TILES = [(16, 32), (16, 128), (64, 64), (64, 128), (128, 128), (256, 128)]
LAYERS = [(1024, 1024), (4096, 4096), (3072, 768), (11008, 4096), (4096, 11008)]
TUNED = [Point(m=m, n=n, k=k) for n, k in LAYERS for m in (1, 16, 64, 200, 512, 2000)]
UNTUNED = [Point(m=m, n=n, k=k) for n, k in [(2048, 8192), (20000, 512)] for m in (3, 40, 130, 900, 30000)]


def make_space(problem: dict[str, Any], params: dict[str, Any], **options: Any) -> Space:
    return Space(name="made", problem=problem, params=params, kernel=Recorded("unread.csv"), **options)


def tiled_space(**options: Any) -> Space:
    params = {"tile_m": [16, 64, 128, 256], "tile_n": [32, 64, 128]}
    return make_space({"m": int, "n": int, "k": int}, params, **options)


def choice_space(count: int = 2, **options: Any) -> Space:
    return make_space({"n": int}, {"method": list("abcd"[:count])}, **options)


def gpu_time(m: int, n: int, k: int, tile_m: int, tile_n: int) -> float:
    waves = math.ceil(math.ceil(m / tile_m) * math.ceil(n / tile_n) / 100)
    return 0.005 + max(waves * k * (tile_m * tile_n + 40 * (tile_m + tile_n)) * 4e-10, n * k * 5e-10)


def measure(
    law: Law, configs: Iterable[Point], problems: Iterable[Point], noise: float = 0.01
) -> list[Trial]:
    rng = np.random.default_rng(0)
    trials = []
    for config, problem in itertools.product(configs, problems):
        time_ms = law(**problem, **config)
        noisy = time_ms and time_ms * math.exp(rng.normal(0, noise))
        trials.append(Trial(problem, config, OK if noisy else CRASH, noisy))
    return trials


def fit(space: Space, configs: list[Point], trials: list[Trial]) -> Costs:
    return fit_costs(space, FACTS, [Kernel(Point(), config) for config in configs], trials)


def pick(costs: Costs, problem: Point) -> Point:
    return min(costs.expressions, key=lambda k: Expression(costs.expressions[k]).value(problem)).config


def efficiencies(costs: Costs, law: Law, problems: list[Point]) -> list[float]:
    def time_ms(problem: Point, config: Point) -> float:
        return law(**problem, **config) or math.inf

    return [
        min(time_ms(problem, kernel.config) for kernel in costs.expressions)
        / time_ms(problem, pick(costs, problem))
        for problem in problems
    ]


def methods(count: int = 2) -> list[Point]:
    return [Point(method=method) for method in "abcd"[:count]]


def sizes(values: Iterable[int]) -> list[Point]:
    return [Point(n=value) for value in values]


CONFIGS = [Point(tile_m=tile_m, tile_n=tile_n) for tile_m, tile_n in TILES]
POWERS = sizes(2**power for power in range(4, 24))


@pytest.fixture(scope="module")
def gpu_costs() -> Costs:
    space = tiled_space(features=FEATURES, flops="2 * m * n * k")
    return fit(space, CONFIGS, measure(gpu_time, CONFIGS, TUNED))


def test_the_rule_is_right_between_and_beyond_the_tuned_sizes(gpu_costs: Costs) -> None:
    assert min(efficiencies(gpu_costs, gpu_time, UNTUNED)) > 0.95


def test_the_stated_efficiency_is_high_for_a_law_that_the_features_describe(gpu_costs: Costs) -> None:
    assert gpu_costs.efficiency and gpu_costs.worst
    assert 0.85 < gpu_costs.worst <= gpu_costs.efficiency <= 1
    assert gpu_costs.efficiency > 0.97


def test_the_stated_efficiency_is_low_where_winners_cannot_be_foreseen() -> None:
    trials = measure(lambda n, method: 1.0, methods(4), POWERS, noise=0.5)
    efficiency = fit(choice_space(4), methods(4), trials).efficiency
    assert efficiency and efficiency < 0.75


def test_costs_are_short_arithmetic_on_sizes_and_finite_at_any_size(gpu_costs: Costs) -> None:
    for text in gpu_costs.expressions.values():
        cost = Expression(text)
        assert cost.names <= {"m", "n", "k"}
        operations = {ast.dump(n) for n in ast.walk(cost.tree) if isinstance(n, ast.BinOp | ast.Call)}
        assert len(operations) <= 48
        for m, n, k in itertools.product([0, 1, 2**62], repeat=3):
            exact = cost.value({"m": float(m), "n": float(n), "k": float(k)})
            assert 0 < exact < math.inf
            assert cost.value({"m": m, "n": n, "k": k}) == pytest.approx(exact)


def test_the_order_of_the_trials_changes_nothing(gpu_costs: Costs) -> None:
    space = tiled_space(features=FEATURES, flops="2 * m * n * k")
    assert fit(space, CONFIGS, measure(gpu_time, CONFIGS, TUNED)[::-1]) == gpu_costs


def test_padding_is_found_in_a_space_with_no_features() -> None:
    def law(m: int, n: int, k: int, tile_m: int, tile_n: int) -> float:
        return 0.001 + math.ceil(m / tile_m) * (tile_m + 12) * n * k * 1e-8

    configs = [Point(tile_m=tile_m, tile_n=32) for tile_m in (16, 64, 256)]
    costs = fit(tiled_space(), configs, measure(law, configs, TUNED))
    untuned = [Point(m=m, n=500, k=700) for m in (5, 60, 70, 250, 270, 10000)]
    assert min(efficiencies(costs, law, untuned)) > 0.97


def crossing(n: int, method: str) -> float:
    return 0.01 + n * 2e-6 if method == "a" else 0.05 + n * 1e-6


def jump(n: int, method: str) -> float:
    return 1.0 if (method == "a") == (n < 3000) else 2.0


def slight_jump(n: int, method: str) -> float:
    cache_misses = 3 if n > 100_000 else 1
    return (0.01 + n * 1e-5 * cache_misses) * (1.0 if (method == "a") == (n < 3000) else 1.15)


def three_ranges(n: int, method: str) -> float:
    return n * 1e-5 * (1.0 if method == "abc"[(n > 700) + (n > 90_000)] else 1.6)


def quadratic(n: int, method: str) -> float:
    return 0.001 + (n * n * 1e-8 if method == "a" else n * math.log2(n) * 1e-6)


def failing_when_large(n: int, method: str) -> float | None:
    return n * 2e-5 if method == "b" else n * 1e-5 if n < 50_000 else None


@pytest.mark.parametrize("law", [crossing, jump, slight_jump, three_ranges, quadratic, failing_when_large])
def test_with_one_size_the_pick_changes_where_the_winner_does(law: Law) -> None:
    count = 3 if law is three_ranges else 2
    costs = fit(choice_space(count), methods(count), measure(law, methods(count), POWERS))
    untuned = sizes([5, 20, 100, 400, 1900, 4500, 20_000, 150_000, 3_000_000, 10**9])
    assert min(efficiencies(costs, law, untuned)) > 0.9


@pytest.mark.parametrize("law", [crossing, jump, slight_jump])
@pytest.mark.parametrize("tuned", [[100, 10**6], [10, 1000, 10**5, 10**7]])
def test_with_few_problems_sizes_near_a_tuned_one_get_its_winner(law: Law, tuned: list[int]) -> None:
    costs = fit(choice_space(), methods(), measure(law, methods(), sizes(tuned)))
    assert min(efficiencies(costs, law, sizes(n + n // 10 for n in tuned))) == 1
    assert (costs.efficiency is None) == (len(tuned) < 4)


def test_one_wild_time_does_not_move_the_rule() -> None:
    def disturbed(n: int, method: str) -> float:
        return crossing(n, method) * (8 if (n, method) == (2**20, "b") else 1)

    costs = fit(choice_space(), methods(), measure(disturbed, methods(), POWERS))
    assert pick(costs, Point(n=2**20 + 1)) == Point(method="b")


def test_a_kernel_whose_like_have_spikes_is_kept_from_short_problems_only() -> None:
    rng = np.random.default_rng(1)

    def law(n: int, erratic: int, variant: int) -> float:
        steady = (0.01 + n * 1e-5) * (0.9 if erratic else 1)
        return max(steady, 0.06) if erratic and variant and rng.random() < 0.35 else steady

    space = make_space({"n": int}, {"erratic": [0, 1], "variant": list(range(6))})
    configs = [Point(erratic=erratic, variant=variant) for variant in (3, 1, 2, 4, 5) for erratic in (0, 1)]
    lucky = measure(lambda n, erratic, variant: law(n, erratic, 0), configs[:2], POWERS)
    costs = fit(space, configs[:2], lucky + measure(law, configs[2:], POWERS))
    assert pick(costs, Point(n=50))["erratic"] == 0
    assert pick(costs, Point(n=50_000))["erratic"] == 1


def test_a_kernel_with_one_trial_does_not_take_over_and_one_with_none_comes_last() -> None:
    trials = measure(gpu_time, CONFIGS[2:], TUNED) + measure(gpu_time, CONFIGS[:1], TUNED[:1])
    costs = fit(tiled_space(features=FEATURES, flops="2 * m * n * k"), CONFIGS, trials)
    assert all(pick(costs, problem) != CONFIGS[1] for problem in TUNED + UNTUNED)
    assert min(efficiencies(costs, gpu_time, [p for p in UNTUNED if int(p["m"]) > 100])) > 0.9


def test_each_set_of_traits_has_its_own_rule() -> None:
    space = make_space({"n": int, "dtype": ["x", "y", "z"]}, {"method": ["a", "b"]})
    problems = [Point(**problem, dtype=dtype) for problem in POWERS[:5] for dtype in "xy"]
    trials = measure(
        lambda n, dtype, method: n * (1 + ((dtype == "x") == (method == "a"))), methods(), problems
    )
    kernels = [Kernel(Point(dtype=dtype), config) for dtype in "xyz" for config in methods()]
    costs = fit_costs(space, {}, kernels, trials)
    x_a, x_b, y_a, y_b, *_ = (Expression(costs.expressions[kernel]).value({"n": 99}) for kernel in kernels)
    assert x_b < x_a
    assert y_a < y_b
    assert costs.efficiency == 1


def test_features_that_a_cost_cannot_hold_are_passed_over() -> None:
    features = {"square": "n ** 2", "low_bits": "n & 7", "word": "'x' if n > 9 else 'y'", "debt": "5 - n"}
    costs = fit(choice_space(features=features), methods(), measure(quadratic, methods(), POWERS))
    assert not any(mark in text for text in costs.expressions.values() for mark in ("**", "&", "'"))


@pytest.mark.parametrize("problems", [[], [Point(n=0)], sizes([0, 1, 2, 3, 4])])
@pytest.mark.parametrize("count", [0, 1, 2])
def test_the_smallest_studies_give_a_cost_for_each_kernel(problems: list[Point], count: int) -> None:
    costs = fit(choice_space(), methods(count), measure(crossing, methods(), problems))
    assert [kernel.config for kernel in costs.expressions] == methods(count)
    assert not count or pick(costs, Point(n=7)) == Point(method="a")


def test_with_no_sizes_the_faster_kernel_costs_less() -> None:
    trials = measure(lambda method: 2.0 if method == "a" else 1.9, methods(), [Point()], noise=0)
    assert pick(fit(make_space({}, {"method": ["a", "b"]}), methods(), trials), Point()) == Point(method="b")
