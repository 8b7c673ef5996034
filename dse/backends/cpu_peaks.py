"""A processor's peaks, from a loop of multiply-adds and a loop that streams through memory."""

import ctypes
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from dse.backends import cpu
from dse.backends.base import Device
from dse.backends.peaks import Rates
from dse.space.errors import MachineError

CHAINS = 12  # as in EACH: enough to hide the latency of two units, and few enough for 16 registers
STEPS = 250_000  # about a millisecond, which is short enough to escape the scheduler
PASS_BYTES = 2**24  # the least that a thread moves in one sample
SAMPLING_S = 0.025  # for each figure
_SOURCE = r"""
#define EACH(f) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12)
#define START(c) vector sum##c = step + c;
#define ADVANCE(c) sum##c = sum##c * step + step;
#define GATHER(c) step += sum##c;
#define MULTIPLY_ADD(name, type)                                              \
    double name(long steps, double factor) {                                  \
        typedef type vector __attribute__((vector_size(WIDTH)));              \
        vector step;                                                          \
        double total = 0;                                                     \
        for (unsigned i = 0; i < WIDTH / sizeof(type); i++) step[i] = factor / (i + 1); \
        EACH(START)                                                           \
        while (steps--) { EACH(ADVANCE) }                                     \
        EACH(GATHER)                                                          \
        for (unsigned i = 0; i < WIDTH / sizeof(type); i++) total += step[i]; \
        return total;                                                         \
    }
MULTIPLY_ADD(in_single, float)
MULTIPLY_ADD(in_double, double)

typedef int lanes __attribute__((vector_size(WIDTH)));
void stream(lanes *y, long vectors, long passes) {
    const lanes *x = y + vectors;
    while (passes--) {
        _Pragma("GCC unroll 4")
        for (long i = 0; i < vectors; i++) y[i] += x[i];
        __asm__ volatile("" ::: "memory");
    }
}
"""


def cpu_rates(device: Device, threads: int, dtypes: Sequence[str]) -> Rates:
    """Floats narrower than 32 bits get float32's peak, since that is what C computes them in."""
    width, library = int(device.facts["vector_bytes"]), _build(device)
    l1_bytes, l2_bytes, l3_bytes = (int(device.facts[f"l{level}_bytes"]) for level in (1, 2, 3))
    together, core_shares = threading.Barrier(threads), []

    def span(work: Callable[[int], object], thread: int) -> tuple[float, float, float]:
        together.wait()
        used_s, started = time.thread_time(), time.perf_counter()
        work(thread)
        return started, time.perf_counter(), time.thread_time() - used_s

    with ThreadPoolExecutor(threads) as pool:

        def per_second(work: Callable[[int], object]) -> float:
            """The best of several samples, since whatever else runs can only slow one down."""
            samples: list[tuple[float, float]] = []
            until = time.perf_counter() + SAMPLING_S
            while len(samples) < 3 or time.perf_counter() < until:
                starts, stops, used_s = zip(*pool.map(span, [work] * threads, range(threads)), strict=True)
                samples.append((max(stops) - min(starts), max(used_s)))
            wall_s, busy_s = min(samples)
            core_shares.append(busy_s / wall_s)
            return threads / wall_s

        def arithmetic(item_bytes: int) -> float:
            loop = library.in_double if item_bytes == 8 else library.in_single
            rate = per_second(lambda _: loop(ctypes.c_long(STEPS), ctypes.c_double(0.5)))
            return rate * 2 * STEPS * CHAINS * width / item_bytes

        def bandwidth(total_bytes: int) -> float:
            half_bytes = max(1, total_bytes // threads // 8192) * 4096
            passes = -(-PASS_BYTES // half_bytes)
            buffers = list(pool.map(_touched, [2 * half_bytes] * threads))
            counts = ctypes.c_long(half_bytes // width), ctypes.c_long(passes)
            rate = per_second(lambda thread: library.stream(buffers[thread].ctypes, *counts))
            return rate * 3 * half_bytes * passes  # two reads and a write

        levels: list[tuple[str, int | None, int]] = [
            ("L1", threads * l1_bytes, threads * l1_bytes // 2),
            ("L2", threads * l2_bytes, threads * l2_bytes // 2),
        ]
        if l3_bytes > 2 * threads * l2_bytes:
            levels.append(("L3", l3_bytes, min(l3_bytes, 3 * threads * l2_bytes)))
        levels.append(("memory", None, min(2**30, 2 * (l3_bytes + threads * l2_bytes))))
        return Rates(
            {dtype: arithmetic(8 if dtype == "float64" else 4) for dtype in dtypes},
            [(name, holds_bytes, bandwidth(used_bytes)) for name, holds_bytes, used_bytes in levels],
            disturbed=core_shares[0] < 0.7,  # the first figure's samples are the shortest
        )


def _build(device: Device) -> ctypes.CDLL:
    """With the device's flags and none of the space's, which could slow the loops down."""
    flags = [*cpu.target_flags(device), "-O2", "-ffp-contract=fast", "-fPIC", "-shared"]
    flags.append(f"-DWIDTH={int(device.facts['vector_bytes'])}")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "peaks.so"))
        command = [*cpu.find_compiler().command, *flags, "-x", "c", "-", "-o", path]
        done = subprocess.run(command, input=_SOURCE, capture_output=True, text=True, timeout=60)
        if done.returncode:
            raise MachineError(f"the C compiler cannot build the loops: {done.stderr.strip()[:200]}")
        return ctypes.CDLL(path)


def _touched(size_bytes: int) -> "np.ndarray[tuple[int, ...], np.dtype[np.uint8]]":
    """Aligned, and written to: untouched pages all map to one, which stays in the cache."""
    buffer = np.ones(size_bytes + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :]
