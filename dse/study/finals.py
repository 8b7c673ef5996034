"""From a study's trials to kernels that can be trusted: choose, vet, race, and time afresh."""

import math
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import compress
from statistics import median

import numpy as np

from dse.backends.base import Backend
from dse.measure.racing import standings
from dse.measure.runner import Runner
from dse.measure.session import Heat
from dse.measure.stations import LOOK_S
from dse.receipt.parts import FrontPoint
from dse.search.choice import Choice, choose
from dse.space.errors import NegativeAnswer
from dse.space.records import OK, Kernel, Point, Problem, Trial
from dse.study.events import Activity, Note
from dse.study.fallbacks import Fallbacks
from dse.study.lab import Lab
from dse.study.showdown import TIME_SHARE, Result, default_kernel, showdown
from dse.study.vetting import Clearance, vet

FINALISTS = 8
CONTENDING = 1.3  # times the best
HEAT_S, RACE_S = 2.5, 1.5  # at most, for a problem's finalists, and for its winner and baseline
FALLBACK_ATTEMPTS = 8
SPREAD_PAIRS = 2500


def race_s(backend: Backend) -> float:
    """The most for a winner and its baseline."""
    return RACE_S / (TIME_SHARE if backend.settings.energy else 1)


class Finals:
    """One object serves every profile, so that no problem is raced twice."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._trials = lab.usable()
        self._times = {
            problem: {k: _time(t) for k, t in own.items()} for problem, own in self._trials.items()
        }
        self._fallbacks = Fallbacks(lab.task)
        self._default = cache(partial(default_kernel, lab.backend))
        self._widened: set[Kernel] = set()
        self._raced: set[Problem] = set()
        self._doubted: dict[Kernel, Problem] = {}  # wrong on an untuned size
        self._owed_s = 0.0  # to the checks and profiling builds of the latest choice
        self.clearances: dict[Kernel, Clearance] = {}
        self.results: dict[tuple[Kernel, Problem], Result] = {}

    def decide(self, weights: Mapping[Problem, float]) -> Choice:
        lab = self._lab
        for traits in dict.fromkeys(problem.only(lab.space.traits) for problem in weights):
            self._add_fallback(traits, weights)
        if lab.plan.options.search and not lab.interrupted:
            self._add_defaults(weights)
            self._spread(self._choose(weights), weights)
        # Vetting comes after the races, which change the choice. If it bars winners, their rivals race again.
        for _ in range(2 if lab.space.kernel.runnable and not lab.interrupted else 0):
            self._race_all(choice := self._choose(weights), weights)
            self._vetted_choice(weights)
            self._raced -= {problem for problem, kernel in choice.assignment.items() if kernel in lab.barred}
        while not self._confirm_all(choice := self._vetted_choice(weights)):
            pass
        return choice

    def times(self, weights: Mapping[Problem, float]) -> dict[Problem, dict[Kernel, float]]:
        out = self._lab.barred | self._doubted.keys()
        times = {p: {k: time for k, time in self._times[p].items() if k not in out} for p in weights}
        return {problem: own for problem, own in times.items() if own}

    def front(self, problem: Problem) -> list[FrontPoint] | None:
        return None

    def general(self, times: Mapping[Problem, Mapping[Kernel, float]]) -> list[Kernel]:
        """For each set of traits, the kernels that admit the most sizes."""
        return self._fallbacks.general(kernel for own in times.values() for kernel in own)

    def _choose(self, weights: Mapping[Problem, float]) -> Choice:
        task = self._lab.task
        while True:
            times = self.times(weights)
            served = {problem: weights[problem] for problem in times}
            try:
                choice = choose(times, served, task.minimize, self.general(times), task.kernels, task.within)
            except NegativeAnswer:
                most = FALLBACK_ATTEMPTS * sum(len(part.task.configs) for part in task.parts)
                if len(self._widened) >= most or not self._widen(times):
                    raise
            else:
                unchecked = sum(kernel not in self.clearances for kernel in choice.kernels)
                self._owed_s = unchecked * self._lab.vetting_s + len(choice.kernels) * self._lab.profiling_s
                return choice

    def _vetted_choice(self, weights: Mapping[Problem, float]) -> Choice:
        lab = self._lab
        while True:
            choice = self._choose(weights)
            self._vet_all([kernel for kernel in choice.kernels if kernel not in self.clearances])
            spoiled = any(kernel in lab.barred or kernel in self._doubted for kernel in choice.kernels)
            if not spoiled and not self._settle_doubts(choice, weights):
                return choice

    def _vet_all(self, kernels: list[Kernel]) -> None:
        lab = self._lab
        lab.builder.build_all(kernels)
        entrants = {kernel: lab.entrant(kernel) for kernel in kernels}
        lab.barred.update(kernel for kernel in kernels if entrants[kernel].build.status != OK)
        tuned = {
            kernel: min(
                (p for p, own in self._times.items() if kernel in own), key=lambda p: self._times[p][kernel]
            )
            for kernel in kernels
            if kernel not in lab.barred
        }

        def check(runner: Runner, kernel: Kernel, _: int) -> Clearance:
            when = lab.space.conditions(kernel, lab.backend.device.scope)
            return vet(lab.backend, runner, entrants[kernel], tuned[kernel], when)

        for kernel, clearance in lab.each("checking finalists", list(tuned), check):
            self.clearances[kernel] = clearance
            if clearance.fault and clearance.witness == tuned[kernel]:
                lab.overturn(kernel, tuned[kernel], clearance.fault)
            elif clearance.fault:
                self._doubted[kernel] = tuned[kernel]

    def _settle_doubts(self, choice: Choice, weights: Mapping[Problem, float]) -> bool:
        """A doubted kernel is wrong. But if no other serves a problem, it keeps the sizes that it passed."""
        lab, bare = self._lab, [problem for problem in weights if problem not in choice.assignment]
        spared = [kernel for kernel in self._doubted if any(kernel in self._times[p] for p in bare)]
        for kernel, problem in self._doubted.items():
            fault = self.clearances[kernel].fault
            assert fault is not None
            if kernel not in spared:
                lab.overturn(kernel, problem, fault, witness=self.clearances[kernel].witness)
            elif kernel == spared[0]:
                advice = "The receipt serves fewer sizes; add the constraint that the kernel needs."
                lab.emit(
                    Note(
                        f"Every kernel fails on sizes that the constraints allow: {fault.message}. {advice}",
                        True,
                    )
                )
        self._doubted.clear()
        return bool(spared)

    def _add_fallback(self, traits: Point, weights: Mapping[Problem, float]) -> None:
        """If the search met no kernel for all sizes, tries those that are most like the leader."""
        lab = self._lab
        times = self.times({p: w for p, w in weights.items() if traits.items() <= p.items()})
        pairs = self._fallbacks.wider(traits, times) if times else []
        untried = [(k, p) for k, p in pairs if (k.config, p) not in lab.store.trials and k not in lab.barred]
        for kernel, problem in untried[:FALLBACK_ATTEMPTS]:
            if self._try(kernel, problem):
                break

    def _add_defaults(self, weights: Mapping[Problem, float]) -> None:
        """A search that was cut short may not have come to them, and a slower kernel would ship."""
        lab = self._lab
        for problem in weights if lab.space.kernel.runnable else ():
            kernel = self._default(problem) if lab.trials_left > 0 else None
            if kernel and (kernel.config, problem) not in lab.store.trials and kernel not in lab.barred:
                self._try(kernel, problem)

    def _widen(self, times: Mapping[Problem, Mapping[Kernel, float]]) -> bool:
        """Tries a general kernel on the problems that lack it, so that fewer can serve them all."""
        lab = self._lab
        for kernel in sorted(self.general(times), key=lambda k: -sum(k in own for own in times.values())):
            lacking = [p for p, own in times.items() if kernel not in own and lab.admitted([kernel], p)]
            lacking = [p for p in lacking if (kernel.config, p) not in lab.store.trials]
            if lacking and kernel not in self._widened:
                self._widened.add(kernel)
                for problem in lacking:
                    if not self._try(kernel, problem):
                        break
                return True
        return False

    def _try(self, kernel: Kernel, problem: Problem) -> bool:
        """Past the budget this is a check that the receipt needs, and no trial. A table has none."""
        lab = self._lab
        if lab.trials_left > 0 and lab.plan.options.search:
            return self._take(kernel, lab.measure(kernel, problem))
        if lab.trials_left <= 0 and not lab.space.kernel.runnable:
            return False
        return self._take(kernel, lab.runner.trial(lab.entrant(kernel), problem))

    def _take(self, kernel: Kernel, trial: Trial) -> bool:
        if trial.time_ms:
            self._trials[trial.problem][kernel], self._times[trial.problem][kernel] = trial, _time(trial)
        return trial.status == OK

    def _spread(self, choice: Choice, weights: Mapping[Problem, float]) -> None:
        """Tries the chosen kernels on each other's problems, which is what the dispatch rule is fitted to."""
        lab = self._lab
        pairs = [
            (kernel, problem)
            for problem in choice.assignment
            for kernel in lab.admitted(choice.kernels, problem)
            if (kernel.config, problem) not in lab.store.trials
        ]
        order = np.random.default_rng(lab.task.seed).permutation(len(pairs))[:SPREAD_PAIRS]
        until_s = lab.elapsed_s + min(self._seconds_left() / 4, max(5.0, 0.1 * lab.elapsed_s))
        for done, (kernel, problem) in enumerate(pairs[index] for index in order):
            if (
                lab.trials_left <= len(lab.flying)
                or lab.interrupted
                or (lab.space.kernel.runnable and lab.elapsed_s > until_s)
            ):
                break
            lab.emit(Activity("trying finalists on other problems", 0, done, len(order)))
            lab.begin(kernel, problem)
            self._land(lab.stations.width - 1)
        self._land(0)

    def _land(self, most_flying: int) -> None:
        lab = self._lab
        while len(lab.flying) > most_flying:
            for trial in lab.land(LOOK_S):
                self._take(lab.space.kernel_for(trial.config, trial.problem), trial)

    def _race_all(self, choice: Choice, weights: Mapping[Problem, float]) -> None:
        lab, times = self._lab, self.times(weights)
        # Short races come first, and leave the time that they do not need to the long ones.
        problems = sorted((p for p in times if p not in self._raced), key=lambda p: min(times[p].values()))
        fields = {problem: self._finalists(problem, times[problem], choice) for problem in problems}
        lab.builder.build_all(kernel for field in fields.values() for kernel in field)
        entrants = {kernel: lab.entrant(kernel) for field in fields.values() for kernel in field}
        starts: Counter[Problem] = Counter()

        def run(runner: Runner, problem: Problem, turns: int) -> list[tuple[list[Kernel], Heat]] | None:
            """Each field and its heat. A spoiled heat is run again without its culprit."""
            field = [k for k in fields[problem] if entrants[k].build.status == OK and k not in lab.barred]
            # A race that has outlived a station is halved, or it might outlive them all.
            field, heats = field[: len(field) >> starts[problem]], []
            starts[problem] += 1
            seconds = min(HEAT_S, 0.6 * self._seconds_left() / turns)
            if lab.interrupted or seconds <= 0:
                return None
            while len(field) > 1:
                heat = runner.race([entrants[kernel] for kernel in field], problem, seconds, 3, final=False)
                heats.append((field, heat))
                field = [] if heat.culprit is None else [k for k in field if k != field[heat.culprit]]
            return heats

        # An empty race would end at once, and one station would collect the problems of them all.
        self._raced.update(problem for problem in problems if len(fields[problem]) < 2)
        due = [p for p in problems if p not in self._raced and self._seconds_left() > 0]
        for problem, heats in lab.each("racing finalists", due, run):
            if heats is not None:
                self._raced.add(problem)
                for field, heat in heats:
                    self._take_heat(problem, field, heat)

    def _finalists(self, problem: Problem, times: Mapping[Kernel, float], choice: Choice) -> list[Kernel]:
        """The fastest by the clock get a place too, in case their slowdown was misread.

        So does the default config, on easier terms: one unlucky trial must not let a slower kernel ship.
        """
        trials, limit = self._trials[problem], CONTENDING * times[choice.assignment[problem]]
        ranked = sorted(times, key=times.__getitem__)
        clocked = sorted(times, key=lambda kernel: trials[kernel].time_ms or 0)[:2]
        chosen = [kernel for kernel in ranked if kernel in choice.kernels][:4]
        field = [k for k in dict.fromkeys(ranked[:FINALISTS] + clocked + chosen) if times[k] <= limit]
        default = self._default(problem)
        return field + [k for k in times if k == default and k not in field and times[k] <= 2 * limit]

    def _take_heat(self, problem: Problem, field: list[Kernel], heat: Heat) -> None:
        if heat.culprit is not None:
            self._lab.overturn(field[heat.culprit], problem, heat.fault, heat.log)
            return
        times, raced = self._times[problem], dict(zip(field, standings(heat.samples), strict=True))
        # The others were timed at another moment: keep them in scale, and behind the leader.
        drift, behind = median(raced[k] / times[k] for k in field), 1.001 * min(raced.values())
        times.update({k: raced.get(k) or max(drift * time, behind) for k, time in times.items()})

    def _confirm_all(self, choice: Choice) -> bool:
        """Times each problem's kernel afresh, beside the baseline. False if one of them failed."""
        lab = self._lab
        winners = {p: lab.entrant(k) for p, k in choice.assignment.items() if (k, p) not in self.results}
        defaults = {problem: self._default(problem) for problem in winners}
        baselines = {p: lab.entrant(k) for p, k in defaults.items() if k and k not in lab.barred}
        profiled, self._owed_s = self._profile_all({winner.kernel for winner in winners.values()}), 0.0

        def run(runner: Runner, problem: Problem, turns: int) -> Result:
            seconds = 0 if lab.interrupted else min(race_s(lab.backend), self._seconds_left() / turns)
            winner, baseline = winners[problem], baselines.get(problem)
            return showdown(
                lab.backend, runner, winner, baseline, problem, seconds, winner.kernel in profiled
            )

        for problem, result in lab.each("timing winners", list(winners), run):
            if result.check.status != OK:
                lab.overturn(winners[problem].kernel, problem, result.check, result.log)
                return False
            self.results[winners[problem].kernel, problem] = result
        return True

    def _profile_all(self, kernels: set[Kernel]) -> set[Kernel]:
        """Makes their profiling builds side by side, and gives those for which there was time."""
        lab = self._lab

        def build(kernel: Kernel) -> bool:
            if in_time := lab.elapsed_s < (lab.plan.options.seconds or math.inf):
                lab.backend.profiling_build(kernel)
            return in_time

        with ThreadPoolExecutor(lab.task.build_jobs) as pool:
            return set(compress(kernels, pool.map(build, kernels)))

    def _seconds_left(self) -> float:
        seconds = self._lab.plan.options.seconds
        if seconds is None:
            return math.inf
        return seconds - self._lab.elapsed_s - self._owed_s - min(4.0, 0.08 * seconds)


def _time(trial: Trial) -> float:
    assert trial.steady_ms is not None
    return trial.steady_ms
