"""The generated GEMM against cuBLAS, tuned from a cold cache. Needs an NVIDIA GPU.

Usage: gemm_gpu.py RECEIPT ARGUMENTS_OF_DSE_TUNE... The module is called as PyTorch code would call it, and
timed apart from the tuner: in CUDA graphs, with a cold L2, in alternating rounds. A library of CUDA kernels
has higher targets, and is also linked into a C++ program.
"""

import importlib
import json
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch
from graphs import graph_times_ms
from linking import is_right_from_cpp
from running import judged, run_dse, scratch

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def matrices(m: int, n: int, k: int, dtype: str, layout: str, **_: str) -> dict[str, Any]:
    def random(rows: int, columns: int, order: str) -> Any:
        values = torch.randn(rows, columns, device="cuda", dtype=DTYPES[dtype])
        return values if order == "r" else values.T.contiguous().T

    c = torch.full((m, n), float("nan"), device="cuda", dtype=DTYPES[dtype])
    return {"a": random(m, k, layout[0]), "b": random(k, n, layout[1]), "c": c}


def is_right(library: Any, problem: dict[str, Any]) -> bool:
    arrays = matrices(**problem)
    library.run(**arrays, **problem)
    return bool(torch.allclose(arrays["c"].double(), arrays["a"].double() @ arrays["b"].double(), 0.01, 0.02))


def times_ms(library: Any, problem: dict[str, Any], clean: bool = False) -> list[float]:
    arrays = matrices(**problem)
    theirs = partial(torch.mm, arrays["a"], arrays["b"], out=arrays["c"])
    return graph_times_ms([partial(library.run, **arrays, **problem), theirs], clean=clean)


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    arguments = [Path(word).resolve() if Path(word).is_file() else word for word in sys.argv[2:]]
    with scratch() as folder:
        report, took_s = run_dse("tune", *arguments, "--out", out)
        print(report)
        run_dse("codegen", out, "--out", "library", "--build")
        sys.path.insert(0, str(folder / "library"))
        library, receipt = importlib.import_module("gemm"), json.loads(out.read_text())
        entries, backends = receipt["problems"], {space["backend"] for space in receipt["spaces"]}
        sizes = [
            (0, 8, 8),
            (8, 8, 0),
            (1, 1, 1),
            (37, 131, 67),
            (300, 1000, 2048),
            (5, 4096, 4104),
            (1000, 999, 64),
        ]
        untuned = [entries[0]["problem"] | dict(zip("mnk", size, strict=True)) for size in sizes]
        wrong = sum(not is_right(library, problem) for problem in [e["problem"] for e in entries] + untuned)
        pairs = [times_ms(library, entry["problem"]) for entry in entries]
        for entry, (ours, theirs) in zip(entries, pairs, strict=True):
            shape = "{m:>6} {n:>6} {k:>6}".format(**entry["problem"])
            print(f"{shape} {1e3 * ours:9.1f} µs {theirs / ours:5.2f}× {entry['kernel']}", flush=True)
        totals = [
            sum(e["weight"] * pair[side] for e, pair in zip(entries, pairs, strict=True)) for side in (0, 1)
        ]
        ratios = [theirs / ours for ours, theirs in pairs]
        print(f"{torch.cuda.get_device_name()}: weighted time {totals[0]:.4g} ms; cuBLAS {totals[1]:.4g} ms")
        print(f"single shapes: from {min(ratios):.2f} to {max(ratios):.2f} times cuBLAS")
        clean = [theirs / ours for ours, theirs in (times_ms(library, e["problem"], True) for e in entries)]
        print(f"with a clean L2: {geometric_mean(clean):.3f}, from {min(clean):.2f} to {max(clean):.2f}")
        cuda = "cuda" in backends
        met = [
            judged("seconds of tuning", took_s, 480 if cuda else 300, most=True),
            judged("times cuBLAS, geometric mean", geometric_mean(ratios), 1.02 if cuda else 0.95),
            judged("wrong results, tuned and untuned sizes", wrong, 0, most=True),
        ]
        if cuda:
            met += [
                judged("worst shape", min(ratios), 0.92),
                judged("kernels", len(receipt["kernels"]), 12, most=True),
            ]
        if backends == {"cuda"}:
            met.append(is_right_from_cpp("gemm"))
    sys.exit(not all(met))
