import random

import numpy as np
import pytest

from dse.space.errors import InputError
from dse.space.expression import Expression

PYTHON = {"cdiv": lambda a, b: -(-a // b), "min": min, "max": max, "abs": abs}


def random_text(rng, depth):
    if not depth:
        return rng.choice(["a", "b", str(rng.randint(1, 9))])
    x, y, z = (random_text(rng, rng.randrange(depth)) for _ in range(3))
    operator = rng.choice(["+", "-", "*", "//", "%", "<", "==", ">=", "and", "or"])
    forms = [f"{x} {operator} {y}"] * 6 + [f"{x} if {y} else {z}", f"not {x}", f"-{x}", f"{x} < {y} <= {z}"]
    return "(" + rng.choice([*forms, f"cdiv({x}, {y})", f"min({x}, {y}, {z})", f"{x} in ({y}, {z})"]) + ")"


def test_columns_single_values_and_substitution_all_agree_with_python():
    rng, compared = random.Random(0), 0
    points = [{"a": a, "b": b} for a in (-7, 1, 12) for b in (-2, 5)]
    columns = {name: np.array([point[name] for point in points]) for name in "ab"}
    for _ in range(300):
        expression = Expression(text := random_text(rng, 4))
        for point, found in zip(points, np.broadcast_to(expression.evaluate(columns), 6), strict=True):
            try:
                wanted = eval(text, PYTHON | point)
            except ZeroDivisionError:
                continue
            printed = Expression(str(expression.substitute({"a": point["a"]})))
            assert found == expression.value(point) == printed.value(point) == wanted, text
            compared += 1
    assert compared > 1000


def test_dividing_by_zero_gives_zero():
    assert [Expression(text).value({"n": 0}) for text in ("8 // n", "8 % n", "8 / n", "cdiv(8, n)")] == [
        0
    ] * 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').getcwd()", "not allowed"),
        ("open('x')", "unknown function"),
        ("n.real", "not allowed"),
        ("[x for x in n]", "not allowed"),
        ("a > 1 && b > 1", "write and, or, not"),
        ("cdiv(a)", "cannot take 1"),
        pytest.param("-" * 150 + "a", "nested more than", id="deep"),
        pytest.param("(" * 5000 + "a" + ")" * 5000, "nested", id="parentheses"),
        pytest.param("a + " * 30_000 + "a", "characters", id="long"),
    ],
)
def test_what_the_language_lacks_is_refused_by_name(text, cause):
    with pytest.raises(InputError, match=cause):
        Expression(text)
