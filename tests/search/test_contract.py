"""What every sampler promises the study loop."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from search_simulation import Study, bowl, make_task, valid_pairs

from dse.search.base import Pair
from dse.search.samplers import SAMPLERS, make_search
from dse.space.errors import InputError
from dse.space.records import OK, Point, Trial

pytestmark = pytest.mark.parametrize("sampler", SAMPLERS)

SHAPES = [{"n": n, "dtype": dtype} for n in (0, 96, 4096) for dtype in ("fp32", "fp16")]
VALUES = [[1], [0, 1], [True, False], ["a", "b", "c"], [0, "auto", 4, 8], [-1.5, 0.0, 2.5], [1, 2, 3, 4, 5]]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(VALUES), max_size=2),
    st.sampled_from([[{}], [{"n": 0}], SHAPES[:2], SHAPES[1:5]]),
    st.sampled_from([1, 4]),
    st.sampled_from([None, 1]),
    st.sampled_from([{}, {"kernels": 2}, {"within": 0.02, "minimize": "total"}]),
    st.booleans(),
)
def test_a_small_space_is_spent_exactly_once(sampler, values, problems, builds, pace, goal, fails):
    params = {f"p{place}": each for place, each in enumerate(values)}
    constraints = ["p0 != 1 or n < 100"] if values and len(values[0]) > 1 and problems[0] else []
    task = make_task(problems, params, constraints, trials=1000, **goal)

    def outcome(config, problem):
        number = sum(map(ord, f"{config}{problem}"))
        return "timeout" if fails and number % 3 else 1.0 + number % 7

    study = Study(task, sampler, outcome, builds=builds, pace=pace).run()
    assert {Pair(trial.config, trial.problem) for trial in study.trials} == valid_pairs(task)


@pytest.mark.parametrize("builds", [1, 8])
def test_the_smallest_budget_gives_each_problem_a_trial(sampler, builds):
    task = make_task(SHAPES, constraints=["n % tile == 0", "n < 4096 or tile > 64"], trials=len(SHAPES))
    assert {t.problem for t in Study(task, sampler, builds=builds).run().trials} == set(task.weights)


def test_a_problem_with_no_ok_trial_comes_before_anything_else(sampler):
    def outcome(config, problem):
        return "timeout" if problem["n"] == 2 else 1.0

    study = Study(make_task([{"n": 1}, {"n": 2}, {"n": 3}], trials=8), sampler, outcome, builds=4).run()
    assert [trial.problem["n"] for trial in study.trials].count(2) == 6


def test_the_default_goes_first_on_every_problem(sampler):
    default = {"tile": 32, "unroll": 6, "depth": 2, "order": "rows", "pack": 1}
    study = Study(make_task(SHAPES, default=default, trials=30), sampler).run(len(SHAPES))
    assert [trial.config for trial in study.trials] == [default] * len(SHAPES)


def test_a_wrong_kernel_gets_no_further_trial(sampler):
    task = make_task([{"n": 1}, {"n": 2}], {"tile": [8, 16, 32]}, trials=100)
    wrong = Trial(Point(n=7), Point(tile=16), "wrong")
    assert all(t.config["tile"] != 16 for t in Study(task, sampler, trials=[wrong]).run().trials[1:])


def test_a_resumed_study_repeats_nothing_and_survives_what_is_gone(sampler):
    task = make_task(SHAPES[2:5])
    earlier = Study(task, sampler).run(20).trials
    earlier += [
        Trial(earlier[0].problem, Point(gone=1), OK, 0.1),
        Trial(earlier[0].problem, Point(earlier[0].config, tile=7), OK, 0.1),
        Trial(Point(m=5), earlier[0].config, OK, 0.1),
    ]
    assert len(Study(task, sampler, trials=earlier).run(45).trials) == 45


def test_one_seed_gives_one_result(sampler):
    first, second = (Study(make_task(SHAPES[2:4], trials=30, seed=3), sampler).run() for _ in range(2))
    assert first.trials == second.trials


def test_every_compiler_gets_a_kernel(sampler):
    task = make_task(build_jobs=6)
    search = make_search(sampler, task)
    for _ in range(4):
        pairs = search.ask(6, 100)
        assert len(pairs) == 6
        for config, problem in pairs:
            search.tell(Trial(problem, config, OK, bowl(config, problem)))


def test_a_misspelt_sampler_is_named(sampler):
    with pytest.raises(InputError, match=f'did you mean "{sampler}"'):
        make_search(sampler + "x", make_task())
