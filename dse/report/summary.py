"""What `dse tune` and `dse verify` print at the end."""

import math
from collections import Counter
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dse.receipt.parts import ProblemEntry
from dse.receipt.receipt import Receipt
from dse.report import document
from dse.report.console import VERDICT_STYLES, grid, text
from dse.report.energy import energy_conclusions
from dse.report.failures import causes_table
from dse.report.phases import phase_note, phase_rows
from dse.report.rivals import rivals
from dse.report.terminal import FittedTable
from dse.report.words import ProblemNames, assignments, clock, duration, figure, joules, notable, size
from dse.space.errors import counted
from dse.study.failures import failure_causes
from dse.study.tuning import Tuned
from dse.study.verifying import Verification

PROBLEMS_SHOWN = 60
KERNELS_SHOWN = 16
PHASED_SHOWN = 16
CAUSES_SHOWN = 8
BAR_CELLS = 20


def study_summary(tuned: Tuned) -> RenderableType:
    parts: list[RenderableType] = []
    for receipt in tuned.receipts:
        parts += [receipt_summary(receipt), ""]
    if causes := failure_causes(tuned.trials):
        parts += [causes_table(causes[:CAUSES_SHOWN]), _line(f"For the logs: dse failures {tuned.store}\n")]
    effort = tuned.receipts[0].effort
    took = f" after {clock(effort.elapsed_s)}" if effort.elapsed_s is not None else ""
    done = f"{counted(effort.trials, 'trial')} of {counted(effort.kernels_tried, 'kernel')}"
    parts += [text(f"{done}; stopped{took}: {effort.stopped}."), _line(f"Store:   {tuned.store}")]
    return Group(*parts, *(_line(f"Receipt: {receipt.path}", "bold") for receipt in tuned.receipts))


def receipt_summary(receipt: Receipt) -> RenderableType:
    parts: list[RenderableType] = [heading(receipt), ""]
    if not receipt.kernels:
        return Group(*parts, text('No problem fits this profile, so its library says "unsupported".'))
    parts += [
        problems_table(receipt, receipt.problems),
        "",
        *conclusions(receipt),
        "",
        *phase_split(receipt, receipt.problems),
        kernels_table(receipt),
    ]
    return Group(*parts, *([Group("", curve_table(receipt))] if len(receipt.curve) > 1 else []))


def verification_summary(receipt: Receipt, result: Verification) -> RenderableType:
    measured: list[RenderableType] = (
        [heading(receipt), "", problems_table(receipt, result.problems), ""] if result.problems else []
    )
    faults = [text(f"Failed: {fault}", "red") for fault in result.faults]
    checked = "are right" if receipt.checked else "run, unchecked,"
    return Group(
        *measured,
        *phase_split(receipt, result.problems),
        *(faults or [text(f"Verified: its kernels {checked} and hold their ground.", "green")]),
    )


def heading(receipt: Receipt) -> Text:
    device, method = receipt.device, receipt.method
    title = f"{', '.join(space.name for space in receipt.spaces)} on {device.name}"
    details = [device.arch, f"profile {receipt.profile}" if receipt.profile else ""]
    details += [counted(method.threads, "thread") if device.kind == "cpu" else ""]
    details += [f"{method.cache} cache" if method.cache else "recorded times" * (device.kind == "recorded")]
    details += ["chosen for energy"] * (receipt.objective == "energy")
    names = ProblemNames(receipt.fields, [entry.problem for entry in receipt.problems])
    lines = [text(title, "bold"), text(", ".join(filter(None, [*details, assignments(names.shared)])))]
    if baseline := method.baseline:
        behind = ", ".join(baseline[key] for key in ("library", "kernel") if baseline.get(key))
        otherwise = f"; where it does not apply, {baseline['otherwise']}" if "otherwise" in baseline else ""
        lines.append(text(f"Baseline: {baseline['name']}" + (f" ({behind})" if behind else "") + otherwise))
    return Text("\n").join([*lines, *([text(names.legend, "dim")] if names.legend else [])])


