"""Processor time and peak memory of reading a large PyTorch trace, plain and gzipped.

    python benchmarks/workloads.py TRACE [--gigabytes 1]

The large trace is TRACE's events, repeated at later times and laid out as PyTorch writes them.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from dse.workloads.reading import read_workload

# VmHWM starts afresh in a new program, whereas getrusage carries over the parent's peak.
READER = """
import re, sys, time
from pathlib import Path
from dse.workloads.reading import read_workload
calls = sum(entry.weight for entry in read_workload(Path(sys.argv[1])).entries)
print(calls, time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def write_repeated(events: list[dict[str, Any]], plain: Path, packed: Path, size_bytes: float) -> int:
    """Returns the number of repeats."""
    times = [float(event.pop("ts", 0)) for event in events]
    period_us = max(times) - min(filter(None, times)) + 1e6
    tails = [json.dumps(event)[1:].encode() for event in events]
    repeats = 0
    with plain.open("wb") as first, gzip.open(packed, "wb", compresslevel=1) as second:
        while first.tell() < size_bytes:
            shifted = (moment + repeats * period_us for moment in times)
            text = b",\n".join(b'  {"ts": %.3f, %b' % pair for pair in zip(shifted, tails, strict=True))
            for file in (first, second):
                file.write((b",\n" if repeats else b'{"traceEvents": [\n') + text)
            repeats += 1
        for file in (first, second):
            file.write(b"\n]}")
    return repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--gigabytes", type=float, default=1.0)
    options = parser.parse_args()
    data = options.trace.read_bytes()
    events = json.loads(gzip.decompress(data) if options.trace.suffix == ".gz" else data)["traceEvents"]
    calls = sum(entry.weight for entry in read_workload(options.trace).entries)
    with tempfile.TemporaryDirectory() as folder:
        plain, packed = Path(folder, "trace.json"), Path(folder, "trace.json.gz")
        repeats = write_repeated(events, plain, packed, options.gigabytes * 1e9)
        print(f"{plain.stat().st_size / 1e9:.2f} GB, {len(events) * repeats:,} events")
        for path in (plain, packed):
            output = subprocess.check_output([sys.executable, "-c", READER, path])
            found, seconds, peak_kib = map(float, output.split())
            assert found == calls * repeats, f"{found} calls, not {calls * repeats}"
            print(f"{path.name:14} {seconds:5.1f} CPU s {peak_kib * 1024 / 1e6:5.0f} MB {found:,.0f} calls")


if __name__ == "__main__":
    main()
