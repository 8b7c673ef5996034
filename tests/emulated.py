"""Runs a space's CUDA kernel on the CPU, with the headers in emulator/.

It finds wrong indices, missing waits and deadlocks. It cannot find a misreading of the hardware: a header of
inline PTX is replaced by the one of its name in emulator/, which holds the same beliefs.
"""

import math
import platform
import re
import struct
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dse.backends.case import Case
from dse.backends.memory import HostMemory
from dse.space.records import CRASH, WRONG

HEADERS = Path(__file__).parent / "emulator"
_DYNAMIC_SHARED = re.compile(r"extern __shared__ (?:__align__\(\d+\) )?([\w ]+?) (\w+)\[\];")


class Emulated:
    """`sanitize` also finds reads outside an array and misaligned accesses, at several times the cost."""

    def __init__(self, backend, kernel, folder, sanitize=False):
        if platform.machine() != "x86_64":
            pytest.skip("the emulator's fibres are for x86-64")
        self._space, self._plan, self._program = backend.space, backend._plan(kernel), folder / "emulated"
        self._entries = list(dict.fromkeys(step.entry for step in self._plan.steps))
        for path in backend.sources().values():
            if not (HEADERS / path.name).exists():
                text = _DYNAMIC_SHARED.sub(r"\1 *\2 = (\1 *)emulator::self->block->shared;", path.read_text())
                (folder / path.name).write_text(re.sub(r'#include "\.\./\w+/', '#include "', text))
        entries = ", ".join(f"emulator::entry({entry})" for entry in self._entries)
        unit = f'#include "cuda.h"\n#include "main.h"\n{backend.unit(kernel, backend.source.path.name)}'
        unit += f"int main(int, char **words) {{ return emulator::run(words, {{{entries}}}); }}\n"
        flags = ["-std=c++17", "-O1", "-march=native", "-fno-strict-aliasing", "-w", "-I", HEADERS]
        flags += [
            "-g",
            "-fsanitize=address,alignment",
            "-fno-sanitize-recover",
            "--param=asan-stack=0",
        ] * sanitize
        command = ["g++", *flags, "-x", "c++", "-", "-o", self._program]
        built = subprocess.run(command, input=unit, text=True, cwd=folder, capture_output=True)
        assert built.returncode == 0, built.stderr[:4000]

    def check(self, problem, seed=0):
        """The seed picks the data and the paces of the warps."""
        plan, case = self._plan, Case(self._space, problem, seed, HostMemory(), True, False)
        arrays = {slot.argument.name: case.live[slot.body] for slot in case.slots}
        for name in plan.zero:
            arrays[name][...] = 0
        for name, one in plan.workspaces.items():
            size_bytes = max(0, int(one.length.value(problem))) * one.dtype.itemsize
            arrays[name] = np.full(size_bytes, 0 if one.zeroed else 0xFF, np.uint8)
        words = [seed + 1, len(arrays), *map(len, arrays.values())]
        for step in plan.steps:
            if not case.is_empty and step.when.value(problem) and min(_wholes(step.grid, problem)) > 0:
                words += self._launch(step, case, list(arrays))
        data = b"".join(array.tobytes() for array in arrays.values())
        ran = subprocess.run([self._program, *map(str, words)], input=data, capture_output=True)
        if ran.returncode:
            return replace(case.judge(0.0, False), status=CRASH, message=ran.stderr.decode()[:2000])
        at = 0
        for array in arrays.values():
            array[...] = np.frombuffer(ran.stdout, array.dtype, len(array), at)
            at += len(array)
        check = case.judge(0.0, thorough=True)
        for name in (name for name, one in plan.workspaces.items() if one.zeroed and arrays[name].any()):
            return replace(check, status=WRONG, message=f'it did not leave zeros in "{name}"')
        return check

    def _launch(self, step, case, arrays):
        words = [self._entries.index(step.entry)]
        for extents in (step.grid, step.block, step.cluster):
            words += [*_wholes(extents, case.problem), 1, 1][:3]
        words += [int(step.shared_bytes.value(case.problem)), len(step.parameters)]
        for given in step.parameters:
            array, raw = given, b""
            if not isinstance(given, str):
                array, raw = None, struct.pack("q", int(given.value(case.problem)))
            elif given in self._plan.maps:
                array, raw = self._plan.maps[given].array, _encoded(self._plan.maps[given], case.problem)
            elif given not in arrays and given in case.values:
                raw = case.values[given].tobytes()
            words += [arrays.index(array) if array in arrays else -1, len(raw), *raw]
        return words


def _wholes(expressions, problem):
    return [int(expression.value(problem)) for expression in expressions]


def _encoded(given, problem):
    """A map of two axes, or of five dense ones for im2col, under the rules of the driver's encoders."""
    parts = given.extents, given.strides_bytes, given.box, given.lower + given.upper, given.steps
    extents, (stride, *_), box, corners, steps = (_wholes(part, problem) for part in parts)
    if min(extents) <= 0:
        return b""
    width, swizzle = {1: 2, 6: 2, 9: 2, 7: 4, 0: 1}[given.data_type], (0, 32, 64, 128)[given.swizzle]
    assert stride % 16 == 0 and min(box) >= 1 and max(box) <= 256 and box[0] * width % 16 == 0
    assert swizzle == 0 or box[0] * width <= swizzle
    assert all(-16 <= corner < 16 for corner in corners) and max(steps) <= 8
    plain = struct.pack("8q", 0, width, swizzle, extents[0], math.prod(extents[1:]), stride, *box)
    return plain + (struct.pack("13i", *extents[1:], *corners, *steps[1:4]) if corners else b"")
