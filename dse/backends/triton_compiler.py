"""Runs Triton's compiler inside a worker. It needs neither a GPU nor torch."""

import re
import subprocess
import time
import traceback
from pathlib import Path
from typing import Any

import triton

from dse.backends.triton_runtime import compile_recipe, load_function
from dse.backends.worker import Pulse
from dse.space.errors import InputError, blaming
from dse.space.records import COMPILE_ERROR, OK, Build


class TritonCompiler:
    def __init__(self, pulse: Pulse, path: Path, entry: str) -> None:
        self._pulse = pulse
        with blaming(path):
            self._function = load_function(path, entry)
        if not isinstance(self._function, triton.JITFunction):
            raise InputError(f"{path}: {entry} must have @triton.jit as its only decorator")
        triton.runtime.cache.triton_key()  # hashes all of Triton, which is no part of a kernel's compile time

    def compile(self, recipe: dict[str, Any], limit_s: float) -> Build:
        started = time.perf_counter()
        try:
            with self._pulse.watch(0, limit_s):
                compiled = compile_recipe(self._function, recipe)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            text = str(getattr(cause, "error_message", None) or cause).strip() or type(cause).__name__
            elapsed_ms = 1e3 * (time.perf_counter() - started)
            return Build(
                COMPILE_ERROR, "", elapsed_ms, message=text.splitlines()[0], log=traceback.format_exc()
            )
        return Build(OK, compile_ms=1e3 * (time.perf_counter() - started), resources=_resources(compiled))

    def ptx(self, recipe: dict[str, Any], limit_s: float) -> str:
        """The cache holds binaries only, so this compiles again."""
        knobs = triton.knobs.compilation
        with knobs.scope(), self._pulse.watch(0, limit_s):
            knobs.always_compile, knobs.store_binary_only = True, False
            return str(compile_recipe(self._function, recipe).asm["ptx"])


def _resources(compiled: Any) -> dict[str, float]:
    """Spills are counted in registers, as Triton counts them."""
    binary = next(path for name, path in compiled.metadata_group.items() if name.endswith(".cubin"))
    command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary]
    usage = dict(
        re.findall(r"(REG|STACK):(\d+)", subprocess.run(command, capture_output=True, text=True).stdout)
    )
    return {
        "registers": int(usage["REG"]),
        "spills": int(usage["STACK"]) // 4,
        "shared_bytes": compiled.metadata.shared,
        "binary_bytes": len(compiled.kernel),
    }
