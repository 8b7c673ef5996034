"""`dse model`, from a generated table to a ranking."""

import itertools
import json
import math
import shutil
from pathlib import Path
from typing import Any

import lightgbm
import pytest

from dse.cli.model import evaluate, rank, train
from dse.space.errors import InputError, NegativeAnswer

SPACE = """
import dse

space = dse.Space(
    name="scan/made",
    problem={"n": int, "dtype": ["fp32", "fp16"]},
    params={"tile": [32, 64, 128, 256, 512], "stages": [1, 2, 3], "order": ["[red]rows", "columns"]},
    features={"waves": "cdiv(n, tile) / device.units"},
    constraints=["n >= tile"],
    flops="1e6 * n",
    bytes="4e3 * n",
    kernel=dse.Recorded("trials.csv"),
)
"""
CONFIGS = list(itertools.product([32, 64, 128, 256, 512], [1, 2, 3], ["[red]rows", "columns"]))
SIZES = [int(600 * 1.25**power) for power in range(20)]
QUICK: dict[str, Any] = {"trees": 60, "folds": 3, "threads": 1, "facts": "units=16"}
FOLDER = "scan_fp32_card"


def true_ms(n: int, tile: int, stages: int, order: str) -> float | None:
    """The config that would be fastest on long inputs does not fit."""
    waves = math.ceil(math.ceil(n / tile) / 16)
    time_ms = waves * (tile + 100) * 1e-4 * (1 + 1 / stages) * (1.3 if order == "columns" else 1)
    return None if tile * stages > 1024 else time_ms


def write_trials(path: Path, sizes: list[int], dtype: str = "fp32", device: str = "card") -> Path:
    lines = ["device,problem.n,problem.dtype,tile,stages,order,time_ms,status"]
    for n, config in itertools.product(sizes, CONFIGS):
        time_ms = true_ms(n, *config)
        cells = [device, n, dtype, *config, time_ms or "", "ok" if time_ms else "out_of_resources"]
        lines.append(",".join(map(str, cells)))
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory: pytest.TempPathFactory) -> Path:
    home = tmp_path_factory.mktemp("model")
    (home / "space.py").write_text(SPACE)
    write_trials(home / "trials.csv", SIZES)
    train(str(home / "space.py"), out=home, **QUICK)
    return home


def ranked(home: Path, capsys: pytest.CaptureFixture[str], problem: str, top: int = 0) -> Any:
    capsys.readouterr()
    rank(home / FOLDER, str(home / "space.py"), problem=problem, top=top, json=True)
    return json.loads(capsys.readouterr().out)


def test_the_folder_has_the_learned_heuristic_layout(home: Path) -> None:
    spec = json.loads((home / FOLDER / "feature_spec.json").read_text())
    assert (spec["op_type"], spec["dtype"], spec["arch"]) == ("scan", "fp32", "card")
    assert spec["targets"] == spec["log_targets"] == ["tflops", "latency", "bandwidth"]
    assert "order" in spec["categorical_features"]
    for target in spec["targets"]:
        booster = lightgbm.Booster(model_file=home / FOLDER / f"model_{target}.lgbm")
        assert booster.feature_name() == spec["feature_names"]
    manifest = json.loads((home / FOLDER / "train_manifest.json").read_text())
    assert (manifest["data_rows"], manifest["valid_rows"], manifest["unique_shapes"]) == (600, 560, 20)
    assert all(score["efficiency"] > 0.85 and score["error"] < 0.25 for score in manifest["validation"])


