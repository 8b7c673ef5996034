"""Builds CUDA C++ kernels with NVRTC, each compiler in a process of its own."""

import os
import re
from dataclasses import astuple, replace
from functools import cached_property
from pathlib import Path

from dse.backends.base import Backend, Bench, Device, Settings
from dse.backends.c_source import included_files, macros
from dse.backends.cache import BuildCache
from dse.backends.compilers import Compilers, fitted
from dse.backends.cuda_binary import Binary, Misfit, fit, read_binary
from dse.backends.cuda_plan import Plan, make_plan
from dse.backends.cuda_source import Cuda
from dse.backends.launching import Binder
from dse.backends.nvidia import choose_gpu, require_gpu
from dse.backends.nvml import gpu_counter
from dse.space.errors import InputError, MachineError
from dse.space.records import COMPILE_ERROR, OK, Build, Kernel
from dse.space.space import Space

_CUDA_HEADER = re.compile(
    rb'^[ \t]*#[ \t]*include[ \t]*[<"]((?:cuda|mma|cooperative_groups)[\w/.]*)[>"]', re.M
)


def compiler_version() -> str:
    try:
        from dse.backends.cuda_compiler import version
    except ImportError as error:
        raise MachineError(
            f"CUDA kernels need the Python package {error.name}; get it with: pip install 'dse-tuner[cuda]'"
        ) from None
    return version()


class CudaBackend(Backend):
    name = "cuda"
    builds_overlap_timing = True
    alignment_bytes = 256
    energy = "metered"

    def __init__(self, space: Space, settings: Settings, source: Cuda) -> None:
        super().__init__(space, settings)
        self.source = source
        self.cache = settings.cache or "cold"
        self._binder = Binder(space)
        factory = "dse.backends.cuda_compiler:CudaCompiler"
        self._compilers = Compilers(
            factory, (space.folder,), self.worker_environment(), settings.build_timeout_s
        )

    @cached_property
    def device(self) -> Device:
        return choose_gpu(self.settings)

    def require_hardware(self) -> None:
        self.lock_name = require_gpu(self.space.name, self.device)
        compiler_version()
        if self.settings.energy:
            gpu_counter()

    def sources(self) -> dict[str, Path]:
        return self._sources

    @cached_property
    def _sources(self) -> dict[str, Path]:
        folder = self.space.folder
        folders = [folder / flag[2:] for flag in self.source.flags if flag.startswith("-I")]
        files = included_files([folder / self.source.path], [folder, *folders])
        return {os.path.relpath(path, folder): path for path in files}

    @cached_property
    def architecture(self) -> str:
        """From Hopper on, it has the instructions that only this one has, such as wgmma."""
        capability = int(self.device.facts["compute_capability"])
        return f"sm_{capability}{'a' * (capability >= 90)}"

    @cached_property
    def flags(self) -> list[str]:
        """Paths in them are relative to the space's folder."""
        own = [f"-I{self._relative(flag[2:])}" if flag[:2] == "-I" else flag for flag in self.source.flags]
        return [f"-arch={self.architecture}", "-default-device", *own]

    def _relative(self, path: str | Path) -> str:
        return os.path.relpath(self.space.folder / path, self.space.folder)

    def toolchain(self) -> dict[str, str]:
        return {"compiler": compiler_version(), "flags": " ".join(self.flags)}

    def declaration(self) -> object:
        plain = {name: value for name, value in vars(self.source).items() if name not in ("path", "flags")}
        maps = {name: astuple(one) for name, one in self.source.tensor_maps.items()}
        return plain | {"launches": list(map(vars, self.source.launches)), "tensor_maps": maps}

    def worker_environment(self) -> dict[str, str]:
        return {"OPENBLAS_NUM_THREADS": "1"}

    def unit(self, kernel: Kernel, include: str) -> str:
        if '"' in include or "\n" in include:
            raise InputError(f"CUDA cannot include a file named {include!r}; rename it")
        defines = (f"#define {name} {value}\n" for name, value in macros(self.space, kernel).items())
        return f'{self._preamble}{"".join(defines)}#include "{include}"\n'

    @cached_property
    def _preamble(self) -> str:
        """CUDA's own headers come before the macros, or a parameter called `width` would break them."""
        own = {path.name for path in self.sources().values()}
        named = (
            n.decode() for path in self.sources().values() for n in _CUDA_HEADER.findall(path.read_bytes())
        )
        headers = (name for name in dict.fromkeys(named) if Path(name).name not in own)
        return "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in headers)

    def load(self, kernel: Kernel, build: Build) -> tuple[Plan, Binary]:
        """All that it takes to launch a kernel that has built."""
        binary, signature = read_binary(build.path), self.signature(kernel.traits)
        return fit(self._plan(kernel), binary, signature, list(self.source.tensor_maps)), binary

    def _plan(self, kernel: Kernel) -> Plan:
        known = {**self.device.scope, **kernel.traits, **kernel.config}
        return make_plan(self.source, self._binder, known, self.signature(kernel.traits))

    @cached_property
    def _builds(self) -> BuildCache:
        return BuildCache(self.sources(), self.toolchain())

    def build(self, kernel: Kernel) -> Build:
        text = self.unit(kernel, self._relative(self.source.path))
        entries = list(dict.fromkeys(step.entry for step in self._plan(kernel).steps))

        def make(output: Path) -> Build:
            return self._compilers.compile(text, entries, self.flags, output)

        build = self._builds.get([text, entries], ".cuda", make)
        try:
            return self._within_limits(build, *self.load(kernel, build)) if build.status == OK else build
        except Misfit as misfit:
            return replace(build, status=COMPILE_ERROR, message=str(misfit))

    def _within_limits(self, build: Build, plan: Plan, binary: Binary) -> Build:
        """Shared memory that depends on the sizes is left to the launch."""
        needs = (
            binary.functions[step.entry].static_shared_bytes
            + (0 if step.shared_bytes.names else int(step.shared_bytes.value({})))
            for step in plan.steps
        )
        resources = build.resources | {"shared_bytes": max(needs, default=0)}
        return fitted(replace(build, resources=resources), self.device)

    def assembly(self, kernel: Kernel, build: Build) -> str:
        return read_binary(build.path).ptx

    def bench(self) -> Bench:
        from dse.backends.cuda_bench import CudaBench

        return CudaBench(self)

    def cancel(self) -> None:
        self._compilers.cancel()

    def close(self) -> None:
        self._compilers.close()
