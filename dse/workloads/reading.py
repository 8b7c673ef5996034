"""Tells a workload file's format from its content, and reads it."""

from collections.abc import Collection, Sequence
from pathlib import Path

from dse.space.errors import InputError
from dse.space.tables import read_text
from dse.workloads.shape_table import read_shape_table
from dse.workloads.workload import Workload


def read_workload(path: Path, *, tokens: Sequence[int] = (), fields: Collection[str] = ()) -> Workload:
    """`tokens` are the values of M for a model's config; `fields` are those of the space being tuned."""
    workload = read_shape_table(path, read_text(path, "workload"), fields)
    if workload is None:
        raise InputError(f"{path} is not a shape table")
    return workload
