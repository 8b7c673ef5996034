"""Builds, checks and times a receipt again."""

from contextlib import closing
from dataclasses import dataclass
from itertools import chain

from dse.backends.base import Backend, Settings
from dse.backends.cpu import usable_cores
from dse.measure.builder import Builder
from dse.measure.device_lock import device_lock
from dse.measure.runner import Runner
from dse.measure.session import Entrant
from dse.receipt.parts import ProblemEntry
from dse.receipt.receipt import Receipt
from dse.space.errors import NegativeAnswer
from dse.space.mix import members
from dse.space.records import OK, Point
from dse.study.events import Activity, Listener, Note
from dse.study.finals import race_s
from dse.study.receipts import problem_entry
from dse.study.reopening import Moved, StaleReceipt, kernel_of, reopen
from dse.study.showdown import default_kernel, showdown
from dse.study.vetting import vet

LOST_GROUND = 1.15  # one kernel's gain over its baseline moves by some percent from day to day


@dataclass(frozen=True)
class Verification:
    """`problems` are today's measurements. With no `faults`, the receipt holds."""

    problems: list[ProblemEntry]
    faults: list[str]

    @property
    def passed(self) -> bool:
        return not self.faults


def verify_receipt(receipt: Receipt, space: Moved, local: Settings, emit: Listener) -> Verification:
    try:
        backend = reopen(receipt, space, local)
    except StaleReceipt as error:
        return Verification([], [str(error)])
    backend.require_hardware()
    compilers = (
        (entry.toolchain.get("compiler"), backend.part(member).toolchain().get("compiler"))
        for entry, member in zip(receipt.spaces, members(backend.space), strict=True)
    )
    for then, now in (pair for pair in dict.fromkeys(compilers) if pair[0] != pair[1]):
        emit(Note(f"The compiler differs. In the receipt: {then}. Here: {now}."))
    # The user's own build may not bear two runs at once.
    builder = Builder(backend, 1 if local.build_command else usable_cores())
    with device_lock(backend.lock_name, lambda text: emit(Note(text))), closing(Runner(backend)) as runner:
        try:
            return _measure(receipt, backend, builder, runner, emit)
        except NegativeAnswer as error:
            return Verification([], [str(error)])
        finally:
            builder.stop()


def _measure(
    receipt: Receipt, backend: Backend, builder: Builder, runner: Runner, emit: Listener
) -> Verification:
    runner.start()
    space, problems = backend.space, [Point(entry.problem) for entry in receipt.problems]
    kernels = {entry.name: kernel_of(entry, space) for entry in receipt.kernels}
    defaults = {problem: default_kernel(backend, problem) for problem in problems}
    builder.build_all([*kernels.values(), *filter(None, defaults.values())])
    entrants = {name: Entrant(kernel, builder.builds[kernel]) for name, kernel in kernels.items()}
    for name, entrant in entrants.items():
        if entrant.build.status != OK:
            raise NegativeAnswer(f"{name} no longer builds: {entrant.build.message}")
    faults, measured = [], []
    for traits, group in receipt.dispatcher.groups.items():
        alike = [problem for problem in problems if traits.items() <= problem.items()]
        for option in group.options:
            own = [Point(entry.problem) for entry in receipt.problems if entry.kernel == option.kernel.name]
            near = next(chain((p for p in alike if all(when.value(p) for when in option.when)), own), None)
            if near and (
                fault := vet(backend, runner, entrants[option.kernel.name], near, option.when).fault
            ):
                faults.append(f"{option.kernel.name}: {fault.status}: {fault.message}")
    for done, (before, problem) in enumerate(zip(receipt.problems, problems, strict=True)):
        emit(Activity("verifying", 0, done, len(problems)))
        default = defaults[problem]
        baseline = Entrant(default, builder.builds[default]) if default else None
        result = showdown(backend, runner, entrants[before.kernel], baseline, problem, race_s(backend))
        if result.check.status != OK:
            faults.append(f"{before.kernel} on {problem}: {result.check.status}: {result.check.message}")
            continue
        measured.append(now := problem_entry(space, problem, before.weight, before.kernel, result))
        faults += _lost_ground(before, now)
    return Verification(measured, faults)


def _lost_ground(before: ProblemEntry, now: ProblemEntry) -> list[str]:
    """In what the kernel was chosen for."""
    if before.energy_mj:
        gain, interval, words = now.energy_gain, now.energy_gain_interval, "times as frugal as"
        claims = [before.energy_gain, *(before.energy_gain_interval or ())] if before.energy_gain else []
    else:
        gain, interval, words = now.speedup, now.speedup_interval, "times"
        claims = (
            [before.baseline_ms / before.time_ms, *(before.speedup_interval or ())]
            if before.baseline_ms
            else []
        )
    if not (claims and interval and interval[1] * LOST_GROUND < min(claims)):
        return []
    return [f"{Point(now.problem)} has lost ground: {gain:.2f} {words} the baseline, was {min(claims):.2f}"]
