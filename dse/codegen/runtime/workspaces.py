"""The scratch memory of GPU kernels."""

import threading
from typing import Any

import torch

_RESERVE = 2**20  # elements of each zeroed dtype that are set aside for CUDA graphs
_GRAIN = 256  # elements; it keeps every part of the reserve aligned


class Workspaces:
    """Launches on one stream never overlap, so they share. A graph replays on any stream, so it cannot."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._shared: dict[tuple[int, str, str, bool], tuple[Any, int]] = {}
        self._reserves: dict[str, Any] = {}
        self._reserved: dict[str, int] = {}
        self._lock = threading.Lock()

    def for_stream(self, stream: int, name: str, dtype: str, zeroed: bool, length: int) -> Any:
        tensor, held = self._shared.get((stream, name, dtype, zeroed), (None, -1))
        if held < length:
            tensor = self._allocate(dtype, zeroed, length)
            self._shared[stream, name, dtype, zeroed] = tensor, length
            if zeroed and dtype not in self._reserves:
                self._reserves.setdefault(dtype, self._allocate(dtype, True, _RESERVE))
        return tensor

    def for_graph(self, dtype: str, zeroed: bool, length: int) -> Any:
        """Zeros come from the reserve while it lasts. Making them now would add a launch to the graph."""
        with self._lock:
            start = self._reserved.get(dtype, 0)
            if not zeroed or dtype not in self._reserves or start + length >= _RESERVE:
                return self._allocate(dtype, zeroed, length)  # from the graph's own pool
            self._reserved[dtype] = start + length + -length % _GRAIN
            return self._reserves[dtype][start : start + max(length, 1)]

    def _allocate(self, dtype: str, zeroed: bool, length: int) -> Any:
        make = torch.zeros if zeroed else torch.empty
        return make(max(length, 1), dtype=getattr(torch, dtype), device=self._device)
