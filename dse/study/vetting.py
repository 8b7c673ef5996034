"""Checks a finalist on the sizes and arrays that a library's callers may send it."""

from dataclasses import dataclass, field, replace

from dse.backends.base import Backend, Check
from dse.measure.probes import Probes
from dse.measure.runner import Runner
from dse.measure.session import Entrant
from dse.space.expression import Expression
from dse.space.records import OK, TIMEOUT, Problem

# A ladder of sizes ends at a probe this costly, since the next may cost 27 times as much, or more.
LADDER_BYTES, LADDER_MS = 2**19, 5.0


@dataclass(frozen=True)
class Clearance:
    """`when` holds for the sizes that the kernel may get, besides those that it was tuned on.

    With a `fault`, it failed on `witness`, which its constraints admit, and `when` is narrower than they are.
    """

    when: list[str] = field(default_factory=list)
    alignment_bytes: int = 1
    fault: Check | None = None
    witness: Problem | None = None


def vet(
    backend: Backend, runner: Runner, entrant: Entrant, tuned: Problem, when: list[Expression]
) -> Clearance:
    """A kernel that only fails on a size of zero, or on unaligned arrays, is kept from those."""
    texts, sizes = list(dict.fromkeys(map(str, when))), backend.space.sizes
    if not backend.space.kernel.runnable:
        return Clearance(texts)

    def fault(problem: Problem, aligned: bool = True) -> Check | None:
        check = runner.probe(entrant, problem, aligned)
        return check if check and check.status != OK else None

    def faulted(when: list[str], problem: Problem, check: Check) -> Clearance:
        message = f"on the untuned {problem}, {check.message}"
        return Clearance(when, alignment_bytes, replace(check, message=message), problem)

    if (check := runner.refill(entrant, tuned)).status != OK:
        return Clearance(["False"], 1, replace(check, message=f"on new data, {check.message}"), tuned)
    probes = Probes(sizes, tuned, when)
    alignment_bytes = backend.alignment_bytes if fault(tuned, aligned=False) else 1
    for probe in probes.nearby():
        if found := fault(probe):
            return faulted(["False"], probe, found)
    texts += [f"{name} > 0" for name, problem in probes.zeros().items() if fault(problem)]
    falls = {name: fall for name in sizes if (fall := _climb(runner, entrant, probes, name))}
    texts += [f"{name} <= {passed}" for name, (passed, *_) in falls.items()]
    return faulted(texts, *next(iter(falls.values()))[1:]) if falls else Clearance(texts, alignment_bytes)


def _climb(runner: Runner, entrant: Entrant, probes: Probes, name: str) -> tuple[int, Problem, Check] | None:
    """If the kernel fails as one size grows: the last value that passed, and the failure."""
    passed = probes.small[name]
    for probe in probes.ladder(name):
        if (check := runner.probe(entrant, probe)) is None or check.status == TIMEOUT:
            break
        if check.status != OK:
            return passed, probe, check
        if check.size_bytes > LADDER_BYTES or check.elapsed_ms > LADDER_MS:
            break
        passed = int(probe[name])
    return None
