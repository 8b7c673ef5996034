"""Judges predictions by their error, and by how fast the configs are that they rank first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dse.search.learned.features import Array, target_values, trial_columns
from dse.search.learned.records import FAILURE, FeatureSpec, Score
from dse.space.records import Trial


def best_first(predictions: Mapping[str, Array], target: str) -> NDArray[np.intp]:
    """Configs that will probably fail come last: to the other models, a tile that is too large looks fast."""
    slowness = predictions[target] if target == "latency" else -predictions[target]
    failing = predictions[FAILURE] > 0.5 if FAILURE in predictions else np.zeros(len(slowness), bool)
    return np.lexsort((slowness, failing))


def score(spec: FeatureSpec, trials: Sequence[Trial], predictions: Mapping[str, Array]) -> list[Score]:
    """A score for each target. A pick that failed counts as the slowest config of its shape."""
    times_ms = np.array([trial.time_ms or np.nan for trial in trials])
    passed = np.isfinite(times_ms)
    if not passed.any():
        return []
    by_problem = defaultdict(list)
    for place, trial in enumerate(trials):
        by_problem[trial.problem].append(place)
    shapes = [np.array(places) for places in by_problem.values() if passed[places].any()]
    columns, scores = trial_columns(trials), []
    for target in spec.targets:
        truths = target_values(spec, target, columns, times_ms)[passed]
        errors = np.abs(predictions[target][passed] - truths) / np.maximum(truths, 1e-12)
        firsts, fives = [], []
        for places in shapes:
            order = best_first({name: values[places] for name, values in predictions.items()}, target)
            ratios = np.nanmin(times_ms[places]) / times_ms[places][order]
            ratios = np.nan_to_num(ratios, nan=np.nanmin(ratios))
            firsts.append(ratios[0])
            fives.append(ratios[:5].max())
        figures = np.median(errors), np.exp(np.log(firsts).mean()), min(firsts), np.exp(np.log(fives).mean())
        scores.append(Score(target, len(shapes), len(trials), *(round(float(f), 4) for f in figures)))
    return scores