def problems_table(receipt: Receipt, entries: Sequence[ProblemEntry], most: int = PROBLEMS_SHOWN) -> Table:
    """Of many problems it shows those that take the most time, in their own order."""
    names = ProblemNames(receipt.fields, [entry.problem for entry in entries])
    numbers = {kernel.name: f"#{number}" for number, kernel in enumerate(receipt.kernels, start=1)}
    weighted = any(entry.weight != 1 for entry in entries)
    rows = [
        {
            "<" + names.heading: text(names(entry.problem)),
            "weight": text(f"{entry.weight:,g}") if weighted else None,
            "kernel": text(numbers[entry.kernel]),
            "time": text(duration(entry.time_ms)),
            "GFLOP/s": text(figure(entry.flops / entry.time_ms / 1e6)) if entry.flops else None,
            "baseline": text(duration(entry.baseline_ms)) if entry.baseline_ms else None,
            "ratio": text(f"{entry.speedup:.2f}×", "bold") if entry.speedup else None,
            "verdict": text(entry.verdict, VERDICT_STYLES[entry.verdict]) if entry.verdict else None,
            "energy": text(joules(entry.energy_mj)) if entry.energy_mj else None,
            "of baseline": text(f"{1 / entry.energy_gain:.0%}", "bold") if entry.energy_gain else None,
        }
        for entry in (entries[index] for index in _heaviest(entries, most))
    ]
    headings = [name for name in rows[0] if any(row[name] for row in rows)]
    table = grid(*headings)
    for row in rows:
        table.add_row(*(row[name] or "-" for name in headings))
    if len(entries) > most:
        table.caption = text(f"the {most} that take the most time, of {len(entries):,}")
    return table


def phase_split(receipt: Receipt, entries: Sequence[ProblemEntry]) -> list[RenderableType]:
    """Nothing, unless the kernels name their phases. Of many problems, those that take the most time."""
    names = ProblemNames(receipt.fields, [entry.problem for entry in entries])
    phased = [entry for entry in entries if entry.phases_ms]
    shown = [phased[index] for index in _heaviest(phased, PHASED_SHOWN)]
    if not shown:
        return []
    more = " `dse report` has the other problems." * (len(shown) < len(phased))
    return [FittedTable(document.table(phase_rows(shown, names))), text(phase_note(shown) + more, "dim"), ""]


def _heaviest(entries: Sequence[ProblemEntry], most: int) -> list[int]:
    """Their places, in order."""
    return sorted(sorted(range(len(entries)), key=lambda i: -entries[i].weight * entries[i].time_ms)[:most])


def overall_speedup(receipt: Receipt) -> tuple[float, float] | None:
    """Against the baseline: by the weighted geometric mean, and in weighted total time."""
    rated = [(e.weight, e.time_ms, e.speedup) for e in receipt.problems if e.speedup and e.weight]
    if not rated:
        return None
    mean = math.exp(sum(w * math.log(gain) for w, _, gain in rated) / sum(w for w, *_ in rated))
    return mean, sum(w * time * gain for w, time, gain in rated) / sum(w * time for w, time, _ in rated)


def merit(receipt: Receipt | None) -> str:
    """What the kernels were chosen to have the most of."""
    return "efficiency" if receipt and receipt.objective == "energy" else "speed"


