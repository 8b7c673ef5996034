from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from search_simulation import PARAMS, Study, bowl, make_task, valid_pairs

from dse.search.choice import choose
from dse.space import configs as listing
from dse.space.records import OK, Point, Trial

ONE = Point(n=1024)
SIZES = [{"n": n} for n in (128, 160, 256, 300, 512, 1024, 1100, 2048, 4000, 4096)]


def loss(study):
    """Against the true best of each problem."""
    pairs = valid_pairs(study.task)
    best = {p: min(bowl(*pair) for pair in pairs if pair.problem == p) for p in study.task.weights}
    return np.mean([study.best(problem) / time_ms for problem, time_ms in best.items()]) - 1


def times_of(study):
    times = {problem: {} for problem in study.task.weights}
    for trial in study.trials:
        times[trial.problem][study.task.space.kernel_for(trial.config, trial.problem)] = trial.time_ms
    return times


@pytest.mark.parametrize(("seed", "builds"), [(0, 1), (1, 1), (2, 4)])
def test_it_finds_the_best_of_a_thousand_configs_in_fifty_trials(seed, builds):
    assert Study(make_task(trials=50, seed=seed), builds=builds).run().best(ONE) == 1


def test_it_copes_with_noise():
    rng = np.random.default_rng(0)
    study = Study(make_task(trials=80), outcome=lambda *pair: bowl(*pair) * rng.lognormal(0, 0.1)).run()
    assert bowl(min(study.trials, key=lambda trial: trial.time_ms).config, ONE) < 1.2


def test_it_learns_where_failures_lie():
    def outcome(config, problem):
        return "timeout" if config["depth"] < 4 else bowl(config, problem)

    study = Study(make_task(trials=30), outcome=outcome).run()
    assert sum(trial.status != OK for trial in study.trials[8:]) < 6  # 13 at random


def test_it_moves_beyond_the_sample_of_a_space_too_large_to_list(monkeypatch):
    monkeypatch.setattr(listing, "LIST_ROWS", 40)
    monkeypatch.setattr(listing, "SAMPLE_ROWS", 20)
    task = make_task(constraints=["tile * unroll <= 512"], trials=60)
    assert not task.configs[Point()].listing.complete
    assert Study(task).run().best(ONE) == 1


def test_problems_learn_from_each_other():
    assert loss(Study(make_task(SIZES, trials=200)).run()) < 0.03


@pytest.mark.parametrize(("light", "heavy"), [(128, 4096), (4096, 128)])
def test_the_budget_follows_the_weights(light, heavy):
    task = make_task([{"n": light}, {"n": heavy}], weights=[1, 100], minimize="total", trials=40)
    counts = Counter(trial.problem["n"] for trial in Study(task).run().trials)
    assert counts[heavy] > 1.5 * counts[light]


def test_builds_are_spared_unless_the_budget_counts_trials():
    timed, counted = (Study(make_task(SIZES, trials=trials)).run(150) for trials in (None, 150))
    assert len(timed.kernels) < 0.7 * len(counted.kernels)


def test_the_leading_set_ends_up_measured_on_every_problem():
    study = Study(make_task(SIZES, trials=250, kernels=2)).run()
    times = times_of(study)
    choice = choose(times, study.task.weights, "relative", [], kernels=2)
    assert all(kernel in row for kernel in choice.kernels for row in times.values())
    assert np.mean([times[problem][kernel] for problem, kernel in choice.assignment.items()]) < 1.25


def test_a_good_general_kernel_is_measured_though_a_special_one_wins():
    study = Study(make_task(constraints=["pack == 0 or n % 64 == 0"], trials=70)).run()
    assert study.best(ONE) == 1
    assert min(trial.time_ms for trial in study.trials if not trial.config["pack"]) < 1.3


def test_kernels_that_spill_are_withdrawn_once_spills_have_proved_slow():
    def spills(config):
        return 200 * (sum(map(ord, str(config))) % 3 == 0)

    def outcome(config, problem):
        return 50.0 if spills(config) else bowl(config, problem)

    study = Study(make_task(trials=50), outcome=outcome, report=lambda c: {"spills": spills(c)}).run()
    withdrawn = [kernel for kernel, kept in study.kernels.items() if kept is False]
    assert withdrawn and all(spills(kernel.config) for kernel in withdrawn)


def prior(time_of=lambda time_ms: 3 * time_ms):
    return [replace(t, time_ms=time_of(t.time_ms)) for t in Study(make_task(trials=60, seed=9)).run().trials]


def test_a_prior_that_only_partly_matches_gives_a_head_start():
    def translated(config):
        kept = {name.upper(): value for name, value in config.items() if name != "pack"}
        return Point(kept, TILE=config["tile"] + 1, other="x")

    trials = [replace(t, config=translated(t.config), problem=Point(n=999, m=1)) for t in prior()]
    useless = [[], [Trial(Point(), Point(alien=1), OK, 1.0)], [Trial(ONE, trials[0].config, "crash")]]
    assert Study(make_task(trials=3, priors=[trials, *useless])).run().best(ONE) < 1.2


def test_a_switch_that_the_prior_has_the_wrong_way_is_flipped_at_once():
    trials = [replace(t, config=Point(t.config, pack=1 - t.config["pack"])) for t in prior()]
    assert Study(make_task(trials=4, priors=[trials])).run().best(ONE) == 1


def test_it_recovers_from_a_reversed_prior():
    assert Study(make_task(trials=60, priors=[prior(lambda time_ms: 1 / time_ms)])).run().best(ONE) == 1


def test_with_no_budget_it_stops_by_itself_and_says_why():
    params = {name: PARAMS[name] for name in ("tile", "unroll", "order")}
    study = Study(make_task(SIZES[2:8:2], params), builds=4).run()
    assert "configs gained" in study.reason
    assert len(study.kernels) < 80 and loss(study) < 0.01


def test_with_no_budget_a_tiny_space_is_exhausted():
    task = make_task(SIZES[:3], {"tile": PARAMS["tile"], "depth": PARAMS["depth"]})
    assert len(Study(task).run().trials) == 90
