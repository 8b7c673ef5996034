"""Small boosted trees over columns of codes. They train in less time than LightGBM takes to import."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dse.report.sample import Indices

Numbers = NDArray[np.float64]

TREES, DEPTH, RATE = 60, 4, 0.25
BINS = 32
DAMPING = 2.0  # a leaf is fitted as if it held this many more rows, of no error


@dataclass(frozen=True)
class Tree:
    """All nodes of a level share one split: a column, and the last code on the left."""

    splits: list[tuple[int, int]]
    leaves: Numbers


def binned(codes: Indices, values: int) -> Indices:
    return codes * min(values, BINS) // values


def fit(columns: Indices, target: Numbers) -> list[Tree]:
    """`columns` has a row for each feature, with codes below BINS."""
    trees, left_over = [], target.copy()
    features, width = len(columns), int(columns.max()) + 1
    cells = columns + width * np.arange(features)[:, None]
    for _ in range(TREES):
        leaf, splits, weights = np.zeros(len(target), np.intp), [], np.tile(left_over, features)
        for level in range(DEPTH):
            places, shape = (cells + leaf * (features * width)).ravel(), (2**level, features, width)
            sums, counts = (
                np.bincount(places, given, 2**level * features * width).reshape(shape).cumsum(axis=2)
                for given in (weights, None)
            )
            right = (sums[..., -1:] - sums) ** 2 / (counts[..., -1:] - counts + DAMPING)
            column, last = divmod(int((sums**2 / (counts + DAMPING) + right).sum(axis=0).argmax()), width)
            splits.append((column, last))
            leaf = 2 * leaf + (columns[column] > last)
        sizes = np.bincount(leaf, minlength=2**DEPTH)
        trees.append(Tree(splits, RATE * np.bincount(leaf, left_over, 2**DEPTH) / (sizes + DAMPING)))
        left_over -= trees[-1].leaves[leaf]
    return trees


def predict(trees: list[Tree], columns: Indices) -> Numbers:
    total = np.zeros(columns.shape[1])
    for tree in trees:
        leaf = np.zeros(len(total), np.intp)
        for column, last in tree.splits:
            leaf = 2 * leaf + (columns[column] > last)
        total += tree.leaves[leaf]
    return total
