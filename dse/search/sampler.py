"""The model search as a sampler for anyone's own Optuna study."""

import contextlib
import secrets
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna import Study, TrialPruned
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from dse.search.grids import Grid, grid_of
from dse.search.objective import PriorSource, StudySearch, read_prior
from dse.space.errors import InputError
from dse.space.expression import Expression
from dse.space.records import Config


class Sampler(BaseSampler):
    """Never repeats a config, and stops `study.optimize` once none is left.

    The parameters are learnt from the `trial.suggest_*` calls. Given as `params` (lists of values, or
    distributions), they are known from the first trial on, and so the constraints and priors apply to it too.
    A prior is another Optuna study or the path of a recorded table.
    """

    def __init__(
        self,
        params: Mapping[str, Sequence[Any] | BaseDistribution] | None = None,
        *,
        constraints: Sequence[str] = (),
        priors: Sequence[PriorSource] = (),
        seed: int | None = None,
    ) -> None:
        self._declared = {
            name: grid_of(given if isinstance(given, BaseDistribution) else CategoricalDistribution(given))
            for name, given in (params or {}).items()
        }
        texts = [constraints] if isinstance(constraints, str) else constraints
        self._constraints = [Expression(text, "constraint") for text in texts]
        for constraint in self._constraints if params else ():
            constraint.require_names(self._declared)
        self._priors = [read_prior(prior) for prior in priors]
        self._seed = secrets.randbits(32) if seed is None else seed
        self._forget()

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_declared", "_constraints", "_priors", "_seed")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """Empty: a whole config is drawn at a trial's first suggestion and handed out one value at a time."""
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        with self._lock:
            if self._study_name != study.study_name:
                self._begin(study)
            if trial.number not in self._proposals:
                self._proposals[trial.number] = self._propose(study)
            proposal = self._proposals[trial.number]
            if param_name in proposal and param_name in self._grids:
                choice = self._grids[param_name].choice(proposal[param_name])
                if _offers(param_distribution, choice):
                    return choice
            return self._at_random(trial, param_name, grid_of(param_distribution))

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with self._lock:
            if state == TrialState.COMPLETE and self._study_name == study.study_name:
                self._note(trial)
            search = self._search
            if search and search.grids.keys() == self._grids.keys() and search.is_spent():
                _stop(study)

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._study_name: str | None = None
        self._search: StudySearch | None = None

    def _begin(self, study: Study) -> None:
        if len(study.directions) > 1:
            raise InputError("dse.Sampler serves one objective; combine them, or use another sampler")
        self._study_name, self._search = study.study_name, None
        self._grids = dict(self._declared)
        self._seen: set[tuple[str, BaseDistribution]] = set()
        self._proposals: dict[int, Config] = {}
        self._rng = np.random.default_rng(self._seed % 2**64)

    def _note(self, trial: FrozenTrial) -> None:
        """A parameter whose range changes between trials gets the union of its values."""
        for name, distribution in trial.distributions.items():
            if name not in self._declared and (name, distribution) not in self._seen:
                self._seen.add((name, distribution))
                self._grids[name] = grid_of(distribution).joined(self._grids.get(name))

    def _propose(self, study: Study) -> Config:
        trials = study.get_trials(deepcopy=False)
        for trial in trials:
            self._note(trial)
        if not self._grids:
            return Config()
        search = self._search
        if search is None or search.grids != self._grids or not search.suits(trials):
            seed = self._seed + len(trials)
            self._search = search = StudySearch(study, self._grids, self._constraints, self._priors, seed)
        search.hear(trials, self._proposals)
        config = search.propose()
        if config is None:
            _stop(study)
            raise TrialPruned("every valid config has been tried")
        return config

    def _at_random(self, trial: FrozenTrial, name: str, grid: Grid) -> Any:
        """For a parameter or range that is new: any value that the constraints allow beside the others."""
        due = [c for c in self._constraints if name in c.names and c.names <= {name, *trial.params}]
        for place in self._rng.permutation(len(grid.values)):
            scope = {**trial.params, name: grid.values[place]}
            if all(constraint.value(scope) for constraint in due):
                return grid.choices[place]
        # Optuna records no range for a suggestion that raises, and the next trial would end here again.
        self._grids.setdefault(name, grid)
        raise TrialPruned(f"the constraints leave no value for {name}; give dse.Sampler its params")


def _offers(distribution: BaseDistribution, choice: Any) -> bool:
    try:
        return distribution._contains(distribution.to_internal_repr(choice))
    except ValueError:
        return False


def _stop(study: Study) -> None:
    with contextlib.suppress(RuntimeError):  # outside `optimize` there is no loop to stop
        study.stop()
