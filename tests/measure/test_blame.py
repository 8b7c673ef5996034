"""A kernel is not blamed for a crash that another prepared."""

from contextlib import closing
from pathlib import Path

import pytest

import dse
from dse.backends.base import Settings, open_backend
from dse.measure.runner import Runner
from dse.measure.session import Entrant

# With unroll 2 a kernel leaves a trap in its process, and falls into it itself only after 20 calls.
TRAP = """
    static int calls;
    if (getenv("TRAP") && (unroll == 1 || ++calls > 20)) abort();
    if (unroll == 2) setenv("TRAP", "1", 1);
    int64_t i = 0;"""


@pytest.fixture
def field(folder):
    source = Path("axpy.c").read_text().replace("int64_t i = 0;", TRAP)
    Path("axpy.c").write_text("#include <stdlib.h>\n" + source)
    space = dse.load("axpy.py")
    backend, problem = open_backend(space, Settings()), space.problem("n=64")
    kernels = [space.kernel_for(space.config({"vector_width": 1, "unroll": n}), problem) for n in (1, 2)]
    with closing(Runner(backend)) as runner:
        yield runner, problem, *(Entrant(kernel, backend.build(kernel)) for kernel in kernels)


def test_in_the_search(field):
    runner, problem, innocent, guilty = field
    assert runner.probe(guilty, problem).status == "ok"
    assert runner.trial(innocent, problem).status == "ok"


def test_in_a_race(field):
    runner, problem, innocent, guilty = field
    heat = runner.race([innocent, guilty], problem, 1, 8, final=True)
    assert (heat.culprit, heat.fault.status) == (1, "crash")
