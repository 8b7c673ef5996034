"""The options of a study, from flags, a study file or Python."""

import math
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from dse.space import limits
from dse.space.errors import InputError, suggestion
from dse.space.loading import bundled_folder
from dse.space.records import Minimize, Objective, Value

STUDY_FILE_VERSION = 1
_LISTS = ("problem", "workload", "where", "set", "tokens", "prior", "profile")
_PATHS = ("workload", "prior", "store", "out", "programs")
_CHOICES = {"minimize": ("total", "relative"), "objective": ("time", "energy"), "cache": ("cold", "warm")}
_PLURALS = {"problems": "problem", "workloads": "workload", "priors": "prior", "profiles": "profile"}


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """One for each flag of `dse tune`."""

    problem: list[str | dict[str, Value]] = []
    workload: list[str] = []
    where: list[str] = []
    set: list[str] = []
    tokens: list[int] = []
    top: int | None = None
    trials: int | None = None
    seconds: float | None = None
    search: bool = True
    kernels: int | None = None
    within: float | None = None
    minimize: Minimize | None = None
    objective: Objective = "time"
    profile: list[str] = []
    sampler: str = "model"
    seed: int = 0
    prior: list[str] = []
    threads: int = 1
    cache: Literal["cold", "warm"] | None = None
    arch: str | None = None
    timeout: float = 10.0
    build_timeout: float = 60.0
    jobs: int | None = None
    devices: str | None = None  # "all", or numbers with commas between
    scheduler: str | None = None
    programs: str | None = None
    build_command: str | None = None
    store: str | None = None
    out: str | None = None


def gather_options(target: Any, given: Mapping[str, Any]) -> tuple[Any, Options]:
    """The target, or a list of several, and the options. What is given here overrides a study file."""
    values = _tidied({name: value for name, value in given.items() if value is not None})
    if isinstance(target, list | tuple):
        if not target:
            raise InputError("name a target: a bundled space, a space file, a study file or a recorded table")
        if len(target) > 1 and (study := next(filter(_is_study_file, target), None)):
            raise InputError(f'{study} is a study file; list the spaces in it, as target = ["...", "..."]')
        target = target[0] if len(target) == 1 else target
    if _is_study_file(target):
        target, filed = _read_study_file(Path(target))
        for rivals in ({"problem", "workload"}, {"devices", "scheduler"}):
            if values.keys() & rivals:
                filed = {name: value for name, value in filed.items() if name not in rivals}
        values = filed | values
    return target, _checked(values)


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    try:
        return tomllib.loads(limits.read_limited(path, limits.STUDY_FILE_BYTES, kind).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a {kind}") from None


def _is_study_file(target: Any) -> bool:
    return isinstance(target, str | Path) and str(target).lower().endswith(".toml")


def _read_study_file(path: Path) -> tuple[str | list[str], dict[str, Any]]:
    """Its paths are relative to it. A bundled one is found by its name, from any folder."""
    if (
        not path.exists()
        and path.parent.name in ("", "studies")
        and (bundled_folder("studies") / path.name).exists()
    ):
        path = bundled_folder("studies") / path.name
    table = {name.lower(): value for name, value in read_toml(path, "study file").items()}
    try:
        if (version := table.pop("version", 1)) not in (STUDY_FILE_VERSION, str(STUDY_FILE_VERSION)):
            raise InputError(f"it is of version {version}, and this dse reads version {STUDY_FILE_VERSION}")
        target = next(
            (table.pop(key) for key in ("target", "targets", "space", "spaces") if key in table), None
        )
        targets: list[Any] = target if isinstance(target, list) else [target]
        if not (targets and all(name and isinstance(name, str) for name in targets)):
            raise InputError(
                'it needs a line such as target = "gemm/cpu" or target = "my_space.py", or a list of those'
            )
        values = _tidied(table)
        _checked(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None

    def beside(name: str) -> str:
        return str(path.parent / Path(name).expanduser())

    for name in values.keys() & _PATHS:
        values[name] = list(map(beside, values[name])) if name in _LISTS else beside(values[name])
    values["profile"] = [
        beside(name) if name.endswith(".toml") else name for name in values.get("profile", [])
    ]
    targets = [beside(name) if Path(name).suffix else name for name in targets]
    return targets[0] if len(targets) == 1 else targets, values


def _tidied(given: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for written, value in given.items():
        name = written.lower().replace("-", "_")
        name = _PLURALS.get(name, name)
        if name not in Options.__struct_fields__:
            raise InputError(f'unknown option "{written}"; {suggestion(name, Options.__struct_fields__)}')
        if name in values:
            raise InputError(f'the option "{name}" is given twice')
        if name == "tokens" and isinstance(value, str):
            value = [part.strip() for part in value.split(",")]
        if name == "set" and isinstance(value, Mapping):
            value = [f"{field}={setting}" for field, setting in value.items()]
        if name in _LISTS:
            value = [_plain(item) for item in (value if isinstance(value, list | tuple) else [value])]
        if name in ("sampler", *_CHOICES) and isinstance(value, str):
            value = value.strip().lower()
        values[name] = _READERS.get(name, _plain)(value)
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return str(value) if isinstance(value, Path) else value.item() if hasattr(value, "item") else value


def _share(value: Any) -> float:
    text = str(value).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share < (math.inf if text.endswith("%") else 1):
        raise InputError(f'within is "{text}"; write a loss such as 2% or 0.02')
    return share


def _devices(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple | range) else str(value)
    words = re.split(r"[\s,;]+", text.lower().strip(", "))
    if words == ["all"]:
        return "all"
    if not all(re.fullmatch(r"[0-9]{1,3}", word) for word in words):
        raise InputError(f'devices is "{text}"; write all, or the numbers of GPUs, such as 0,1,2')
    return ",".join(dict.fromkeys(str(int(word)) for word in words))


def _address(value: Any) -> str:
    """Given no host, Dask would look for one outside, or start a cluster of its own."""
    text = str(value).strip()
    if not re.fullmatch(r"((?!inproc)[a-z]+://)?([\w.-]+|\[[0-9a-fA-F:.]+\]):[0-9]{1,5}/?", text):
        raise InputError(f'scheduler is "{text}"; write its host and port, such as tcp://127.0.0.1:8786')
    return text.removesuffix("/")


_READERS: dict[str, Callable[[Any], Any]] = {"within": _share, "devices": _devices, "scheduler": _address}


def _checked(values: dict[str, Any]) -> Options:
    for name, choices in _CHOICES.items():
        if values.get(name, choices[0]) not in choices:
            raise InputError(f'{name} cannot be "{values[name]}"; choose from {", ".join(choices)}')
    try:
        options = msgspec.convert(values, Options, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).replace("`", "").replace(" | null", "").partition(" - at $.")
        raise InputError(f"the option {place} is wrong: {cause}") from None
    for name in ("trials", "seconds", "kernels", "threads", "timeout", "build_timeout", "jobs", "top"):
        if (value := getattr(options, name)) is not None and not 0 < value < math.inf:
            raise InputError(f"{name.replace('_', '-')} must be above zero, not {value}")
    if options.devices and options.scheduler:
        raise InputError("give --devices or --scheduler, not both: on a cluster, the workers name their GPUs")
    if options.seed < 0:
        raise InputError(f"seed must be zero or more, not {options.seed}")
    return options
