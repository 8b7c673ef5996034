"""A report's text and tables, before they are the terminal's, Markdown or HTML. Nothing here is markup."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from dse.report.console import printable

Tone: TypeAlias = Literal["", "good", "bad", "strong", "quiet"]
VERDICT_TONES: dict[str | None, Tone] = {"faster": "good", "slower": "bad"}


@dataclass(frozen=True)
class Text:
    """A paragraph or a cell. In a cell, `bar` and `heat` run from 0 to 1."""

    words: str
    tone: Tone = ""
    bar: float | None = None
    heat: float | None = None


@dataclass(frozen=True)
class Column:
    """Numbers, unless `words`. A narrow terminal drops the columns with the highest `spare` first."""

    heading: str
    words: bool = False
    spare: int = 0


@dataclass(frozen=True)
class Table:
    """Where space is short only the `brief` rows are shown, and `brief_is` says which those are."""

    columns: list[Column]
    rows: list[list[Text]]
    brief: list[int] | None = None
    brief_is: str = ""

    def shown(self, whole: bool) -> tuple[list[list[Text]], str]:
        if whole or self.brief is None or len(self.brief) >= len(self.rows):
            return self.rows, ""
        caption = f"{len(self.brief):,} of {len(self.rows):,} rows: {self.brief_is}. --all shows every row."
        return [self.rows[index] for index in sorted(self.brief)], caption


@dataclass(frozen=True)
class Log:
    title: str
    content: str


@dataclass(frozen=True)
class Plot:
    """Drawn in HTML. Elsewhere the blocks `instead` stand in its place."""

    name: str
    instead: Sequence[Text | Table] = ()


Block: TypeAlias = Text | Table | Log | Plot


@dataclass(frozen=True)
class Section:
    """A document is a list of these, and the first one's title is its own."""

    title: str
    blocks: list[Block] = field(default_factory=list)


Row: TypeAlias = Mapping[Column, Text | str | None]


def table(rows: Sequence[Row], brief: list[int] | None = None, brief_is: str = "") -> Table:
    """A column that is None in every row is left out."""
    columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
    cells = [[_cell(row[column]) for column in columns] for row in rows]
    return Table(columns, cells, brief, brief_is)


def visible(words: str, lines: bool = False) -> str:
    """With a mark for each character that would move a cursor or turn the direction of writing."""
    words = re.sub("[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]", "\ufffd", printable(words))
    return words if lines else re.sub("[\n\t]", " ", words)


def _cell(value: Text | str | None) -> Text:
    return value if isinstance(value, Text) else Text("-" if value is None else value)
