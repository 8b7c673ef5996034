import time

import pytest

import dse
from dse.explore.rows import TrialRows
from dse.space.errors import InputError
from dse.space.records import Kernel, Point, Trial

SPACE = dse.Space(
    name="rows",
    problem={"n": int},
    params={"tile": range(1000), "order": ["rows", "columns", 4]},
    features={"tiles": "cdiv(n, tile)"},
    kernel=dse.Recorded("unread.csv"),
)


def trial(n, tile, order, time_ms, status="ok", **resources):
    return Trial(Point(n=n), Point(tile=tile, order=order), status, time_ms, resources=resources)


@pytest.fixture
def rows():
    rows = TrialRows(SPACE, {"device.cores": 4}, set())
    rows.add([trial(8, 1, "rows", 4.0), trial(8, 2, "rows", None, "crash"), trial(64, 2, "columns", 9.0)])
    rows.filter_by('order == "rows"')  # so that the columns must grow
    rows.filter_by("")
    rows.add([trial(8, 4, 4, 2.0, spills=3), trial(64, 8, "columns", 10.0)])
    return rows


def numbers(rows):
    rows.refresh()
    return (rows.shown + 1).tolist()


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("speed >= 0.9", [3, 4, 5]),
        ('status != "ok"', [2]),
        ("status=crash or order = columns", [3, 5, 2]),
        ("order == 4", [4]),
        ("tiles == 8 and time_ms < 5", [1]),
        ("tile > device.cores", [5]),
        ("spills > 0", [4]),
        ("trial in (1, 5)", [5, 1]),
    ],
)
def test_filters_name_measures_parameters_fields_features_and_facts(rows, text, kept):
    rows.filter_by(text)
    assert numbers(rows) == kept


@pytest.mark.parametrize("text", ["tyle > 1", 'status == "crush"', "order > 1", "__import__('os')", "tile >"])
def test_a_bad_filter_leaves_the_old_one(rows, text):
    rows.filter_by("n == 64")
    with pytest.raises(InputError):
        rows.filter_by(text)
    assert numbers(rows) == [3, 5]


def test_failures_sort_last_either_way_and_words_after_numbers(rows):
    rows.sort_by("time_ms")
    assert numbers(rows) == [4, 1, 3, 5, 2]
    rows.sort_by("time_ms")
    assert numbers(rows) == [5, 3, 1, 4, 2]
    rows.sort_by("order")
    assert numbers(rows) == [4, 3, 5, 1, 2]


def test_a_barred_kernel_sets_no_standard_and_a_later_verdict_keeps_its_place():
    barred = set()
    rows = TrialRows(SPACE, {}, barred)
    rows.add([trial(8, 1, "rows", 1.0), trial(64, 1, "rows", 1.0), trial(64, 2, "rows", 2.0)])
    assert numbers(rows) == [1, 2, 3]
    barred.add(Kernel(Point(), Point(tile=1, order="rows")))
    rows.add([trial(8, 1, "rows", None, "wrong")])
    assert numbers(rows) == [3, 1, 2] and rows.speeds[2] == 1 and rows.trials[0].status == "wrong"


def test_100_000_trials_filter_and_sort_in_under_a_second():
    rows = TrialRows(SPACE, {}, set())
    rows.add(trial(n, tile, "rows", 1.0 + tile) for n in range(100) for tile in range(1000))
    started = time.process_time()
    rows.filter_by("tile % 2 == 0 and n < 50 and status == ok")
    rows.sort_by("status")
    assert len(numbers(rows)) == 25_000
    assert time.process_time() - started < 1
