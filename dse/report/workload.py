"""Shows a workload: as tables for people, and as JSON or a shape table for programs."""

import csv
import io
import json
from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dse.space.records import Value
from dse.workloads.families import AXES, CONV, FAMILIES, Family
from dse.workloads.workload import Entry, Workload, counted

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
    "data_gradient": "data",
    "weight_gradient": "weight",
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


def workload_tables(workload: Workload) -> RenderableType:
    """A table for each family, heaviest first."""
    total = sum(entry.work for entry in workload.entries)
    parts: list[RenderableType] = []
    for entries in _by_family(sorted(workload.entries, key=lambda entry: -entry.work)).values():
        parts += [Text(), *_family_table(entries, total, workload.weighted)]
    return Group(*parts[1:])


def _family_table(entries: list[Entry], total_work: float, weighted: bool) -> list[RenderableType]:
    """What all rows share is said once, above them, which leaves room for the rest at 80 columns."""
    family = FAMILIES.get(entries[0].family)
    own_names = _field_names(entries)
    rows = [
        _cells(family, entry) if family else {name: str(entry.problem.get(name, "")) for name in own_names}
        for entry in entries
    ]
    names = list(rows[0])
    always = _ALWAYS_SHOWN[family.name] if family else names
    columns = [name for name in names if name in always or any(row[name] != rows[0][name] for row in rows)]
    shared = {name: rows[0][name] for name in names if name not in columns}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, len(columns) <= 8, 0, 0))
    for name in [*columns, "weight", "work"]:
        table.add_column(Text(_HEADINGS.get(name, name)), justify="right", overflow="fold")
    for entry, row in zip(entries[:ROWS_SHOWN], rows, strict=False):
        cells = [_SHORT_WORDS.get(row[name], row[name]) for name in columns]
        table.add_row(*map(Text, [*cells, f"{entry.weight:,.10g}", _percent(entry.work / total_work)]))
    more = [Text(f"and {len(rows) - ROWS_SHOWN:,} more; --csv prints all")] * (len(rows) > ROWS_SHOWN)
    return [_title(entries, shared, weighted), table, *more]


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


def _title(entries: Sequence[Entry], shared: dict[str, str], weighted: bool) -> Text:
    amounts = [counted(len(entries), "problem")]
    amounts += [counted(sum(entry.weight for entry in entries), "call")] * weighted
    title = Text.assemble((entries[0].family or "table", "bold"), f": {', '.join(amounts)}")
    family = FAMILIES.get(entries[0].family)
    quiet = family.quiet if family else ()
    idle = [name for name in quiet if not any(name in entry.problem for entry in entries)]
    if told := [f"{name}={value}" for name, value in shared.items() if value and name not in idle]:
        title.append("\n" + " ".join(told), "dim")
    return title
