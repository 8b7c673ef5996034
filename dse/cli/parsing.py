"""Turns a command's function into its flags."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter

from dse.space.errors import InputError

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
# Without n_tokens, the time to parse grows with the square of the repeats.
Repeated = Annotated[list[str] | None, Parameter(negative=(), n_tokens=1)]


def run_command(name: str, functions: Sequence[Callable[..., Any]], arguments: list[str]) -> int:
    """Several functions are subcommands. A function returns its exit status, or None for 0."""
    app = App(name=f"dse {name}", version_flags=[], help_format="plaintext")
    for function in functions:
        (app.default if len(functions) == 1 else app.command)(function)
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        error.verbose = False
        raise InputError(f"{str(error).strip()} See `dse {name} --help`.") from None
    return int(command(*bound.args, **bound.kwargs) or 0)
