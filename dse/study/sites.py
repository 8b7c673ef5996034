"""Where a study runs: here, on several GPUs, or on a cluster. Only the last two import `dse.cluster`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dse.backends.base import Settings, open_backend
from dse.backends.mixed import mix
from dse.measure.stations import Site
from dse.space.loading import bundled_spaces, load_space_file
from dse.space.space import Space
from dse.study.events import Listener, Note
from dse.study.options import Options
from dse.study.plan import Outline, Plan, describe_setup, plan_for, suffixed
from dse.study.targets import Target, listed, load_contenders, load_spaces


@contextmanager
def open_sites(outline: Outline, emit: Listener) -> Iterator[Sequence[Site]]:
    """One for each kind of device; none stands for the one device that is here."""
    options, backend = outline.options, outline.backend
    if options.scheduler:
        from dse.cluster.site import cluster_sites

        with cluster_sites(backend, options.scheduler, options.jobs, lambda text: emit(Note(text))) as sites:
            yield sites
    elif options.devices:
        from dse.cluster.gpus import gpu_sites

        yield gpu_sites(backend, options.devices, options.jobs)
    else:
        yield []


def plans_for(outline: Outline, sites: Sequence[Site]) -> list[Plan]:
    """Where there are several, each one's receipt is named for its device."""
    plans = [plan_for(outline, site) for site in sites] or [plan_for(outline, None)]
    if len(plans) == 1:
        return plans
    devices = [plan.backend.device for plan in plans]
    names = [_slug(device.name) for device in devices]
    if len(set(names)) < len(names):
        names = [_slug(f"{device.name} {device.arch}") for device in devices]
    if len(set(names)) < len(names):
        names = [f"{n}-{describe_setup(plan.backend).key[:6]}" for n, plan in zip(names, plans, strict=True)]
    return [replace(plan, out=suffixed(plan.out, name)) for plan, name in zip(plans, names, strict=True)]


def space_for(targets: Target | Sequence[Target], options: Options, race: bool = True) -> Space:
    """With `race`, a family may be several spaces. On a cluster it is one that suits the workers."""
    if not options.scheduler:
        return load_contenders(targets) if race else load_spaces(targets)
    return mix([_space_for(target, options.scheduler) for target in listed(targets)])


def _space_for(target: Target, scheduler: str) -> Space:
    family = [path for name, path in bundled_spaces().items() if name.startswith(f"{target}/")]
    if len(family) < 2 or Path(str(target)).is_file():
        return load_spaces(target)
    from dse.cluster.roster import has_gpus

    on_gpu = has_gpus(scheduler)

    def merit(space: Space) -> tuple[bool, bool, str]:
        needs_nothing_else = space.kernel.runnable and not space.kernel.standalone
        return needs_nothing_else, open_backend(space, Settings()).builds_overlap_timing == on_gpu, space.name

    return max(map(load_space_file, family), key=merit)


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", re.sub(r"\((r|tm)\)", "", text.lower()))) or "device"
