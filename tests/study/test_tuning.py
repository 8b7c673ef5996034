import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import dse
from dse.receipt.receipt import schema
from dse.store.contents import read_store
from dse.study.lab import Lab
from dse.study.vetting import Clearance

ROOT = Path(__file__).parents[2]


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def test_a_space_file_gives_a_receipt_with_evidence_that_selects_and_verifies(folder, command):
    edit("axpy.py", "reference=reference", 'reference=reference, default={"vector_width": 1, "unroll": 1}')
    report = command("tune", "axpy.py", "--problem", "n=4096", "--out", "out/r.json").stdout
    assert "faster" in report
    text = Path("out/r.json").read_text()
    assert str(folder) not in text
    jsonschema.validate(
        receipt := json.loads(text), json.loads((ROOT / "docs/receipt.schema.json").read_text())
    )
    [entry] = receipt["problems"]
    assert entry["interval_ms"][0] <= entry["time_ms"] <= entry["interval_ms"][1] < entry["baseline_ms"]
    assert entry["error"] <= entry["tolerance"] < 1e-4
    assert entry["correlation"] > 0.999999
    picks = [
        json.loads(command("select", "out/r.json", "--problem", f"n={n}", "--json").stdout) for n in (4096, 7)
    ]
    assert [pick["config"]["vector_width"] > 1 for pick in picks] == [True, False]
    assert [picks[1]["kernel"]] == receipt["rule"]["fallbacks"]
    assert "Verified" in command("verify", "out/r.json").stdout

    entry["baseline_ms"], entry["speedup_interval"] = 100 * entry["time_ms"], [99, 101]
    Path("out/r.json").write_text(json.dumps(receipt))
    assert "lost ground" in command("verify", "out/r.json", status=1).stdout
    Path("axpy.py").rename("moved.py")
    assert "--space" in command("verify", "out/r.json", status=2).stderr


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/receipt.schema.json").read_text()) == json.loads(json.dumps(schema()))


def test_a_right_kernel_that_loses_is_not_worth_adopting(folder, command):
    edit("faulty.py", "examples=", "constraints=[\"fault == 'aborts' and not broken\"], examples=")
    edit(
        "faulty.py", "reference=reference", "reference=reference, baseline=lambda x, sums: x.sum(1, out=sums)"
    )
    assert "Not worth adopting" in command("tune", "faulty.py").stdout
    assert dse.Receipt.load("faulty.receipt.json").problems[0].verdict == "slower"


def test_a_space_with_no_reference_is_marked_unchecked(folder, command):
    edit("axpy.py", "reference=reference", 'reference="unchecked"')
    assert "Unchecked" in command("tune", "axpy.py", "--problem=n=64", "--trials=1", "--cache=cold").stdout
    receipt = dse.Receipt.load("axpy.receipt.json")
    assert (receipt.checked, receipt.problems[0].error, receipt.method.cache) == (False, None, "cold")


def test_when_nothing_passes_the_answer_is_negative_and_names_the_cause(folder, command):
    edit("axpy.c", "int64_t i = 0;", "int64_t i = oops;")
    assert "oops" in command("tune", "axpy.py", "--problem=n=7", status=1).stderr
    assert not Path("axpy.receipt.json").exists()


def test_a_space_made_in_python_is_tuned_too(folder):
    space = dse.Space(
        name="made here",
        problem={"n": int},
        params={"vector_width": [1], "unroll": [1, 2]},
        kernel=dse.C(folder / "axpy.c", entry="axpy"),
        arguments=lambda rng, n: {"y": dse.InOut(np.ones(n, "f4")), "x": np.ones(n, "f4"), "n": np.int64(n)},
        reference=lambda x, y: {"y": 2 * x + y},
    )
    receipt = dse.tune(space, problem=[{"n": 100}, {"n": 0}], progress=False)
    assert (receipt.effort.statuses, len(receipt.problems)) == ({"ok": 4}, 2)


def test_the_output_of_trials_replays_and_one_seed_gives_one_result(folder, command):
    command("tune", "table.csv", "--store=first", "--trials=8")
    Path("again.csv").write_text(command("trials", "first").stdout)
    receipts = [dse.tune("again.csv", store=name, seed=3, trials=5, progress=False) for name in "ab"]
    assert receipts[0].problems == receipts[1].problems
    assert command("trials", "a").stdout == command("trials", "b").stdout
    assert [entry.time_ms for entry in dse.tune("again.csv", trials=8, progress=False).problems] == [2.0, 6.0]


def test_kernels_are_chosen_again_from_a_store_for_another_goal(folder):
    Path("weights.csv").write_text("n,weight\n64,100\n256,1\n")
    dse.tune("table.csv", store="store", trials=8, progress=False)
    before = Path("store").read_bytes()

    def tiles(**options):
        receipt = dse.tune("table.csv", store="store", search=False, progress=False, **options)
        return sorted(kernel.config["tile"] for kernel in receipt.kernels), receipt.minimize

    assert tiles() == ([2, 4], "relative")
    assert tiles(kernels=1, minimize="total") == ([4], "total")
    assert tiles(within="3%", workload="weights.csv") == ([2], "total")
    assert Path("store").read_bytes() == before


