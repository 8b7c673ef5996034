"""Tunes the tests' faulty space, and shows the status that each fault got. --gpu takes the Triton one."""

import json
import runpy
import sys

from running import ROOT, judged, run_dse, scratch

if __name__ == "__main__":
    space = ROOT / "tests/samples" / ("faulty_gpu.py" if "--gpu" in sys.argv else "faulty.py")
    sample = runpy.run_path(str(space))
    with scratch():
        limits = ["--timeout", 2, "--build-timeout", 10]
        output, took_s = run_dse(
            "tune", space, "--sampler", "exhaustive", *limits, "--store", "store", "--json"
        )
        trials = json.loads(run_dse("trials", "store", "--json")[0])
    mistakes = 0
    for trial in trials:
        fault = trial["config"]["fault"] if trial["config"].get("broken", 1) else None
        mistakes += trial["status"] != (sample["FAULTS"][fault][0] if fault else "ok")
        if fault:
            print(f"{fault:17}{trial['status']:17}{trial['message'][:80]}")
    winners = [kernel["config"] for kernel in json.loads(output)["kernels"]]
    print(f"{len(trials)} trials in {took_s:.0f} s; the winner is {winners}")
    sys.exit(
        not judged("wrong statuses and winners", mistakes + (winners != [sample["WINNER"]]), 0, most=True)
    )
