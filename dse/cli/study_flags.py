"""The flags that `dse tune` and `dse explore` share."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from dse.cli.parsing import Repeated


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class StudyFlags:
    """None is a flag that was not given, and leaves the choice to the study file or the default.

    Parameters
    ----------
    problem
        A problem, such as m=64,n=768,k=768. Repeatable.
    workload
        A shape table, trace, log or model config. Repeatable.
    where
        Keep the workload's problems for which this holds, such as "m <= 64". Repeatable.
    set
        Give a field of the workload another value, such as dtype=fp32. Repeatable.
    tokens
        The values of m for a model's config.json, such as 1,16,512.
    top
        Keep this many of the workload's problems: those with the most weight times flops.
    trials
        The budget in pairs of kernel and problem, those of earlier runs included.
    seconds
        The budget in time, the final races included. With no budget, it stops when gain is unlikely.
    kernels
        The most kernels that the receipt may hold, the fallback included.
    within
        Choose the fewest kernels that lose at most this much, such as 2%.
    minimize
        total (weight times time; the default with weights) or relative (geometric mean).
    objective
        time (the default) or energy, which a GPU gives through NVML, and a command or table as energy_mj.
    profile
        A bundled profile, NAME=EXPRESSION or a .toml of them. Each gets a receipt. Repeatable.
    sampler
        model (the default), exhaustive, random or tpe.
    seed
        The search's seed; 0 by default.
    prior
        A store or recorded table from another device or workload, to learn from. Repeatable.
    threads
        The CPU threads that a kernel and its baseline may use; 1 by default.
    cache
        Time with a cold or warm cache; by default warm on a CPU and cold on a GPU.
    arch
        Hold a CPU to an architecture, such as x86-64-v3 for AVX2, or name CK's GPU, such as gfx942.
    timeout
        The seconds that one run of a candidate may take; 10 by default.
    build_timeout
        The seconds that one build may take; 60 by default.
    jobs
        The compilers that run at once; by default one a core.
    devices
        Time on several of this host's GPUs at once: 0,1,2 or all.
    scheduler
        Build and time on a Dask cluster, such as tcp://127.0.0.1:8786.
    programs
        For Composable Kernel: the folder that holds its benchmark programs.
    build_command
        For Composable Kernel: your command that builds one kernel's program.
    store
        The study's file; by default under .dse/, named for the space and the problems.
    out
        The receipt's file; by default SPACE.receipt.json.
    """

    problem: Repeated = None
    workload: Repeated = None
    where: Repeated = None
    set: Repeated = None
    tokens: str | None = None
    top: int | None = None
    trials: int | None = None
    seconds: float | None = None
    kernels: int | None = None
    within: str | None = None
    minimize: str | None = None
    objective: str | None = None
    profile: Repeated = None
    sampler: str | None = None
    seed: int | None = None
    prior: Repeated = None
    threads: int | None = None
    cache: str | None = None
    arch: str | None = None
    timeout: float | None = None
    build_timeout: float | None = None
    jobs: int | None = None
    devices: str | None = None
    scheduler: str | None = None
    programs: str | None = None
    build_command: str | None = None
    store: str | None = None
    out: Annotated[str | None, Parameter(alias="-o")] = None


NO_FLAGS = StudyFlags()
