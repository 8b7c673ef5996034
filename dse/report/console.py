"""The terminal. Text reaches it only through `text`, so that nothing a user wrote is taken as markup."""

import re

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

PIPE_WIDTH = 120
VERDICT_STYLES = {"faster": "green", "tie": "", "slower": "red"}


def output(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal and not console.is_jupyter and console.width == 80:
        console.width = PIPE_WIDTH
    return console


def printable(value: object) -> str:
    """Without the control characters with which a log could drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(value))


def text(value: object, style: str = "") -> Text:
    return Text(printable(value), style)


def grid(*headings: str) -> Table:
    """A table of numbers, which never wrap. A heading that starts with < is for words, which do."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        if heading.startswith("<"):
            table.add_column(text(heading[1:]), overflow="fold")
        else:
            table.add_column(text(heading), justify="right", no_wrap=True)
    return table
