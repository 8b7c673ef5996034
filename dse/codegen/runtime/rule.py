"""Picks a kernel for a problem on a GPU, as the receipts' rules say."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .interface import Interface, Problem, Unsupported, show


class Branch(NamedTuple):
    """A kernel's part in a rule. Both functions take the sizes."""

    kernel: int
    when: Callable[..., bool]
    cost: Callable[..., float]


class Device(NamedTuple):
    """`tuned` is keyed by the problem's values. Each rule is one receipt's, for one set of traits."""

    name: str
    arch: str
    tuned: dict[tuple[Any, ...], int]
    rules: list[list[Branch]]


class Selector:
    def __init__(self, interface: Interface, devices: Sequence[Device]) -> None:
        self._interface, self.devices = interface, devices

    def select(self, problem: Problem, arch: str, model: str = "", named: int | None = None) -> int:
        """The kernel's index. With `named`, it is that kernel or none."""
        interface = self._interface
        devices = sorted((one for one in self.devices if one.arch == arch), key=lambda one: one.name != model)
        if not devices:
            held = ", ".join(dict.fromkeys(one.arch for one in self.devices))
            raise Unsupported(f'unsupported problem "{show(problem)}": the library is for {held}, not {arch}')
        sizes = [problem[name] for name in interface.sizes]
        for device in devices:
            tuned = device.tuned.get(tuple(problem.values()))
            if tuned is not None and named in (None, tuned):
                return tuned
            for rule in device.rules:
                if interface.kernels[rule[0].kernel].traits.items() <= problem.items():
                    allowed = [one for one in rule if named in (None, one.kernel) and one.when(*sizes)]
                    if allowed:
                        return min(allowed, key=lambda branch: branch.cost(*sizes)).kernel
        raise interface.refusal(problem, None if named is None else interface.kernels[named])
