"""Turns what a user names as a target into a space."""

import sys
from pathlib import Path

from dse.backends.base import Settings, open_backend
from dse.backends.recorded import table_space
from dse.space.errors import DseError, InputError, suggestion
from dse.space.loading import bundled_spaces, load_space_file
from dse.space.space import Space
from dse.store.journal import is_store


def load_space(target: str | Path | Space) -> Space:
    """A bundled space or family, a space file, or a recorded table."""
    if isinstance(target, Space):
        target.path = target.path or _file_of(target)
        return target
    name, path, bundled = str(target), Path(target), bundled_spaces()
    if name in bundled:
        return load_space_file(bundled[name])
    if not path.is_file() and (
        family := [file for key, file in bundled.items() if key.startswith(f"{name}/")]
    ):
        return max(map(load_space_file, family), key=_merit)
    if not path.is_file():
        if path.suffix or path.exists():
            raise InputError(
                f"{path} is {'a folder' if path.is_dir() else 'not there'}; name a space file or table"
            )
        families = dict.fromkeys(key.partition("/")[0] for key in bundled)
        raise InputError(
            f'there is no bundled space or file "{name}"; {suggestion(name, [*families, *bundled])}'
        )
    if is_store(path):
        raise InputError(
            f"{path} is a store; pass it as --store or --prior, or replay the output of `dse trials`"
        )
    return load_space_file(path) if path.suffix.lower() == ".py" else table_space(path)


def obstacle(space: Space) -> str | None:
    """Why a space cannot be tuned on this machine, if it cannot."""
    try:
        open_backend(space, Settings()).require_hardware()
    except DseError as error:
        return str(error)
    return None


def _merit(space: Space) -> tuple[bool, bool]:
    """One that works, on a GPU if possible. If none does, the CPU's message is the likeliest to help."""
    on_gpu = open_backend(space, Settings()).builds_overlap_timing
    return (False, not on_gpu) if obstacle(space) else (True, on_gpu)


def _file_of(space: Space) -> Path | None:
    """The imported file that defines a space. A script is no such file, since loading it would run it."""
    for name, module in list(sys.modules.items()):
        names = getattr(module, "__dict__", {})
        if name != "__main__" and names.get("space") is space and names.get("__file__"):
            path = Path(names["__file__"]).resolve()
            if path.parent == space.folder:
                return path
    return None
