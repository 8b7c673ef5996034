"""Writes down what the finals decided."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from msgspec import structs

from dse.backends.base import Backend
from dse.backends.cache import hash_files
from dse.measure import statistics
from dse.receipt import parts
from dse.receipt.costs import fit_costs
from dse.receipt.receipt import Receipt
from dse.search.choice import Choice, choice_curve
from dse.space.mix import baseline_member, member_of, members
from dse.space.records import Kernel, Problem, digest
from dse.space.space import Space
from dse.study.events import Note
from dse.study.finals import Finals
from dse.study.lab import Lab
from dse.study.peaks import device_peaks
from dse.study.showdown import Result


def make_receipt(
    lab: Lab,
    finals: Finals,
    choice: Choice,
    weights: Mapping[Problem, float],
    profile: str | None,
    stopped: str,
) -> Receipt:
    space, options = lab.space, lab.plan.options
    if fault := next((result.unprofiled for result in finals.results.values() if result.unprofiled), ""):
        lab.emit(Note(f"Some phases are missing, since {fault}", warning=True))
    return Receipt(
        format="dse-receipt",
        version=1,
        library=space.library,
        profile=profile,
        device=lab.backend.device,
        checked=space.reference != "unchecked",
        objective=options.objective,
        minimize=lab.task.minimize,
        kernels=[_kernel_entry(lab, finals, kernel) for kernel in choice.kernels],
        problems=[
            structs.replace(
                problem_entry(
                    space, problem, weight, space.kernel_name(kernel), finals.results[kernel, problem]
                ),
                front=finals.front(problem),
            )
            for problem, weight in weights.items()
            if (kernel := choice.assignment.get(problem))
        ],
        unserved=[dict(problem) for problem in weights if problem not in choice.assignment],
        rule=_rule(lab, finals, choice, weights),
        curve=cost_curve(lab, finals, weights),
        fields=list(space.fields),
        spaces=[space_entry(lab.backend.part(member)) for member in members(space)],
        method=_method(lab, list(choice.assignment)),
        peaks=device_peaks(lab, (kernel.traits for kernel in choice.kernels)),
        store=str(lab.plan.store.resolve()),  # relative once saved
        seed=options.seed,
        budget=parts.Budget(
            trials=options.trials, seconds=options.seconds, kernels=options.kernels, within=options.within
        ),
        effort=parts.Effort(
            sampler=options.sampler,
            trials=len(lab.store.trials),
            kernels_tried=len({space.kernel_for(*pair) for pair in lab.store.trials}),
            statuses=dict(sorted(Counter(trial.status for trial in lab.store.trials.values()).items())),
            stopped=stopped,
            elapsed_s=round(lab.elapsed_s, 1) if space.kernel.runnable else None,
        ),
    )


def space_entry(backend: Backend) -> parts.SpaceEntry:
    space = backend.space
    return parts.SpaceEntry(
        name=space.name,
        bundled=space.bundled,
        path=None if space.bundled or space.path is None else str(space.path),  # relative once saved
        backend=backend.name,
        toolchain=backend.toolchain(),
        sources=hash_files(backend.sources()),
        harness=digest([backend.harness, backend.declaration()]),
    )


def problem_entry(
    space: Space, problem: Problem, weight: float, kernel: str, result: Result
) -> parts.ProblemEntry:
    time = statistics.estimate(result.samples)
    baseline = statistics.estimate(result.baseline) if result.baseline else None
    gain = statistics.speedup(result.samples, result.baseline) if result.baseline else None
    check, exact = result.check, not space.kernel.runnable  # a table's times are quoted as they are
    entry = parts.ProblemEntry(
        problem=dict(problem),
        weight=weight,
        kernel=kernel,
        time_ms=time.value if exact else _short(time.value),
        baseline_ms=None if baseline is None else baseline.value if exact else _short(baseline.value),
        verdict=statistics.verdict(gain) if gain else None,
        speedup=_short(gain.value) if gain else None,
        interval_ms=_interval(time),
        baseline_interval_ms=_interval(baseline),
        speedup_interval=_interval(gain),
        default_speedup=_short(statistics.speedup(result.samples, result.default).value)
        if result.default
        else None,
        samples=len(result.samples),
        error=None if check.error is None else _short(check.error),
        tolerance=None if check.tolerance is None else _short(check.tolerance),
        correlation=None if check.correlation is None else round(check.correlation, 12),
        flops=space.count(space.flops, problem),
        bytes=space.count(space.bytes, problem),
        phases_ms={name: _short(time_ms) for name, time_ms in check.phases_ms.items()} or None,
    )
    return _with_energy(entry, result, float if exact else _short) if result.energies_mj else entry


def _with_energy(
    entry: parts.ProblemEntry, result: Result, shown: Callable[[float], float]
) -> parts.ProblemEntry:
    ours, theirs = result.energies_mj, result.baseline_energies_mj
    gain = statistics.speedup(ours, theirs) if theirs else None
    return structs.replace(
        entry,
        energy_mj=shown(statistics.estimate(ours).value),
        baseline_energy_mj=shown(statistics.estimate(theirs).value) if theirs else None,
        energy_gain=_short(gain.value) if gain else None,
        energy_gain_interval=_interval(gain),
        energy_samples=len(ours),
    )


def _short(value: float) -> float:
    return float(f"{value:.5g}")


def _interval(estimate: statistics.Estimate | None) -> parts.Interval | None:
    return None if estimate is None else (_short(estimate.low), _short(estimate.high))


def _kernel_entry(lab: Lab, finals: Finals, kernel: Kernel) -> parts.KernelEntry:
    build, member = lab.builder.builds[kernel], member_of(lab.space, kernel.config)
    return parts.KernelEntry(
        name=lab.space.kernel_name(kernel),
        space=member.name,
        traits=dict(kernel.traits),
        config=dict(member.own_config(kernel.config)),
        alignment_bytes=finals.clearances[kernel].alignment_bytes,
        compile_ms=round(build.compile_ms, 1),
        resources=build.resources,
    )


def _rule(lab: Lab, finals: Finals, choice: Choice, weights: Mapping[Problem, float]) -> parts.Rule:
    space = lab.space
    trials = [
        replace(
            lab.store.trials[kernel.config, problem], time_ms=time_ms, slowdown=1.0
        )  # as the races left them
        for problem, own in finals.times(weights).items()
        for kernel, time_ms in own.items()
        if (kernel.config, problem) in lab.store.trials
    ]
    costs = fit_costs(space, lab.backend.device.scope, choice.kernels, trials)
    when = {kernel: list(finals.clearances[kernel].when) for kernel in choice.kernels}
    for problem in (
        problem for problem in weights if problem not in choice.assignment
    ):  # nothing passed there
        for kernel in lab.admitted(choice.kernels, problem):
            when[kernel].append(" or ".join(f"{name} != {problem[name]}" for name in space.sizes))
    return parts.Rule(
        branches=[
            parts.Branch(kernel=space.kernel_name(k), when=when[k], cost=costs.expressions[k])
            for k in choice.kernels
        ],
        fallbacks=[space.kernel_name(k) for k in choice.fallbacks.values() if not finals.clearances[k].fault],
        efficiency=costs.efficiency and round(costs.efficiency, 4),
        worst_efficiency=costs.worst and round(costs.worst, 4),
    )


def cost_curve(lab: Lab, finals: Finals, weights: Mapping[Problem, float]) -> list[parts.CurvePoint]:
    times = finals.times(weights)
    if not times:
        return []
    costs = {lab.space.kernel_for(*pair): (t.compile_ms, t.resources) for pair, t in lab.store.trials.items()}
    costs |= {kernel: (build.compile_ms, build.resources) for kernel, build in lab.builder.builds.items()}
    return [
        parts.CurvePoint(
            kernels=len(choice.kernels),
            loss=round(choice.loss, 4),
            compile_ms=round(sum(costs[kernel][0] for kernel in choice.kernels), 1),
            binary_bytes=int(sum(costs[kernel][1].get("binary_bytes", 0) for kernel in choice.kernels))
            or None,
        )
        for choice in choice_curve(
            times, {p: weights[p] for p in times}, lab.task.minimize, finals.general(times)
        )
    ]


def _method(lab: Lab, measured: list[Problem]) -> parts.Method:
    space, backend, baseline = lab.space, lab.backend, None
    owners = {member.name: member.space for p in measured if (member := baseline_member(space, p))}
    if owners:
        names = dict.fromkeys(getattr(owner.baseline, "__name__", "baseline") for owner in owners.values())
        baseline = {"name": " or ".join(names), **lab.runner.describe_baseline(next(iter(owners)))}
        if space.defaults and not all(map(space.has_baseline, measured)):
            baseline["otherwise"] = "the default config"
    elif space.defaults and measured:
        baseline = {"name": "the default config", "config": " or ".join(map(str, space.defaults))}
    return parts.Method(
        cache=backend.cache,
        threads=backend.settings.threads,
        alignment_bytes=backend.alignment_bytes if space.kernel.runnable else None,
        margin=statistics.MARGIN,
        confidence=statistics.CONFIDENCE,
        baseline=baseline,
    )
