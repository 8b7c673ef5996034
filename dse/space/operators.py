"""What the operators of an expression mean, over NumPy columns or single values.

They follow Python, but are total: dividing by zero gives zero. A size of zero thus gets one answer here,
in generated C and in generated Python.
"""

import ast
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np


def truth(value: Any) -> Any:
    array = np.asarray(value)
    return array != "" if array.dtype.kind == "U" else array.astype(bool, copy=False)


def number(value: Any) -> Any:
    """NumPy adds truth values with `or`; Python counts them."""
    array = np.asarray(value)
    if array.dtype.kind == "U":
        raise TypeError("it does arithmetic on a word")
    return array.astype(np.int64) if array.dtype.kind == "b" else array


def _total(divide: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def total(left: Any, right: Any) -> Any:
        zero = right == 0
        if not zero.any():
            return divide(left, right)
        return np.where(zero, 0, divide(left, np.where(zero, 1, right)))

    return total


def _is_real(left: Any, right: Any) -> bool:
    return "f" in (left.dtype.kind, right.dtype.kind)


def _power(left: Any, right: Any) -> Any:
    """`np.power` has vector code for reals, whose last bit differs from that of C's `pow`."""
    return np.float_power(left, right) if _is_real(left, right) else np.power(left, right)


_floor_divide = _total(lambda a, b: np.floor(a / b) if _is_real(a, b) else a // b)
_modulo = _total(lambda a, b: a - b * np.floor(a / b) if _is_real(a, b) else a % b)

ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: _total(np.true_divide),
    ast.FloorDiv: _floor_divide,
    ast.Mod: _modulo,
    ast.Pow: _power,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
}

COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: lambda a, b: a == b,
    ast.NotEq: lambda a, b: a != b,
    ast.Lt: lambda a, b: a < b,
    ast.LtE: lambda a, b: a <= b,
    ast.Gt: lambda a, b: a > b,
    ast.GtE: lambda a, b: a >= b,
    ast.In: lambda a, choices: reduce(np.logical_or, (a == choice for choice in choices), False),
    ast.NotIn: lambda a, choices: reduce(np.logical_and, (a != choice for choice in choices), True),
}

# Each with the fewest and the most arguments that it takes.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int, int]] = {
    "cdiv": (lambda a, b: -_floor_divide(np.asarray(-a), b), 2, 2),
    "min": (lambda *values: reduce(np.minimum, values), 2, 64),
    "max": (lambda *values: reduce(np.maximum, values), 2, 64),
    "abs": (np.abs, 1, 1),
}
