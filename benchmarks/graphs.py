"""Times calls on a GPU apart from the tuner: in CUDA graphs, with a cold L2, in alternating rounds."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import torch


def _captured(call: Callable[[], object]) -> Any:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        call()
        stream.synchronize()
        graph.capture_begin()
        call()
        graph.capture_end()
    return graph


def graph_times_ms(
    calls: Sequence[Callable[[], object]], rounds: int = 25, clean: bool = False
) -> list[float]:
    """L2 is emptied by writing, as Triton's do_bench does. With `clean` it is by reading, which leaves it no
    lines to write back.
    """
    graphs, events = list(map(_captured, calls)), []
    evictor = torch.empty(2**27, dtype=torch.int32, device="cuda")
    for graph in graphs * rounds:
        events.append([torch.cuda.Event(enable_timing=True) for _ in range(2)])
        evictor.max() if clean else evictor.zero_()
        events[-1][0].record()
        graph.replay()
        events[-1][1].record()
    torch.cuda.synchronize()
    return [median(a.elapsed_time(b) for a, b in events[side :: len(calls)]) for side in range(len(calls))]
