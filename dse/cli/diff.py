"""`dse diff`: compares two receipts."""

from json import dumps
from pathlib import Path

from dse.cli.parsing import Flag
from dse.space.errors import InputError


def diff(old: Path, new: Path, /, *, all: Flag = False, markdown: Flag = False, json: Flag = False) -> int:
    """Say what changed between two receipts. It fails if a problem is really slower, or is lost.

    Parameters
    ----------
    old
        The earlier receipt.
    new
        The later receipt.
    all
        Show every row of long tables.
    markdown
        Print Markdown, for a pull request.
    json
        Print the differences as JSON.
    """
    import msgspec

    from dse.receipt.receipt import Receipt
    from dse.report.console import output
    from dse.report.diff import difference
    from dse.report.diff_sections import diff_sections
    from dse.report.markdown import markdown as to_markdown
    from dse.report.terminal import print_document

    if markdown and json:
        raise InputError("--markdown and --json both go to standard output; give one")
    before, after = Receipt.load(old), Receipt.load(new)
    found = difference(before, after)
    if json:
        print(dumps(msgspec.to_builtins(found)))
    elif markdown:
        print(to_markdown(diff_sections(found, before, after), all), end="")
    else:
        print_document(output(), diff_sections(found, before, after), all)
    return 0 if found.passed else 1
