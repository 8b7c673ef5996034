"""Trials a second against Kernel Tuner, on one C kernel, 100 configs and three problems.

Both check every candidate against the reference, use the same compiler flags and start from nothing.
"""

import json
import subprocess
import sys
import time

from running import ROOT, judged, run_dse, scratch

SPACE = ROOT / "benchmarks/kernels/plain_c.py"
# Kernel Tuner has a C kernel time itself.
TIMED = """
#include <time.h>
extern "C" float timed(float *c, float *a, float *b, int64_t m, int64_t n, int64_t k) {
    struct timespec start, stop;
    clock_gettime(CLOCK_MONOTONIC, &start);
    gemm(c, a, b, m, n, k);
    clock_gettime(CLOCK_MONOTONIC, &stop);
    return (stop.tv_sec - start.tv_sec) * 1e3 + (stop.tv_nsec - start.tv_nsec) * 1e-6;
}
"""


def peer(params: dict[str, list[int]], problems: list[dict[str, int]], flags: list[str]) -> None:
    """Prints how many trials it made."""
    import numpy as np
    from kernel_tuner import tune_kernel

    source, rng, trials = SPACE.with_suffix(".c").read_text() + TIMED, np.random.default_rng(0), 0
    for m, n, k in (problem.values() for problem in problems):
        a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
        arguments = [np.zeros((m, n), np.float32), a, b, *map(np.int64, (m, n, k))]
        options = {"lang": "C", "compiler_options": flags, "atol": 1e-3, "quiet": True}
        results, _ = tune_kernel(
            "timed", source, 1, arguments, params, answer=[a @ b, *[None] * 5], **options
        )
        trials += len(results)
    print(trials)


def main() -> bool:
    output, ours_s = run_dse("tune", SPACE, "--sampler", "exhaustive", "--json")
    receipt, params = json.loads(output), json.loads(run_dse("spaces", SPACE, "--json")[0])["params"]
    flags = [flag for flag in receipt["spaces"][0]["toolchain"]["flags"].split() if not flag.startswith("-W")]
    asked = json.dumps([params, [entry["problem"] for entry in receipt["problems"]], flags])
    started = time.monotonic()
    theirs = int(subprocess.check_output([sys.executable, "-Wignore", __file__, asked]))
    theirs_s, ours = time.monotonic() - started, receipt["effort"]["trials"]
    print(f"dse: {ours} trials in {ours_s:.1f} s; Kernel Tuner: {theirs} in {theirs_s:.1f} s")
    return judged("times the peer's trials a second", ours / ours_s / (theirs / theirs_s), 4)


if __name__ == "__main__":
    if sys.argv[1:]:
        peer(*json.loads(sys.argv[1]))
    else:
        with scratch():
            sys.exit(not main())
