"""The GPU spaces of conv: interpreted, emulated and compiled anywhere, and run where there is a GPU."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cache

import pytest
from attention_cases import admitted, draw_kernel
from conv_cases import CASES, DIRECTIONS, EMPTY, drawn, layer
from emulated import Emulated
from interpreting import interpreted_statuses

import dse
from dse.backends.base import Settings, open_backend
from dse.backends.cpu import usable_cores
from dse.measure.runner import Runner
from dse.measure.session import Entrant
from dse.space.configs import Configs

pytest.importorskip("triton")
pytest.importorskip("cuda.bindings")
load = cache(dse.load)
VECTORS = "vector_in=8,vector_out=8,tile_k=64"
BOXES = f"{VECTORS},tma=1,axes=2,patch=4"
OPERAND_IN_REGISTERS = r"wgmma\.mma_async\S* \{[^}]*\}, \{"
# Their channels suit TMA, and their pixels fill more than half of most boxes.
BOXED = [
    layer(31, 128, 128, 1, (8, 7), 3, padding=1),
    layer(30, 256, 72, 1, (16, 14), 3, 2, 1),
    layer(32, 256, 256, 2, (16, 24), (2, 3), (2, 3), (0, 2), (1, 2)),
    layer(29, 128, 264, 1, (16, 32), 1, (2, 4)),
    layer(7, 256, 264, 1, (13, 11), 1),
]

# Less than a tile; edges all round; each axis unlike the others; a long sum; several waves; the widest reach.
DENSE = [
    layer(1, 8, 8, 1, (1, 1), 1),
    layer(3, 136, 72, 1, (9, 11), 1, padding=(0, 1)),
    layer(2, 64, 72, 1, (4, 5, 7), (2, 3, 2), 1, (1, 0, 2), (2, 1, 3)),
    layer(3, 64, 40, 1, (5, 9, 8), (1, 2, 3), (2, 3, 1), (0, 1, 2)),
    layer(1, 256, 200, 1, (6, 7), 3, padding=1),
    layer(5, 64, 8, 1, (21, 23), (1, 2)),
    layer(1, 64, 16, 1, (2, 17), (1, 3), 1, (0, 15), 15),
]


def dense_problems(layers, traits):
    """The data gradient has no stride."""
    kept = (one for one in layers if traits["direction"] != "data_gradient" or one["stride_height"] == 1)
    return [load("conv/cuda_dense").problem(sizes | traits) for sizes in kept]


def narrow_layers(config):
    """Less than a tile; many tiles, with a part of one at each edge; and more padding than a filter needs."""
    taps, stride, group = config["filter_size"], config["stride"], config["group_width"]
    part, whole = max(8, group), config["tile_channels"]
    rows, columns = (
        stride * n for n in (config["warp_rows"] * 16 // config["tile_width"], config["tile_width"])
    )
    shapes = [
        (1, part, (1, 2), taps // 2),
        (2, 2 * whole - part % whole, (2 * rows - 1, 2 * columns - 3), taps // 2),
        (3, whole, (rows + taps - 2, columns - taps), (0, taps)),
    ]
    return [layer(b, c, c, c // group, extents, taps, stride, padding) for b, c, extents, padding in shapes]


def stem_layers(config):
    """Less than a tile, with the longest rows; many tiles; more padding than a filter needs."""
    taps, stride, most = config["filter_size"], config["stride"], 8 * config["row_octets"]
    return [
        layer(1, 4, 8, 1, (1, 2), (taps, most // 4), stride, (taps // 2, most // 8)),
        layer(2, 3, 72, 1, (31, 37), (taps, most // 3), stride, (taps // 2, 1)),
        layer(3, 1, 32, 1, (9, 41), (taps, most - 7), (stride, 3), (taps, most + 5)),
    ]


LAYERS = {"conv/cuda": narrow_layers, "conv/cuda_stem": stem_layers}


def test_each_triton_kernel_is_right_in_the_interpreter():
    odd = layer(2, 3, 5, 1, (3, 2, 5), (2, 1, 3), (1, 1, 2), (0, 0, 2), (2, 1, 2))
    narrow, boxed = (
        layer(1, 24, 24, 6, (3, 4), (1, 2), (1, 2), 1),
        layer(3, 64, 64, 1, (4, 6), (2, 1), (1, 2), (0, 1)),
    )
    runs = [
        (odd, "forward", ""),
        (odd, "data_gradient", ""),
        (narrow, "forward", f"{VECTORS},axes=2,merged=1,tile_n=16"),
        (narrow, "weight_gradient", f"{VECTORS},axes=2,merged=1,tile_m=16"),
        *((boxed, direction, BOXES) for direction in DIRECTIONS),
        (layer(1, 8, 8, 1, (15, 13), 1), "weight_gradient", f"{VECTORS},axes=0,split_waves=1"),
    ]
    named = {str(load("conv/triton").problem(sizes | {"direction": way})): own for sizes, way, own in runs}
    assert interpreted_statuses("conv/triton", named) == ["ok"] * len(runs)


@pytest.mark.parametrize(
    ("arch", "direction", "wanted", "unwanted"),
    [
        ("sm_90", "forward", "wgmma.mma_async", OPERAND_IN_REGISTERS),
        ("sm_90", "weight_gradient", "wgmma.mma_async", OPERAND_IN_REGISTERS),
        ("gfx942", "forward", "v_mfma", "global_load_ushort"),
    ],
)
def test_triton_feeds_the_tensor_cores_by_wide_loads(
    arch, direction, wanted, unwanted, tmp_path, monkeypatch
):
    from dse.backends.triton_runtime import compile_recipe

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    space = load("conv/triton")
    wide = space.defaults[-1] | {"tile_k": 64, "axes": 2, "vector_in": 8, "vector_out": 8}
    wide |= {"tma": 1, "patch": 4, "stages": 3} if arch == "sm_90" else {}
    problem = space.problem(space.examples[0] | {"direction": direction})
    launch = open_backend(space, Settings(arch=arch)).launch(space.kernel_for(space.config(wide), problem))
    (binary,) = compile_recipe(space.folder / space.kernel.path, launch.recipe)
    assembly = binary.asm["ptx" if arch == "sm_90" else "amdgcn"]
    assert wanted in assembly and not re.search(unwanted, assembly)


def check_emulated(space, kernel, problems, multiprocessors, folder):
    """With few multiprocessors, a block takes several tiles."""
    with closing(open_backend(space, Settings(arch="sm_90"))) as backend:
        facts = backend.device.facts | {"multiprocessors": multiprocessors}
        backend.device = replace(backend.device, facts=facts)
        emulated, build = Emulated(backend, kernel, folder), backend.build(kernel)
    assert (build.status, build.resources.get("spills")) == ("ok", 0), build.message
    for seed, problem in enumerate(problems):
        check = emulated.check(problem, seed)
        assert check.status == "ok", (problem, check.message)


@pytest.mark.parametrize(
    ("name", "traits", "values"),
    [
        ("conv/cuda_stem", {"direction": "forward"}, (7, 2, 3, 64, 4, 2)),
        ("conv/cuda_stem", {"direction": "weight_gradient", "dtype": "bf16"}, (3, 1, 2, 32, 7, 2)),
        ("conv/cuda", {"direction": "forward"}, (3, 1, 1, 32, 16, 2, 2, 1)),
        ("conv/cuda", {"direction": "data_gradient", "dtype": "bf16"}, (3, 2, 16, 32, 8, 2, 1, 2)),
        ("conv/cuda", {"direction": "weight_gradient"}, (3, 2, 4, 32, 8, 2, 2, 4)),
    ],
)
def test_direct_kernels_are_right_in_the_emulator_and_compile_without_spills(name, traits, values, tmp_path):
    space = load(name)
    config = dict(zip(space.params, values, strict=True))
    problems = [space.problem(sizes | traits) for sizes in LAYERS[name](config)]
    check_emulated(space, space.kernel_for(space.config(config), problems[0]), problems, 3, tmp_path)


@pytest.mark.parametrize(
    ("traits", "values"),
    [
        ({"direction": "forward"}, (64, 32, 8, 1, 0, 1, 2, 16, 32, 1)),
        ({"direction": "data_gradient", "dtype": "bf16"}, (128, 64, 8, 2, 1, 2, 1, 1, 128, 0)),
        ({"direction": "weight_gradient"}, (64, 128, 8, 1, 0, 2, 1, 256, 0, 1)),
    ],
)
def test_dense_kernels_are_right_in_the_emulator_and_compile_without_spills(traits, values, tmp_path):
    space = load("conv/cuda_dense")
    config = space.config(dict(zip(space.params, values, strict=True)))
    problems = dense_problems(DENSE, traits)
    check_emulated(space, space.kernel_for(config, problems[0]), problems, 8, tmp_path)


def configs(name, arch, direction):
    space = load(name)
    problem = space.problem(CASES["dense"] | {"direction": direction})
    return Configs(space, open_backend(space, Settings(arch=arch)).device.scope, problem.only(space.traits))


@pytest.mark.parametrize(("arch", "direction"), [*zip(["sm_90", "gfx942", "sm_86"], DIRECTIONS, strict=True)])
def test_triton_has_a_default_for_every_case(arch, direction):
    listed = configs("conv/triton", arch, direction)
    for sizes in [*CASES.values(), *EMPTY.values()]:
        assert listed.default(listed.space.problem(sizes | {"direction": direction})), sizes


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_cuda_has_a_default_for_its_largest_filters_in_the_least_shared_memory(direction):
    listed = configs("conv/cuda", "sm_86", direction)
    for taps, group in [(3, 32), (5, 16), (7, 8)]:
        sizes = layer(1, 64, 64, 64 // group, (9, 9), taps, 2)
        assert listed.default(listed.space.problem(sizes | {"direction": direction})), sizes


@pytest.mark.parametrize(
    ("name", "sizes", "need"),
    [
        ("conv/triton", layer(2**11, 64, 8, 1, (128, 128), 3), "max(1, in_channels) <= 2**31"),
        ("conv/triton", layer(2**16, 2**16, 8, 1, (2**16, 2**16), 1), "max(1, in_channels) <= 2**31"),
        ("conv/cuda", layer(1, 8, 8, 8, (9, 9), 3, dilation=2), "dilation_height == 1"),
        ("conv/cuda", layer(1, 8, 16, 8, (9, 9), 3), "in_channels == out_channels"),
        ("conv/cuda_dense", layer(1, 8, 8, 1, (40, 40), 3, dilation=8), "padding_height) <= 15"),
        ("conv/cuda_dense", layer(2**16, 8, 8, 1, (2**24, 2**24), 1), "in_pixels"),
    ],
)
def test_what_a_space_cannot_do_is_refused_by_name(name, sizes, need):
    with pytest.raises(dse.DseError, match=f"{name} does not support .*{re.escape(need)}"):
        configs(name, "sm_90", "forward").require_some(load(name).problem(sizes))


def faults_on_a_gpu(backend, trials):
    """`trials` has the problems of each kernel."""
    with closing(backend), closing(Runner(backend)) as runner, ThreadPoolExecutor(usable_cores()) as pool:
        runner.start()
        for (kernel, problems), build in zip(trials.items(), pool.map(backend.build, trials), strict=True):
            assert build.status == "ok", (kernel, build.message)
            for problem in problems:
                check = runner.probe(Entrant(kernel, build), problem)
                if check is None or check.status != "ok":
                    yield str(kernel.config), str(problem), check and check.message


@pytest.mark.gpu
def test_triton_kernels_are_right_on_a_gpu():
    """Each case is run by its default config, and by each drawn kernel that admits it."""
    space, rng, trials = load("conv/triton"), random.Random(0), {}
    backend = open_backend(space, Settings())
    cases = [*BOXED, *CASES.values(), *EMPTY.values(), *map(drawn, range(10))]
    for direction in DIRECTIONS:
        problems = [space.problem(sizes | {"direction": direction}) for sizes in cases]
        listed = Configs(space, backend.device.scope, problems[0].only(space.traits))
        for problem in problems:
            trials.setdefault(space.kernel_for(listed.default(problem), problem), []).append(problem)
        for dtype in space.traits["dtype"]:
            problems = [space.problem(problem | {"dtype": dtype}) for problem in problems]
            chosen = [draw_kernel(backend, p, rng, lambda c: c["tma"]) for p in problems[: len(BOXED)]]
            chosen += [draw_kernel(backend, p, rng) for p in rng.sample(problems, 5)]
            trials |= {kernel: admitted(backend, kernel, problems) for kernel in filter(None, chosen)}
    assert list(faults_on_a_gpu(backend, trials)) == []


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "directions"), [("conv/cuda", DIRECTIONS), ("conv/cuda_stem", DIRECTIONS[::2])]
)
def test_direct_kernels_are_right_on_a_gpu(name, directions):
    space, rng, trials = load(name), random.Random(0), {}
    backend = open_backend(space, Settings())
    for traits in ({"direction": way, "dtype": dtype} for way in directions for dtype in ("fp16", "bf16")):
        listed = Configs(
            space, backend.device.scope, space.problem(CASES["dense"] | traits).only(space.traits)
        )
        for config in map(listed.config, rng.sample(list(listed.listing.rows), 15)):
            cases = LAYERS[name](config)
            problems = [space.problem(sizes | traits) for sizes in [*cases, cases[1] | {"batch": 300}]]
            trials[space.kernel_for(config, problems[0])] = problems
    assert list(faults_on_a_gpu(backend, trials)) == []


@pytest.mark.gpu
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_dense_kernels_are_right_on_a_gpu(direction):
    space, rng, trials = load("conv/cuda_dense"), random.Random(direction), {}
    backend = open_backend(space, Settings())
    if backend.device.arch != "sm_90":
        pytest.skip("needs a Hopper GPU")
    large = layer(37, 320, 328, 1, (19, 23), 3, padding=1)
    for dtype in space.traits["dtype"]:
        problems = dense_problems([large, *DENSE], {"direction": direction, "dtype": dtype})
        trials |= {draw_kernel(backend, problems[0], rng): problems for _ in range(10)}
    assert list(faults_on_a_gpu(backend, trials)) == []