def conclusions(receipt: Receipt) -> list[Text]:
    lines = [text(*line) for line in energy_conclusions(receipt.problems)]
    verdicts = Counter(entry.verdict for entry in receipt.problems)
    if overall := overall_speedup(receipt):
        tally = ", ".join(
            f"{verdicts[name]} {name}" for name in ("faster", "tie", "slower") if verdicts[name]
        )
        gains = f"{overall[0]:.2f}× the baseline by geometric mean, {overall[1]:.2f}× in total time"
        is_chief = receipt.objective == "time"
        lines.append(text(f"{'' if is_chief else 'In speed, '}{gains}: {tally}.", "bold" * is_chief))
    effort = receipt.effort
    is_unsearched = 0 < effort.trials <= len(receipt.problems) and effort.stopped.endswith("budget is spent")
    if is_unsearched:
        advice = "Give it a larger budget, or fewer or smaller problems."
        lines.append(text(f"Nothing was searched: each problem had one trial. {advice}", "yellow"))
    elif rated := [(e.weight, e.default_speedup) for e in receipt.problems if e.default_speedup and e.weight]:
        mean = math.exp(sum(w * math.log(gain) for w, gain in rated) / sum(w for w, _ in rated))
        least, most = (pick(gain for _, gain in rated) for pick in (min, max))
        span = f", from {least:.2f}× to {most:.2f}×" if len(rated) > 1 else ""
        lines.append(text(f"{mean:.2f}× the space's default config{span}."))
    if found := rivals(receipt, {}):
        won = ", ".join(f"{one.space} {one.serves or 'none'}" for one in found)
        lines.append(text(f"Problems served by each space: {won}."))
    if verdicts["slower"] and receipt.objective == "time":
        where = f" for the {counted(verdicts['slower'], 'problem')} marked slower"
        lines.append(text(f"Not worth adopting{where}: the baseline wins there.", "red"))
    if receipt.unserved:
        first = assignments(notable(receipt.fields, receipt.unserved[0]))
        lines.append(
            text(f"No candidate passed on {counted(len(receipt.unserved), 'problem')}: {first}", "red")
        )
    if not receipt.checked:
        lines.append(text("Unchecked: the space has no reference, so these kernels may be wrong.", "red"))
    elif errors := [(e.error, e.tolerance) for e in receipt.problems if e.error is not None]:
        error, tolerance = max(errors)
        lines.append(text(f"Largest error against the reference: {error:.2g} (tolerance {tolerance:.2g})."))
    if (efficiency := receipt.rule.efficiency) is not None and not is_unsearched:
        worst = f"{receipt.rule.worst_efficiency or 0:.0%} at worst"
        lines.append(
            text(
                f"On held-out problems the rule gets {efficiency:.0%} of the best {merit(receipt)}, {worst}."
            )
        )
    return lines


def kernels_table(receipt: Receipt, most: int = KERNELS_SHOWN) -> Table:
    """Values that all kernels share are said once."""
    configs = [notable(receipt.fields, kernel.traits) | kernel.config for kernel in receipt.kernels]
    shared = {name: v for name, v in configs[0].items() if all(c.get(name) == v for c in configs)}
    served = Counter(entry.kernel for entry in receipt.problems)
    several = len(receipt.spaces) > 1
    table = grid("kernel", "serves", *["<space"] * several, "<config")
    for number, (kernel, config) in enumerate(zip(receipt.kernels[:most], configs, strict=False), start=1):
        own = kernel.config if len(configs) == 1 else {k: v for k, v in config.items() if k not in shared}
        mark = text(" (fallback)" if kernel.name in receipt.rule.fallbacks else "", "dim")
        table.add_row(
            f"#{number}",
            str(served[kernel.name]),
            *[text(kernel.space)] * several,
            text(assignments(own)) + mark,
        )
    if len(configs) > most:
        table.add_row(
            "",
            "",
            *[""] * several,
            text(f"and {len(configs) - most} more; --kernels or --within gives fewer", "dim"),
        )
    if len(configs) > 1 and (common := {k: v for k, v in shared.items() if k in receipt.kernels[0].config}):
        table.add_row("all", "", *[""] * several, text(assignments(common)))
    return table


def curve_table(receipt: Receipt) -> Table:
    """Speed against the number of kernels, where 100% gives each problem its fastest."""
    sized = any(point.binary_bytes for point in receipt.curve)
    table = grid("kernels", merit(receipt), "<", "compile", *(["binary"] if sized else []))
    for point in receipt.curve:
        if point.kernels in (len(receipt.kernels), receipt.curve[-1].kernels) or table.row_count < 10:
            speed = 1 / (1 + point.loss)
            bar = text("━" * round(BAR_CELLS * speed), "cyan")
            cells: list[RenderableType] = [
                str(point.kernels),
                f"{speed:.1%}",
                bar,
                duration(point.compile_ms),
            ]
            cells += [size(point.binary_bytes or 0)] if sized else []
            table.add_row(*cells, style="bold" if point.kernels == len(receipt.kernels) else "")
    return table


def _line(words: str, style: str = "") -> Text:
    """A path stays whole on a narrow terminal, so that it can be copied."""
    line = text(words, style)
    line.no_wrap, line.overflow = True, "ignore"
    return line
