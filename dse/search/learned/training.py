"""Trains a dataset's models, after validating them on shapes that are held out."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import lightgbm
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from dse.search.learned.dataset import Dataset, arch_of
from dse.search.learned.features import (
    Array,
    Columns,
    derived_features,
    evaluate,
    feature_matrix,
    target_values,
    trial_columns,
)
from dse.search.learned.model import Model, checksum, model_file, predict, thread_count
from dse.search.learned.records import FAILURE, UNITS, FeatureSpec, Manifest, Score
from dse.search.learned.scores import score
from dse.space.errors import InputError
from dse.space.records import Value, identifier
from dse.space.space import Space

FEWEST_TRIALS = 10
FAILURE_TREES = 60


@dataclass(frozen=True)
class Options:
    trees: int = 400
    folds: int = 5
    seed: int = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.trees < 1:
            raise InputError(f"--trees must be at least 1, not {self.trees}")
        if self.folds < 2:
            raise InputError(f"--folds must be at least 2, not {self.folds}")
        thread_count(self.threads)


def is_trainable(dataset: Dataset) -> bool:
    return sum(trial.time_ms is not None for trial in dataset.trials) >= FEWEST_TRIALS


def train_model(
    space: Space, dataset: Dataset, options: Options, progress: Callable[[str], object] = lambda stage: None
) -> Model:
    """Latency always; TFLOPS and bandwidth where the space declares `flops` and `bytes`."""
    _require_facts(space, dataset)
    columns = trial_columns(dataset.trials)
    spec = _make_spec(space, dataset, columns, options)
    times_ms = np.array([trial.time_ms or np.nan for trial in dataset.trials])
    labels: dict[str, Array] = {
        target: np.log1p(np.maximum(target_values(spec, target, columns, times_ms), 0))
        for target in spec.targets
    }
    passed = np.isfinite(times_ms)
    if not passed.all():
        labels[FAILURE] = (~passed).astype(float)
    fitter = _Fitter(spec, options, feature_matrix(spec, columns), labels)
    folds = _assign_folds(space, dataset, options)
    validation = _validate(fitter, dataset, folds, progress)
    progress("all shapes")
    boosters = fitter.fit(np.ones(len(folds), bool))
    if validation:
        spec = replace(spec, ranked_by=max(validation, key=lambda score: score.efficiency).target)
    problems = [dict(problem) for problem in dict.fromkeys(trial.problem for trial in dataset.trials)]
    manifest = Manifest(
        data_rows=len(passed),
        valid_rows=int(passed.sum()),
        unique_shapes=len(problems),
        total_n_estimators=boosters[spec.ranked_by].num_trees(),
        timestamp=datetime.now(UTC).isoformat(timespec="seconds"),
        folds=int(folds.max()) + 1 if validation else 0,
        validation=validation,
        sha256={model_file(name): checksum(booster.model_to_string()) for name, booster in boosters.items()},
        problems=problems,
    )
    return Model(spec, manifest, boosters)


@dataclass(frozen=True)
class _Fitter:
    spec: FeatureSpec
    options: Options
    features: Array
    labels: dict[str, Array]  # NaN where a trial has no such label

    def fit(self, rows: NDArray[np.bool_]) -> dict[str, lightgbm.Booster]:
        boosters, names = {}, [identifier(name) for name in self.spec.feature_names]
        for name, labels in self.labels.items():
            params = {**self.spec.params, "num_threads": thread_count(self.options.threads)}
            if name == FAILURE:
                params |= {"objective": "binary", "learning_rate": 0.2, "n_estimators": FAILURE_TREES}
            kept, trees = rows & np.isfinite(labels), int(params.pop("n_estimators"))
            data = lightgbm.Dataset(
                self.features[kept],
                labels[kept],
                feature_name=names if len(set(names)) == len(names) else "auto",
                categorical_feature=[
                    self.spec.feature_names.index(n) for n in self.spec.categorical_features
                ],
            )
            boosters[name] = lightgbm.train(params, data, trees)
        return boosters


def _validate(
    fitter: _Fitter, dataset: Dataset, folds: NDArray[np.intp], progress: Callable[[str], object]
) -> list[Score]:
    if not folds.any():
        return []
    predictions = {name: np.zeros(len(folds)) for name in fitter.labels}
    for fold in range(folds.max() + 1):
        progress(f"fold {fold + 1} of {folds.max() + 1}")
        held, threads = folds == fold, thread_count(fitter.options.threads)
        for name, values in predict(fitter.fit(~held), fitter.features[held], threads).items():
            predictions[name][held] = values
    return score(fitter.spec, dataset.trials, predictions)


def _assign_folds(space: Space, dataset: Dataset, options: Options) -> NDArray[np.intp]:
    """Problems with equal sizes share a fold whatever their traits, or one would give the other away."""
    shapes = [tuple(trial.problem[name] for name in space.sizes) for trial in dataset.trials]
    timed = sorted({shape for shape, trial in zip(shapes, dataset.trials, strict=True) if trial.time_ms})
    order = np.random.default_rng(options.seed % 2**64).permutation(len(timed))
    folds = dict(zip(timed, order % options.folds, strict=True))
    return np.array([folds.get(shape, 0) for shape in shapes], np.intp)


def _make_spec(space: Space, dataset: Dataset, columns: Columns, options: Options) -> FeatureSpec:
    expressions, facts = derived_features(space), dataset.device.facts
    values = {**columns, **{name: evaluate(text, columns, facts) for name, text in expressions.items()}}
    declared = {**space.params, **space.traits}
    categories: dict[str, list[Value]] = {
        name: sorted(set(column.tolist()), key=str)
        for name, column in values.items()
        if column.dtype.kind in "UO" or any(isinstance(value, str) for value in declared.get(name, ()))
    }
    works = {"tflops": space.flops, "latency": True, "bandwidth": space.bytes}
    targets = [target for target in UNITS if works[target]]
    return FeatureSpec(
        op_type=space.library,
        dtype=dataset.dtype,
        arch=arch_of(dataset.device),
        feature_names=list(values),
        categorical_features=list(categories),
        targets=targets,
        log_targets=list(targets),
        params=_lightgbm_params(len(dataset.trials), options),
        units={target: UNITS[target] for target in targets},
        ranked_by=targets[0],
        space=space.name,
        space_params=list(space.params),
        device=dataset.device.name,
        facts=dict(facts),
        expressions=expressions,
        categories=categories,
        flops=str(space.flops) if space.flops else None,
        bytes=str(space.bytes) if space.bytes else None,
    )


def _lightgbm_params(rows: int, options: Options) -> dict[str, Value]:
    return {
        "objective": "huber",  # a disturbed time is several times too long
        "alpha": 0.5,
        "n_estimators": options.trees,
        "learning_rate": round(min(0.5, 40 / options.trees), 4),
        "num_leaves": 63,
        "min_data_in_leaf": max(2, min(20, rows // 200)),
        "min_data_in_bin": 1,
        "feature_fraction": 0.8,
        "seed": options.seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }


def _require_facts(space: Space, dataset: Dataset) -> None:
    expressions = (*space.constraints, *space.features.values(), space.flops, space.bytes)
    named = {name for expression in expressions if expression for name in expression.names}
    missing = sorted(
        n.removeprefix("device.") for n in named - dataset.device.scope.keys() if n.startswith("device.")
    )
    if missing:
        raise InputError(
            f'the space "{space.name}" needs device facts that the trials of {dataset.device.name} lack; '
            f"train from the store, or give --facts {','.join(f'{name}=...' for name in missing)}"
        )
