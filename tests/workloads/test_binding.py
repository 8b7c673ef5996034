import pytest

import dse
from dse.space.errors import InputError
from dse.space.fields import Size, Trait
from dse.space.space import KernelSource, Space
from dse.workloads.binding import bind
from dse.workloads.workload import adjust

SIZES = {"m": int, "n": int, "k": int}
CONVOLUTION = "MIOpenDriver convfp16 -n 1 -c 1 -H 3 -W 3 -k 1 -y 1 -x 1 -F 1"


class NeverRun(KernelSource):
    runnable = False


def space(name, problem):
    return Space(name=name, problem=problem, params={"tile": [1]}, kernel=NeverRun())


DTYPES = {"dtype": ["fp32", "fp16"], "out_dtype": Trait(["fp32", "fp16"], follows="dtype")}
GEMM = space("gemm/cpu", {**SIZES, **DTYPES, "layout": ["rrr", "rcr"]})


def bound(workload, target):
    weights, notes = bind(workload, target)
    return {str(problem): weight for problem, weight in weights.items()}, notes


def test_what_the_space_cannot_express_is_skipped_by_name(read):
    rows = "1,1,2,3,fp16,rcr,no,5\n1,1,2,3,fp16,rcr,yes,2\n4,1,2,3,fp16,rcr,no,7\n1,1,2,3,bf16,rcr,no,1\n"
    table = read("batch,m,n,k,dtype,layout,bias,count\n" + rows)
    weights, notes = bound(adjust([table, read(CONVOLUTION)]), GEMM)
    assert weights == {"m=1,n=2,k=3,dtype=fp16,out_dtype=fp16,layout=rcr": 7}
    assert notes == [
        "Skipped 1 gemm problem (7 calls): gemm/cpu has no size batch (batch=4,m=1,n=2,k=3).",
        "Skipped 1 gemm problem (1 call): gemm/cpu has no dtype=bf16, only fp32, fp16 (m=1,n=2,k=3).",
        "Skipped 1 conv problem (1 call): gemm/cpu is for gemm.",
        "More work is skipped than tuned. Try --set batch=1.",
        "Simplified 1 gemm problem (2 calls): the bias was dropped, since gemm/cpu has none.",
    ]


VARIANTS = """\
batch,m,n,k,layout,preshuffle,bias,multi_d,variant
4,1,2,3,rcr,,,,
1,2,2,3,rcr,yes,yes,add,
1,3,2,3,rcr,,,,multi_d
1,4,2,3,rcc,,yes,,
"""


def variants(read, target):
    weights, notes = bind(read(VARIANTS), target)
    plain = target.problem("m=0,n=0,k=0,layout=rcr")
    return [{name: value for name, value in one.items() if value != plain[name]} for one in weights], notes


def test_variants_reach_a_space_that_has_them(read):
    assert variants(read, dse.load("gemm/cpu")) == (
        [
            {"m": 1, "n": 2, "k": 3, "batch": 4, "batched": True},
            {"m": 2, "n": 2, "k": 3, "preshuffle": True, "bias": True, "multi_d": "add"},
            {"m": 3, "n": 2, "k": 3, "multi_d": "multiply_multiply"},
            {"m": 2, "n": 4, "k": 3},
        ],
        ["Simplified 1 gemm problem: the bias was dropped, since the product was transposed."],
    )


def test_variants_take_composable_kernels_names(read):
    problems, _ = variants(read, dse.load("gemm/ck"))
    assert [one.get("variant") for one in problems] == ["preshuffle", "multi_d", None]


def test_a_variant_with_only_its_plain_value_is_one_that_the_space_lacks(read):
    lacking = {"batch": Size(default=1), "batched": Trait([False], follows="batch"), "bias": [False]}
    problems, notes = variants(read, space("gemm/x", {**SIZES, **lacking, "layout": ["rcr"]}))
    assert [sorted(one) for one in problems] == [["k", "m", "n"]] * 3
    assert "gemm/x has no size batch" in notes[0]
    assert all(f"{what} dropped, since gemm/x" in " ".join(notes) for what in ("bias was", "D tensors were"))


def test_with_nothing_left_the_error_offers_the_override(read):
    workload = read("batch,m,n,k,dtype,layout\n4,1,1,1,fp32,rrr\n1,1,2,3,bf16,crr\n")
    with pytest.raises(InputError, match="Try --set dtype=fp32 --set layout=rrr"):
        bind(workload, GEMM)
    assert len(bind(adjust([workload], override=["dtype=fp32", "layout=rrr"]), GEMM)[0]) == 1


def test_a_column_major_output_becomes_the_transposed_product(read):
    weights, _ = bound(read("m,n,k,layout\n1,2,3,rcc\n"), GEMM)
    assert list(weights) == ["m=2,n=1,k=3,dtype=fp32,out_dtype=fp32,layout=rcr"]


def test_an_output_dtype_of_its_own_needs_that_trait(read):
    with pytest.raises(InputError, match="--set out_dtype=fp16"):
        bind(read("m,n,k,dtype,out_dtype\n1,2,3,fp16,fp32\n"), space("gemm/x", {**SIZES, "dtype": ["fp16"]}))


def test_a_space_with_no_family_takes_the_entries_that_cover_its_sizes(read):
    table = read("batch,m,n,k,dtype,layout\n1,1,2,3,fp16,rcr\n2,4,5,6,fp16,rcr\n", fields=list(SIZES))
    weights, notes = bound(adjust([table, read(CONVOLUTION)]), space("mine", SIZES))
    assert weights == {"m=1,n=2,k=3": 1}
    assert (
        "no size batch" in notes[0] and "1 conv problem" in notes[1] and "ignored dtype, layout" in notes[3]
    )


def test_a_space_keeps_its_own_words_and_gets_the_implied_fields(read):
    mine = space("mine", {"batch": int, "M": int, "N": int, "K": int, "dtype": ["float32", "half"]})
    assert list(bound(read("m,n,k,dtype\n1,2,3,fp16\n"), mine)[0]) == ["batch=1,M=1,N=2,K=3,dtype=half"]


def test_a_missing_size_column_is_named(read):
    with pytest.raises(InputError, match="line 2: the size k is missing; gemm/cpu needs a column"):
        bind(read("m,n\n1,2\n", fields=list(SIZES)), GEMM)


def test_a_bad_cell_of_a_plain_table_names_its_line(read):
    with pytest.raises(InputError, match=r"line 3: .* must be a whole number"):
        bind(read("n\n1\nmany\n", fields=["n"]), space("axpy", {"n": int}))
