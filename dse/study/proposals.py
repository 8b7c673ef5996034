"""From a config as someone typed it, partial or invalid, to one that can be measured."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dse.search.base import Task
from dse.space.configs import Configs, Rows
from dse.space.errors import InputError, suggestion
from dse.space.fields import match_value
from dse.space.records import Config, Point, Problem, Value, parse_value
from dse.space.space import Space

PROBLEMS_ASKED = 16  # for a config with the typed values, before they are called invalid
# A change to a typed value outweighs all changes to the others.
TYPED_COST, FILLED_COST = 1e4, 1.0


@dataclass(frozen=True)
class Proposal:
    """`wish` is the typed values over the base. `config` is valid, and as near to that as any.

    `objections` say why the two differ, and `unsuited` why the config cannot run on some problems.
    """

    typed: dict[str, Value]
    wish: Point
    config: Config
    objections: list[str]
    problems: list[Problem]
    unsuited: dict[Problem, str]

    @property
    def is_as_typed(self) -> bool:
        return self.typed.items() <= self.config.items()


def split_assignments(space: Space, text: str) -> dict[str, str]:
    """`a=1 b=2,4` or `a=1,b=2` by parameter, with each right side as it was written."""
    names = "|".join(map(re.escape, sorted(space.params, key=len, reverse=True)))
    before, *parts = re.split(rf"(?:^|[\s,]+)({names}|[^\s,=]+)\s*=(?!=)", text.strip())
    if before or not parts:
        name, values = next(iter(space.params.items()), ("name", ("value",)))
        raise InputError(f'"{before}" is not NAME=VALUE; write it like {name}={values[0]}')
    given: dict[str, str] = {}
    for written, value in zip(parts[::2], parts[1::2], strict=True):
        if (known := match_value(written, list(space.params))) is None:
            raise InputError(f'unknown parameter "{written}"; {suggestion(written, space.params)}')
        if known in given:
            raise InputError(f"{known} is given twice")
        if not (value := value.strip(", ")):
            raise InputError(f"{known} has no value; {suggestion('', space.params[str(known)])}")
        given[str(known)] = value
    return given


def propose(task: Task, text: str, base: Config, problem: Problem) -> Proposal:
    """Missing values come from `base`. It builds and changes nothing."""
    space = task.space
    typed: dict[str, Value] = {}
    for name, written in split_assignments(space, text).items():
        known = match_value(parse_value(written), space.params[name])
        typed[name] = parse_value(written) if known is None else known
    proposals = []
    for asked in list(dict.fromkeys([problem, *task.weights]))[:PROBLEMS_ASKED]:
        proposals.append(_propose_for(task, typed, base, asked))
        if proposals[-1].is_as_typed:
            return proposals[-1]
    return proposals[0]


def objections(configs: Configs, config: Mapping[str, Value], problem: Problem) -> list[str]:
    """Why a config may not run on a problem; empty if it may."""
    space, row = configs.space, configs.row(config)
    if row is None:
        return [
            f"{name} cannot be {config.get(name)}; {suggestion('', values)}"
            for name, values in space.params.items()
            if config.get(name) not in values
        ]
    broken = [c for c in space.constraints if not configs.passes([c], row[None], problem)[0]]
    if not broken and not configs.fits(row[None], problem)[0]:
        return ["the table has no row for it"]
    scope = {**configs.scope, **problem, **config}
    return [
        f'it breaks "{c.text}"' + (f", where {known}" if (known := _values_in(c.names, scope)) else "")
        for c in broken
    ]


def _values_in(names: frozenset[str], scope: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={value}" for name, value in scope.items() if name in names)


def _propose_for(task: Task, typed: dict[str, Value], base: Config, problem: Problem) -> Proposal:
    space = task.space
    configs = task.configs[problem.only(space.traits)]
    wish = Point(base | typed).only(space.params)
    config = _nearest(configs, wish, typed, problem)
    reasons = {p: objections(task.configs[p.only(space.traits)], config, p) for p in task.weights}
    return Proposal(
        typed,
        wish,
        config,
        objections(configs, wish, problem),
        [p for p, found in reasons.items() if not found],
        {p: found[0] for p, found in reasons.items() if found},
    )


def _nearest(configs: Configs, wish: Point, typed: Mapping[str, Value], problem: Problem) -> Config:
    distances = [_distances(values, wish[name]) for name, values in configs.space.params.items()]
    closest = np.array([own.argmin() for own in distances], np.uint16)
    rows = closest[None]
    if not configs.valid(rows, problem)[0]:
        listed = configs.listing.rows
        rows = listed[configs.fits(listed, problem)]
        if not configs.listing.complete:  # a sample is unlikely to hold what was typed
            is_typed = np.array([name in typed for name in configs.space.params])
            near = np.vstack([_neighbours(closest, distances), np.where(is_typed, closest, listed)])
            rows = np.vstack([near[configs.valid(near, problem)], rows])
    costs = np.zeros(len(rows))
    for name, own, column in zip(configs.space.params, distances, rows.T, strict=True):
        costs += (TYPED_COST if name in typed else FILLED_COST) * own[column]
    return configs.config(rows[costs.argmin()])


def _distances(values: Sequence[Value], wanted: Value) -> NDArray[np.float64]:
    """0 for the value itself, and from 1 to 2 for the others: the fewest changes first, then the smallest."""
    distances = np.full(len(values), 2.0)
    for place, value in enumerate(values):
        if value == wanted:
            distances[place] = 0
        elif not isinstance(value, str) and not isinstance(wanted, str):
            distances[place] = 1 + abs(value - wanted) / (abs(value) + abs(wanted))
    return distances


def _neighbours(row: Rows, distances: Sequence[NDArray[np.float64]]) -> Rows:
    """Every row that differs in one parameter."""
    blocks = [np.tile(row, (len(own), 1)) for own in distances]
    for place, block in enumerate(blocks):
        block[:, place] = np.arange(len(block))
    return np.vstack(blocks)
