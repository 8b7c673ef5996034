"""A GPU's peaks, from PyTorch's matrix product and copy."""

import time
from collections.abc import Callable, Sequence

import torch

from dse.backends.peaks import Rates

SIDE = 8192  # of the matrices of 16-bit floats; wider ones, which are many times slower, get half
COPY_BYTES = 2**30
CALLS, SAMPLES = 4, 5


def gpu_rates(dtypes: Sequence[str], device: str = "cuda", side: int = SIDE) -> Rates:
    """The L2 cache gets no figure: a copy that fits in it is over about as soon as it is launched."""
    products = {dtype: _product(dtype, device, side) for dtype in dtypes}
    size_bytes = min(COPY_BYTES, torch.cuda.mem_get_info()[0] // 4) if device == "cuda" else side**2
    bytes_per_s = _copy(size_bytes, device)
    torch.cuda.empty_cache()
    return Rates(products, [("memory", None, bytes_per_s)])


def _copy(size_bytes: int, device: str) -> float:
    source = torch.randn(size_bytes // 4, device=device)
    target = torch.empty_like(source)
    return 2 * size_bytes / _best_s(lambda: target.copy_(source), device)


def _product(dtype: str, device: str, side: int) -> float | None:
    """On random data, since a GPU draws less power, and so clocks higher, on zeros."""
    if dtype not in ("float16", "bfloat16", "float32", "float64"):
        return None
    side = side if dtype.endswith("16") else side // 2
    a, b, c = (torch.randn(side, side, device=device, dtype=getattr(torch, dtype)) for _ in range(3))
    return 2 * side**3 / _best_s(lambda: torch.matmul(a, b.T, out=c), device)


def _best_s(launch: Callable[[], object], device: str) -> float:
    times_s = []
    for _ in range(SAMPLES):  # the first also sets the library up
        started = time.perf_counter()
        for _ in range(CALLS):
            launch()
        getattr(torch, device).synchronize()
        times_s.append((time.perf_counter() - started) / CALLS)
    return min(times_s)
