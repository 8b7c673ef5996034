"""The translation unit of a C kernel. What is timed and what a library ships are the same text."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dse.space.arguments import Argument
from dse.space.errors import InputError
from dse.space.records import Kernel, Value, identifier
from dse.space.space import Space

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">]|(\w))', re.MULTILINE)
_HEADERS = (".h", ".inc", ".inl", ".def")


def c_type(dtype: np.dtype[Any]) -> str | None:
    """None for a dtype that standard C lacks."""
    if dtype.kind in "iu":
        return f"{dtype.name}_t"
    return {"float32": "float", "float64": "double", "bool": "_Bool"}.get(dtype.name)


def macros(space: Space, kernel: Kernel) -> dict[str, str]:
    choices = {**space.traits, **space.params}
    values = {**kernel.traits, **kernel.config}
    flags: dict[str, Value] = {}
    for name, value in values.items():
        for word in (choice for choice in choices[name] if isinstance(choice, str)):
            flag = f"{name}_{identifier(word)}"
            flags[flag] = bool(flags.get(flag)) or value == word
    return {name: str(int(v) if isinstance(v, bool) else v) for name, v in (flags | values).items()}


def translation_unit(
    defines: Mapping[str, str], include: str, entry: str, signature: Sequence[Argument], function: str
) -> str:
    """Defines `void function(void **)`, which takes the address of each array and scalar."""
    passed = []
    for index, argument in enumerate(signature):
        if argument.role != "scalar":
            passed.append(f"dse_arguments[{index}]")
        elif kind := c_type(argument.dtype):
            builtin = f"__{kind[:-2].upper()}_TYPE__" if kind.endswith("_t") else kind  # needs no header
            passed.append(f"*({builtin} *)dse_arguments[{index}]")
        else:
            raise InputError(f'C has no scalar type for the argument "{argument.name}" ({argument.dtype})')
    if '"' in include or "\n" in include:
        raise InputError(f"C cannot include a file named {include!r}; rename it")
    lines = [f"#define {name} {value}" for name, value in defines.items()]
    lines += [f'#include "{include}"', "", f"void {function}(void **dse_arguments) {{"]
    lines += [f"    {entry}(", ",\n".join(f"        {item}" for item in passed) + ");", "}", ""]
    return "\n".join(lines)


def included_files(roots: Sequence[Path], folders: Sequence[Path]) -> list[Path]:
    """The roots and every file of the user's that they may include, under any setting of the macros."""
    found: dict[Path, None] = {}
    waiting = list(roots)
    while waiting:
        path = Path(os.path.normpath(waiting.pop(0)))
        if path in found:
            continue
        found[path] = None
        try:
            text = path.read_bytes()
        except OSError as error:
            raise InputError(f"cannot read the kernel source {path}: {error.strerror}") from None
        places = [path.parent, *folders]
        for name, computed in _INCLUDE.findall(text):
            if computed:  # `#include VARIANT` could be any file that the source names, or any header nearby
                names = [os.fsdecode(quoted) for quoted in re.findall(rb'"([^"\n]{1,200})"', text)]
                waiting += [p for place in places for p in sorted(place.glob("*")) if p.suffix in _HEADERS]
            else:
                names = [os.fsdecode(name)]
            waiting += [place / one for one in names for place in places if os.path.isfile(place / one)]
    return list(found)
