"""`dse workload`: shows the problems read from files."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dse.cli.parsing import Flag
from dse.space.errors import InputError


def workload(
    files: Annotated[list[Path], Parameter(name="FILE", negative=())],
    /,
    *,
    family: str | None = None,
    where: Annotated[list[str] | None, Parameter(negative=())] = None,
    override: Annotated[list[str] | None, Parameter(name="--set", negative=())] = None,
    tokens: str | None = None,
    top: int | None = None,
    json: Flag = False,
    csv: Flag = False,
) -> None:
    """Show the problems in shape tables, traces, logs or model configs.

    Parameters
    ----------
    files
        Files to read and merge. Formats are told by content.
    family
        Keep one family: gemm, attention or conv.
    where
        Keep the problems for which an expression holds, such as "m <= 64". Repeatable.
    override
        Give a field another value, such as dtype=fp32. Repeatable.
    tokens
        The values of m for a model's config.json, such as 1,16,512.
    top
        Keep this many problems: those with the most weight times flops.
    json
        Print a list of objects with family, problem and weight.
    csv
        Print a shape table that dse reads back.
    """
    from rich.console import Console
    from rich.text import Text

    from dse.report.workload import workload_csv, workload_json, workload_tables
    from dse.workloads.model_config import parse_tokens
    from dse.workloads.reading import read_workload
    from dse.workloads.workload import adjust

    if json and csv:
        raise InputError("--json and --csv exclude each other; give one")
    counts = parse_tokens(tokens)
    workloads = [read_workload(file, tokens=counts) for file in files]
    result = adjust(workloads, family=family, where=where or (), override=override or (), top=top)
    if json:
        print(workload_json(result))
    elif csv:
        print(workload_csv(result), end="")
    else:
        console = Console()
        console.print(workload_tables(result, console.width))
    for note in result.notes:
        Console(stderr=True).print(Text(note, "yellow"), soft_wrap=True)
