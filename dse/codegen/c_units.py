"""The translation unit of each C kernel, with its global names made its own."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from dse.backends import cpu
from dse.backends.c import CALL, CBackend
from dse.codegen.c_sources import Flag, Sources, gather_sources
from dse.codegen.catalog import Catalog, Member
from dse.codegen.spelling import comment
from dse.space.errors import InputError, MachineError
from dse.space.records import OK, Point

# Optimizing takes most of a compiler's time and adds no global name. Some sources need it, though.
_UNOPTIMIZED = '#pragma GCC optimize("O0")\n'


@dataclass(frozen=True)
class Unit:
    """A file to compile, by its path in the library's folder."""

    path: str
    flags: list[Flag]


@dataclass(frozen=True)
class Units:
    files: dict[str, bytes]
    kernels: list[Unit]
    linking: list[Flag]


def kernel_function(member: Member) -> str:
    return f"{member.name}_call"


def make_units(catalog: Catalog, folder: str) -> Units:
    """Everything goes under `folder`. Receipts whose sources are the same share one copy of them."""
    units, copies = Units({}, [], []), list[dict[str, bytes]]()
    members = [(member, member.backend) for member in catalog.members if isinstance(member.backend, CBackend)]
    gathered = {backend: gather_sources(backend) for backend in dict.fromkeys(b for _, b in members)}
    with ThreadPoolExecutor(cpu.usable_cores()) as pool:
        renames = list(pool.map(lambda pair: _global_names(*pair), members))
    for (member, backend), names in zip(members, renames, strict=True):
        sources: Sources = gathered[backend]
        if sources.files not in copies:
            copies.append(sources.files)
        place = copies.index(sources.files)
        copy = f"sources_{place + 1}" if place else "sources"
        units.files.update({f"{folder}/{copy}/{path}": text for path, text in sources.files.items()})
        text = backend.unit(member.kernel, f"../{copy}/{sources.main}", kernel_function(member), names)
        heading = f"/* {comment(backend.space.name)}: {comment(Point(member.kernel.traits))} */\n"
        unit = Unit(
            f"{folder}/kernels/{member.name}.c", [f.under(f"{folder}/{copy}") for f in sources.compiling]
        )
        units.files[unit.path] = (heading + text).encode()
        units.kernels.append(unit)
        linking = (flag.under(f"{folder}/{copy}") for flag in sources.linking)
        units.linking.extend([flag for flag in linking if flag not in units.linking])
    return units


def _global_names(member: Member, backend: CBackend) -> list[str]:
    """What the kernel's source defines for the linker, and so would clash with the other kernels'."""
    text = backend.unit(member.kernel, str(backend.source.path), CALL)
    build = backend.compile(_UNOPTIMIZED + text, link=False)
    if build.status != OK and (build := backend.compile(text, link=False)).status != OK:
        raise InputError(f"{member.name} does not compile here: {build.message}")
    if (nm := shutil.which("nm")) is None:
        raise MachineError("cannot find nm, which lists a kernel's global names; install binutils")
    done = subprocess.run([nm, "-gP", "--defined-only", build.path], capture_output=True, text=True)
    if done.returncode:
        raise MachineError(f"nm cannot read the build of {member.name}: {done.stderr.strip()}")
    # The compiler's own symbols have a dot, or two underscores in front.
    return sorted(set(re.findall(r"^(?!__)([A-Za-z_]\w*) ", done.stdout, re.MULTILINE)) - {CALL})
