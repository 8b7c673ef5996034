"""How quantities and problems are written for people."""

from collections.abc import Mapping, Sequence

from dse.space.fields import Field
from dse.space.records import Value


def figure(value: float) -> str:
    """Three significant digits, or all of a larger number's."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(time_ms: float) -> str:
    for unit, scale in (("s", 1e3), ("ms", 1), ("µs", 1e-3)):
        if time_ms >= 0.9995 * scale:
            return f"{figure(time_ms / scale)} {unit}"
    return f"{figure(time_ms * 1e6)} ns" if time_ms else "0 s"


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def size(size_bytes: float) -> str:
    return f"{figure(size_bytes / 1e6)} MB" if size_bytes >= 999_500 else f"{figure(size_bytes / 1e3)} kB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def assignments(values: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


class ProblemNames:
    """Short names for problems, under a `heading` such as m×n×k. What they all share is said once."""

    def __init__(self, fields: Sequence[Field], problems: Sequence[Mapping[str, Value]]) -> None:
        varying = {field.name for field in fields if len({p[field.name] for p in problems}) > 1}
        sizes = [field.name for field in fields if field.values is None]
        self._sizes = sizes if len(sizes) <= 4 else [name for name in sizes if name in varying] or sizes
        echoes = {f.name for f in fields if f.follows and all(p[f.name] == p[f.follows] for p in problems)}
        self._traits = [f.name for f in fields if f.values and f.name in varying - echoes]
        named = {*self._sizes, *self._traits, *echoes}
        self.heading = " ".join(filter(None, ["×".join(self._sizes), *self._traits])) or "problem"
        self.shared = {f.name: problems[0][f.name] for f in fields if problems and f.name not in named}

    def __call__(self, problem: Mapping[str, Value]) -> str:
        sizes = "×".join(str(problem[name]) for name in self._sizes)
        return " ".join(filter(None, [sizes, *(str(problem[name]) for name in self._traits)])) or "-"
