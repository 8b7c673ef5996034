"""The keys of the main screen: one list for the bindings, the key bar and the help."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.table import Table
from rich.text import Text

from dse.report.console import text

KEY_STYLE = "bold #fea62b"
CURSOR_STYLE = "bold on #2b4662"


class Key(NamedTuple):
    """`word` is for the key bar, which leaves out a key that has none."""

    key: str
    shown: str
    action: str
    word: str
    help: str


KEYS = (
    Key("space", "space", "toggle_search", "search", "Start or pause the search."),
    Key("e", "e", "extend", "extend", "Search for more trials or seconds."),
    Key("p", "p", "pin", "pin", "Pin or narrow parameters for the search."),
    Key("u", "u", "unpin", "unpin", "Undo the latest pin."),
    Key("c", "c", "config", "config", "Type a config and have it measured."),
    Key("r", "r", "race", "race", "Race: press on two trials, or twice on one for the leader."),
    Key("k", "k", "kernels", "kernels", "See what each number of kernels costs, and choose one."),
    Key("w", "w", "write", "write", "Run the finals and write the receipt."),
    Key("slash", "/", "filter", "filter", 'Filter the trials, as in: speed > 0.9, status != "ok".'),
    Key("f", "f", "focus", "focus", "Show only the trials of this problem; again to show all."),
    Key("s", "s", "sort", "sort", "Sort by the column under the cursor; again to reverse."),
    Key("enter", "enter", "details", "log", "Show the trial, with a failure's log."),
    Key("a", "a", "assembly", "assembly", "Show the kernel's assembly."),
    Key("o", "o", "overview", "overview", "Show every problem and every cause of failure."),
    Key("m", "m", "messages", "", "Show all messages in full."),
    Key("escape", "esc", "back", "", "Stop the step under way, else drop the mark or the filter."),
    Key("question_mark", "?", "help", "help", "Show this."),
    Key("q", "q", "quit", "quit", "Quit. Every trial is in the store already."),
)


def key_bar(keys: Sequence[tuple[str, str]], width: int) -> Text:
    """On as many lines as it takes."""
    lines = [Text()]
    for shown, word in keys:
        entry = Text.assemble((shown, KEY_STYLE), f" {word}")
        if lines[-1] and lines[-1].cell_len + 2 + entry.cell_len > width:
            lines.append(Text())
        lines[-1].append("  " if lines[-1] else "").append(entry)
    return Text("\n").join(lines)


def help_table() -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", style=KEY_STYLE)
    table.add_row("↑↓←→", "Move among the trials; also page up, page down, home and end.")
    for key in KEYS:
        table.add_row(text(key.shown), text(key.help))
    table.add_row()
    table.add_row("", text("Speed is against the problem's best. Barred: it failed elsewhere.", "dim"))
    return table
