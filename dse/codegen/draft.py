"""What a target makes of a catalog, and the templates that it uses."""

import hashlib
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import jinja2

from dse.codegen.spelling import c_string, cmake_text, comment
from dse.space.records import digest

TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Draft:
    """A library that is not on disk yet.

    `files` are keyed by their paths in its folder. `build` compiles them there, and gives the binary size.
    `details` holds, for each kernel, what the registry says of its code.
    """

    files: dict[str, bytes]
    build: Callable[[Path], int]
    details: dict[str, dict[str, object]] = field(default_factory=dict)


def render(template: str, /, **values: object) -> bytes:
    return _environment().get_template(f"{template}.jinja").render(values).encode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        c_string=c_string, comment=comment, cmake=cmake_text, python=literal, folded=_folded
    )
    return environment


def _folded(code: object) -> str:
    """A C expression over as many lines as it needs. It must hold no string."""
    return ("\n" + 16 * " ").join(
        textwrap.wrap(str(code), 90, break_long_words=False, break_on_hyphens=False)
    )


def literal(value: object) -> str:
    """Plain data as Python source."""
    match value:
        case str():
            text = ascii(value)
            return f'"{text[1:-1]}"' if text[0] == "'" and '"' not in text else text
        case dict():
            return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case tuple():
            return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
        case None | bool() | int() | float():
            return repr(value)
    raise TypeError(f"{value!r} is not plain data")


def fingerprint(files: dict[str, bytes]) -> str:
    return digest({path: hashlib.sha256(content).hexdigest() for path, content in files.items()})
