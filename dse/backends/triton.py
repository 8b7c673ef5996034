"""Builds Triton kernels for an NVIDIA or AMD GPU, each compiler in a process of its own."""

from dataclasses import replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

from dse.backends import amd, nvidia
from dse.backends.base import Backend, Bench, Device, Settings
from dse.backends.cache import BuildCache, cache_folder
from dse.backends.compilers import Compilers, fitted
from dse.backends.nvml import gpu_counter
from dse.backends.triton_source import Prepared, Preparer, Triton, imported_files
from dse.space.errors import InputError, MachineError
from dse.space.records import OK, OUT_OF_RESOURCES, Build, Kernel
from dse.space.space import Space


def package_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        raise MachineError(
            f"Triton kernels need the package {name}; get it with: pip install 'dse-tuner[triton]'"
        ) from None


def find_gpu() -> tuple[Device, str] | None:
    return nvidia.find_gpu() or amd.find_gpu()


class TritonBackend(Backend):
    name = "triton"
    builds_overlap_timing = True
    alignment_bytes = 256
    energy = "metered"

    def __init__(self, space: Space, settings: Settings, source: Triton) -> None:
        super().__init__(space, settings)
        self.source = source
        self.cache = settings.cache or "cold"
        self._compilers = Compilers(
            "dse.backends.triton_compiler:TritonCompiler",
            (space.folder / source.path, [one.entry for one in source.launches]),
            self.worker_environment(),
            settings.build_timeout_s,
        )

    @cached_property
    def device(self) -> Device:
        if self.settings.device:
            return self.settings.device
        gpu, arch = find_gpu(), self.settings.arch
        if gpu and arch in (None, gpu[0].arch):
            return gpu[0]
        return amd.typical_gpu(arch) if arch and amd.is_amd(arch) else nvidia.typical_gpu(arch or "sm_90")

    def require_hardware(self) -> None:
        if (gpu := find_gpu()) is None:
            raise MachineError(
                f"{self.space.name} needs an NVIDIA GPU or an AMD one, and no driver shows any; check "
                "nvidia-smi or rocm-smi, or tune a CPU space (`dse spaces` lists them)"
            )
        if gpu[0].arch != self.device.arch:
            raise InputError(f"cannot time {self.device.arch} code on this {gpu[0].name} ({gpu[0].arch})")
        self.lock_name = f"gpu-{gpu[1]}"
        package_version("triton")
        package_version("torch")
        if self.settings.energy:
            gpu_counter()

    def sources(self) -> dict[str, Path]:
        files = imported_files(self.space.folder / self.source.path)
        return {str(self.source.path.with_name(path.name)): path for path in files}

    def toolchain(self) -> dict[str, str]:
        return {"compiler": f"Triton {package_version('triton')}"}

    def declaration(self) -> object:
        return self.source.declaration(self.device)

    def worker_environment(self) -> dict[str, str]:
        folder = str(cache_folder() / "triton")
        return {"TRITON_CACHE_DIR": folder, "TRITON_STORE_BINARY_ONLY": "1", "OPENBLAS_NUM_THREADS": "1"}

    @cached_property
    def _preparer(self) -> Preparer:
        return Preparer(self.space, self.source, self.device)

    def launch(self, kernel: Kernel) -> Prepared:
        return self._preparer.prepare(kernel, self.signature(kernel.traits))

    @cached_property
    def _builds(self) -> BuildCache:
        return BuildCache(self.sources(), self.toolchain())

    def build(self, kernel: Kernel) -> Build:
        recipe = self.launch(kernel).recipe
        build = self._builds.get(recipe, ".triton", lambda output: self._compilers.compile((recipe, output)))
        build = fitted(build, self.device)
        if build.status == OK and amd.is_amd(self.device.arch) and (spills := build.resources["spills"]):
            return replace(build, status=OUT_OF_RESOURCES, message=f"it spills {spills:,.0f} registers")
        return build

    def assembly(self, kernel: Kernel, build: Build) -> str:
        return self._compilers.assembly(self.launch(kernel).recipe)

    def bench(self) -> Bench:
        from dse.backends.triton_bench import TritonBench

        return TritonBench(self)

    def cancel(self) -> None:
        self._compilers.cancel()

    def close(self) -> None:
        self._compilers.close()
