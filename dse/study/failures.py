"""Failures, summed up by cause."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from dse.space.records import OK, Trial


@dataclass(frozen=True)
class Cause:
    """`number` is the first such trial's place in `dse trials`, from 1."""

    example: Trial
    number: int
    count: int


def failure_causes(trials: Iterable[Trial]) -> list[Cause]:
    """The commonest first. Messages that differ only in their numbers have one cause."""
    causes: dict[tuple[str, str], Cause] = {}
    for number, trial in enumerate(trials, start=1):
        if trial.status != OK:
            gist = re.sub(r"-?\d[\d.,e+-]*|\bnan\b|-?\binf\b", "", trial.message.partition(", first at")[0])
            first = causes.get(key := (trial.status, gist), Cause(trial, number, 0))
            causes[key] = Cause(first.example, first.number, first.count + 1)
    return sorted(causes.values(), key=lambda cause: -cause.count)
