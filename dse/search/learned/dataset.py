"""Sorts trials from stores and tables into the datasets that each give one model folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from dse.backends.base import Device
from dse.space.errors import InputError
from dse.space.records import Config, Problem, Trial, Value, digest, identifier
from dse.space.space import Space

DTYPE = "dtype"  # the layout has a folder for each value of this trait
ANY = "any"


@dataclass(frozen=True)
class Dataset:
    """The trials of one space on one device with one dtype. `name` is that of its folder."""

    name: str
    device: Device
    dtype: str
    trials: Sequence[Trial]


def dtype_of(problem: Mapping[str, Value]) -> str:
    return str(problem.get(DTYPE, ANY))


def arch_of(device: Device) -> str:
    return identifier(device.arch or device.name or ANY).lower()


def make_datasets(space: Space, sources: Iterable[tuple[Device, Sequence[Trial]]]) -> list[Dataset]:
    """Trials that the space cannot spell are left out. Of a pair that was tried twice, the later counts."""

    @cache
    def config_of(typed: Config) -> Config | None:
        try:
            return space.config(typed)
        except InputError:
            return None

    @cache
    def problem_of(typed: Problem) -> Problem | None:
        try:
            return space.problem(typed)
        except InputError:
            return None

    devices: dict[str, Device] = {}
    groups: dict[tuple[str, str], dict[tuple[Problem, Config], Trial]] = {}
    for device, trials in sources:
        key = digest([device.name, device.arch, device.facts], 6)
        for trial in trials:
            problem, config = problem_of(trial.problem), config_of(trial.config)
            if problem is not None and config is not None:
                devices[key] = device
                group = groups.setdefault((key, dtype_of(problem)), {})
                group[problem, config] = replace(trial, problem=problem, config=config)
    if not groups:
        raise InputError(
            f'none of the trials fits the space "{space.name}"; give a store or table that was made with it'
        )
    datasets = []
    for (key, dtype), group in groups.items():
        arch = arch_of(devices[key])
        is_shared = sum(arch_of(device) == arch for device in devices.values()) > 1
        name = "_".join([space.library, identifier(dtype), arch, *[key] * is_shared])
        datasets.append(Dataset(name, devices[key], dtype, list(group.values())))
    return sorted(datasets, key=lambda dataset: dataset.name)
