"""What a study tells whoever is watching."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from dse.backends.base import Device
from dse.space.records import Problem, Trial
from dse.space.space import Space


@dataclass(frozen=True)
class Started:
    space: Space
    device: Device
    weights: Mapping[Problem, float]
    earlier: Sequence[Trial]
    trials: int | None
    seconds: float | None
    store: Path


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Tried:
    """A new trial; or `again`, an old one whose kernel has failed a later check."""

    trial: Trial
    again: bool = False


@dataclass(frozen=True)
class BaselineTimed:
    problem: Problem
    time_ms: float


@dataclass(frozen=True)
class Activity:
    """Sent between measurements, so a watcher may draw now without disturbing one."""

    stage: str
    compiling: int = 0
    done: int = 0
    total: int = 0


Event: TypeAlias = Started | Note | Tried | BaselineTimed | Activity
Listener: TypeAlias = Callable[[Event], None]
