"""Shows what a space holds."""

from collections.abc import Sequence
from typing import Any

from rich.console import Group, RenderableType

from dse.report.console import grid, text
from dse.report.words import assignments
from dse.space.fields import Field
from dse.space.records import Value
from dse.study.census import Census

VALUES_SHOWN = 24


def census_data(census: Census) -> dict[str, Any]:
    space = census.space
    return {
        "name": space.name,
        "backend": census.backend,
        "available": census.obstacle is None,
        "device": census.device.name if census.device else None,
        "sizes": space.sizes,
        "traits": space.traits,
        "params": space.params,
        "problem": census.problem,
        "combinations": census.combinations,
        "constraints": [{"constraint": text, "removes": count} for text, count in census.removed],
        "configs": census.configs,
        "exact": census.exact,
    }


def spaces_table(censuses: Sequence[Census]) -> RenderableType:
    table = grid("<space", "<backend", "configs", "<here")
    for census in censuses:
        state = text(census.obstacle, "yellow") if census.obstacle else text("ready", "green")
        table.add_row(text(census.space.name), census.backend, _count(census), state)
    return table


def census_tables(census: Census) -> RenderableType:
    space, device = census.space, census.device
    where = f" on {device.name}" if device else ""
    names = grid("<name", "<kind", "<values")
    for field in space.fields:
        names.add_row(text(field.name), "size" if field.values is None else "trait", text(_offered(field)))
    for name, values in space.params.items():
        names.add_row(text(name), "parameter", text(_listed(values)))
    removals = grid("removes", "<constraint")
    for constraint, count in census.removed:
        removals.add_row(text("by size", "dim") if count is None else f"{count:,}", text(constraint))
    problem = f", for {assignments(census.problem)}" if census.problem else ""
    return Group(
        text(f"{space.name}: {census.backend} backend{where}\n", "bold"),
        names,
        *([Group("", removals)] if census.removed else []),
        text(f"\n{_count(census)} configs of {census.combinations:,} combinations{problem}", "bold"),
        *([text(census.obstacle, "yellow")] if census.obstacle else []),
    )


def _count(census: Census) -> str:
    if census.configs is None:
        return "unknown"
    return f"{census.configs:,}" if census.exact else f"about {census.configs:.2g}"


def _offered(field: Field) -> str:
    if field.values is None:
        return "any" if field.default is None else f"any; {field.default} unless given"
    return _listed(field.values) + (f"; follows {field.follows}" if field.follows else "")


def _listed(values: Sequence[Value]) -> str:
    rest = f", ... ({len(values):,} in all)" if len(values) > VALUES_SHOWN else ""
    return ", ".join(map(str, values[:VALUES_SHOWN])) + rest
