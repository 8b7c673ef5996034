import json

import cyclopts
import pytest
from rich.console import Console

from dse.cli.workload import workload
from dse.report.workload import workload_csv, workload_tables
from dse.space.errors import InputError
from dse.workloads.workload import adjust

GEMMS = "batch,m,n,k,dtype,bias,count,[red]\n1,1,8,8,bf16,no,100\n3,64,8,8,bf16,yes,0.5\n"
ATTENTION = "heads,query_length,key_length,head_size,dtype\n8,1,192,64,fp16\n"
CONVOLUTIONS = """\
MIOpenDriver convfp16 -n 128 -c 1024 -H 224 -W 224 -k 2048 -y 3 -x 5 -p 1 -q 2 -u 2 -l 2 -g 32
MIOpenDriver conv -n 2 -c 8 -H 9 -W 11 -k 12 -y 1 -x 1 -b 1 -I NHWC -O NHWC -f NHWC
"""


@pytest.fixture
def run(tmp_path, capsys):
    def run_command(*flags):
        (tmp_path / "shapes.csv").write_text(GEMMS)
        app = cyclopts.App(result_action="return_value")
        app.default(workload)
        app([str(tmp_path / "shapes.csv"), *flags])
        return capsys.readouterr()

    return run_command


def test_json_is_alone_on_standard_output(run):
    output = run("--json", "--set", "dtype=fp32", "--set", "k=4", "--where", "m in (1, 2)", "--top", "5")
    problem = {"m": 1, "n": 8, "k": 4, "dtype": "fp32"}
    assert json.loads(output.out) == [{"family": "gemm", "problem": problem, "weight": 100}]
    assert "Ignored the column [red]." in output.err


@pytest.mark.parametrize("flags", [["--json", "--csv"], ["--tokens", "1,x"], ["--tokens", "0"]])
def test_bad_flags_are_input_errors(run, flags):
    with pytest.raises(InputError):
        run(*flags)


@pytest.mark.parametrize(
    "contents", [[GEMMS], [ATTENTION], [CONVOLUTIONS], [ATTENTION] * 2, [GEMMS, CONVOLUTIONS, ATTENTION]]
)
def test_the_csv_reads_back_the_same(read, contents):
    original = adjust([read(content) for content in contents])
    again = read(workload_csv(original))
    assert (again.entries, again.weighted, again.notes) == (original.entries, original.weighted, [])


def test_tables_fit_in_80_columns_with_no_word_broken(read):
    console = Console(width=80, record=True)
    console.print(workload_tables(adjust([read(GEMMS), read(ATTENTION), read(CONVOLUTIONS)]), 80))
    words = console.export_text().split()
    assert {"1024→2048", "224×224", "direction=weight_gradient", "192", "100", "channels"} <= set(words)
