"""Checks a finalist on the sizes and arrays that a library's callers may send it."""

from dataclasses import dataclass, field, replace

from dse.backends.base import Backend, Check
from dse.measure.probes import probe_problems, zero_problems
from dse.measure.runner import Runner
from dse.measure.session import Entrant
from dse.space.expression import Expression
from dse.space.records import OK, Problem


@dataclass(frozen=True)
class Clearance:
    """`when` is what the kernel asks of the sizes. With a `fault`, it is wrong on some that it admits."""

    when: list[str] = field(default_factory=list)
    alignment_bytes: int = 1
    fault: Check | None = None
    hopeless: bool = False  # the fault is on a tuned problem


def vet(
    backend: Backend, runner: Runner, entrant: Entrant, tuned: Problem, when: list[Expression]
) -> Clearance:
    """A kernel that only fails on a size of zero, or on unaligned arrays, is kept from those."""
    texts, sizes = list(dict.fromkeys(map(str, when))), backend.space.sizes
    if not backend.space.kernel.runnable:
        return Clearance(texts)

    def admits(problem: Problem) -> bool:
        return all(condition.value(problem) for condition in when)

    def fault(problem: Problem, aligned: bool = True) -> Check | None:
        check = runner.probe(entrant, problem, aligned)
        return check if check and check.status != OK else None

    if (check := runner.refill(entrant, tuned)).status != OK:
        return Clearance(texts, 1, replace(check, message=f"on new data, {check.message}"), hopeless=True)
    probes = probe_problems(sizes, tuned, admits)
    alignment_bytes = backend.alignment_bytes if fault(tuned, aligned=False) else 1
    for probe in probes:
        if found := fault(probe):
            return Clearance(
                texts, alignment_bytes, replace(found, message=f"on the untuned {probe}, {found.message}")
            )
    zeros = zero_problems(sizes, probes[0] if probes else tuned, admits)
    return Clearance(
        texts + [f"{name} > 0" for name, problem in zeros.items() if fault(problem)], alignment_bytes
    )
