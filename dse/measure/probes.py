"""Sizes that a dispatcher may send to a kernel, although nobody tuned them."""

from collections.abc import Callable, Sequence

from dse.space.records import Point, Problem

_SMALL = (67, 131, 37, 19, 5, 3)
_GRANULES = tuple(2**power for power in range(11))


def probe_problems(sizes: Sequence[str], tuned: Problem, admits: Callable[[Problem], bool]) -> list[Problem]:
    """Odd sizes around a tuned problem, each rounded up no further than the kernel's constraints need.

    Only one size at a time exceeds the tuned one by much, so that a problem of many sizes stays small.
    """
    base = {name: int(tuned[name]) for name in sizes}
    small = {name: min(base[name] + 1, _SMALL[place % len(_SMALL)]) for place, name in enumerate(sizes)}
    wishes = [small, dict.fromkeys(sizes, 1), {name: size + 1 for name, size in base.items()}]
    wishes += [small | {name: size} for name in sizes for size in (2, 1031)]
    probes = []
    for wish in wishes:
        rounded = (Point(tuned | {name: _odd_multiple(n, g) for name, n in wish.items()}) for g in _GRANULES)
        probes.append(next(filter(admits, rounded), tuned))
    return [probe for probe in dict.fromkeys(probes) if probe != tuned]


def zero_problems(
    sizes: Sequence[str], near: Problem, admits: Callable[[Problem], bool]
) -> dict[str, Problem]:
    """For each size that may be zero, a problem in which it is."""
    return {name: problem for name in sizes if admits(problem := Point(near | {name: 0}))}


def _odd_multiple(size: int, granule: int) -> int:
    return size if granule == 1 else granule * (-(-size // granule) | 1)
