"""The default tolerance accepts another order of summing, and nothing worse."""

import numpy as np
import pytest

import dse
from dse.backends.case import Case
from dse.backends.judging import Expected
from dse.backends.memory import HostMemory


def judged(dtype, k, compute, scale=1.0):
    space = dse.Space(
        name="product",
        problem={"k": int},
        params={"unused": [0]},
        kernel=dse.C("none.c", "none"),
        arguments=lambda rng, k: {
            "a": (scale * rng.standard_normal((16, k))).astype(dtype),
            "b": rng.standard_normal((k, 16)).astype(dtype),
            "c": dse.Out((16, 16), dtype),
        },
        reference=lambda a, b: {"c": a.astype(np.float64) @ b.astype(np.float64)},
    )
    case = Case(space, space.problem({"k": k}), 0, HostMemory(), True, False)
    case.values["c"][...] = compute(*(case.values[name].astype(np.float32) for name in "ab"))
    return case.judge(1.0, thorough=True)


def one_by_one(a, b):
    return np.cumsum(a[:, None, :] * b.T[None], axis=2)[..., -1]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("k", [1, 100, 16384])
@pytest.mark.parametrize("scale", [1e-2, 30])
def test_any_order_passes_and_a_dropped_term_does_not(dtype, k, scale):
    for compute in (one_by_one, lambda a, b: a[:, ::2] @ b[::2] + a[:, 1::2] @ b[1::2]):
        check = judged(dtype, k, compute, scale)
        assert check.status == "ok"
        assert check.error <= check.tolerance
        assert check.correlation > 0.9999
    assert judged(dtype, k, lambda a, b: a[:, :-1] @ b[:-1], scale).status == "wrong"


def elementwise(make, reference, compute, dtype=np.float32, **more):
    space = dse.Space(
        name="function",
        problem={"n": int},
        params={"unused": [0]},
        kernel=dse.C("none.c", "none"),
        arguments=lambda rng, n: {"x": make(rng.standard_normal(n)).astype(dtype), "y": dse.Out(n, dtype)},
        reference=lambda x: {"y": reference(x.astype(np.float64))},
        **more,
    )
    case = Case(space, space.problem("n=100000"), 0, HostMemory(), True, False)
    statuses = []
    for spoil in (1, 0):
        case.values["y"][...] = compute(case.values["x"])
        case.values["y"][np.argsort(abs(case.values["y"]))[50_000]] *= spoil
        statuses.append(case.judge(1.0, thorough=True).status)
    return statuses


@pytest.mark.parametrize(
    ("make", "function", "more"),
    [
        pytest.param(lambda x: x, np.cumsum, {"flops": "n"}, id="a scan"),
        pytest.param(lambda x: x + 100, lambda x: x - np.cumsum(x)[-1] / len(x), {}, id="cancellation"),
        pytest.param(lambda x: x, lambda x: np.exp(8 * x), {}, id="many magnitudes"),
        pytest.param(lambda x: x * 1e160, lambda x: x / 3, {"dtype": np.float64}, id="huge"),
        pytest.param(lambda x: x * 1e-170, lambda x: x / 3, {"dtype": np.float64}, id="tiny"),
    ],
)
def test_awkward_data_passes_and_one_middling_element_of_zero_does_not(make, function, more):
    assert elementwise(make, function, function, **more) == ["ok", "wrong"]


def test_half_precision_does_not_pass_for_single():
    assert judged(np.float32, 4096, lambda a, b: (a @ b).astype(np.float16)).status == "wrong"


def test_an_output_that_is_judged_in_pieces_gets_the_figures_of_the_whole():
    rng = np.random.default_rng(0)
    right = rng.standard_normal((2, 301, 500)) + np.arange(301)[:, None] / 100
    found, scales = right + 0.1 * rng.standard_normal(right.shape), rng.uniform(1, 2, right.shape)
    expected = Expected(np, "c", found, right, 0.2, scales)
    errors = abs(found - right) / (abs(right) + scales)
    assert (expected.passing() == (errors <= 0.2)).all() and not expected.passing().all()
    assert expected.accuracy() == pytest.approx((errors.max(), np.corrcoef(found.flat, right.flat)[0, 1]))


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "uint16", "uint32", "uint64"])
def test_dtypes_that_torch_cannot_compare_are_judged(dtype):
    torch = pytest.importorskip("torch")
    is_exact = dtype.startswith("uint")
    right = torch.tensor([1, 2, 8], dtype=torch.int64 if is_exact else torch.float64)
    found = right.to(getattr(torch, dtype))
    expected = Expected(torch, "c", found, right, 0 if is_exact else 0.125, 1.0)
    assert expected.passing().all() and expected.accuracy()[0] == 0
    found.copy_(torch.tensor([1, 4, 8]))
    assert "1 of 3 elements, first at [1]: 4, not 2" in expected.explain()


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_bound_may_lie_past_the_range_of_fp8(library):
    xp = pytest.importorskip(library)
    dtype = (pytest.importorskip("ml_dtypes") if xp is np else xp).float8_e4m3fn
    right = xp.asarray([-428.0, 448.0, 448.0, 448.0], dtype=xp.float64)
    found = xp.asarray([-416.0, 448.0, 320.0, float("nan")], dtype=dtype)
    assert Expected(xp, "c", found, right, 0.125, 100.0).passing().tolist() == [True, True, False, False]
