"""Rewrites a term into a cheaper one that gives the same bits while every size is ordinary.

The range of each part shows that a divisor is not zero, that a real is not NaN, or that a real is a whole
number small enough to be exact. Such parts lose their checks, and then a compiler can share them.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from dse.codegen.terms import Term

ORDINARY = 2**22  # ordinary sizes run from 1 to this
_EXACT = 2**52
_MONOTONIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "least": min,
    "greatest": max,
}
_UNCHECKED = {"least": "smaller", "greatest": "larger", "floor_divide": "quotient", "modulo": "residue"}
_DIVISIONS = ("floor_divide", "modulo", "cdiv")


class _Known(NamedTuple):
    """`span` is its least and greatest value, if it is finite and no whole number wraps on the way.

    `whole` is a term in integers for a real that is always a whole number from 0 to 2^52.
    """

    term: Term
    span: tuple[float, float] | None = None
    whole: "_Known | None" = None


def for_ordinary_sizes(term: Term) -> Term:
    return _rewrite(term).term


def _rewrite(term: Term) -> _Known:
    if term.operation == "name":
        return _Known(term, (1, ORDINARY))
    if term.operation == "constant":
        value = term.value
        assert not isinstance(value, str)
        counts = term.kind == "real" and value == int(value) and 0 < value < _EXACT
        return _Known(
            term, (value, value), _rewrite(Term("constant", "int", value=int(value))) if counts else None
        )
    parts = list(map(_rewrite, term.operands))
    wholes = [part.whole for part in parts if part.whole]
    if term.kind == "real" and term.operation in (*_MONOTONIC, *_DIVISIONS) and len(wholes) == len(parts):
        exact = _as_real(_combine(replace(term, kind="int"), wholes))
        if exact.whole:
            return exact
    if term.kind == "real" and term.operation == "convert":
        return _as_real(parts[0])
    return _combine(term, parts)


def _as_real(known: _Known) -> _Known:
    term = Term("convert", "real", (known.term,))
    if known.span is None:
        return _Known(term, (-(2.0**63), 2.0**63))
    low, high = known.span
    exact = known.term.kind == "int" and low >= 0 and high < _EXACT
    return _Known(term, (float(low), float(high)), known if exact else None)


def _combine(term: Term, parts: list[_Known]) -> _Known:
    term = replace(term, operands=tuple(part.term for part in parts))
    operation, spans = term.operation, [part.span for part in parts if part.span]
    if term.kind == "truth":
        return _Known(term, (0, 1))
    if operation == "divide" and parts[1].span and parts[1].span[0] > 0:
        operation, term = "/", replace(term, operation="/")
    if len(spans) < len(parts):
        return _Known(term)
    if operation in ("if", "convert"):
        return _bounded(term, [end for span in spans[-2:] for end in span])
    if operation == "*" and spans[0] == (1, 1):
        return parts[1]
    if operation in _MONOTONIC:  # rounding is monotonic too, so the ends of the spans bound the result
        ends = [_MONOTONIC[operation](a, b) for a in spans[0] for b in spans[1]]
        cheaper = _UNCHECKED.get(operation, operation) if term.kind == "real" else operation
        return _bounded(replace(term, operation=cheaper), ends)
    if operation == "/" and spans[1][0] > 0:
        return _bounded(term, [a / b for a in spans[0] for b in spans[1]])
    if operation in _DIVISIONS and term.kind == "int" and spans[0][0] >= 0 and spans[1][0] > 0:
        (low, high), (least, most) = spans
        if operation == "cdiv":
            return _bounded(replace(term, operation="quotient_up"), [-(-low // most), -(-high // least)])
        ends = [low // most, high // least] if operation == "floor_divide" else [0, most - 1]
        return _bounded(replace(term, operation=_UNCHECKED[operation]), ends)
    return _Known(term)


def _bounded(term: Term, ends: list[float]) -> _Known:
    sound = all(math.isfinite(end) if term.kind == "real" else abs(end) < 2**63 for end in ends)
    return _Known(term, (min(ends), max(ends)) if sound else None)
