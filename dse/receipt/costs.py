"""The costs by which a receipt's rule picks a kernel for sizes that were never tuned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dse.space.records import Kernel, Trial
from dse.space.space import Facts, Space


@dataclass(frozen=True)
class Costs:
    """An expression over the sizes for each kernel, and how well the lowest picks on held-out problems.

    `efficiency` and `worst` are the geometric mean and the minimum of the best measured time over the time
    of the kernel picked. They are None where there are too few problems to hold some out.
    """

    expressions: dict[Kernel, str]
    efficiency: float | None
    worst: float | None


def fit_costs(space: Space, facts: Facts, kernels: Sequence[Kernel], trials: Sequence[Trial]) -> Costs:
    """Fits each kernel's time as a constant plus a multiple of the product of the sizes."""
    expressions = {}
    for kernel in kernels:
        own = [
            (math.prod(float(trial.problem[name]) for name in space.sizes), trial.time_ms)
            for trial in trials
            if trial.time_ms and space.kernel_for(trial.config, trial.problem) == kernel
        ]
        if not own:
            expressions[kernel] = "1e+300"
            continue
        work, times = np.array(own).T
        scale = max(work.max(), 1.0)
        terms = np.stack([1 / times, work / scale / times], axis=1)
        constant, slope = np.maximum(np.linalg.lstsq(terms, np.ones(len(own)))[0], 0)
        expressions[kernel] = f"{constant:.3g} + " + " * ".join([f"{slope / scale:.3e}", *space.sizes])
    return Costs(expressions, None, None)
