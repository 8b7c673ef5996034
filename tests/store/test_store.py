import gzip
import random
from contextlib import closing
from pathlib import Path

import optuna
import pytest

import dse
from dse.backends.base import Device
from dse.space.records import Trial
from dse.store.contents import Setup, read_store
from dse.store.store import Store

SETUP = Setup("axpy", Device("cpu", "a processor"), {"the device": "a processor"}, ["axpy.py"])


def opened(space):
    return closing(Store(Path("store"), space, SETUP, (10, 60)))


def trial(space, n):
    config = space.config({"vector_width": 1, "unroll": 2})
    return Trial(space.problem({"n": n}), config, *(("ok", n / 8) if n % 3 else ("crash", None)), log="a\nb")


def test_a_store_cut_at_any_byte_keeps_its_whole_trials_and_takes_more(folder):
    space = dse.load("axpy.py")
    with opened(space) as store:
        for n in range(1, 6):
            store.add(trial(space, n))
    whole = Path("store").read_bytes()
    for cut in [*range(0, 400, 13), *random.Random(0).sample(range(len(whole)), 40), len(whole)]:
        Path("store").write_bytes(whole[:cut])
        kept = max(0, whole[:cut].count(b"\n") - 3)
        with opened(space) as store:
            store.add(trial(space, 100))
        assert read_store(Path("store")).listed() == [
            (SETUP, [trial(space, n) for n in [*range(1, kept + 1), 100]])
        ]


def test_optuna_opens_a_store_of_several_runs(folder):
    space = dse.load("axpy.py")
    for sizes in ([1, 2], [3, 4]):
        with opened(space) as store:
            for n in sizes:
                store.add(trial(space, n))
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("store"))
    study = optuna.load_study(study_name="dse", storage=storage)
    assert [t.value for t in study.trials] == [0.125, 0.25, None, 0.5]
    assert study.best_params == {"vector_width": 1, "unroll": 2}


def test_a_second_writer_is_refused(folder):
    space = dse.load("axpy.py")
    with opened(space), pytest.raises(dse.DseError, match="in use by another run"):
        opened(space)


@pytest.mark.parametrize(
    "content", [b"precious notes\nwith no last newline", b'{"op_code":0,"worker_id":"x"}\n']
)
def test_another_file_is_refused_and_left_alone(folder, content):
    Path("store").write_bytes(content)
    with pytest.raises(dse.DseError, match="not a dse store"):
        opened(dse.load("axpy.py"))
    assert Path("store").read_bytes() == content


def test_a_store_of_version_1_opens_whole_and_a_later_version_is_refused(tmp_path):
    content = gzip.decompress((Path(__file__).parent / "version_1.journal.gz").read_bytes())
    (path := tmp_path / "store").write_bytes(content)
    [(setup, trials)] = read_store(path).listed()
    assert (setup.space, [t.status for t in trials].count("ok"), len(trials)) == ("table", 6, 8)
    assert min((t.time_ms, t.config["tile"], t.problem["n"]) for t in trials if t.time_ms) == (2.0, 2, 64)
    path.write_bytes(content.replace(b'"dse-store":1', b'"dse-store":2'))
    with pytest.raises(dse.DseError, match="version 2"):
        read_store(path)