def test_a_new_shape_is_ranked_in_the_right_units_with_failing_configs_last(
    home: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    ranking = ranked(home, capsys, "n=15000")["ranking"]
    times = [true_ms(15000, **row["config"]) for row in ranking]
    assert len(times) == len(CONFIGS)
    assert times[-2:] == [None, None]
    assert times[0] is not None and times[0] <= 1.1 * min(filter(None, times))
    assert ranking[0]["time_ms"] == pytest.approx(times[0], rel=0.25)
    assert ranking[0]["tflops"] == pytest.approx(15000e6 / times[0] / 1e9, rel=0.25)
    assert ranking[0]["gb_per_s"] == pytest.approx(15000 * 4e3 / times[0] / 1e6, rel=0.25)


def test_ranking_honours_the_constraints(home: Path, capsys: pytest.CaptureFixture[str]) -> None:
    assert {row["config"]["tile"] for row in ranked(home, capsys, "n=100")["ranking"]} == {32, 64}
    with pytest.raises(NegativeAnswer, match="no config"):
        ranked(home, capsys, "n=5")
    with pytest.raises(InputError, match="is for dtype fp32"):
        ranked(home, capsys, "n=100,dtype=fp16")


def test_a_value_that_looks_like_markup_is_shown_as_it_is(
    home: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    rank(home / FOLDER, str(home / "space.py"), problem="n=9000", top=0)
    assert "[red]rows" in capsys.readouterr().out


def test_evaluation_keeps_unseen_shapes_apart(
    home: Path, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    table = write_trials(tmp_path / "more.csv", [SIZES[3], 5000, 20000])
    evaluate(home / FOLDER, str(home / "space.py"), table, json=True)
    (result,) = json.loads(capsys.readouterr().out)
    assert (result["unseen"][0]["shapes"], result["trained"][0]["shapes"]) == (2, 1)
    assert result["unseen"][0]["efficiency"] > 0.85


def test_validation_does_not_see_the_shapes_that_it_scores(
    tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    rows = [f"{n},{x},{1 if x == n * 7 % 12 else 4}" for n in range(12) for x in range(12)]
    (tmp_path / "erratic.csv").write_text("\n".join(["problem.n,x,time_ms", *rows]))
    train(str(tmp_path / "erratic.csv"), out=tmp_path, json=True, **QUICK)
    assert json.loads(capsys.readouterr().out)[0]["validation"][0]["efficiency"] < 0.4


def test_a_bare_table_of_one_shape_gives_latency_alone_and_says_so(
    tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    table = tmp_path / "blur__A1.csv"
    table.write_text("\n".join(["block size,time_ms", *(f"{x},{1 + abs(x - 20)}" for x in range(40))]))
    train(str(table), out=tmp_path / "models", **QUICK)
    printed = capsys.readouterr()
    assert "declares no flops" in printed.err and "declares no bytes" in printed.err
    assert "Not validated" in printed.out
    (folder,) = (tmp_path / "models").iterdir()
    assert [path.name for path in folder.glob("*.lgbm")] == ["model_latency.lgbm"]
    rank(folder, str(table), top=1, json=True)
    assert abs(json.loads(capsys.readouterr().out)["ranking"][0]["config"]["block size"] - 20) <= 1


def test_each_dtype_and_device_gets_a_folder(home: Path, tmp_path: Path) -> None:
    kinds = [("fp32", "card"), ("fp16", "card"), ("fp32", "../Other")]
    tables = [write_trials(tmp_path / f"{i}.csv", SIZES[:1], *kind) for i, kind in enumerate(kinds)]
    train(str(home / "space.py"), *tables, out=tmp_path / "models", **{**QUICK, "trees": 3})
    names = sorted(path.name for path in (tmp_path / "models").iterdir())
    assert names == ["scan_fp16_card", "scan_fp32____other", FOLDER]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("model_tflops.lgbm", "num_leaves", "leaves", "is not the file"),
        ("feature_spec.json", '"version": 1', '"version": 2', "has version 2"),
        ("feature_spec.json", "dse-feature-spec", "other", "not written by dse"),
        ("feature_spec.json", "cdiv(n, tile)", "__import__('os').getpid()", "is not allowed"),
        ("train_manifest.json", '"folds"', "", "is damaged"),
    ],
)
def test_a_changed_folder_is_refused(
    home: Path, tmp_path: Path, file: str, old: str, new: str, message: str
) -> None:
    folder = shutil.copytree(home / FOLDER, tmp_path / "copy")
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        rank(folder, str(home / "space.py"), problem="n=9000")


def test_bad_input_names_the_way_out(home: Path, tmp_path: Path) -> None:
    space, other = str(home / "space.py"), tmp_path / "other.csv"
    other.write_text("x,time_ms\n1,2\n")
    with pytest.raises(InputError, match="--facts units="):
        train(space, out=tmp_path)
    with pytest.raises(InputError, match="none of the trials fits"):
        train(space, other, out=tmp_path)
    with pytest.raises(InputError, match="at least 10 trials"):
        train(str(other), out=tmp_path)
    with pytest.raises(InputError, match=f"give one of .*{FOLDER}"):
        rank(home, space, problem="n=9000")
    with pytest.raises(InputError, match="name its space"):
        rank(home / FOLDER, str(other))


def test_training_does_not_replace_a_model_from_elsewhere(home: Path, tmp_path: Path) -> None:
    (tmp_path / FOLDER).mkdir()
    (tmp_path / FOLDER / "feature_spec.json").write_text('{"op_type": "scan"}')
    with pytest.raises(InputError, match="give another --out"):
        train(str(home / "space.py"), out=tmp_path, **QUICK)
