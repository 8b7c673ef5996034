"""The study's side of a session, without a screen."""

import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec

import pytest

import dse
from dse.search.base import Task
from dse.search.samplers import SAMPLERS
from dse.space.configs import Configs
from dse.space.errors import InputError, NegativeAnswer
from dse.space.records import Point
from dse.study.options import gather_options
from dse.study.pins import add_pins, describe_pins, pinned_task
from dse.study.proposals import propose
from dse.study.resuming import gather_resumed
from dse.study.session import Session
from dse.study.targets import load_space


def open_session(target, **given):
    return closing(Session(load_space(target), gather_options(target, given)[1], lambda event: None))


def task_of(space, *problems):
    return Task(space, {Point(): Configs(space, {}, {})}, {space.problem(p): 1.0 for p in problems})


@pytest.fixture
def axpy(folder):
    return task_of(load_space("axpy.py"), "n=64", "n=12")


def proposed(task, text, **base):
    return propose(task, text, task.space.config(base), next(iter(task.weights)))


def test_a_filled_value_gives_way_to_a_typed_one(axpy):
    proposal = proposed(axpy, "vector_width=8", vector_width=4, unroll=4)
    assert proposal.is_as_typed and proposal.config == {"vector_width": 8, "unroll": 2}
    assert proposal.objections == ['it breaks "vector_width * unroll <= 16", where vector_width=8 unroll=4']
    assert proposal.problems == [{"n": 64}] and "n % vector_width" in proposal.unsuited[Point(n=12)]


def test_a_value_that_the_space_lacks_is_answered_with_the_closest(axpy):
    proposal = proposed(axpy, "vector_width = 7, unroll=1", vector_width=1, unroll=1)
    assert not proposal.is_as_typed and proposal.config == {"vector_width": 8, "unroll": 1}
    assert proposal.objections == ["vector_width cannot be 7; choose from 1, 4, 8"]


def test_a_config_need_not_suit_the_problem_under_the_cursor(axpy):
    proposal = propose(axpy, "vector_width=8", Point(vector_width=1, unroll=1), Point(n=12))
    assert proposal.is_as_typed and proposal.problems == [{"n": 64}]


def test_a_space_too_large_to_list_keeps_what_was_typed(folder, monkeypatch):
    monkeypatch.setattr("dse.space.configs.LIST_ROWS", 1000)
    monkeypatch.setattr("dse.space.configs.SAMPLE_ROWS", 1000)
    params = {name: range(50) for name in "abcde"}
    kernel, unused = dse.C("axpy.c", entry="axpy"), dict
    space = dse.Space(
        name="big", params=params, constraints=["a < b"], kernel=kernel, arguments=unused, reference=unused
    )
    task = task_of(space, {})
    assert not task.configs[Point()].listing.complete
    assert str(proposed(task, "a=30 c=1 d=2", a=0, b=1, c=0, d=0, e=9).config) == "a=30,b=31,c=1,d=2,e=9"
    pinned = pinned_task(task, add_pins(space, (), "a=48 c=1 d=2"))
    assert pinned.configs[Point()].listing.count == 50


def test_values_replace_a_pin_and_a_condition_adds_to_it(axpy):
    pins = ()
    for text in ("unroll=1 vector_width=1,4", "unroll=2,4", "unroll * vector_width < 16"):
        pins = add_pins(axpy.space, pins, text)
    assert describe_pins(pins) == "vector_width=1,4; unroll=2,4; unroll * vector_width < 16"
    assert pinned_task(axpy, pins).configs[Point()].listing.count == 3


def test_pins_drop_the_problems_that_they_leave_no_config(axpy):
    assert list(pinned_task(axpy, add_pins(axpy.space, (), "vector_width=8")).weights) == [{"n": 64}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vector_width=8 unroll=4", 'the constraint "vector_width \\* unroll <= 16" removes the last'),
        ("unroll < n", "depends on the size n"),
        ("unroll", "restricts no parameter"),
        ("unroll=", "unroll has no value"),
        ("unroll=1 unroll=2", "given twice"),
    ],
)
def test_a_useless_pin_is_refused(axpy, text, message):
    with pytest.raises(InputError, match=message):
        pinned_task(axpy, add_pins(axpy.space, (), text))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_search_keeps_to_the_pins_and_leaves_them_when_undone(folder, sampler):
    rows = [f"{n},{a},{b},{n + a + b},ok" for n in (1, 2) for a in range(12) for b in range(12)]
    (folder / "grid.csv").write_text("\n".join(["problem.n,tile-a,b,time_ms,status", *rows]))
    with open_session("grid.csv", sampler=sampler, trials=20) as session:
        session.search()
        session.pin("tile-a=8,9,10,11")
        session.extend(trials=30)
        session.search()
        assert [config["tile-a"] >= 8 for config, _ in session.store.trials][20:] == [True] * 30
        session.unpin()
        session.extend(trials=60)
        session.search()
        assert len(session.store.trials) == 110  # the pins allowed 96


def test_a_kernel_that_fails_in_a_race_loses_its_trial(folder):
    source = folder / "axpy.c"
    trap = '{\n    if (unroll == 2 && access("trap", F_OK) == 0) y[0] += 1;\n'
    source.write_text("#include <unistd.h>\n" + source.read_text().replace("n) {\n", "n) " + trap))
    with open_session("axpy.py", problem="n=64") as session:
        sound, fickle, problem = Point(vector_width=1, unroll=1), Point(vector_width=1, unroll=2), Point(n=64)
        assert session.measure(fickle, [problem])[0].status == "ok"
        (folder / "trap").touch()
        with pytest.raises(NegativeAnswer, match="unroll=2 failed in the race"):
            session.race(sound, fickle, problem)
        (folder / "trap").unlink()
        assert session.measure(fickle, [problem])[0].status == "wrong"


def test_a_store_gives_its_space_flags_and_problems(folder):
    with open_session("axpy.py", problem=["n=64", "n=12"], threads=2, cache="cold", store="s") as session:
        session.measure(Point(vector_width=1, unroll=1), list(session.plan.task.weights))
    notes = []
    named, options = gather_resumed("s", {"seed": 3, "threads": None}, notes.append)
    with closing(Session(load_space(named), options, notes.append)) as again:
        assert again.store.trials.keys() == session.store.trials.keys()
        assert again.plan.task.weights == session.plan.task.weights and options.seed == 3
    assert len(notes) == 1 and "no weights" in notes[0].text
    (folder / "axpy.py").rename(folder / "moved.py")
    with pytest.raises(InputError, match=r"no longer at .*dse explore SPACE --store s"):
        gather_resumed("s", {}, notes.append)


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_ptx_needs_no_gpu_and_no_triton_in_this_process(folder):
    script = """
import sys
from dse.backends.base import Settings, open_backend
from dse.study.targets import load_space

space = load_space("faulty_gpu.py")
backend = open_backend(space, Settings())
kernel = space.kernel_for(space.config({"fault": "none", "block": 1024}), space.examples[0])
print(backend.assembly(kernel, backend.build(kernel)))
backend.close()
assert "triton" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ".entry double" in done.stdout and "st.global" in done.stdout
