"""The live view of a study, as one renderable that fits the terminal."""

from bisect import bisect_right
from heapq import nlargest

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dse.report.console import grid, text
from dse.report.standing import Standing
from dse.report.words import clock, counted, duration

PLOT_ROWS = 5
CAUSES_SHOWN = 3
SIDE_BY_SIDE = 130  # columns
_EIGHTHS = " ▁▂▃▄▅▆▇█"


def live_view(standing: Standing, width: int, height: int) -> RenderableType:
    study = standing.study
    top = [
        _cut(f"{study.space.name} on {study.device.name}", "bold"),
        _progress(standing),
        _doing(standing),
        "",
    ]
    causes = _causes(standing)
    room = height - len(top) - len(causes) - 5
    if width >= SIDE_BY_SIDE:
        middle = Table.grid(padding=(0, 4))
        middle.add_row(_problems(standing, room), convergence(standing, width // 2 - 8, min(12, room - 1)))
        return Group(*top, middle, *causes)
    plot = convergence(standing, min(width, 100), PLOT_ROWS)
    return Group(*top, _problems(standing, room - PLOT_ROWS - 3), "", plot, *causes)


def status_line(standing: Standing) -> str:
    parts = [clock(standing.elapsed_s), counted(standing.trials, "trial")]
    parts += [f"{failed:,} failed"] if (failed := standing.causes.total()) else []
    if speedups := standing.speedups():
        parts.append(f"{speedups[-1][1]:.2f}× the {'baseline' if standing.has_baseline else 'first result'}")
    parts += [f"{clock(left_s)} left"] if (left_s := standing.left_s) else []
    return ", ".join(parts)


def convergence(standing: Standing, width: int, rows: int) -> Text:
    """The best so far, over the trials."""
    speedups, columns, rows = standing.speedups(), max(10, width - 8), max(2, rows)
    if not speedups:
        return text(f"{len(standing.best)} of {len(standing.study.weights)} problems have a result", "dim")
    counts, first, last = [count for count, _ in speedups], speedups[0][0], standing.trials
    marks = (first + (last - first) * column / (columns - 1) for column in range(columns))
    values = [speedups[max(0, bisect_right(counts, mark) - 1)][1] for mark in marks]
    high = speedups[-1][1]
    low = min(values[0], 0.95 * high)
    plot = text(f"best so far against the {'baseline' if standing.has_baseline else 'first result'}\n", "dim")
    plot = Text().append(plot)
    for row in reversed(range(rows)):
        label = f"{high:6.2f}×" if row == rows - 1 else f"{low:6.2f}×" if row == 0 else " " * 7
        levels = (1 + round((value - low) / (high - low) * (8 * rows - 1)) - 8 * row for value in values)
        plot.append(label + " ").append("".join(_EIGHTHS[max(0, min(8, n))] for n in levels) + "\n", "cyan")
    return plot.append(f"{'':8}{f'trial {first:,}':{columns // 2}}{last:>{columns - columns // 2},}", "dim")


def _progress(standing: Standing) -> Table:
    share, line = standing.share_done, Table.grid(padding=(0, 2))
    bar = [] if share is None else [ProgressBar(1, share, width=16)]
    line.add_row(*bar, _cut(status_line(standing)))
    return line


def _doing(standing: Standing) -> Text:
    activity, latest = standing.activity, standing.latest
    if activity.total:
        return _cut(f"{activity.stage}: {activity.done + 1} of {activity.total}", "dim")
    if activity.stage != "searching":
        return _cut(activity.stage, "dim")
    compilers = f"{counted(activity.compiling, 'build')} under way" if activity.compiling else "idle"
    busy = f"{standing.busy_s / standing.elapsed_s:.0%} busy"
    last = f", last on {standing.names(latest.problem)}" if latest else ""
    return _cut(f"compilers: {compilers}; device: {busy}{last}", "dim")


def _problems(standing: Standing, rows: int) -> Table:
    """Of many problems it shows those that take the most time."""
    weights, best, rows = standing.study.weights, standing.best, max(2, rows)
    heaviest = set(
        nlargest(rows, weights, key=lambda p: weights[p] * (best[p].time_ms or 0) if p in best else 0)
    )
    against = ["baseline", "ratio"] if standing.baseline_ms else []
    table = grid("<" + standing.names.heading, "trials", "best", *against)
    table.columns[0].no_wrap, table.columns[0].overflow = True, "ellipsis"
    for problem in (problem for problem in weights if problem in heaviest):
        time_ms, baseline_ms = (
            best[problem].time_ms if problem in best else None,
            standing.baseline_ms.get(problem),
        )
        cells = [
            standing.names(problem),
            f"{standing.counts[problem]:,}",
            duration(time_ms) if time_ms else "-",
        ]
        row = [text(cell) for cell in cells]
        if time_ms and baseline_ms:
            style = "green" if baseline_ms > time_ms else "yellow"
            row += [text(duration(baseline_ms)), text(f"{baseline_ms / time_ms:.2f}×", style)]
        table.add_row(*row)
    if len(weights) > rows:
        table.add_row(text(f"and {len(weights) - rows:,} more", "dim"))
    return table


def _causes(standing: Standing) -> list[Text]:
    return [
        _cut(f"{count:6,} {key[0]}: {standing.examples[key].message}", "red")
        for key, count in standing.causes.most_common(CAUSES_SHOWN)
    ]


def _cut(words: str, style: str = "") -> Text:
    line = text(words.replace("\n", " "), style)
    line.no_wrap, line.overflow = True, "ellipsis"
    return line
