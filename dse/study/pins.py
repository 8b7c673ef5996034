"""Pins hold a search to part of its space. They are no part of the space, so they make no trial stale."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from dse.search.base import Task
from dse.space.configs import Configs, Listing
from dse.space.errors import InputError, suggestion
from dse.space.expression import Expression
from dse.space.fields import match_value
from dse.space.records import Point, Value, parse_value
from dse.space.space import Space
from dse.study.proposals import split_assignments

Pins = tuple[Expression, ...]


def add_pins(space: Space, pins: Pins, text: str) -> Pins:
    """`tile_m=6 unroll=2,4` replaces earlier pins on those parameters. An expression is one more."""
    if not re.match(r"[^=<>!]+=(?!=)", text):
        return (*pins, _condition(space, text))
    added = [_among(space, name, written) for name, written in split_assignments(space, text).items()]
    return (*(pin for pin in pins if all(pin.names != new.names for new in added)), *added)


def pinned_task(task: Task, pins: Pins) -> Task:
    """Without the problems on which no config is left. It refuses pins that leave none at all."""
    if not pins:
        return task
    configs = {traits: _Pinned(whole, pins) for traits, whole in task.configs.items()}
    weights = {}
    for problem, weight in task.weights.items():
        own = configs[problem.only(task.space.traits)]
        if own.fits(own.listing.rows[:1000], problem).any() or own.fits(own.listing.rows, problem).any():
            weights[problem] = weight
    if not weights:
        problem = next(iter(task.weights))
        cause = _last_straw(task.configs[problem.only(task.space.traits)], pins, problem)
        raise InputError(f"no config is left with {describe_pins(pins)}{cause}")
    searched = {problem.only(task.space.traits) for problem in weights}
    return replace(task, configs={t: own for t, own in configs.items() if t in searched}, weights=weights)


def describe_pins(pins: Pins) -> str:
    return "; ".join(pin.text for pin in pins)


class _Pinned(Configs):
    def __init__(self, whole: Configs, pins: Pins) -> None:
        super().__init__(whole.space, whole.scope, {})
        self._whole, self._pins = whole, pins
        self.unsized = [*self.unsized, *pins]

    @cached_property
    def listing(self) -> Listing:
        listed = self._whole.listing
        if not listed.complete:
            return self.enumerate(self.unsized)
        rows = listed.rows[self.passes(self._pins, listed.rows, {})]
        return Listing(rows, len(rows), True)


def _among(space: Space, name: str, written: str) -> Expression:
    """Built as a tree, since a table's column may have a name that no expression could spell."""
    offered = space.params[name]
    is_one = match_value(parse_value(written), offered) is not None
    values: list[Value] = []
    for word in [written] if is_one else re.split(r"[\s,]+", written):
        if (value := match_value(parse_value(word), offered)) is None:
            raise InputError(f"{name} cannot be {word}; {suggestion('', offered)}")
        values.append(value)
    tree = ast.Compare(ast.Name(name), [ast.In()], [ast.Tuple([ast.Constant(value) for value in values])])
    return Expression(f"{name}={','.join(map(str, values))}", "pin", tree)


def _condition(space: Space, text: str) -> Expression:
    pin = space.expression(text, "pin")
    for size in pin.names.intersection(space.sizes):
        raise pin.error(f"it depends on the size {size}, and a pin holds for every problem")
    if not pin.names.intersection(space.params) or isinstance(pin.tree, ast.Name):
        raise pin.error("it restricts no parameter; write NAME=VALUE, NAME=VALUE,VALUE or NAME <= VALUE")
    pin.require_words({**space.params, **space.traits})
    return pin


def _last_straw(configs: Configs, pins: Sequence[Expression], problem: Point) -> str:
    constraints = configs.space.constraints
    for count in range(len(constraints) + 1):
        if not configs.enumerate([*pins, *constraints[:count]], problem, counting=True).count:
            return f': the constraint "{constraints[count - 1].text}" removes the last' if count else ""
    return ""
