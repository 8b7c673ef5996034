"""Identifies what a space's functions do, so that editing them shows and editing a value list does not."""

import ast
import inspect
import sysconfig
import textwrap
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from dse.space.records import digest
from dse.space.space import Space

_INSTALLED = tuple(sysconfig.get_paths()[kind] for kind in ("stdlib", "purelib", "platlib"))


def harness_hash(space: Space) -> str:
    """Covers `arguments`, `reference` and `tolerance`, with the helpers and constants that they use."""
    seen: dict[int, Any] = {}
    return digest(
        [_describe(part, space, seen) for part in (space.arguments, space.reference, space.tolerance)]
    )


def _describe(thing: Any, space: Space, seen: dict[int, Any]) -> Any:
    if isinstance(thing, bool | int | float | str | None):
        return thing
    if isinstance(thing, list | tuple):
        return [_describe(item, space, seen) for item in thing]
    if isinstance(thing, dict):
        return [[str(key), _describe(item, space, seen)] for key, item in thing.items()]
    if isinstance(thing, partial):
        return _describe([thing.func, thing.args, thing.keywords], space, seen)
    if (
        not isinstance(thing, FunctionType)
        or id(thing) in seen
        or not _is_own(thing.__code__.co_filename, space)
    ):
        return getattr(thing, "__name__", type(thing).__name__).rpartition(".")[2]
    seen[id(thing)] = thing
    names = sorted(set(_names(thing.__code__)))
    used = [thing.__globals__[name] for name in names if name in thing.__globals__]
    used += [cell.cell_contents for cell in thing.__closure__ or ()]
    modules = [m for m in used if isinstance(m, ModuleType) and _is_own(getattr(m, "__file__", None), space)]
    used += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    return [_text(thing), _describe([*used, thing.__defaults__], space, seen)]


def _is_own(file: str | None, space: Space) -> bool:
    return file is not None and (file.startswith(f"{space.folder}/") or not file.startswith(_INSTALLED))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _text(function: FunctionType) -> str:
    """Its source without layout and comments, which is the same in every version of Python."""
    code = function.__code__
    try:
        if function.__name__ != "<lambda>":
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
        tree = ast.parse("".join(inspect.findsource(function)[0]))
        lambdas = (node for node in ast.walk(tree) if isinstance(node, ast.Lambda))
        return " ".join(ast.unparse(node) for node in lambdas if node.lineno == code.co_firstlineno)
    except (OSError, SyntaxError):  # typed at a prompt
        return code.co_code.hex() + str([c for c in code.co_consts if not isinstance(c, CodeType)])
