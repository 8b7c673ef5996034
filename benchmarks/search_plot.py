"""Draws the search's curves."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

Curves = NDArray[Any]  # the best share so far, by table, seed and trial


def mean_and_error(curves: Curves) -> tuple[NDArray[Any], NDArray[Any]]:
    """The tables are fixed, so the error is that of the seeds."""
    by_seed = curves.mean(axis=0)
    return by_seed.mean(axis=0), by_seed.std(axis=0, ddof=1) / len(by_seed) ** 0.5


def draw(methods: Mapping[str, Curves], path: Path) -> None:
    figure, axes = plt.subplots(figsize=(8, 4.8), layout="constrained")
    for name, curves in methods.items():
        mean, error = mean_and_error(curves)
        trials, is_ours = np.arange(1, len(mean) + 1), name.startswith("dse")
        (line,) = axes.plot(
            trials, mean, label=name, linewidth=2 if is_ours else 1.2, ls="-" if is_ours else "--"
        )
        axes.fill_between(trials, mean - error, mean + error, color=line.get_color(), alpha=0.2, linewidth=0)
    ticks = [5, 10, 25, 50, 100, 200]
    axes.set(xscale="log", xlim=(5, 200), ylim=(0.5, 1.005))
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.minorticks_off()
    axes.set(xlabel="distinct trials", ylabel="share of the best config's speed")
    axes.set_title("Mean over nine recorded GPU kernels, with one standard error")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
