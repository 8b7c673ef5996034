"""The few things that a case needs from the memory in which its arrays live, and the host's version."""

import ctypes
import mmap
from typing import Any, Protocol

import numpy as np

_MOAT_BYTES = 2**30
_libc = ctypes.CDLL(None)
_libc.memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Memory(Protocol):
    """A buffer is an array of bytes from the module `xp`: NumPy or torch."""

    xp: Any
    alignment_bytes: int

    def allocate(self, size_bytes: int) -> Any: ...

    def view(self, buffer: Any, dtype: np.dtype[Any], shape: tuple[int, ...], steps: tuple[int, ...]) -> Any:
        """The start of a buffer as an array whose strides, in elements, are `steps`."""

    def upload(self, array: Any) -> Any: ...

    def download(self, buffer: Any) -> Any:
        """A copy on the host."""

    def normal(self, shape: tuple[int, ...], seed: int) -> Any: ...

    def equal(self, first: Any, second: Any) -> bool: ...


class HostMemory:
    xp: Any = np
    alignment_bytes = 64

    def allocate(self, size_bytes: int) -> Any:
        """Between two stretches that nothing may touch, so that a wild write crashes the one who makes it."""
        region = mmap.mmap(-1, size_bytes + 2 * _MOAT_BYTES, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, prot=0)
        start = np.frombuffer(region, np.uint8).ctypes.data + _MOAT_BYTES
        if _libc.mprotect(start, size_bytes, mmap.PROT_READ | mmap.PROT_WRITE):
            raise MemoryError(f"no room for {size_bytes:,} bytes")
        if size_bytes >= 2**22:  # as NumPy does for the arrays that users will pass
            _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(size_bytes), mmap.MADV_HUGEPAGE)
        window: Any = (ctypes.c_uint8 * size_bytes).from_address(start)
        window.region = region
        return np.frombuffer(window, np.uint8)

    def view(self, buffer: Any, dtype: np.dtype[Any], shape: tuple[int, ...], steps: tuple[int, ...]) -> Any:
        return np.ndarray(shape, dtype, buffer, strides=[step * dtype.itemsize for step in steps])

    def upload(self, array: Any) -> Any:
        return array

    def download(self, buffer: Any) -> Any:
        return buffer.copy()

    def normal(self, shape: tuple[int, ...], seed: int) -> Any:
        return np.random.default_rng(seed).standard_normal(shape, np.float32)

    def equal(self, first: Any, second: Any) -> bool:
        return not _libc.memcmp(first.ctypes.data, second.ctypes.data, first.nbytes)
