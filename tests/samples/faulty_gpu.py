"""y = 2x on a GPU, where most configs are faulty."""

import numpy as np

import dse

FAULTS = {
    "none": ("ok", ""),
    "illegal_address": ("crash", "illegal memory access"),
    "endless": ("timeout", "it ran for more than"),
    "one_off": ("wrong", "1 of"),
    "writes_nothing": ("wrong", "never written"),
    "past_end": ("wrong", 'past the end of "y"'),
    "into_input": ("wrong", 'read-only "x"'),
    "bad_syntax": ("compile_error", "cannot work"),
    "too_much_shared": ("out_of_resources", "shared memory"),
}
WINNER = {"fault": "none", "block": 1024}

space = dse.Space(
    name="faulty_gpu",
    problem={"n": int},
    params={"fault": list(FAULTS), "block": [1024]},
    kernel=dse.Triton("faulty_gpu_kernel.py", entry="double", grid="cdiv(n, block)"),
    arguments=lambda rng, n: {"y": dse.Out(n, np.float32), "x": rng.standard_normal(n, np.float32)},
    reference=lambda x: {"y": 2 * x.astype(np.float64)},
    examples=["n=100000"],
)
