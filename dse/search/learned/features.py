"""Turns pairs of config and problem into the columns that the models read, and times into their targets."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dse.search.learned.records import FeatureSpec
from dse.space.errors import InputError
from dse.space.expression import Expression
from dse.space.records import Trial, Value
from dse.space.space import Space

Array: TypeAlias = NDArray[np.float64]
Columns: TypeAlias = Mapping[str, NDArray[Any]]  # a column for each parameter and problem field

GUESSED_TILINGS = 48


def column(values: Sequence[Value]) -> NDArray[Any]:
    is_mixed = len({isinstance(value, str) for value in values}) > 1
    return np.array(values, object if is_mixed else None)


def trial_columns(trials: Sequence[Trial]) -> Columns:
    columns = {name: column([trial.config[name] for trial in trials]) for name in trials[0].config}
    return columns | {name: column([trial.problem[name] for trial in trials]) for name in trials[0].problem}


def derived_features(space: Space) -> dict[str, str]:
    """Trees cannot multiply or round, so they are given the work, the space's features and their ceilings."""
    derived = {name: str(work) for name, work in (("flops", space.flops), ("bytes", space.bytes)) if work}
    if space.flops and space.bytes:
        derived["flops_per_byte"] = f"({space.flops}) / ({space.bytes})"
    for name, feature in space.features.items():
        derived[name] = str(feature)
        if isinstance(feature.tree, ast.BinOp) and isinstance(feature.tree.op, ast.Div):
            derived.setdefault(f"{name}_ceiling", f"cdiv({feature}, 1)")
    if all(feature.names.isdisjoint(space.sizes) for feature in space.features.values()):
        derived = _guessed_tilings(space) | derived
    return {
        name: text
        for name, text in derived.items()
        if name not in (*space.params, *space.sizes, *space.traits)
    }


def _guessed_tilings(space: Space) -> dict[str, str]:
    """With no word from the author on how sizes are tiled, any parameter may be the tile of any size."""
    tiles = [
        name
        for name, values in space.params.items()
        if name.isidentifier()
        and len(values) > 1
        and all(type(value) is int and value > 1 for value in values)
    ]
    guesses = {}
    for tile, size in [(tile, size) for tile in tiles for size in space.sizes][:GUESSED_TILINGS]:
        guesses[f"{size}_over_{tile}"] = f"cdiv({size}, {tile})"
        guesses[f"{size}_fill_of_{tile}"] = f"{size} / ({tile} * cdiv({size}, {tile}))"
    return guesses


def evaluate(text: str, columns: Columns, facts: Mapping[str, Value]) -> NDArray[Any]:
    expression, count = Expression(text, "feature"), len(next(iter(columns.values())))
    scope = {f"device.{name}": value for name, value in facts.items()}
    # Products of sizes can pass 2^63, but bitwise operators need integers.
    real = {
        n: c.astype(float) if c.dtype.kind == "i" else c for n, c in columns.items() if n in expression.names
    }
    try:
        values = expression.evaluate({**scope, **columns, **real})
    except InputError:
        values = expression.evaluate({**scope, **columns})
    return np.broadcast_to(values, count)


def feature_matrix(spec: FeatureSpec, columns: Columns) -> Array:
    """A word that training never met is a missing value."""
    features = []
    for name in spec.feature_names:
        if name not in spec.expressions and name not in columns:
            raise InputError(f'the model reads "{name}", which this space lacks; train it again')
        values = (
            evaluate(spec.expressions[name], columns, spec.facts)
            if name in spec.expressions
            else columns[name]
        )
        if name in spec.categories:
            places = {value: place for place, value in enumerate(spec.categories[name])}
            values = np.array([places.get(value, np.nan) for value in values.tolist()])
        elif values.dtype.kind not in "bif":
            raise InputError(f'the model reads "{name}" as a number, but it is a word here; train it again')
        features.append(values.astype(float))
    return np.column_stack(features)


def target_values(spec: FeatureSpec, target: str, columns: Columns, times_ms: Array) -> Array:
    if target == "latency":
        return times_ms * 1e3
    work, scale = (spec.flops, 1e9) if target == "tflops" else (spec.bytes, 1e6)
    return np.asarray(evaluate(work or "0", columns, spec.facts) / (times_ms * scale), float)
