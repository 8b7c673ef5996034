"""The generated convolutions against cuDNN with its search on, tuned from a cold cache. Needs an NVIDIA GPU.

Usage: conv_gpu.py RECEIPT ARGUMENTS_OF_DSE_TUNE... The module is checked against cuDNN, on untuned sizes too,
and timed as graphs.py does.
"""

import importlib
import json
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from operator import truediv
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch
from graphs import graph_times_ms
from running import judged, run_dse, scratch

import dse

DEVICE = "cuda"
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
TARGETS = {
    "grouped forward": 1.5,
    "grouped data_gradient": 1,
    "grouped weight_gradient": 1,
    "dense forward": 0.85,
}
UNTUNED = [
    {"batch": 3, "height": 23, "width": 37},
    {"batch": 2, "in_channels": 21, "out_channels": 35, "groups": 7, "stride_width": 2, "dilation_height": 2},
    {"batch": 1, "depth": 5, "filter_depth": 3, "padding_depth": 1},
]


def contenders(space: dse.Space, library: Any, problem: dict[str, Any]) -> list[Callable[[], Any]]:
    """Ours and cuDNN, on the same arrays. Each returns its result."""
    arrays = {}
    for argument in space.make_arguments(space.problem(problem), 0):
        arrays[argument.name] = torch.randn(argument.shape, device=DEVICE, dtype=DTYPES[problem["dtype"]])
        if argument.is_output:
            result = arrays[argument.name].fill_(float("nan"))

    def ours() -> Any:
        library.run(**arrays, **problem)
        return result

    assert callable(space.baseline)
    return [ours, partial(space.baseline, **arrays, **problem)]


def agree(ours: Callable[[], Any], theirs: Callable[[], Any]) -> bool:
    found = ours()
    wanted = theirs().movedim(1, -1).reshape(found.shape).float()
    allowed = 16 * torch.finfo(found.dtype).eps * (wanted.abs() + wanted.square().mean().sqrt())
    return bool(((found.float() - wanted).abs() <= allowed).all())


def compare(library: Any, entries: list[dict[str, Any]]) -> bool:
    space, ratios, clean, wrong = dse.load("conv/triton"), defaultdict(list), defaultdict(list), 0
    for entry in entries:
        problem = entry["problem"]
        calls = contenders(space, library, problem)
        right, (ours_ms, cudnn_ms) = agree(*calls), graph_times_ms(calls)
        kind = f"{'grouped' if problem['groups'] > 1 else 'dense'} {problem['direction']}"
        ratios[kind].append(cudnn_ms / ours_ms)
        clean[kind].append(truediv(*reversed(graph_times_ms(calls, clean=True))))
        wrong += not right
        shape = "{batch} × {height}×{width}, {in_channels}→{out_channels} in {groups}, ".format(**problem)
        shape += "{filter_height}×{filter_width}/{stride_width}".format(**problem)
        times = f"{1e3 * ours_ms:7.1f} µs {cudnn_ms / ours_ms:5.2f}×"
        print(f"{kind:24}{shape:40}{times} {entry['kernel']}{'' if right else ' WRONG'}", flush=True)
    for problem in {entry["problem"]["direction"]: entry["problem"] for entry in reversed(entries)}.values():
        wrong += sum(not agree(*contenders(space, library, problem | sizes)) for sizes in UNTUNED)
    print("with a clean L2:", ", ".join(f"{kind} {geometric_mean(own):.3f}" for kind, own in clean.items()))
    met = [
        judged(
            f"{kind}, times cuDNN (from {min(own):.2f} to {max(own):.2f})",
            geometric_mean(own),
            TARGETS.get(kind, 0),
        )
        for kind, own in ratios.items()
    ]
    return judged("wrong results, tuned and untuned sizes", wrong, 0, most=True) and all(met)


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    arguments = [Path(word).resolve() if Path(word).is_file() else word for word in sys.argv[2:]]
    with scratch() as folder:
        report, took_s = run_dse("tune", *arguments, "--out", out)
        print(report, flush=True)
        run_dse("codegen", out, "--out", "library", "--build")
        sys.path.insert(0, str(folder / "library"))
        passed = compare(importlib.import_module("conv"), json.loads(out.read_text())["problems"])
    print(f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()}: {took_s:.0f} s of tuning")
    sys.exit(not passed)
