"""Trials a second against triton.autotune, on one kernel and the same configs. Needs an NVIDIA GPU.

The peer runs a random tenth of the configs. Its time for them is multiplied by ten; its start-up is not.
"""

import json
import random
import subprocess
import sys
import time

from running import ROOT, judged, run_dse, scratch

SPACE = ROOT / "benchmarks/kernels/plain_triton.py"
FIRST = [(512, 4096, 4096)]
FURTHER = [(16, 4096, 4096), (64, 6144, 4096), (192, 4096, 14336), (1536, 4096, 4096), (4096, 1024, 1024)]


def peer(configs: list[dict[str, int]], shapes: list[list[int]]) -> None:
    """Prints the seconds that the tuning itself took."""
    import torch
    import triton
    from kernels.plain_triton_kernel import gemm

    listed = [triton.Config(c, num_warps=c.pop("warps"), num_stages=c.pop("stages")) for c in configs]
    tuned = triton.autotune(listed, key=["m", "n", "k"])(gemm)
    torch.zeros(1, device="cuda")
    triton.runtime.cache.triton_key()
    triton.runtime.driver.active.get_current_target()
    started = time.monotonic()
    for m, n, k in shapes:
        a, b, c = (torch.randn(s, device="cuda", dtype=torch.float16) for s in ((m, k), (n, k), (m, n)))
        tuned[lambda t, m=m, n=n: (triton.cdiv(m, t["tile_m"]) * triton.cdiv(n, t["tile_n"]),)](
            a, b, c, m, n, k
        )
    torch.cuda.synchronize()
    print(time.monotonic() - started)


def compare(label: str, shapes: list[tuple[int, int, int]], target: float) -> bool:
    problems = [f"--problem=m={m},n={n},k={k}" for m, n, k in shapes]
    _, ours_s = run_dse("tune", SPACE, *problems, "--sampler", "exhaustive", "--store", label)
    trials = json.loads(run_dse("trials", label, "--json")[0])
    print(f"{label}: dse made {len(trials):,} trials in {ours_s:.1f} s", flush=True)
    configs = sorted({json.dumps(trial["config"]) for trial in trials})
    tenth = [json.loads(text) for text in random.Random(0).sample(configs, len(configs) // 10)]
    started = time.monotonic()
    tuning_s = float(subprocess.check_output([sys.executable, __file__, json.dumps([tenth, shapes])]))
    theirs_s = time.monotonic() - started + tuning_s * (len(configs) / len(tenth) - 1)
    print(f"{label}: the peer took {tuning_s:.1f} s for {len(tenth)} configs, so {theirs_s:.0f} s for all")
    return judged(f"{label}: times the peer's trials a second", theirs_s / ours_s, target)


if __name__ == "__main__":
    if sys.argv[1:]:
        peer(*json.loads(sys.argv[1]))
    else:
        with scratch():
            sys.exit(not all([compare("cold", FIRST, 8), compare("compiled", FURTHER, 10)]))
