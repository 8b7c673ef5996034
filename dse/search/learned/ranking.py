"""Puts a trained model to use: it ranks a space's configs, or is judged on trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dse.search.learned.dataset import DTYPE, Dataset, arch_of, dtype_of
from dse.search.learned.features import Columns, column, feature_matrix, trial_columns
from dse.search.learned.model import Model, predict, thread_count
from dse.search.learned.records import FAILURE, Score
from dse.search.learned.scores import best_first, score
from dse.space.configs import Configs, Rows
from dse.space.errors import InputError, NegativeAnswer
from dse.space.fields import parse_assignments
from dse.space.records import Config, Problem, Trial
from dse.space.space import Space

BATCH_ROWS = 100_000


@dataclass(frozen=True)
class Ranked:
    config: Config
    predictions: Mapping[str, float]  # by target, in its unit
    failure_chance: float


@dataclass(frozen=True)
class Ranking:
    """`configs` is how many were ranked; unless `complete`, they are a sample of the space."""

    problem: Problem
    leaders: Sequence[Ranked]
    configs: int
    complete: bool


@dataclass(frozen=True)
class Evaluation:
    """Only the scores on shapes that training never saw say how the model does on new ones."""

    device: str
    unseen: list[Score]
    trained: list[Score]


def parse_problem(model: Model, space: Space, text: str) -> Problem:
    """Its dtype is the model's unless given."""
    _require_space(model, space)
    implied = {DTYPE: model.spec.dtype} if DTYPE in space.traits else {}
    return space.problem({**implied, **parse_assignments(text)})


def rank_configs(model: Model, space: Space, problem: Problem, top: int | None = None) -> Ranking:
    """The `top` best of all the configs that the constraints admit, or all of them."""
    _require_space(model, space)
    spec = model.spec
    if dtype_of(problem) != spec.dtype:
        raise InputError(
            f"the model is for dtype {spec.dtype}, but the problem has {dtype_of(problem)}; "
            "use that dtype's model"
        )
    facts = {f"device.{name}": value for name, value in spec.facts.items()}
    configs = Configs(space, facts, problem.only(space.traits))
    rows = configs.listing.rows
    rows = rows[configs.passes(configs.sized, rows, problem)]  # not `fits`: a table lacks new shapes
    if not len(rows):
        raise NegativeAnswer(
            f'no config of "{space.name}" supports {problem}; see `dse spaces` for its constraints'
        )
    batches = [
        predict(model.boosters, feature_matrix(spec, _columns(space, batch, problem)), thread_count())
        for batch in np.array_split(rows, 1 + len(rows) // BATCH_ROWS)
    ]
    predictions = {name: np.concatenate([batch[name] for batch in batches]) for name in model.boosters}
    chances = predictions.get(FAILURE, np.zeros(len(rows)))
    leaders = [
        Ranked(
            configs.config(rows[place]),
            {target: max(0.0, float(predictions[target][place])) for target in spec.targets},
            float(chances[place]),
        )
        for place in best_first(predictions, spec.ranked_by)[:top]
    ]
    return Ranking(problem, leaders, len(rows), configs.listing.complete)


def evaluate_model(model: Model, space: Space, datasets: Sequence[Dataset]) -> list[Evaluation]:
    """An evaluation for each device that has trials of the model's dtype."""
    _require_space(model, space)
    known = {tuple(problem.get(name) for name in space.sizes) for problem in model.manifest.problems}
    evaluations = []
    for dataset in (dataset for dataset in datasets if dataset.dtype == model.spec.dtype):
        groups: tuple[list[Trial], list[Trial]] = [], []
        for trial in dataset.trials:
            groups[tuple(trial.problem[name] for name in space.sizes) in known].append(trial)
        device = dataset.device.name or arch_of(dataset.device)
        evaluations.append(Evaluation(device, *(_score(model, trials) for trials in groups)))
    if not any(evaluation.unseen or evaluation.trained for evaluation in evaluations):
        raise InputError(f"no trial that passed has the model's dtype, {model.spec.dtype}; give other trials")
    return evaluations


def _score(model: Model, trials: Sequence[Trial]) -> list[Score]:
    if not trials:
        return []
    features = feature_matrix(model.spec, trial_columns(trials))
    return score(model.spec, trials, predict(model.boosters, features, thread_count()))


def _columns(space: Space, rows: Rows, problem: Problem) -> Columns:
    columns = {
        name: column(values)[rows[:, place]] for place, (name, values) in enumerate(space.params.items())
    }
    return columns | {name: np.full(len(rows), value) for name, value in problem.items()}


def _require_space(model: Model, space: Space) -> None:
    if set(model.spec.space_params) != set(space.params):
        raise InputError(
            f'the model is of "{model.spec.space}", with parameters {", ".join(model.spec.space_params)}, '
            f'but "{space.name}" has {", ".join(space.params)}; name its space, or train it again'
        )
