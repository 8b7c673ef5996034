"""Trials from elsewhere: a store or a recorded table."""

from dataclasses import dataclass
from pathlib import Path

from dse.backends.base import Device
from dse.backends.recorded_table import read_table
from dse.space.records import Trial
from dse.space.space import Space
from dse.store.contents import read_store
from dse.store.journal import is_store


@dataclass(frozen=True)
class History:
    """The trials of one space on one device."""

    space: str
    device: Device
    trials: list[Trial]


def read_history(path: Path, space: Space | None = None) -> list[History]:
    """Of a store, the latest setup of each space on each device. `space` admits bare field names."""
    if is_store(path):
        contents = read_store(path)
        listed = sorted(
            contents.listed(stale=True), key=lambda pair: pair[0].key in contents.current.values()
        )
        latest = {
            (s.space, s.parts["the device"]): History(s.space, s.device, trials)
            for s, trials in listed
            if trials
        }
        return list(latest.values())
    table = read_table(path, [field.name for field in space.fields] if space else [])
    grouped: dict[tuple[str, str], list[Trial]] = {}
    for origin, trial in zip(table.origins, table.trials, strict=True):
        grouped.setdefault(origin, []).append(trial)
    stem = path.name.partition(".")[0]
    return [
        History(
            name or (space.name if space else stem),
            Device("recorded", device or stem.rpartition("__")[2]),
            trials,
        )
        for (name, device), trials in grouped.items()
    ]
