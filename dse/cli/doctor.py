"""`dse doctor`: what works on this machine."""

from dataclasses import asdict
from json import dumps

from dse.cli.parsing import Flag


def doctor(*, json: Flag = False) -> None:
    """Say which backends work here, and how to get the others.

    Parameters
    ----------
    json
        Print a list of objects with name, works and detail.
    """
    from dse.report.console import grid, output, text
    from dse.study.diagnosis import diagnose

    findings = diagnose()
    if json:
        print(dumps([asdict(finding) for finding in findings]))
        return
    table = grid("<part", "<works", "<detail")
    for finding in findings:
        state = text("yes", "green") if finding.works else text("no", "yellow")
        table.add_row(text(finding.name), state, text(finding.detail))
    output().print(table)
