"""Turns what a user names as a target into a space."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from dse.backends.base import Settings, open_backend
from dse.backends.mixed import mix
from dse.backends.recorded import table_space
from dse.backends.recorded_json import is_json, parse_json
from dse.space import limits
from dse.space.errors import DseError, InputError, suggestion
from dse.space.loading import bundled_spaces, load_space_file
from dse.space.mix import Mix
from dse.space.space import Space
from dse.space.tables import read_text
from dse.store.journal import is_store

# Triton's spaces serve the most GPUs and traits. Composable Kernel's need the user's own build, so are named.
ON_GPU = ("triton", "cuda")
PREFERRED = (*ON_GPU, "cpu")
_SPACE_KEYS = re.compile('"(ConfigurationSpace|tile_config|tile_m)"', re.IGNORECASE)


Target: TypeAlias = str | Path | Space


def load_space(targets: Target | Sequence[Target]) -> Space:
    """As `load_spaces`, for what works on one space at a time."""
    if isinstance(space := load_spaces(targets), Mix):
        raise InputError(f"{space.name} are several spaces, and this takes one; name it alone")
    return space


def load_spaces(targets: Target | Sequence[Target]) -> Space:
    """Of several, their mix."""
    return mix(list(map(_load, listed(targets))))


def load_contenders(targets: Target | Sequence[Target]) -> Space:
    """As `load_spaces`, but a family's name alone stands for all its spaces that work on the GPU here."""
    first, *others = listed(targets)
    alone = not others and not isinstance(first, Space) and not Path(first).is_file()
    if not (alone and (family := _family(str(first)))):
        return load_spaces(targets)
    working = [space for space in map(load_space_file, _family(str(first), ON_GPU)) if not obstacle(space)]
    return mix(working) if working else load_space_file(family[-1])


def listed(targets: Target | Sequence[Target] | None) -> list[Target]:
    return [targets] if isinstance(targets, str | Path | Space) else list(targets or ())


def _load(target: Target) -> Space:
    """A bundled space or family, a space file, a T1 or Composable Kernel file, or a recorded table."""
    if isinstance(target, Space):
        target.path = target.path or _file_of(target)
        return target
    name, path, bundled = str(target), Path(target), bundled_spaces()
    if name in bundled:
        return load_space_file(bundled[name])
    if not path.is_file() and (family := _family(name)):
        return _best(family)
    if not path.is_file():
        if path.suffix or path.exists():
            raise InputError(
                f"{path} is {'a folder' if path.is_dir() else 'not there'}; name a space file or table"
            )
        families = filter(_family, dict.fromkeys(key.partition("/")[0] for key in bundled))
        raise InputError(
            f'there is no bundled space or file "{name}"; {suggestion(name, [*families, *bundled])}'
        )
    if is_store(path):
        raise InputError(
            f"{path} is a store; pass it as --store or --prior, or replay the output of `dse trials`"
        )
    return load_space_file(path) if path.suffix.lower() == ".py" else _data_space(path)


def _data_space(path: Path) -> Space:
    """JSON is told apart by its keys, whatever the file is called. Only results can be large."""
    text = read_text(path, "space or table")
    if len(text) <= limits.STUDY_FILE_BYTES and is_json(text) and _SPACE_KEYS.search(text):
        document = parse_json(path, text)
        if "ConfigurationSpace" in document:
            from dse.community.t1 import t1_space

            return t1_space(path, document)
        if {"tile_config", "tile_m"}.intersection(map(str.lower, document)):
            from dse.ck.config_files import config_space

            return config_space(path)
    return table_space(path)


def obstacle(space: Space) -> str | None:
    """Why a space cannot be tuned on this machine, if it cannot."""
    try:
        (backend := open_backend(space, Settings())).require_hardware()
    except DseError as error:
        return str(error)
    facts = backend.device.scope
    broken = (rule.text for rule in space.constraints if rule.names <= facts.keys() and not rule.value(facts))
    return next((f'{space.name} needs "{text}"' for text in broken), None)


def _family(name: str, backends: Sequence[str] = PREFERRED) -> list[Path]:
    """The spaces that a family's name may stand for, the most preferred first. Backends begin their names."""
    bundled = bundled_spaces().items()
    return [path for backend in backends for key, path in bundled if key.startswith(f"{name}/{backend}")]


def _best(family: list[Path]) -> Space:
    """The first that works here. If none does, the last one's message is the likeliest to help."""
    for path in family:
        if obstacle(space := load_space_file(path)) is None:
            break
    return space


def _file_of(space: Space) -> Path | None:
    """The imported file that defines a space. A script is no such file, since loading it would run it."""
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {})
        if name != "__main__" and names.get("space") is space and names.get("__file__"):
            path = Path(names["__file__"]).resolve()
            if path.parent == space.folder:
                return path
    return None
