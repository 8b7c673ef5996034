"""Applies a receipt's rule. Generated libraries are printed from the same object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dse.receipt.parts import KernelEntry, ProblemEntry, Rule
from dse.space.errors import InputError, NegativeAnswer
from dse.space.expression import Expression
from dse.space.fields import Field, UnsupportedTrait, make_problem
from dse.space.records import Point


@dataclass(frozen=True)
class Option:
    kernel: KernelEntry
    when: list[Expression]
    cost: Expression


@dataclass
class Group:
    """The rule for one set of traits. `tuned` is keyed by the sizes, in the fields' order."""

    options: list[Option] = field(default_factory=list)
    tuned: dict[tuple[int, ...], KernelEntry] = field(default_factory=dict)


class Dispatcher:
    def __init__(
        self,
        fields: Sequence[Field],
        kernels: Sequence[KernelEntry],
        problems: Sequence[ProblemEntry],
        rule: Rule,
    ) -> None:
        self.fields = fields
        self.sizes = [field.name for field in fields if field.values is None]
        self.traits = [field.name for field in fields if field.values is not None]
        self.groups: dict[Point, Group] = {}
        by_name = {kernel.name: kernel for kernel in kernels}
        named = (
            [branch.kernel for branch in rule.branches]
            + [entry.kernel for entry in problems]
            + rule.fallbacks
        )
        for name in (name for name in named if name not in by_name):
            raise InputError(f'it names the kernel "{name}", which is not among its kernels')
        for kernel in (kernel for kernel in kernels if kernel.traits.keys() != set(self.traits)):
            raise InputError(f"the traits of {kernel.name} are not those of its fields")
        for branch in rule.branches:
            when = [self._expression(text, "condition") for text in branch.when]
            option = Option(by_name[branch.kernel], when, self._expression(branch.cost, "cost"))
            self._group(option.kernel).options.append(option)
        for entry in problems:
            problem, kernel = make_problem(fields, entry.problem), by_name[entry.kernel]
            if problem.only(self.traits) != kernel.traits:
                raise InputError(f"{kernel.name} does not have the traits of the problem {problem}")
            self._group(kernel).tuned[tuple(int(problem[name]) for name in self.sizes)] = kernel

    def select(self, given: str | Mapping[str, Any]) -> KernelEntry:
        try:
            problem = make_problem(self.fields, given)
        except UnsupportedTrait as error:
            raise NegativeAnswer(f"unsupported {error}") from None
        group = self.groups.get(problem.only(self.traits))
        if group is None:
            held = "; ".join(map(str, self.groups)) if self.groups else "nothing"
            raise NegativeAnswer(f'unsupported problem "{problem}": the receipt has kernels for {held}')
        if kernel := group.tuned.get(tuple(int(problem[name]) for name in self.sizes)):
            return kernel
        allowed = [option for option in group.options if all(when.value(problem) for when in option.when)]
        if not allowed:
            broken = next(
                (
                    f" (one needs {w})"
                    for o in group.options
                    for w in o.when
                    if w.names and not w.value(problem)
                ),
                "",
            )
            raise NegativeAnswer(
                f'unsupported problem "{problem}": no kernel is cleared for these sizes{broken}'
            )
        return min(allowed, key=lambda option: float(option.cost.value(problem))).kernel

    def _group(self, kernel: KernelEntry) -> Group:
        return self.groups.setdefault(Point(kernel.traits).only(self.traits), Group())

    def _expression(self, text: str, label: str) -> Expression:
        expression = Expression(text, label)
        expression.require_names(self.sizes)
        return expression
