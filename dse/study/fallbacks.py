"""Finds kernels for all sizes, where the search met none."""

from collections.abc import Mapping

import numpy as np

from dse.space.configs import Configs
from dse.space.records import Kernel, Problem

ROWS_CONSIDERED = 100_000
CANDIDATES = 100


def more_general(
    configs: Configs, held: float, problem: Problem, times: Mapping[Kernel, float]
) -> list[Kernel]:
    """Kernels that admit a greater share of all sizes than `held`: first those most like the fastest."""
    rows = configs.listing.rows[:: 1 + len(configs.listing.rows) // ROWS_CONSIDERED]
    if held == 1 or (shares := configs.generality(rows)).max() <= held:
        return []
    leader = min(times, key=times.__getitem__)
    rows = rows[(shares == shares.max()) & configs.fits(rows, problem)]
    order = np.argsort((rows != configs.row(leader.config)).sum(axis=1), kind="stable")
    return [Kernel(leader.traits, configs.config(row)) for row in rows[order[:CANDIDATES]]]
