import pytest

from dse.space.errors import InputError
from dse.workloads.workload import adjust

GEMMS = "m,n,k,dtype,out_dtype,count\n1,8,8,bf16,bf16,100\n64,8,8,bf16,fp32,1\n1,8,8,fp16,,2\n"
CONVOLUTION = "MIOpenDriver convfp16 -n 1 -c 1 -H 3 -W 3 -k 1 -y 1 -x 1 -F 1"


def pairs(workload):
    return [(str(entry.problem), entry.weight) for entry in workload.entries]


def test_files_merge_and_equal_problems_add_up(read):
    merged = adjust([read(GEMMS), read("m,n,k,dtype\n1,8,8,half\n")])
    assert [entry.weight for entry in merged.entries] == [100, 1, 3]
    assert merged.weighted and "no weights" in merged.notes[0]


def test_an_output_dtype_follows_the_override_unless_it_was_its_own(read):
    assert pairs(adjust([read(GEMMS)], override=["dtype=half"])) == [
        ("m=1,n=8,k=8,dtype=fp16", 102),
        ("m=64,n=8,k=8,dtype=fp16,out_dtype=fp32", 1),
    ]
    assert pairs(adjust([read(GEMMS)], override=["dtype=fp32"]))[1] == ("m=64,n=8,k=8,dtype=fp32", 1)


def test_an_override_reaches_only_the_families_that_have_its_value(read):
    entries = adjust([read(GEMMS), read(CONVOLUTION)], override=["layout=NHWC"]).entries
    assert [entry.problem.get("layout") for entry in entries] == [None, None, None, "channels_last"]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"family": "conv"}, [1]),
        ({"where": ["m == 1", "out_dtype == 'bf16'"]}, [100]),
        ({"where": ["batch == 1 and weight < 50"]}, [1, 2, 1]),
        ({"where": ["family == 'conv' or m > 1"]}, [1, 1]),
        ({"top": 2}, [100, 1]),
    ],
)
def test_filters_keep_the_right_problems_and_say_so(read, options, weights):
    result = adjust([read(GEMMS), read(CONVOLUTION)], **options)
    assert [entry.weight for entry in result.entries] == weights
    assert result.notes[-1].startswith(("Left out", "Kept"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gem"}, 'did you mean "gemm"'),
        ({"where": ["dtyp == 'bf16'"]}, 'did you mean "dtype"'),
        ({"where": ["dtype == 'bfp16'"]}, 'did you mean "[bf]{2}16"|did you mean "fp16"'),
        ({"where": ["m > 1000"]}, "none of the 3 problems"),
        ({"override": ["dtyp=fp32"]}, 'did you mean "dtype"'),
        ({"override": ["dtype=fp33"]}, "unknown value"),
        ({"override": ["m=0"]}, "a size is 0"),
        ({"override": ["m=x"]}, "whole number"),
        ({"override": ["dtype"]}, "NAME=VALUE"),
        ({"top": 0}, "1 or more"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(read, options, message):
    with pytest.raises(InputError, match=message):
        adjust([read(GEMMS)], **options)
