"""Compiles a generated C library with the compiler alone."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dse.backends import cpu
from dse.codegen.c_sources import Flag
from dse.codegen.c_units import Unit
from dse.space.errors import MachineError


def build_library(folder: Path, binary: str, units: Sequence[Unit], linking: Sequence[Flag]) -> int:
    """The binary's size. It replaces an earlier one whole, since a running process may have that mapped."""
    compiler = cpu.find_compiler().command
    with tempfile.TemporaryDirectory(prefix=".build-", dir=folder) as scratch:
        inside = Path(scratch).name  # relative paths keep the folder's own out of the binary
        objects = [f"./{inside}/{place}.o" for place in range(len(units))]

        def compile_unit(unit: Unit, output: str) -> None:
            _run(
                [*compiler, "-pipe", "-c", unit.path, "-o", output, *map(str, unit.flags)], folder, unit.path
            )

        pool = ThreadPoolExecutor(cpu.usable_cores())
        try:
            list(pool.map(compile_unit, units, objects))
        finally:
            pool.shutdown(cancel_futures=True)
        link = [*compiler, "-shared", "-Wl,-z,defs,-Bsymbolic", "-o", f"./{inside}/{binary}", *objects]
        _run([*link, *map(str, linking), "-lm"], folder, binary)
        Path(scratch, binary).replace(folder / binary)
    return (folder / binary).stat().st_size


def _run(command: list[str], folder: Path, product: str) -> None:
    environment = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines() or [f"exit status {done.returncode}"]
        first = next((line for line in lines if re.search("error:|undefined|multiple def", line)), lines[0])
        raise MachineError(f"cannot build {folder / product}: {first}")
