"""What codegen writes, replaces and leaves alone."""

import json
import shutil

import msgspec
import pytest
from codegen.libraries import contents, kernel, load, receipt_of

from dse.codegen.library import generate
from dse.space.errors import InputError


def test_the_output_does_not_depend_on_where_anything_is(space, tmp_path):
    receipt = receipt_of(space, kernel({"variant": 1}), kernel({"variant": 2}))
    first = generate([receipt], tmp_path / "first", build=True)
    moved = (tmp_path / "home").rename(tmp_path / "elsewhere")
    (moved / "scale").rename(moved / "renamed")
    generate([receipt], tmp_path / "second", build=True, space=moved / "renamed/scale.py")
    written = contents(first.folder)
    assert written == contents(tmp_path / "second")
    assert written.keys() == {*first.files, "libscale.so"}
    assert not any(str(tmp_path).encode() in content for content in written.values())


def test_the_registry_describes_every_kernel(library, receipt):
    registry = json.loads((library.folder / "scale.json").read_text())
    described = [(one["name"], one["traits"], one["config"]) for one in registry["kernels"]]
    assert described == [(one.name, one.traits, one.config) for one in receipt.kernels]
    assert registry["kernels"][0]["tuned"] == [receipt.problems[0].problem]
    assert all((library.folder / one["source"]).is_file() for one in registry["kernels"])


def test_a_used_folder_loses_stale_kernels_and_keeps_the_users_files(space, tmp_path):
    out, later = tmp_path / "out", receipt_of(space, kernel({"variant": 2}))
    earlier = load(generate([receipt_of(space, kernel({"variant": 1}))], out, build=True))
    assert earlier.select(columns=4).config == {"variant": 1}
    mine = {"notes.json": b"[]", "scale_src/kernels/mine.c": b"not C"}
    for name, content in mine.items():
        (out / name).write_bytes(content)

    with pytest.raises(OSError, match="add --build"):
        load(generate([later], out)).select(columns=4)
    assert load(generate([later], out, build=True)).select(columns=4).config == {"variant": 2}
    assert earlier.select(columns=4).config == {"variant": 1}
    generate([later], tmp_path / "fresh", build=True)
    left = {name: content for name, content in contents(out).items() if "__pycache__" not in name}
    assert left == contents(tmp_path / "fresh") | mine


def test_it_does_not_overwrite_the_space_or_a_users_cmake_file(space, tmp_path):
    receipt, before = receipt_of(space, kernel({"variant": 1})), contents(space.parent)
    with pytest.raises(InputError, match=r"scale\.py is in the way"):
        generate([receipt], space.parent)
    assert contents(space.parent) == before
    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    with pytest.raises(InputError, match=r"CMakeLists\.txt is in the way"):
        generate([receipt], tmp_path)


def test_an_edited_registry_cannot_have_other_files_removed(space, tmp_path):
    receipt, out = receipt_of(space), tmp_path / "out"
    generate([receipt], out)
    (out / "mine.txt").touch()
    registry = json.loads((out / "scale.json").read_text())
    registry["files"] += [str(space), "mine.txt", "scale_src/../mine.txt", "../home/common.h"]
    (out / "scale.json").write_text(json.dumps(registry))
    generate([receipt], out)
    assert all(path.exists() for path in (space, out / "mine.txt", tmp_path / "home/common.h"))


def test_families_get_a_library_each_and_may_share_a_folder(space, tmp_path):
    other = space.with_name("other.py")
    other.write_text(space.read_text().replace('name="scale"', 'name="other"'))
    receipts = [receipt_of(space), receipt_of(other)]
    with pytest.raises(InputError, match="scale and other; run codegen once for each"):
        generate(receipts, tmp_path / "out")
    libraries = [generate([receipt], tmp_path / "out") for receipt in receipts]
    assert contents(tmp_path / "out").keys() == {*libraries[0].files, *libraries[1].files}
    assert (tmp_path / "out/CMakeLists.txt").read_text().count("include(") == 2


def test_changed_or_missing_sources_are_refused(space, tmp_path):
    receipt = receipt_of(space, kernel({"variant": 1}))
    (tmp_path / "home/common.h").write_text("")
    with pytest.raises(InputError, match=r"stale: \.\./common\.h changed"):
        generate([receipt], tmp_path / "out")
    shutil.rmtree(tmp_path / "home")
    with pytest.raises(InputError, match="--space"):
        generate([receipt], tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("device", "features"), ['avx") + system("true']),
        (("kernels", 0, "config", "variant"), "1\n#error"),
        (("kernels", 0, "alignment_bytes"), 48),
        (("fields", 0, "default"), "abort()"),
        (("fields", 4, "follows"), "abort()"),
        (("rule", "branches", 0, "cost"), "'abort()'"),
    ],
)
def test_an_edited_receipt_is_refused_and_its_text_goes_nowhere(space, tmp_path, path, value):
    receipt = receipt_of(space, kernel({"variant": 1}), kernel({"variant": 2}))
    part = data = json.loads(receipt.to_json())
    for step in path[:-1]:
        part = part[step]
    part[path[-1]] = value
    with pytest.raises(InputError):
        generate([msgspec.convert(data, type(receipt))], tmp_path / "out")
    assert not (tmp_path / "out").exists()
