"""Shows a workload: as tables for people, and as JSON or a shape table for programs."""

import csv
import io
import json
from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dse.space.errors import counted
from dse.space.records import Value
from dse.workloads.families import AXES, CONV, FAMILIES, Family
from dse.workloads.workload import Entry, Workload

ROWS_SHOWN = 500
_HEADINGS = {
    "out_dtype": "out",
    "key_heads": "key\nheads",
    "query_length": "query\nlength",
    "key_length": "key\nlength",
    "head_size": "head\nsize",
    "value_head_size": "value\nsize",
    "key_layout": "key\nlayout",
    "padding": "pad",
}
_ALWAYS_SHOWN = {
    "gemm": ["m", "n", "k"],
    "attention": ["batch", "heads", "key_heads", "query_length", "key_length", "head_size"],
    "conv": ["channels", "input", "filter"],
}
_SHORT_WORDS = {
    "channels_first": "first",
    "channels_last": "last",
}


def workload_json(workload: Workload) -> str:
    rows = [{"family": e.family, "problem": e.problem, "weight": _plain(e.weight)} for e in workload.entries]
    return "[\n" + ",\n".join(f"  {json.dumps(row)}" for row in rows) + "\n]"


def workload_csv(workload: Workload) -> str:
    """A shape table that reads back as the same workload. Without weights, a repeated row stays repeated."""
    groups = _by_family(workload.entries)
    names = dict.fromkeys(name for group in groups.values() for name in _field_names(group))
    header = ["family"] * (len(groups) > 1) + list(names) + ["weight"] * workload.weighted
    output = io.StringIO()
    writer = csv.DictWriter(output, header, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for entry in workload.entries:
        row = {"family": entry.family, "weight": _plain(entry.weight), **entry.problem}
        writer.writerows([row] * (1 if workload.weighted else int(entry.weight)))
    return output.getvalue()


def workload_tables(workload: Workload, width: int) -> RenderableType:
    """A table for each family, heaviest first. One that is too wide is split by its traits."""
    total = sum(entry.work for entry in workload.entries)
    parts: list[RenderableType] = []
    for name, entries in _by_family(sorted(workload.entries, key=lambda entry: -entry.work)).items():
        groups, family = [entries[:ROWS_SHOWN]], FAMILIES.get(name)
        if family and _width(_columns(groups[0], total)[0]) > width:
            by_traits: dict[object, list[Entry]] = {}
            for entry in groups[0]:
                by_traits.setdefault(tuple(map(entry.problem.get, family.traits)), []).append(entry)
            groups = list(by_traits.values())
        amounts = [counted(len(entries), "problem")]
        amounts += [counted(sum(entry.weight for entry in entries), "call")] * workload.weighted
        parts += [Text(), Text.assemble((name or "table", "bold"), f": {', '.join(amounts)}")]
        for index, group in enumerate(groups):
            parts += [Text()] * bool(index) + _table(*_columns(group, total), width)
        if len(entries) > ROWS_SHOWN:
            parts.append(Text(f"and {len(entries) - ROWS_SHOWN:,} more; --csv prints all"))
    return Group(*parts[1:])


def _columns(entries: list[Entry], total_work: float) -> tuple[list[list[str]], list[str]]:
    """The columns, each with its heading first, and the values that all rows share and so need none."""
    family, used = FAMILIES.get(entries[0].family), _field_names(entries)
    rows = [
        _cells(family, entry) if family else {name: str(entry.problem.get(name, "")) for name in used}
        for entry in entries
    ]
    columns, shared = [], []
    for name, first in rows[0].items():
        if not family or name in _ALWAYS_SHOWN[family.name] or any(row[name] != first for row in rows):
            columns.append([_HEADINGS.get(name, name), *(_SHORT_WORDS.get(r[name], r[name]) for r in rows)])
        elif first and (name in used or name not in family.quiet):
            shared.append(f"{name}={first}")
    columns.append(["weight", *(f"{entry.weight:,.10g}" for entry in entries)])
    columns.append(["work", *(_percent(entry.work / total_work) for entry in entries)])
    return columns, shared


def _width(columns: list[list[str]]) -> int:
    return sum(max(map(len, "\n".join(column).split("\n"))) + 1 for column in columns) - 1


def _table(columns: list[list[str]], shared: list[str], width: int) -> list[RenderableType]:
    has_room = _width(columns) + len(columns) <= width
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, int(has_room), 0, 0))
    for heading, *_ in columns:
        table.add_column(Text(heading), justify="right", overflow="fold")
    for row in list(zip(*columns, strict=True))[1:]:
        table.add_row(*map(Text, row))
    return [Text(" ".join(shared), "dim"), table] if shared else [table]


def _plain(weight: float) -> float:
    return int(weight) if weight == int(weight) else weight


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "<0.1%"


def _by_family(entries: Sequence[Entry]) -> dict[str | None, list[Entry]]:
    groups: dict[str | None, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.family, []).append(entry)
    return groups


def _field_names(entries: Sequence[Entry]) -> list[str]:
    """The fields that the entries of one family use, in that family's order."""
    used = dict.fromkeys(name for entry in entries for name in entry.problem)
    family = FAMILIES.get(entries[0].family)
    return [name for name in family.fields if name in used] if family else list(used)


def _cells(family: Family, entry: Entry) -> dict[str, str]:
    values = family.spelled_out(entry.problem)
    cells = {name: _word(values.get(name, "")) for name in family.fields}
    if family is not CONV:  # a field that merely follows another stays empty
        return cells | {name: "" for name in family.follows if name not in entry.problem}
    axes = AXES if any(name.endswith("depth") for name in entry.problem) else AXES[1:]
    merged = {"batch": cells["batch"], "channels": f"{cells['in_channels']}→{cells['out_channels']}"}
    merged |= {"groups": cells["groups"], "input": "×".join(cells[axis] for axis in axes)}
    for kind in ("filter", "stride", "padding", "dilation"):
        extents = [cells[f"{kind}_{axis}"] for axis in axes]
        merged[kind] = extents[0] if kind != "filter" and len(set(extents)) == 1 else "×".join(extents)
    return merged | {name: cells[name] for name in family.traits}


def _word(value: Value) -> str:
    return ("yes" if value else "") if isinstance(value, bool) else str(value)
