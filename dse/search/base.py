"""What a study asks of a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from dse.space.configs import Configs
from dse.space.records import Build, Config, Kernel, Minimize, Point, Problem, Trial
from dse.space.space import Space


class Pair(NamedTuple):
    config: Config
    problem: Problem


@dataclass(frozen=True)
class Task:
    """What is searched, and for what."""

    space: Space
    configs: Mapping[Point, Configs]  # by traits
    weights: Mapping[Problem, float]
    minimize: Minimize = "relative"
    kernels: int | None = None  # the most that the receipt may hold, the fallback included
    within: float | None = None  # the receipt will hold the fewest kernels that lose at most this share
    trials: int | None = None  # the budget, earlier runs included
    build_jobs: int = 1  # how many builds run at once
    seed: int = 0
    priors: Sequence[Sequence[Trial]] = ()  # the trials of each other device or workload, as they were read

    @property
    def is_limited(self) -> bool:
        """Whether problems must share kernels."""
        return len(self.weights) > 1 and (self.kernels is not None or self.within is not None)


class Search(Protocol):
    def ask(self, builds: int, limit: int, progress: float = 0.0) -> list[Pair]:
        """Up to `limit` pairs, never proposed or told before, that need at most `builds` new kernels.

        A pair is pending until it is told or withdrawn. `progress` is the share of a time budget that is
        spent. An empty answer with `builds` above zero and nothing pending means that no pair is left.
        """

    def built(self, kernel: Kernel, build: Build) -> bool:
        """Hears the compiler's report. False withdraws the kernel's pending pairs as not worth running."""

    def tell(self, trial: Trial) -> None:
        """Hears a trial, also one that it never proposed: from an earlier run, or of a config now gone."""

    def finished(self) -> str | None:
        """Why further gain is unlikely, once it is. Asked only when there is no budget."""
