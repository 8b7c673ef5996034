"""`dse new`: a space to start from."""

import re
import shlex
from importlib.resources import files
from pathlib import Path

from dse.space.errors import InputError, MachineError

FILES = {
    "kernel.c": "the kernel: a FIR filter, to replace with your own",
    "space.py": "its parameters, arguments, reference and baseline",
    "study.toml": "the problems and the budget",
}


def new(name: Path, /) -> None:
    """Make a folder with a working space, C kernel and study file.

    Parameters
    ----------
    name
        The folder, which must be new or empty. Its last part names the space and its library.
    """
    space = name.resolve().name.replace("-", "_")
    if name.is_symlink() or (name.exists() and (not name.is_dir() or any(name.iterdir()))):
        raise InputError(f"{name} already exists, and nothing is overwritten; choose another name")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", space):
        raise InputError(f"{str(name)!r} cannot name a library; use letters, digits, _ and -, a letter first")
    try:
        name.mkdir(parents=True, exist_ok=True)
        for file in FILES:
            template = (files("dse.cli") / "templates" / f"{file}.in").read_text("utf-8")
            with (name / file).open("x", encoding="utf-8") as stream:
                stream.write(template.replace("@NAME@", space))
    except OSError as error:
        raise MachineError(f"cannot write {error.filename}: {error.strerror}") from None
    for file, purpose in FILES.items():
        print(f"{name / file!s:{len(str(name)) + 13}}{purpose}")
    print(f"\nNext:\n  cd {shlex.quote(str(name))}\n  dse tune study.toml\n  dse report {space}.receipt.json")
