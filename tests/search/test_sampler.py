import pickle

import optuna
import pytest
from search_simulation import PARAMS, bowl

from dse.search.sampler import Sampler
from dse.space.errors import InputError

optuna.logging.set_verbosity(optuna.logging.ERROR)


def time_of(trial):
    return bowl({name: trial.suggest_categorical(name, values) for name, values in PARAMS.items()}, {})


def optimize(objective, trials, direction="minimize", **options):
    study = optuna.create_study(sampler=Sampler(seed=0, **options), direction=direction)
    study.optimize(objective, trials, catch=ArithmeticError)
    return study


def distinct(study):
    return len({frozenset(trial.params.items()) for trial in study.trials})


@pytest.mark.parametrize(
    ("direction", "value_of"),
    [("minimize", float), ("maximize", lambda time: 9 / time), ("maximize", lambda time: 2 - time)],
)
def test_it_finds_the_optimum_in_either_direction_without_a_repeat(direction, value_of):
    study = optimize(lambda trial: value_of(time_of(trial)), 60, direction)
    assert study.best_value == value_of(1.0)
    assert distinct(study) == 60


def test_it_searches_ranges_of_numbers():
    def objective(trial):
        rate, width = trial.suggest_float("rate", 1e-4, 1, log=True), trial.suggest_int("width", -5000, 5000)
        return abs(rate - 0.01) ** 0.5 + (width / 5000 - 0.3) ** 2 - trial.suggest_float("x", 0, 1, step=0.1)

    assert optimize(objective, 50).best_value < -0.9


def test_it_keeps_to_constraints_and_stops_when_the_space_is_spent():
    def objective(trial):
        a, b = trial.suggest_int("a", 1, 4), trial.suggest_int("b", 1, 4)
        assert a * b <= 6
        if a == 2:
            raise ArithmeticError if b == 1 else optuna.TrialPruned
        return a + b

    study = optimize(objective, 100, constraints=["a * b <= 6"])
    assert len(study.trials) == distinct(study) == 10


def test_a_parameter_that_a_trial_does_not_ask_for_makes_no_repeat():
    def objective(trial):
        return trial.suggest_int("depth", 1, 5) if trial.suggest_categorical("kind", [None, "deep"]) else 3

    complete = optimize(objective, 30).get_trials(states=[optuna.trial.TrialState.COMPLETE])
    assert len(complete) == len({frozenset(trial.params.items()) for trial in complete}) == 6


def test_trials_that_run_side_by_side_differ():
    study = optuna.create_study(sampler=Sampler({"a": range(6)}, seed=0))
    assert {study.ask().suggest_int("a", 0, 5) for _ in range(6)} == set(range(6))


def test_another_study_serves_as_a_prior_from_the_first_trial():
    assert optimize(time_of, 2, params=PARAMS, priors=[optimize(time_of, 50)]).best_value == 1


def test_a_pickled_study_goes_on_without_a_repeat():
    study = pickle.loads(pickle.dumps(optimize(time_of, 15)))
    study.optimize(time_of, 15)
    assert distinct(study) == 30


def test_a_constraint_with_an_unknown_name_is_refused():
    with pytest.raises(InputError, match='did you mean "tile"'):
        Sampler(PARAMS, constraints=["tiel < 64"])
