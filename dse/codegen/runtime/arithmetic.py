"""The operators of a dispatch rule.

They follow Python, except that whole numbers wrap at 64 bits and that dividing by zero gives zero.
"""

import math
from typing import TypeVar

Number = TypeVar("Number", int, float)

real, whole = float, int


def wrap(a: int) -> int:
    return (a + 2**63) % 2**64 - 2**63


def floor_divide(a: int, b: int) -> int:
    return wrap(a // b) if b else 0


def modulo(a: int, b: int) -> int:
    return a % b if b else 0


def cdiv(a: int, b: int) -> int:
    return wrap(-floor_divide(wrap(-a), b))


def power(base: int, exponent: int) -> int:
    return wrap(pow(base, exponent, 2**64)) if exponent >= 0 else 0


def shift_left(a: int, b: int) -> int:
    return wrap(a << b) if 0 <= b < 64 else 0


def shift_right(a: int, b: int) -> int:
    return a >> (b if 0 <= b < 64 else 63)


def magnitude(a: int) -> int:
    return wrap(abs(a))


def least(a: Number, b: Number) -> Number:
    return a if a < b or a != a else b


def greatest(a: Number, b: Number) -> Number:
    return a if a > b or a != a else b


def both(a: Number, b: Number) -> Number:
    return a and b


def either(a: Number, b: Number) -> Number:
    return a or b


least_real, greatest_real, both_real, either_real, magnitude_real = least, greatest, both, either, abs


def divide_real(a: float, b: float) -> float:
    return a / b if b else 0.0


def floor_divide_real(a: float, b: float) -> float:
    quotient = divide_real(a, b)
    return math.copysign(math.floor(quotient), quotient) if math.isfinite(quotient) else quotient


def cdiv_real(a: float, b: float) -> float:
    return -floor_divide_real(-a, b)


def modulo_real(a: float, b: float) -> float:
    return a - b * floor_divide_real(a, b) if b else 0.0


def power_real(base: float, exponent: float) -> float:
    """Gives what C does where Python raises."""
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and exponent % 1:
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf
