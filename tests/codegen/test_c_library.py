"""A C library, as C, C++ and CMake see it."""

import platform
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from codegen.libraries import kernel, load, receipt_of, shell

from dse.backends import cpu
from dse.codegen.library import generate

CALLER = Path(__file__).with_name("caller.c")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
needs_avx2 = pytest.mark.skipif(
    platform.machine() != "x86_64" or "avx2" not in cpu.describe_cpu(cpu.find_compiler(), None, 1).features,
    reason="needs a processor with AVX2",
)


def seen_by(module, columns=4):
    x, seen = np.ones((1, columns), np.float32), np.zeros((1, 3), np.int32)
    module.run(x=x, y=x.copy(), seen=seen, alpha=1)
    return {"variant": seen[0, 0] - 100, "avx2": bool(seen[0, 2])}


def require_clean(library):
    """Its dispatcher compiles without a warning, and its header is C++ too."""
    source = library.folder / f"{library.name}_src/dispatch.c"
    shell("gcc", "-std=gnu11", *STRICT, "-fsyntax-only", source)
    if shutil.which("g++"):
        shell("g++", *STRICT, "-fsyntax-only", "-x", "c++", library.folder / f"{library.name}.h")


@pytest.mark.parametrize("compiler", [["gcc", "-std=c99"], ["g++", "-std=c++11", "-x", "c++"]])
def test_programs_get_what_the_header_promises(library, tmp_path, compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    linking = [f"-L{library.folder}", "-lscale", f"-Wl,-rpath,{library.folder}"]
    shell(*compiler, *STRICT, f"-I{library.folder}", CALLER, "-o", tmp_path / "caller", *linking)
    shell(tmp_path / "caller")
    require_clean(library)


@needs_cmake
def test_a_cmake_project_takes_it_as_a_subdirectory(receipt, tmp_path):
    generate([receipt], tmp_path / "my kernels")
    (tmp_path / "CMakeLists.txt").write_text(
        'cmake_minimum_required(VERSION 3.16)\nproject(user C)\nadd_subdirectory("my kernels")\n'
        f'add_executable(caller "{CALLER}")\ntarget_link_libraries(caller dse::scale)\n'
    )
    shell("cmake", "-B", "build", "-DSCALE_STATIC=ON", cwd=tmp_path)
    shell("cmake", "--build", "build", cwd=tmp_path)
    shell(tmp_path / "build/caller")


@needs_cmake
def test_it_builds_and_runs_once_moved_with_neither_the_space_nor_dse(space, tmp_path):
    generate([receipt_of(space, kernel({"variant": 1}))], tmp_path / "out")
    shutil.rmtree(tmp_path / "home")
    folder = (tmp_path / "out").rename(tmp_path / "some where")
    shell("cmake", "-B", "build", cwd=folder)
    shell("cmake", "--build", "build", cwd=folder)
    script = (
        "import sys; sys.modules['dse'] = None; import numpy as np, scale; y = np.ones((1, 3), 'f');"
        "scale.run(x=y.copy(), y=y, seen=np.zeros((1, 3), 'i'), alpha=2); print(y.sum())"
    )
    assert shell(sys.executable, "-c", script, cwd=folder) == "9.0\n"


@needs_avx2
def test_receipts_for_two_architectures_are_chosen_between_at_run_time(space, tmp_path, monkeypatch):
    old = receipt_of(space, kernel({"variant": 1}), kernel({"variant": 2}, cost="0"), arch="x86-64-v2")
    new = receipt_of(space, kernel({"variant": 2}), arch="x86-64-v3")
    both = load(generate([old, new, new], tmp_path / "both", build=True))
    shared = new.kernels[0].name
    assert [one.name for one in both.kernels()] == [f"{shared}_avx2", old.kernels[0].name, f"{shared}_sse4_2"]
    assert seen_by(both) == {"variant": 2, "avx2": True}
    assert seen_by(both, columns=3) == {"variant": 1, "avx2": False}

    (tmp_path / "older.h").write_text('#define __builtin_cpu_supports(name) __builtin_strcmp(name, "avx2")\n')
    monkeypatch.setenv("CC", f"gcc -include {tmp_path}/older.h")
    older = load(generate([old, new], tmp_path / "older", build=True))
    assert seen_by(older) == {"variant": 2, "avx2": False}
    x = np.ones((1, 4), np.float32)
    with pytest.raises(older.Unsupported, match="avx2"):
        older.run_kernel(f"{shared}_avx2", x=x, y=x, seen=np.zeros((1, 3), np.int32), alpha=1)
    with pytest.raises(ValueError, match=r"unsupported.*avx2"):
        seen_by(load(generate([new], tmp_path / "lacking", build=True)))


def test_receipts_for_one_processor_keep_their_traits_and_tuned_problems(space, tmp_path):
    first = receipt_of(space, kernel({"variant": 1}))
    second = receipt_of(
        space, kernel({"variant": 2}, tuned=[{"columns": 6}]), kernel({"variant": 4}, {"order": "f"})
    )
    module = load(generate([first, second], tmp_path / "out", build=True))
    problems = [{"columns": 4}, {"columns": 6}, {"columns": 4, "order": "f"}]
    assert [module.select(**problem).config["variant"] for problem in problems] == [1, 2, 4]


def test_each_of_many_tuned_problems_is_found_and_no_other(space, tmp_path):
    grid = [{"rows": rows, "columns": 2 * columns} for rows in range(40) for columns in range(40)]
    tuned = random.Random(0).sample(grid, 500)
    receipt = receipt_of(space, kernel({"variant": 1}, cost="0"), kernel({"variant": 2}, tuned=tuned))
    module = load(generate([receipt], tmp_path / "out", build=True))
    assert [module.select(**one).config["variant"] for one in grid] == [1 + (one in tuned) for one in grid]


def test_a_receipt_with_no_kernels_gives_a_library_that_says_unsupported(space, tmp_path):
    library = generate([receipt_of(space)], tmp_path / "out", build=True)
    require_clean(library)
    module = load(library)
    assert module.kernels() == []
    for call in (lambda: seen_by(module), lambda: module.select(columns=4)):
        with pytest.raises(module.Unsupported, match=r"unsupported.*serves nothing"):
            call()


AWKWARD = """
import numpy as np
import dse

WORDS = ['a-b', 'a_b', '*/ #error "x" ??/n', "\'\'\' + 1/0 + \'\'\'", "é${X};", "unset"]
SIZES = ["int", "p", "_op", "NULL"]

def arguments(rng, **problem):
    arrays = {name: dse.Out(problem["int"], np.int64) for name in ("problem", "class_", "_library", "kernel")}
    arrays |= {"bias": np.ones(1, np.int64)} if problem["count"] == 3 else {}
    return {**arrays, "new": np.bool_(True), "given": np.uint8(1), "count": np.int16(problem["count"])}

space = dse.Space(
    name='test/*/ "x" \\\\ ${Y}',
    problem={**dict.fromkeys(SIZES, dse.Size(default=2)), "status": WORDS, "count": [2, 3]},
    params={"v": [1]},
    constraints=["int + p + _op + NULL < 100"],
    kernel=dse.C("a b.c", "test_run", ['-DTEXT="a; ${b} $<c> \\\\\\\\"', "-D", "ONE=1", "-D", "TWO=2"]),
    arguments=arguments,
    reference="unchecked",
    shapes={"problem": "int", "kernel": "int + 0 * _op"},
)
"""
AWKWARD_C = """
#include "../deep/empty.h"
void test_run(long *a, long *b, long *c, long *d,
#if count == 3
              long *bias,
#endif
              _Bool flag, unsigned char small, short passed) {
    *a = sizeof(TEXT), *b = flag + ONE + TWO, *c = small, *d = passed;
}
"""


@pytest.mark.parametrize("tool", ["gcc", pytest.param("cmake", marks=needs_cmake)])
def test_awkward_names_and_text_stay_text(tmp_path, tool):
    (home := tmp_path / "deep").mkdir()
    for name, text in {"space.py": AWKWARD, "a b.c": AWKWARD_C, "empty.h": ""}.items():
        (home / name).write_text(text)
    words = receipt_of(home / "space.py").fields[4].values
    traits = [{"status": word, "count": 2 + place % 2} for place, word in enumerate(words)]
    receipt = receipt_of(home / "space.py", *(kernel({"v": 1}, one) for one in traits))
    library = generate([receipt], tmp_path / "out", build=tool == "gcc")
    if tool == "cmake":
        shell("cmake", "-B", "build", cwd=library.folder)
        shell("cmake", "--build", "build", cwd=library.folder)
    require_clean(library)
    module = load(library)
    for one in traits:
        arrays = {name: np.zeros(2, np.int64) for name in ("problem", "class_", "_library", "kernel")}
        bias = {"bias": np.ones(1, np.int64)} if one["count"] == 3 else {}
        module.run(**arrays, **bias, **one, new=True, given=200)
        assert [array[0] for array in arrays.values()] == [len("a; ${b} $<c> \\") + 1, 4, 200, one["count"]]
        assert module.select(**one).traits == one
    with pytest.raises(ValueError, match="does not fit in the uint8"):
        module.run(**arrays, **bias, **one, new=True, given=256)


def test_a_static_library_that_the_flags_name_is_taken_along(tmp_path):
    (home := tmp_path / "home/lib").mkdir(parents=True)
    (home / "seven.c").write_text("int seven(void) { return 7; }")
    shell("gcc", "-c", "-fPIC", "seven.c", cwd=home)
    shell("ar", "rc", "libseven.a", "seven.o", cwd=home)
    (home.parent / "fill.c").write_text("int seven(void); void fill(int *y) { *y = v * seven(); }")
    (home.parent / "fill.py").write_text(
        "import dse\nspace = dse.Space(name='fill', params={'v': [1, 2]}, reference='unchecked', "
        "kernel=dse.C('fill.c', 'fill', '-L lib -lseven'), arguments=lambda rng: {'y': dse.Out(1, 'int32')})"
    )
    receipt = receipt_of(home.parent / "fill.py", kernel({"v": 1}), kernel({"v": 2}, tuned=[{}]))
    library = generate([receipt], tmp_path / "out", build=True)
    require_clean(library)
    load(library).run(y=(y := np.zeros(1, np.int32)))
    assert y[0] == 14
    assert "fill_src/sources/lib/libseven.a" in library.files
