"""Kernels whose true differences are known."""

import dse

from .plain_c import space as plain

space = dse.Space(
    name="repeated",
    problem={"m": int, "n": int, "k": int},
    params={"repeats": [10, 11], "twin": [0, 1]},
    constraints=["m % 4 == 0 and n % 8 == 0"],
    kernel=dse.C("repeated.c", entry="repeated"),
    arguments=plain.arguments,
    reference=plain.reference,
)
