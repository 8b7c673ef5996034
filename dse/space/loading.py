"""Finds and runs space files. A bundled space is loaded by path, exactly as a user's is."""

import sys
from contextlib import redirect_stdout
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from itertools import count
from pathlib import Path

from dse.space.errors import InputError, blaming
from dse.space.space import Space

_loads = count()


def bundled_folder(kind: str) -> Path:
    """`spaces` or `studies`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "_bundled" / kind
    return installed if installed.is_dir() else package.parent / kind


def bundled_spaces() -> dict[str, Path]:
    files = sorted(bundled_folder("spaces").glob("*/[!_]*.py"))
    return {f"{path.parent.name}/{path.stem}": path for path in files}


def load_space_file(path: Path) -> Space:
    """Runs a space file, which may import the files beside it, and returns its `space`."""
    path = path.resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the space file {path}: {error.strerror}") from None
    package = module_from_spec(ModuleSpec(f"_dse_space_{next(_loads)}", None, is_package=True))
    package.__path__.append(str(path.parent))
    package.__file__ = str(path)
    before = set(sys.modules)
    sys.modules[package.__name__] = package
    sys.path.append(str(path.parent))
    try:
        with blaming(path), redirect_stdout(sys.stderr):  # standard output is for results
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(package))
    finally:
        sys.path.pop()
        _forget_neighbours(set(sys.modules) - before, path.parent)
    space = getattr(package, "space", None)
    if not isinstance(space, Space):
        raise InputError(f"{path} defines no space; it needs a line `space = dse.Space(...)`")
    space.path, space.bundled = path, path in bundled_spaces().values()
    return space


def _forget_neighbours(names: set[str], folder: Path) -> None:
    """Two spaces may each have a `helper.py`, and either may be edited between loads."""
    for name in names:
        if "." not in name and getattr(sys.modules[name], "__file__", None) == str(folder / f"{name}.py"):
            del sys.modules[name]
