"""The backends of several spaces on one device, as one backend."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from dse.backends.base import Backend, BackendSource, Bench, Device, Settings, open_backend
from dse.space.arguments import Argument, disagreement
from dse.space.errors import InputError
from dse.space.mix import Member, Mix, member_of, members
from dse.space.records import Build, Kernel, Point, Problem
from dse.space.space import Space


def mix(spaces: Sequence[Space]) -> Space:
    """One space stays as it is."""
    if len(spaces) == 1:
        return spaces[0]
    spaces = [member.space for space in spaces for member in members(space)]
    if len({space.kernel.runnable for space in spaces}) > 1:
        raise InputError(
            "a recorded table cannot race a space that runs; to learn from it, give it as --prior"
        )
    return Mix(spaces, _Mixed(spaces))


class _Mixed(BackendSource):
    def __init__(self, spaces: Sequence[Space]) -> None:
        self.runnable = spaces[0].kernel.runnable
        self.standalone = any(space.kernel.standalone for space in spaces)

    def recorded_problems(self, space: Space) -> list[Problem]:
        found = (
            member.completed(problem)
            for member in members(space)
            for problem in member.space.kernel.recorded_problems(member.space)
        )
        return list(dict.fromkeys(problem for problem in found if problem is not None))

    def backend(self, space: Space, settings: Settings) -> Backend:
        return MixedBackend(space, settings)


class MixedBackend(Backend):
    """One worker opens the benches of all its parts, so that their kernels can meet in a race."""

    name = "mixed"

    def __init__(self, space: Space, settings: Settings) -> None:
        super().__init__(space, settings)
        busy = sum(not all(map(member.objection, settings.problems)) for member in members(space))
        self._parts = {member.name: self._open(member, max(1, busy)) for member in members(space)}
        parts = self._parts.values()
        self._first = first = next(iter(parts))
        self.cache, self.lock_name = first.cache, first.lock_name
        self.builds_overlap_timing = all(part.builds_overlap_timing for part in parts)
        kinds = {part.energy for part in parts}
        self.energy = kinds.pop() if len(kinds) == 1 else None
        self.compiles = any(part.compiles for part in parts)
        self.alignment_bytes = max(part.alignment_bytes for part in parts)

    def _open(self, member: Member, benches: int) -> Backend:
        problems = (member.own_fields(p) for p in self.settings.problems if not member.objection(p))
        own = replace(self.settings, problems=tuple(problems), benches=benches)
        return open_backend(member.space, own)

    def part(self, member: Member) -> Backend:
        return self._parts[member.name]

    @cached_property
    def device(self) -> Device:
        first, *others = [part for part in self._parts.values() if part.knows_device] or [self._first]
        for other in (other for other in others if other.device != first.device):
            raise InputError(
                f"{first.space.name} is for {first.device.name}, and {other.space.name} for "
                f"{other.device.name}. Spaces race on one device; tune each on its own"
            )
        return first.device

    def require_hardware(self) -> None:
        self.device  # noqa: B018 - unlike devices matter more than a missing one
        for part in self._parts.values():
            part.require_hardware()
        self.lock_name = self._first.lock_name

    def require_energy(self) -> None:
        for part in self._parts.values():
            part.require_energy()

    def sources(self) -> dict[str, Path]:
        return {f"{n}: {name}": p for n, part in self._parts.items() for name, p in part.sources().items()}

    def toolchain(self) -> dict[str, str]:
        return {f"{n}: {name}": t for n, part in self._parts.items() for name, t in part.toolchain().items()}

    def signature(self, traits: Point) -> list[Argument]:
        """It refuses spaces that disagree on it, since one library could not call them both."""
        if traits not in self._signatures:
            problems = [problem for problem in self.settings.problems if traits.items() <= problem.items()]
            (name, first), *others = [
                (member.name, self.part(member).signature(member.own_fields(traits)))
                for member in members(self.space)
                if not all(map(member.objection, problems))
            ]
            fields = [field.name for field in self.space.fields]
            for other, arguments in others:
                if argument := disagreement(first, arguments, fields):
                    where = f" for {traits}" * bool(traits)
                    raise InputError(
                        f'{name} and {other} differ in the argument "{argument}"{where}; '
                        "spaces of one family need the same names, roles, dtypes and orders"
                    )
            self._signatures[traits] = first
        return self._signatures[traits]

    def worker_environment(self) -> dict[str, str]:
        return {
            name: text for part in self._parts.values() for name, text in part.worker_environment().items()
        }

    def build(self, kernel: Kernel) -> Build:
        member = member_of(self.space, kernel.config)
        return self.part(member).build(member.own_kernel(kernel))

    @cached_property
    def marks_phases(self) -> bool:
        return any(part.marks_phases for part in self._parts.values())

    def profiling_build(self, kernel: Kernel) -> Build | None:
        member = member_of(self.space, kernel.config)
        return self.part(member).profiling_build(member.own_kernel(kernel))

    def bench(self) -> Bench:
        raise NotImplementedError("each part has its own")

    def cancel(self) -> None:
        for part in self._parts.values():
            part.cancel()

    def close(self) -> None:
        for part in self._parts.values():
            part.close()


def own_toolchain(toolchain: dict[str, str], member: Member) -> dict[str, str]:
    """One member's part of a mixed backend's."""
    prefix = f"{member.name}: "
    return {name.removeprefix(prefix): text for name, text in toolchain.items() if name.startswith(prefix)}
