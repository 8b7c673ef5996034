"""Random expressions give the same bits in NumPy, in printed C and in printed Python."""

import ctypes
import math
import random
import struct

import pytest
from codegen.libraries import shell

from dse.codegen import terms
from dse.codegen.c_target import DISPATCH_FLAGS
from dse.codegen.draft import TEMPLATES
from dse.codegen.printing import to_c, to_python
from dse.codegen.runtime import arithmetic
from dse.codegen.shortcuts import ORDINARY, for_ordinary_sizes
from dse.space.errors import InputError
from dse.space.expression import Expression

NAMES = {"m": "m", "n": "n"}
WHOLES = [0, 1, 2, 3, 7, 63, 64, 65, 132, 2**31 - 1, 2**31, 2**32 + 5, 2**53 + 1, 2**62]
LEAVES = [
    *"mmmmmnnnnn",
    *map(str, WHOLES),
    "-1",
    "-3",
    "True",
    "False",
    str(2**63 - 1),
    f"(-{2**63 - 1} - 1)",
]
REALS = ["0.0", "0.5", "2.0", "-1.0", "-1.5", "1e-07", "3.3", "1e300", "9007199254740992.0"]
OPERATORS = "+ - * + - * / // % // % ** & | ^ << >> < <= > >= == != and or"
SHAPES = [
    *(f"({{}} {sign} {{}})" for sign in OPERATORS.split()),
    *("(-{})", "(+{})", "(not {})", "abs({})", "cdiv({}, {})", "min({}, {})", "max({}, {}, {})"),
    *("({} if {} else {})", "({} < {} <= {})", "({} in ({}, {}))", "({} not in ({},))", "({} and {} and {})"),
    *("(('a' if {} else 'b') == 'a')", "(('' if {} else 'b') or {})", "(('a' if {} else 'c') < 'b')"),
]
PLAIN = [
    "m == 9007199254740992.0",
    "m + 0 == 9007199254740992.0",
    "2147483647 * 2147483647 + m",
    "(3 if m else 2147483647) * 2147483647",
    "(m > 1) * 2147483647 * 2",
    "m - (n - 1) - -n",
    "(m * 4 * 2) // -1 % n",
    "cdiv(m * 2, -1.5)",
    "m * 0.1 + n * 0.7",
    "(m / 7) ** 0.5 + (n / 3) ** 2 + (n / 3) ** -1 + m ** 1.37",
    "0.0 - m",
    "m in ()",
    "'a' != m",
]


# What costs are made of, and so what the shortcuts for ordinary sizes work on.
COST_LEAVES = [*"mmnn", "1.0", "2.0", "132.0", "0.37", "16", "5", "-3", "4503599627370495.0", "(m * n * n)"]
COST_SHAPES = [
    *(f"({{}} {sign} {{}})" for sign in ["+", "-", "*", "*", "/", "//", "%"]),
    *("cdiv({}, {})", "min({}, {})", "max({}, {})", "({} if m < n else {})", "(1.0 * {})", "({} < {})"),
]


def random_text(rng, depth, shapes, leaves):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(leaves)
    shape = rng.choice(shapes)
    return shape.format(*(random_text(rng, depth - 1, shapes, leaves) for _ in range(shape.count("{}"))))


def lowered(texts):
    """Whatever the printers refuse, the evaluator refuses too."""
    for expression in map(Expression, texts):
        try:
            yield expression, terms.number(expression)
        except InputError:
            with pytest.raises(InputError):
                expression.value({"m": 1, "n": 1})


def compiled(numbers, folder):
    source = ['#include "arithmetic.h"']
    for place, term in enumerate(numbers):
        kind = "double" if term.kind == "real" else "int64_t"
        source.append(f"{kind} f{place}(int64_t m, int64_t n) {{ return {to_c(term, NAMES)}; }}")
    (folder / "all.c").write_text("\n".join(source))
    shell(
        "gcc", *DISPATCH_FLAGS, "-shared", "-w", f"-I{TEMPLATES}", "all.c", "-o", "all.so", "-lm", cwd=folder
    )
    built = ctypes.CDLL(str(folder / "all.so"))
    for place, term in enumerate(numbers):
        function = built[f"f{place}"]
        function.argtypes = [ctypes.c_int64] * 2
        function.restype = ctypes.c_double if term.kind == "real" else ctypes.c_int64
        yield function


def bits(value):
    if not isinstance(value, float):
        return int(value)
    return "nan" if math.isnan(value) else struct.pack("d", value)


def test_printed_c_and_python_agree_with_the_evaluator_bit_for_bit(tmp_path):
    rng, compared = random.Random(1), 0
    texts = [random_text(rng, rng.randint(1, 4), SHAPES, LEAVES + REALS) for _ in range(500)]
    cases = list(lowered(PLAIN + texts))
    for (expression, term), in_c in zip(cases, compiled([term for _, term in cases], tmp_path), strict=True):
        in_python = eval(f"lambda m, n: {to_python(term, NAMES, 'op')}", {"op": arithmetic})
        for _ in range(100 if expression.text in PLAIN else 12):
            m, n = (rng.choice([*WHOLES, rng.randrange(5000), rng.randrange(2**62)]) for _ in "mn")
            try:
                expected = expression.value({"m": m, "n": n})
            except InputError:  # a whole number to a negative power
                continue
            assert bits(in_c(m, n)) == bits(in_python(m, n)) == bits(expected), (expression.text, m, n)
            compared += 1
    assert compared > 5000


def test_the_shortcuts_for_ordinary_sizes_change_no_bit(tmp_path):
    rng = random.Random(2)
    cases = list(lowered(random_text(rng, rng.randint(2, 4), COST_SHAPES, COST_LEAVES) for _ in range(400)))
    shortened = [for_ordinary_sizes(term) for _, term in cases]
    assert sum(short != term for short, (_, term) in zip(shortened, cases, strict=True)) > 200
    for (expression, _), in_c in zip(cases, compiled(shortened, tmp_path), strict=True):
        for _ in range(12):
            m, n = (rng.choice([1, 5, 132, ORDINARY, ORDINARY - 1, rng.randint(1, 5000)]) for _ in "mn")
            assert bits(in_c(m, n)) == bits(expression.value({"m": m, "n": n})), (expression.text, m, n)


@pytest.mark.parametrize("text", ["'a' + m", "m & 1.5", "'a' if m else 'b'"])
def test_an_expression_with_no_numeric_value_is_refused(text):
    with pytest.raises(InputError, match=r"word|not whole"):
        terms.number(Expression(text))
