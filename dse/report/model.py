"""Shows what `dse model` found: as tables for people, and as plain data for programs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dse.search.learned.model import Model
from dse.search.learned.ranking import Evaluation, Ranked, Ranking
from dse.search.learned.records import Score

# Each target's name and heading, and the factor from the model's unit.
_SHOWN = {"tflops": ("tflops", 1.0), "latency": ("time_ms", 1e-3), "bandwidth": ("gb_per_s", 1.0)}


def as_json(data: object) -> str:
    return msgspec.json.format(msgspec.json.encode(data), indent=2).decode()


def training_data(model: Model, folder: Path) -> dict[str, Any]:
    spec, manifest = model.spec, model.manifest
    return {
        "folder": str(folder),
        "device": spec.device,
        "dtype": spec.dtype,
        "targets": spec.targets,
        "ranked_by": spec.ranked_by,
        "trials": manifest.data_rows,
        "shapes": manifest.unique_shapes,
        "validation": manifest.validation,
    }


def training_view(model: Model, folder: Path) -> RenderableType:
    manifest = model.manifest
    shapes = f"{manifest.unique_shapes:,} shape{'s' * (manifest.unique_shapes != 1)}"
    title = Text.assemble((str(folder), "bold"), f": {manifest.data_rows:,} trials on {shapes}")
    if not manifest.validation:
        return Group(title, Text("Not validated: holding a shape out takes at least two."))
    caption = f"On held-out shapes, in {manifest.folds} folds. Configs are ranked by {model.spec.ranked_by}."
    return Group(title, Text(caption), _scores(manifest.validation))


def evaluation_view(evaluations: Sequence[Evaluation]) -> RenderableType:
    parts: list[RenderableType] = []
    for evaluation in evaluations:
        for scores, kind in (evaluation.unseen, "never saw"), (evaluation.trained, "saw"):
            if scores:
                shapes = f"{scores[0].shapes:,} shape{'s' * (scores[0].shapes != 1)}"
                title = Text.assemble((evaluation.device, "bold"), f": {shapes} that training {kind}")
                parts += [Text(), title, _scores(scores)]
    return Group(*parts[1:])


def ranking_data(ranking: Ranking) -> dict[str, Any]:
    leaders = [
        {"config": ranked.config, **_figures(ranked), "failure_chance": round(ranked.failure_chance, 3)}
        for ranked in ranking.leaders
    ]
    return {
        "problem": ranking.problem,
        "configs": ranking.configs,
        "complete": ranking.complete,
        "ranking": leaders,
    }


def ranking_view(ranking: Ranking, model: Model) -> RenderableType:
    count = f"{'' if ranking.complete else 'a sample of '}{ranking.configs:,} configs"
    title = f"the best {len(ranking.leaders):,} of {count}, as predicted for {model.spec.device}"
    first, may_fail = ranking.leaders[0], any(ranked.failure_chance > 0.1 for ranked in ranking.leaders)
    varied = [n for n, value in first.config.items() if any(r.config[n] != value for r in ranking.leaders)]
    shared = " ".join(f"{name}={value}" for name, value in first.config.items() if name not in varied)
    table = _table(["", *varied, *_figures(first), *["fails"] * may_fail])
    for place, ranked in enumerate(ranking.leaders, start=1):
        cells = [place, *map(ranked.config.get, varied), *_figures(ranked).values()]
        table.add_row(*(Text(str(cell)) for cell in [*cells, *[f"{ranked.failure_chance:.0%}"] * may_fail]))
    heading = Text.assemble((str(ranking.problem) or model.spec.space, "bold"), f": {title}")
    return Group(heading, *[Text(shared, "dim")] * bool(shared), table)


def _figures(ranked: Ranked) -> dict[str, float]:
    return {
        _SHOWN[target][0]: float(f"{value * _SHOWN[target][1]:.4g}")
        for target, value in ranked.predictions.items()
    }


def _scores(scores: Sequence[Score]) -> Table:
    table = _table(["model", "median error", "efficiency", "worst shape", "best of top 5"])
    for score in scores:
        ratios = (f"{ratio:.3f}" for ratio in (score.efficiency, score.worst, score.top_5))
        table.add_row(score.target, f"{score.error:.1%}", *ratios)
    return table


def _table(headings: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(Text(heading), justify="right", overflow="fold")
    return table
