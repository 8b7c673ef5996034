"""Row sums, where half the configs are faulty. Each faulty one is faster than any sound one."""

import numpy as np

import dse

# Each fault, the status that it earns, and words of its message.
FAULTS = {
    "segfault": ("crash", "SIGSEGV"),
    "later_segfault": ("crash", "SIGSEGV"),
    "exits": ("crash", "exit(0)"),
    "aborts": ("crash", "SIGABRT"),
    "kills_itself": ("crash", "SIGTERM"),
    "wild_write": ("crash", "SIGSEGV"),
    "hangs": ("timeout", "it ran for more than"),
    "hangs_compiler": ("timeout", "the compiler took more than"),
    "bad_syntax": ("compile_error", "error: #error this config cannot work"),
    "bad_link": ("compile_error", "undefined reference"),
    "writes_nothing": ("wrong", "never written"),
    "writes_part": ("wrong", "never written"),
    "one_nan": ("wrong", "1 of"),
    "one_off": ("wrong", "1 of"),
    "drops_tail": ("wrong", '"sums" differs'),
    "past_end": ("wrong", 'past the end of "sums"'),
    "before_start": ("wrong", 'before the start of "sums"'),
    "into_input": ("wrong", 'read-only "x"'),
    "into_padding": ("wrong", 'padding of "counts"'),
    "reads_past_end": ("wrong", '"sums" differs'),
    "first_call_only": ("wrong", "on a later call"),
    "remembers_data": ("wrong", "on new data"),
    "tuned_size_only": ("wrong", "on the untuned"),
}
WINNER = {"broken": 0, "fault": "one_off"}


def arguments(rng, m, k):
    return {
        "sums": dse.Out(m, np.float32),
        "counts": dse.InOut(rng.standard_normal((m, 4), np.float32)[:, :2]),
        "x": rng.standard_normal((m, k), np.float32),
        "m": np.int64(m),
        "k": np.int64(k),
    }


def reference(counts, x):
    return {"sums": x.astype(np.float64).sum(axis=1), "counts": counts + 1.0}


space = dse.Space(
    name="faulty",
    problem={"m": int, "k": int},
    params={"broken": [0, 1], "fault": list(FAULTS)},
    kernel=dse.C("faulty.c", entry="row_sums"),
    arguments=arguments,
    reference=reference,
    examples=["m=64,k=512"],
)
