"""Where a running study stands, kept up to date from its events."""

import math
import time
from collections import Counter

from dse.report.words import ProblemNames
from dse.space.records import OK, Problem, Trial
from dse.study.events import Activity, BaselineTimed, Event, Started, Tried
from dse.study.failures import cause_key


class Standing:
    """`history` has the trial count and the geometric mean of the best times, whenever that fell."""

    def __init__(self, study: Started) -> None:
        self.study = study
        self.names = ProblemNames(study.space.fields, list(study.weights))
        self.activity = Activity("starting")
        self.best: dict[Problem, Trial] = {}
        self.baseline_ms: dict[Problem, float] = {}
        self.counts: Counter[Problem] = Counter()
        self.causes: Counter[tuple[str, str]] = Counter()
        self.examples: dict[tuple[str, str], Trial] = {}
        self.history: list[tuple[int, float]] = []
        self.trials = 0
        self.latest: Trial | None = None
        self.busy_s = 0.0  # of the device
        self._began = time.monotonic()
        self._weight = sum(study.weights.values()) or 1.0
        self._log_sum = 0.0
        for trial in study.earlier:
            self._count(trial)

    def hear(self, event: Event) -> None:
        if isinstance(event, Tried):
            self._count(event.trial, event.again)
            self.latest = event.trial
            self.busy_s += 0 if event.again else event.trial.run_ms / 1e3
        elif isinstance(event, BaselineTimed) and event.time_ms > 0:
            self.baseline_ms[event.problem] = min(
                event.time_ms, self.baseline_ms.get(event.problem, math.inf)
            )
        elif isinstance(event, Activity):
            self.activity = event

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._began

    @property
    def share_done(self) -> float | None:
        """Of this run's budget; None without one."""
        study, earlier = self.study, len(self.study.earlier)
        shares = [self.elapsed_s / study.seconds] if study.seconds else []
        shares += [(self.trials - earlier) / max(1, study.trials - earlier)] if study.trials else []
        return min(1.0, max(shares)) if shares else None

    @property
    def left_s(self) -> float | None:
        share = self.share_done
        return self.elapsed_s * (1 - share) / share if share else None

    def speedups(self) -> list[tuple[int, float]]:
        """The history against the baseline; if some problem has none, against the first full result."""
        if not self.history:
            return []
        against = self.history[0][1]
        if self.has_baseline:
            logs = (weight * math.log(self.baseline_ms[p]) for p, weight in self.study.weights.items())
            against = math.exp(sum(logs) / self._weight)
        return [(trials, against / mean_ms) for trials, mean_ms in self.history]

    @property
    def has_baseline(self) -> bool:
        return len(self.baseline_ms) == len(self.study.weights)

    def _count(self, trial: Trial, again: bool = False) -> None:
        self.trials += not again
        self.counts[trial.problem] += not again
        if trial.status != OK:
            self.causes[key := cause_key(trial)] += 1
            self.examples.setdefault(key, trial)
        weight, best = self.study.weights.get(trial.problem), self.best.get(trial.problem)
        before_ms = best.time_ms if best else None
        if weight is None or not trial.time_ms or (before_ms and before_ms <= trial.time_ms):
            return
        self.best[trial.problem] = trial
        self._log_sum += weight * math.log(trial.time_ms / (before_ms or 1.0))
        if len(self.best) == len(self.study.weights):
            self.history.append((self.trials, math.exp(self._log_sum / self._weight)))
