"""Writes a document as GitHub's Markdown, for a pull request."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from dse.report.document import Block, Log, Plot, Section, Table, Text, visible

LOG_LINES = 20
# A word of anything else might be markup, or might link, mention or make an emoji.
_PLAIN = re.compile(r"@|(?!.*www\.)(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[×%.,;=+/'\"–·²→↓()-])*:?", re.IGNORECASE)


def markdown(sections: Sequence[Section], whole: bool = False) -> str:
    parts = []
    for number, section in enumerate(sections):
        parts += [f"{'###' if number else '##'} {_inline(section.title)}", *_parts(section.blocks, whole)]
    return "\n\n".join(parts) + "\n"


def _parts(blocks: Sequence[Block], whole: bool) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Text):
            yield re.sub(r"^(\d*)([-+.)])(?=[ -])", r"\1\\\2", _toned(block))  # or it would open a list
        elif isinstance(block, Plot):
            yield from _parts(block.instead, whole)
        elif isinstance(block, Table):
            yield from _table(block, whole)
        else:
            yield _log(block)


def _table(table: Table, whole: bool) -> Iterator[str]:
    rows, caption = table.shown(whole)
    lines = [[_inline(column.heading) for column in table.columns]]
    lines += [[":--" if column.words else "--:" for column in table.columns]]
    lines += [[_toned(cell) for cell in row] for row in rows]
    yield "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
    if caption:
        yield _inline(caption)


def _log(log: Log) -> str:
    content = "\n".join(visible(log.content, lines=True).splitlines()[:LOG_LINES])
    fence = _ticks(content, 3)
    body = f"{_inline(log.title)}\n\n{fence}text\n{content}\n{fence}"
    return f"<details><summary>Log</summary>\n\n{body}\n\n</details>"


def _toned(text: Text) -> str:
    words = _inline(text.words)
    return f"**{words}**" if words and text.tone in ("bad", "strong") else words


def _inline(words: str) -> str:
    """Whatever is not plainly a word goes into a code span, where nothing has a meaning."""
    parts = []
    for plain, run in groupby(visible(words).split(), lambda word: bool(_PLAIN.fullmatch(word))):
        joined = " ".join(run)
        ticks, space = _ticks(joined, 1), " " * ("`" in joined)
        parts.append(joined if plain else f"{ticks}{space}{joined}{space}{ticks}")
    return " ".join(parts)


def _ticks(content: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", content))])
