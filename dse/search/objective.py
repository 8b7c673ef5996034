"""An Optuna study's trials as a task for the model search."""

import itertools
import math
import os
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from optuna import Study
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from dse.backends.recorded_table import FAILED, read_table
from dse.search.base import Task
from dse.search.grids import Grid
from dse.search.model import ModelSearch
from dse.space.configs import Configs
from dse.space.expression import Expression
from dse.space.records import OK, Config, Point, Trial
from dse.space.space import KernelSource, Space

PriorSource: TypeAlias = Study | str | os.PathLike[str] | Sequence[Trial]

MOST_TWINS = 100  # an unused parameter with a wide range has too many twins to skip them all


class _Objective(KernelSource):
    runnable = False


class Scale:
    """Turns values into times, which are positive and better when lower."""

    def __init__(self, study: Study, trials: Sequence[FrozenTrial]) -> None:
        self.sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        values = [value for value in map(_value, trials) if value is not None]
        self.is_ratio = all(value > 0 for value in values)
        self.centre = statistics.median(values or [0.0])
        self.spread = max((self.sign * (self.centre - value) for value in values), default=0.0)
        self.spread = self.spread or abs(self.centre) or 1.0

    def suits(self, trial: FrozenTrial) -> bool:
        return not self.is_ratio or (value := _value(trial)) is None or value > 0

    def trial(self, config: Config, trial: FrozenTrial) -> Trial:
        value = _value(trial)
        if value is None:
            return Trial(Point(), config, FAILED)
        if self.is_ratio:
            return Trial(Point(), config, OK, max(value, 1e-300) ** self.sign)
        return Trial(
            Point(), config, OK, math.exp(math.asinh(self.sign * (value - self.centre) / self.spread))
        )


class StudySearch:
    """The model search over one fixed set of grids, kept in step with a study."""

    def __init__(
        self,
        study: Study,
        grids: Mapping[str, Grid],
        constraints: Sequence[Expression],
        priors: Sequence[Sequence[Trial]],
        seed: int,
    ) -> None:
        self.grids = dict(grids)
        space = Space(
            name="optuna",
            params={name: grid.values for name, grid in grids.items()},
            constraints=[each.text for each in constraints if each.names <= grids.keys()],
            kernel=_Objective(),
        )
        self.configs = Configs(space, {}, {})
        self.configs.require_some(Point())
        task = Task(space, {Point(): self.configs}, {Point(): 1.0}, seed=seed, priors=priors)
        self.search = ModelSearch(task)
        trials = study.get_trials(deepcopy=False)
        self.scale, self._scaled_at = Scale(study, trials), len(trials)
        self._heard: set[int] = set()
        self._partial: list[tuple[dict[str, Any], FrozenTrial]] = []

    def suits(self, trials: Sequence[FrozenTrial]) -> bool:
        """Values that are no ratios are scaled by their spread, which is taken anew as the study doubles."""
        is_outgrown = not self.scale.is_ratio and len(trials) > 2 * self._scaled_at
        return not is_outgrown and all(self.scale.suits(t) for t in trials if t.number not in self._heard)

    def hear(self, trials: Sequence[FrozenTrial], proposals: Mapping[int, Config]) -> None:
        """`proposals`, by trial number, fill in the parameters that a trial has not asked for."""
        ledger = self.search.ledger
        for trial in (trial for trial in trials if trial.number not in self._heard):
            given = {n: grid.value(trial.params[n]) for n, grid in self.grids.items() if n in trial.params}
            known = {name: value for name, value in given.items() if value is not None}
            whole = {**proposals.get(trial.number, {}), **known}
            if not trial.state.is_finished():
                if len(whole) == len(self.grids) and ledger.is_open(Point(whole), Point()):
                    ledger.propose(Point(whole), Point())
                continue
            self._heard.add(trial.number)
            if len(known) < len(given):
                continue
            if len(known) < len(self.grids) and trial.state == TrialState.COMPLETE:
                self._partial.append((known, trial))
            if len(whole) == len(self.grids):
                self.search.tell(self.scale.trial(Point(whole), trial))

    def propose(self) -> Config | None:
        """A config that differs from every earlier trial in a parameter which that trial asked for."""
        for twins in itertools.count():
            if not (pairs := self.search.ask(builds=1, limit=1)):
                break
            config = pairs[0].config
            twin = next((trial for known, trial in self._partial if known.items() <= config.items()), None)
            if twin is None or (twins >= MOST_TWINS and self.configs.listing.count > 10 * MOST_TWINS):
                return config
            self.search.tell(self.scale.trial(config, twin))
        return None

    def is_spent(self) -> bool:
        listing, spent = self.configs.listing, self.search.ledger.spent[Point()]
        if not listing.complete or len(spent) < listing.count:
            return False
        return all(self.configs.config(row) in spent for row in listing.rows)


def read_prior(source: PriorSource) -> Sequence[Trial]:
    if isinstance(source, str | os.PathLike):
        return read_table(Path(source)).trials
    if not isinstance(source, Study):
        return source
    trials = [trial for trial in source.get_trials(deepcopy=False) if trial.state.is_finished()]
    scale = Scale(source, trials)
    return [
        scale.trial(Point({n: "None" if v is None else v for n, v in trial.params.items()}), trial)
        for trial in trials
    ]


def _value(trial: FrozenTrial) -> float | None:
    value = trial.value if trial.state == TrialState.COMPLETE else None
    return value if value is not None and math.isfinite(value) else None
