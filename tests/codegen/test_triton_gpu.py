"""A Triton module on a real GPU."""

import pytest
from codegen.libraries import load, triton_gemm

from dse.backends.nvidia import find_gpu
from dse.codegen.library import generate

pytestmark = pytest.mark.gpu
torch = pytest.importorskip("torch")

PLAIN, SPLIT, LARGE = (33, 65, 17), (512, 64, 512), (1024, 512, 256)


@pytest.fixture(scope="module")
def gemm(tmp_path_factory):
    return load(generate([triton_gemm(find_gpu()[0].arch)], tmp_path_factory.mktemp("triton")))


def tensors(m, n, k, offset=0):
    """Small whole numbers, so that the product is exact in any order."""

    def matrix(rows, columns):
        flat = torch.randint(-1, 2, (rows * columns + offset,), device="cuda").half()
        return flat[offset:].view(rows, columns)

    return {"a": matrix(m, k), "b": matrix(n, k).T, "c": matrix(m, n).fill_(float("nan"))}


def require_product(a, b, c):
    assert torch.equal(c.double(), a.double() @ b.double())


@pytest.mark.parametrize("offset", [0, 1], ids=["aligned", "misaligned"])
def test_products_are_right(gemm, offset):
    for sizes in [PLAIN, SPLIT, LARGE, SPLIT, (8, 16, 0), (5, 7, 0), (0, 8, 8)]:
        gemm.run(**(given := tensors(*sizes, offset)))
        require_product(**given)


def test_every_kernel_runs_by_name(gemm):
    for kernel in gemm.kernels():
        given = tensors(*SPLIT)
        if kernel.traits["dtype"] == "bf16":
            given = {
                "a": given["a"].bfloat16(),
                "b": given["b"].bfloat16().contiguous(),
                "c": given["c"].float(),
            }
        gemm.run_kernel(kernel, **given)
        require_product(**given)
    with pytest.raises(gemm.Unsupported):
        gemm.run_kernel(gemm.kernels()[1], **tensors(*PLAIN))


def test_launches_follow_the_current_stream(gemm):
    work = [(torch.cuda.Stream(), tensors(*SPLIT)) for _ in range(2)]
    gemm.run(**tensors(*SPLIT))
    torch.cuda.synchronize()
    for stream, given in work:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            given["a"].neg_()
            for _ in range(20):
                gemm.run(**given)
    torch.cuda.synchronize()
    for _, given in work:
        require_product(**given)


def test_graphs_replay_on_new_data_in_any_order(gemm):
    captured = []
    for sizes in [SPLIT, SPLIT, LARGE, PLAIN]:
        gemm.run(**(given := tensors(*sizes)))
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            gemm.run(**given)
        captured.append((graph, given))
    for graph, given in captured[::-1] * 2:
        given["a"].neg_()
        graph.replay()
        require_product(**given)
