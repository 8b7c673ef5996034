"""Prints typed expressions as C and as Python.

The C needs templates/arithmetic.h and the flags that it names. The Python needs runtime/arithmetic.py.
"""

from collections.abc import Mapping

from dse.codegen.terms import COMPARISONS, Term

# Tighter operators have higher numbers. Those on bits, which the languages rank differently, get parentheses.
_PRECEDENCE = {"if": 0, "or": 1, "and": 2, "not": 3, **dict.fromkeys(COMPARISONS, 4)}
_PRECEDENCE |= {"&": 0, "|": 0, "^": 0, "+": 5, "-": 5, "*": 6, "/": 6, "negate": 7}
_ATOM = 8
_INFIX = {"+", "-", "*", "/", "&", "|", "^", *COMPARISONS}
_MAY_OVERFLOW = ("+", "-", "*", "negate")

Printed = tuple[str, int]  # text, and the precedence of its outermost operator


def to_c(term: Term, names: Mapping[str, str]) -> str:
    """`names` gives the C for each size."""
    return _c(term, names)[0]


def to_python(term: Term, names: Mapping[str, str], helpers: str) -> str:
    """`helpers` is the name under which runtime/arithmetic.py is known."""
    return _Python(names, helpers).wrapped(term)[0]


def _within(printed: Printed, least: int) -> str:
    return printed[0] if printed[1] >= least else f"({printed[0]})"


def _infix(operation: str, left: Printed, right: Printed) -> Printed:
    level = _PRECEDENCE[operation]
    least = (_ATOM, _ATOM) if level == 0 else (level + (operation in COMPARISONS), level + 1)
    return f"{_within(left, least[0])} {operation} {_within(right, least[1])}", level


def _constant(text: str) -> Printed:
    return text, _PRECEDENCE["negate"] if text.startswith("-") else _ATOM


def _is_narrow(term: Term) -> bool:
    """Whether C may give it a type of less than 64 bits."""
    if term.operation == "if":
        return all(map(_is_narrow, term.operands[1:]))
    return term.operation == "constant" and term.kind == "int"


def _c(term: Term, names: Mapping[str, str]) -> Printed:
    operation, operands = term.operation, [_c(operand, names) for operand in term.operands]
    unary = _PRECEDENCE["negate"]

    def cast(kind: str, printed: Printed) -> Printed:
        return f"({kind}){_within(printed, unary)}", unary

    if operation == "name":
        return names[str(term.value)], _ATOM
    if operation == "constant":
        value = int(term.value) if term.kind == "truth" else term.value
        return _constant("INT64_MIN" if term.kind == "int" and value == -(2**63) else repr(value))
    if operation == "convert":
        return cast("double" if term.kind == "real" else "int64_t", operands[0])
    if operation == "if":
        test, body, otherwise = (_within(operand, 4) for operand in operands)
        return f"{test} ? {body} : {otherwise}", 0
    if operation in ("and", "or"):
        joint = " && " if operation == "and" else " || "
        return joint.join(_within(operand, 3) for operand in operands), _PRECEDENCE[operation]
    if operation == "not":
        return f"!{_within(operands[0], _ATOM)}", _PRECEDENCE["not"]
    if operation not in _INFIX and operation != "negate":
        suffix = "_real" if term.kind == "real" else ""
        return f"{operation}{suffix}({', '.join(text for text, _ in operands)})", _ATOM
    if term.kind == "int" and all(map(_is_narrow, term.operands)):
        operands[0] = cast("int64_t", operands[0])
    if len({operand.kind for operand in term.operands}) > 1:
        operands[0] = cast("long double", operands[0])
    if operation == "negate":
        return f"-{_within(operands[0], _ATOM)}", unary
    return _infix(operation, *operands)


class _Python:
    def __init__(self, names: Mapping[str, str], helpers: str) -> None:
        self._names, self._helpers = names, helpers

    def wrapped(self, term: Term) -> Printed:
        """Sums and products agree modulo 2^64, so a run of them is cut to 64 bits only at its end."""
        printed = self._unwrapped(term)
        if term.kind == "int" and term.operation in _MAY_OVERFLOW:
            return f"{self._helpers}.wrap({printed[0]})", _ATOM
        return printed

    def _unwrapped(self, term: Term) -> Printed:
        operation = term.operation
        operands = list(map(self._unwrapped if operation in _MAY_OVERFLOW else self.wrapped, term.operands))
        if operation == "name":
            return self._names[str(term.value)], _ATOM
        if operation == "constant":
            return _constant(repr(term.value))
        if operation == "convert":
            operation = "real" if term.kind == "real" else "whole"
        elif operation == "if":
            test, body, otherwise = (_within(operand, 1) for operand in operands)
            return f"{body} if {test} else {otherwise}", 0
        elif operation in ("and", "or"):
            return f" {operation} ".join(_within(operand, 3) for operand in operands), _PRECEDENCE[operation]
        elif operation in ("not", "negate"):
            sign = "not " if operation == "not" else "-"
            return sign + _within(operands[0], _ATOM), _PRECEDENCE[operation]
        elif operation in _INFIX:
            return _infix(operation, *operands)
        elif term.kind == "real":
            operation += "_real"
        return f"{self._helpers}.{operation}({', '.join(text for text, _ in operands)})", _ATOM
