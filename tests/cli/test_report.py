import itertools
import json
import re
import shutil
import sys
from html import unescape

import msgspec
import pytest
from markdown_it import MarkdownIt
from report import studies
from rich.cells import cell_len

import dse
from dse.cli import main


@pytest.fixture
def root(tmp_path_factory):
    return tmp_path_factory.getbasetemp()


@pytest.fixture
def planted(root, tmp_path, monkeypatch):
    """The working directory, holding a recorded study that has been moved there."""
    shutil.copytree(studies.planted(root).path.parent, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def report(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(["report", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in arguments else printed.out

    return run


def test_a_moved_receipt_finds_its_store_and_needs_no_space_file(planted, report):
    (planted / "planted.py").write_text("raise SystemExit('a report ran the space file')")
    found = report("receipt.json", "--json")
    assert found == report("study.journal", "receipt.json", "--json")
    assert found["importance"]["trials"] == 108
    assert [(f["count"], f["status"]) for f in found["failures"]] == [(9, "out_of_resources")]


def test_receipts_of_one_recorded_study_differ_only_in_their_store(planted):
    texts = [
        dse.tune("planted.py", trials=30, store=planted / name, out="out/r.json", progress=False).to_json()
        for name in ("one.journal", "two.journal")
    ]
    assert json.loads(texts[0])["store"] == "../one.journal"
    assert texts[0].replace("one.journal", "two.journal") == texts[1]


@pytest.mark.parametrize("content", [None, b"something else", b'{"op_code":0,"worker_id":"torn\n'])
def test_a_receipt_whose_store_is_lost_or_damaged_is_reported_alone(planted, report, content):
    (planted / "study.journal").write_bytes(content) if content else (planted / "study.journal").unlink()
    assert report("receipt.json", "--json")["importance"] is None
    printed = report("receipt.json")
    assert "from the receipt alone" in printed
    assert "9 of 108 trials failed" in printed


def test_a_store_of_other_sources_is_not_taken_for_the_receipts(planted, report):
    other = studies.tune_planted(planted / "other", slowed=2).store_path()
    assert "no trials of this receipt's" in report("receipt.json", other, status=2)
    shutil.copy(other, planted / "study.journal")
    assert report("receipt.json", "--json")["importance"] is None


@pytest.mark.parametrize("source", ["study.journal", "planted.csv"])
def test_trials_alone_give_the_winners_and_the_curve(planted, report, source):
    found = report(source, "--json")
    best = [studies.planted_ms(10, 2, 4), studies.planted_ms(20, 2, 4), studies.planted_ms(1000, 8, 2)]
    assert [entry["time_ms"] for entry in found["problems"]] == best
    assert found["curve"] == report("receipt.json", "--json")["curve"]
    assert "no interval or verdict" in " ".join(report(source).split())


def test_a_kernel_that_is_wrong_on_one_problem_wins_on_none(tmp_path, report):
    (table := tmp_path / "t.csv").write_text("problem.n,a,time_ms,status\n1,1,1,ok\n1,2,5,ok\n2,1,,wrong\n")
    found = report(table, "--json")
    assert ([entry["time_ms"] for entry in found["problems"]], found["unserved"]) == ([5], [{"n": 2}])


def test_a_table_in_which_nothing_passed_is_reported(tmp_path, report):
    (table := tmp_path / "t.csv").write_text("a,b,time_ms,status\n1,1,,crash\n2,2,,crash\n")
    assert "2 of 2 trials failed" in report(table)


def test_the_parameters_are_ranked_as_they_were_planted(planted, report):
    ranked = {
        p["name"]: p["importance"] for p in report("receipt.json", "--json")["importance"]["parameters"]
    }
    assert list(ranked) == ["tile", "unroll", "idle"]
    assert ranked["tile"] > 0.8 > ranked["unroll"] > 0.01 > ranked["idle"]


def test_a_heat_map_has_the_best_speed_of_each_pair_on_the_chosen_problem(planted, report):
    heat = report("receipt.json", "--json", "--heatmap", "unroll,tile", "--problem", "n=1000")["heatmap"]
    speeds = {(cell["row"], cell["column"]): cell["reach"]["speed"] for cell in heat["cells"]}
    assert speeds.pop((4, 8)) is None
    best_ms = studies.planted_ms(1000, 8, 2)
    assert len(speeds) == 11
    assert speeds == {(u, t): round(best_ms / studies.planted_ms(1000, t, u), 4) for u, t in speeds}


def test_a_build_counts_once_however_many_trials_it_served(planted, report):
    expenses = report("receipt.json", "--json")["spending"]["expenses"]
    assert [(e["count"], e["time_ms"]) for e in expenses] == [(33, 12 * 700 - 1200), (3, 1200)]


def test_a_recorded_study_says_that_it_has_no_peaks(planted, report):
    assert "A recorded study has no peaks" in report("receipt.json")


def test_a_failures_number_is_the_one_that_dse_failures_takes(planted, report, capsys):
    failure = report("receipt.json", "--json")["failures"][0]
    main(["failures", "study.journal", str(failure["trial"]), "--json"])
    assert json.loads(capsys.readouterr().out)["config"] == failure["config"]


@pytest.mark.parametrize("columns", [80, 160])
def test_500_problems_fit_the_terminal_and_those_that_lose_are_shown(
    root, tmp_path, report, monkeypatch, columns
):
    receipt = dse.Receipt.load(studies.measured(root).path)
    entry, replace = receipt.problems[0], msgspec.structs.replace
    receipt.problems = [
        replace(entry, problem={"n": 10**9 + n, "taps": 4096}, weight=n) for n in range(1, 501)
    ]
    receipt.problems[0] = replace(receipt.problems[0], verdict="slower")
    receipt.save(tmp_path / "many.json")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = re.sub(r"\x1b\[[0-9;]*m", "", report(tmp_path / "many.json")).splitlines()
    assert len(lines) < 120
    assert max(map(cell_len, lines)) <= columns
    assert not any("…" in line for line in lines)
    assert any(re.match(r"1000000001×4096 .*–.*–.* slower", line) for line in lines)
    assert report(tmp_path / "many.json", "--all").count("×4096") == 2 * 500


@pytest.fixture
def hostile_table(tmp_path):
    """A table is read as it is, so its names can hold what a space would refuse."""
    words = studies.MARKUP + studies.CONTROLS
    rows = [
        {"space": words, "problem.kind": kind, words: way, "tile": tile, "time_ms": tile}
        | {"status": "ok" if tile < 2 else words}
        for kind, way, tile in itertools.product(("a", words), ("b", words), (1, 2))
    ]
    studies.write_table(tmp_path / "hostile.csv", rows)
    return tmp_path / "hostile.csv"


def test_markup_and_controls_show_as_text_in_the_terminal(hostile_table, report, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    printed = report(hostile_table)
    assert printed.count(studies.MARKUP) >= 5
    assert not set(printed) & set("\x1b\x07\u202e")


@pytest.mark.parametrize("logged", [False, True])
def test_markup_and_controls_show_as_text_in_markdown(root, hostile_table, report, logged):
    printed = report(studies.marked_up(root).path if logged else hostile_table, "--markdown")
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(printed)
    ours = {"h2", "h3", "p", "code", "pre", "strong", "details", "summary"}
    assert set(re.findall(r"<(\w+)", rendered)) <= ours | {"table", "thead", "tbody", "tr", "th", "td"}
    assert rendered.count("</details>") == rendered.count("<details>") == logged
    assert unescape(re.sub("<.*?>", "", rendered)).count(studies.MARKUP) == printed.count("onerror=") > 0
    assert not set(printed) & set("\x1b\x07\u202e")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent.json", "cannot read absent.json"),
        (".", "cannot read ."),
        ("planted.py", "not a recorded table"),
        ("receipt.json receipt.json", "dse diff"),
        ("study.journal planted.csv", "one store or recorded table"),
        ("receipt.json --heatmap tile,unrol", 'did you mean "unroll"?'),
        ("receipt.json --heatmap tile", "takes two parameters"),
        ("receipt.json --problem n=7", "such as n=10"),
        ("receipt.json --problem m=7", 'unknown field "m"'),
        ("study.journal --space plantd", 'did you mean "planted"?'),
        ("receipt.json --json --markdown", "give one"),
    ],
)
def test_bad_input_is_answered_with_the_way_out(planted, report, arguments, words):
    assert words in report(*arguments.split(), status=2)


@pytest.mark.parametrize("name", ["receipt.json", "study.journal"])
def test_html_never_overwrites_what_it_reports_on(planted, report, name):
    pytest.importorskip("plotly")
    before = (planted / name).read_bytes()
    assert "would overwrite" in report("receipt.json", "--html", name, status=2)
    assert (planted / name).read_bytes() == before


def test_html_without_plotly_names_the_extra(planted, report, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    assert "dse-tuner[html]" in report("receipt.json", "--html", "report.html", status=2)
    assert not (planted / "report.html").exists()
