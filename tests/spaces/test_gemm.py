import platform
import random
from contextlib import closing

import pytest

import dse
from dse.backends.base import Settings, open_backend
from dse.measure.runner import Runner
from dse.measure.session import Entrant
from dse.space.configs import Configs

SIZES = [
    (1, 1, 1),
    (0, 5, 3),
    (5, 0, 3),
    (5, 3, 0),
    (1, 777, 130),
    (7, 333, 65),
    (333, 3, 517),
    (24, 200, 600),
]
SIZES += [(67, 131, 37), (300, 600, 1031), (1100, 72, 40), (136, 264, 2056)]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 architectures")


def sample_kernels(backend, traits, count, wanted=lambda config: True):
    space = backend.space
    problem = space.problem({"m": 1, "n": 1, "k": 1, **traits})
    configs = Configs(space, backend.device.scope, problem.only(space.traits))
    listed = [config for config in map(configs.config, configs.listing.rows) if wanted(config)]
    return [space.kernel_for(config, problem) for config in random.Random(str(traits)).sample(listed, count)]


def check_on_many_sizes(backend, runner, kernel):
    space, build = backend.space, backend.build(kernel)
    assert build.status == "ok", build.message
    when = space.conditions(kernel, backend.device.scope)
    problems = [space.problem({**dict(zip("mnk", sizes, strict=True)), **kernel.traits}) for sizes in SIZES]
    admitted = [problem for problem in problems if all(condition.value(problem) for condition in when)]
    assert admitted
    for problem in admitted:
        check = runner.probe(Entrant(kernel, build), problem, aligned=False)
        assert check.status == "ok", (kernel, problem, check.message)


@pytest.mark.parametrize(("arch", "threads"), [(None, 1), (None, 3), pytest.param("x86-64", 1, marks=on_x86)])
def test_cpu_kernels_are_right_in_every_layout(arch, threads):
    backend = open_backend(dse.load("gemm/cpu"), Settings(threads=threads, arch=arch))
    with closing(Runner(backend)) as runner:
        for layout in backend.space.traits["layout"]:
            check_on_many_sizes(backend, runner, *sample_kernels(backend, {"layout": layout}, 1))


@on_x86
@pytest.mark.parametrize(("arch", "register"), [("x86-64-v3", "ymm"), ("x86-64-v4", "zmm")])
def test_the_cpu_default_is_real_vector_code(arch, register):
    space = dse.load("gemm/cpu")
    backend, problem = open_backend(space, Settings(arch=arch)), space.examples[0]
    default = Configs(space, backend.device.scope, problem.only(space.traits)).default(problem)
    kernel = space.kernel_for(default, problem)
    lines = backend.assembly(kernel, backend.build(kernel)).splitlines()
    assert sum("vfmadd" in line and register in line for line in lines) > 100


TRITON_KINDS = [
    ({"layout": "rcr", "dtype": "fp16"}, lambda c: c["persistent"] and c["tma"] == 2),
    ({"layout": "rrr", "dtype": "bf16"}, lambda c: c["split_k"] > 1 and c["tma"]),
    ({"layout": "crr", "dtype": "fp16", "out_dtype": "fp32"}, lambda c: c["split_k"] > 1 and not c["tma"]),
    ({"layout": "ccr", "dtype": "bf16"}, lambda c: not c["aligned"]),
]


def triton_kernels(backend, count):
    for traits, kind in TRITON_KINDS:
        yield from sample_kernels(
            backend,
            traits,
            count,
            lambda c, kind=kind: kind(c) and c["stages"] <= 3 and c["tile_k"] <= 64 and c["tile_m"] <= 128,
        )


def test_triton_kernels_compile_without_a_gpu():
    pytest.importorskip("triton")
    with closing(open_backend(dse.load("gemm/triton"), Settings(arch="sm_90"))) as backend:
        for kernel in triton_kernels(backend, 1):
            build = backend.build(kernel)
            assert (build.status, build.resources["registers"] > 16) == ("ok", True), build


@pytest.mark.gpu
def test_triton_kernels_are_right_in_every_layout():
    with (
        closing(open_backend(dse.load("gemm/triton"), Settings())) as backend,
        closing(Runner(backend)) as runner,
    ):
        for kernel in triton_kernels(backend, 3):
            check_on_many_sizes(backend, runner, kernel)
