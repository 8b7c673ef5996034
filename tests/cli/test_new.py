"""tests/test_tutorial.py tunes the new space and links its library."""

import pytest

import dse
from dse.cli import main


def test_the_folders_name_names_the_space(tmp_path):
    assert main(["new", str(tmp_path / "deep" / "my-filter")]) == 0
    assert dse.load(tmp_path / "deep" / "my-filter" / "study.toml").name == "my_filter"


@pytest.mark.parametrize("name", ["taken", "taken/kernel.c"])
def test_nothing_is_overwritten(tmp_path, capsys, name):
    (tmp_path / "taken").mkdir()
    (own := tmp_path / "taken" / "kernel.c").write_text("mine")
    assert main(["new", str(tmp_path / name)]) == 2
    assert (list(own.parent.iterdir()), own.read_text()) == ([own], "mine")
    assert "already exists" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["9lives", 'a"b', "two words"])
def test_a_name_that_cannot_name_a_library_is_refused(tmp_path, name):
    assert main(["new", str(tmp_path / name)]) == 2
    assert not list(tmp_path.iterdir())
