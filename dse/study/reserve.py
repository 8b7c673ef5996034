"""How much of a time budget the search leaves to the finals."""

from dse.space.records import Config, Problem, Trial
from dse.study.lab import Lab
from dse.study.vetting import vet

METERING_S = 7.0  # for the energies of one problem's hopefuls, winner and baseline
MOST = 0.7  # of the budget
REHEARSE_AT = 0.2  # the share of the budget that is spent when it tries what a finalist will cost
FEW_KERNELS = 3  # the checks of so few fit in the races' share


class Reserve:
    """Races shrink to fit their `share`. A finalist's checks and profiling build cannot, and are extra."""

    def __init__(self, lab: Lab, seconds: float, share: float) -> None:
        self._lab, self._seconds = lab, seconds
        self._is_metered = lab.backend.settings.energy and lab.backend.energy == "metered"
        self._share = share * (2 if self._is_metered else 1)
        self._most_kernels = min(lab.task.kernels or len(lab.task.weights), len(lab.task.weights))
        self._is_rehearsed = not (share and lab.space.kernel.runnable and self._most_kernels > FEW_KERNELS)
        self._leaders: dict[Problem, Config] = {}  # of this run

    def seconds(self) -> float:
        lab, metering_s = self._lab, METERING_S * self._is_metered
        races_s = 6 + sum(min(4.5, 0.3 + 0.5 * time_ms) + metering_s for time_ms in lab.best_ms.values())
        leaders = {lab.space.kernel_for(config, problem) for problem, config in self._leaders.items()}
        unknown = len(lab.task.weights) - len(self._leaders)
        kernels = min(self._most_kernels, len(leaders) + unknown + FEW_KERNELS)  # fallbacks, and upsets
        checks_s = kernels * (lab.vetting_s + lab.profiling_s)
        return min(MOST * self._seconds, min(self._share * self._seconds, races_s) + checks_s)

    def hear(self, trial: Trial) -> None:
        """Of a trial that has just passed."""
        if trial.steady_ms == self._lab.best_ms.get(trial.problem):
            self._leaders[trial.problem] = trial.config
        self._rehearse(trial)

    def _rehearse(self, trial: Trial) -> None:
        """Once. Only the cost counts: the finals do their own judging."""
        lab = self._lab
        if self._is_rehearsed or lab.elapsed_s < REHEARSE_AT * self._seconds:
            return
        kernel, problem = lab.space.kernel_for(trial.config, trial.problem), trial.problem
        started_s, self._is_rehearsed = lab.elapsed_s, True
        when = lab.space.conditions(kernel, lab.backend.device.scope)
        vet(lab.backend, lab.runner, lab.entrant(kernel), problem, when)
        vetted_s = lab.elapsed_s
        lab.backend.profiling_build(kernel)
        lab.vetting_s = (vetted_s - started_s) / lab.stations.width
        lab.profiling_s = (lab.elapsed_s - vetted_s) / lab.task.build_jobs
