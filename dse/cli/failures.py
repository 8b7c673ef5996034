"""`dse failures`: what went wrong in a study, and how to see it again."""

from json import dumps
from pathlib import Path

from dse.cli.parsing import Flag
from dse.space.errors import InputError


def failures(store: Path, trial: int | None = None, /, *, json: Flag = False) -> None:
    """Sum up a store's failures by cause, or show one with its log and a command that reproduces it.

    Parameters
    ----------
    store
        The study's file.
    trial
        A trial's number: its row in `dse trials`, from 1.
    json
        Print the same as JSON.
    """
    from dse.report.console import output, printable
    from dse.report.failures import causes_table, trial_data, trial_text
    from dse.store.contents import read_store
    from dse.study.failures import failure_causes, reproduction

    contents = read_store(store)
    rows = [(setup, one) for setup, own in contents.listed() for one in own]

    def command(number: int) -> str | None:
        setup, one = rows[number - 1]
        return reproduction(setup, one, contents.limits_s.get((setup.key, one.config, one.problem)))

    def described(number: int) -> dict[str, object]:
        one = rows[number - 1][1]
        return {"trial": number, **trial_data(one), "log": one.log, "command": command(number)}

    if trial is not None:
        if not 1 <= trial <= len(rows):
            raise InputError(f"{store} has no trial {trial}; it has {len(rows)}, numbered from 1")
        print(dumps(described(trial)) if json else printable(trial_text(rows[trial - 1][1], command(trial))))
        return
    causes = failure_causes(one for _, one in rows)
    if json:
        print(dumps([{"count": cause.count, **described(cause.number)} for cause in causes]))
    elif causes:
        output().print(causes_table(causes))
        print(f"For a log and a command that reproduces it: dse failures {store} {causes[0].number}")
    else:
        print(f"None of the {len(rows):,} trials failed.")