def test_one_study_gives_a_receipt_for_each_profile(folder):
    rows = [f"{dtype},{tile},{time}" for dtype in ("fp16", "fp32") for tile, time in ((1, 2.0), (2, 1.0))]
    Path("typed.csv").write_text("\n".join(["problem.dtype,tile,time_ms", *rows]))
    Path("mine.toml").write_text("half = \"dtype == 'fp16'\"\nnone = \"dtype == 'fp8'\"\n")
    half, none, every = dse.tune_profiles("typed.csv", profile=["mine.toml", "every=True"], progress=False)
    assert [len(receipt.kernels) for receipt in (half, none, every)] == [1, 0, 2]
    assert dse.Receipt.load("typed-half.receipt.json").select(dtype="fp16").config == {"tile": 2}
    with pytest.raises(dse.DseError, match="unsupported") as raised:
        half.select(dtype="fp32")
    assert raised.value.exit_status == 1


def test_a_study_file_has_the_flags_and_they_override_it(folder):
    Path("sub").mkdir()
    Path("sub/study.toml").write_text(
        'target = "../table.csv"\nproblem = ["n=64"]\ntrials = 2\nout = "r.json"\n'
    )
    assert dse.tune("sub/study.toml", progress=False).effort.trials == 2
    assert dse.tune("sub/study.toml", trials=3, progress=False).effort.trials == 3
    assert dse.Receipt.load("sub/r.json").problems[0].problem == {"n": 64}


def test_one_kernel_is_found_although_the_budget_went_to_special_ones(folder):
    edit("axpy.py", "reference=reference", 'reference=reference, default={"vector_width": 8, "unroll": 1}')
    receipt = dse.tune("axpy.py", problem=["n=64", "n=128", "n=256"], kernels=1, trials=3, progress=False)
    assert ([k.config["vector_width"] for k in receipt.kernels], receipt.effort.trials) == ([1], 3)


def test_the_default_config_is_a_finalist_despite_an_unlucky_trial(folder, monkeypatch):
    default, raced = {"vector_width": 1, "unroll": 1}, []
    edit("axpy.py", "reference=reference", f"reference=reference, default={default}")
    monkeypatch.setattr("dse.study.finals._time", lambda trial: 2.0 if trial.config == default else 1.0)
    monkeypatch.setattr("dse.study.finals.Finals._take_heat", lambda _, p, field, heat: raced.extend(field))
    monkeypatch.setattr("dse.study.finals.HEAT_S", 0.01)
    dse.tune("axpy.py", problem=["n=64"], trials=2, progress=False)
    assert default in [kernel.config for kernel in raced]


def test_a_limit_that_no_constraint_states_is_found_and_kept_to(folder, capsys):
    edit("axpy.c", "int64_t i = 0;", "int64_t i = 0; if (n > 4096) n = 4096;")
    receipt = dse.tune("axpy.py", problem="n=1001", trials=1, progress=False)
    assert "add the constraint" in capsys.readouterr().err
    assert receipt.select(n=1500)
    with pytest.raises(dse.DseError, match="n <= "):
        receipt.select(n=5000)


def test_a_baseline_that_spoils_an_input_is_blamed_itself(folder):
    edit("axpy.py", "reference=reference", "reference=reference, baseline=lambda x: x.fill(0)")
    with pytest.raises(dse.DseError, match=r'baseline may only write its outputs.*read-only "x"'):
        dse.tune("axpy.py", problem="n=7", progress=False)


def test_a_problem_on_which_nothing_passed_is_unsupported(folder, command):
    Path("some.csv").write_text("problem.n,tile,time_ms,status\n1,1,1,ok\n2,1,,timeout\n")
    assert "No candidate passed on 1 problem" in command("tune", "some.csv", status=1).stdout
    command("select", "some.receipt.json", "--problem=n=2", status=1)
    command("select", "some.receipt.json", "--problem=n=3")


def test_a_time_budget_has_room_for_the_checks_of_every_finalist(folder, monkeypatch):
    """On a clock by which a trial takes 2 s, and a finalist's checks 5 s."""
    checked = []

    def vet(*_):
        checked.append(5)
        return Clearance()

    monkeypatch.setattr(Lab, "elapsed_s", property(lambda lab: 2 * len(lab.store.trials) + sum(checked)))
    for name, value in {"finals.vet": vet, "reserve.vet": vet, "finals.RACE_S": 0}.items():
        monkeypatch.setattr(f"dse.study.{name}", value)
    monkeypatch.setattr("dse.study.finals.Finals._race_all", lambda *_: None)
    kinds, kernel = list("abcdefgh"), dse.Command(run="true {x} {kind}")
    space = dse.Space(name="many", problem={"kind": kinds}, params={"x": range(30)}, kernel=kernel)
    receipt = dse.tune(
        space, problem=[{"kind": k} for k in kinds], seconds=100, sampler="random", progress=False
    )
    assert len(checked) == 1 + len(kinds) and 70 <= receipt.effort.elapsed_s <= 100


def test_a_search_that_is_cut_short_still_tries_the_default_config(folder):
    default = {"vector_width": 4, "unroll": 2}
    dse.tune("axpy.py", problem=["n=64"], sampler="exhaustive", trials=1, store="store")
    edit("axpy.py", "    kernel=", f"    default={default},\n    kernel=")
    dse.tune("axpy.py", problem=["n=64"], seconds=1e-6, store="store")
    ((_, trials),) = read_store(Path("store")).listed()
    assert [dict(trial.config) for trial in trials[1:]] == [default]
