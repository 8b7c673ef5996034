"""`dse trials`: prints a store."""

import sys
from json import dumps
from pathlib import Path

from dse.cli.parsing import Flag


def trials(store: Path, /, *, all: Flag = False, json: Flag = False) -> None:
    """Print a store's trials, in order, as a recorded table (CSV).

    Parameters
    ----------
    store
        The study's file.
    all
        Include the stale trials: those of earlier sources, flags or devices.
    json
        Print a list of objects, with each failure's message.
    """
    from dse.backends.recorded_table import write_table
    from dse.report.failures import trial_data
    from dse.store.contents import read_store

    listed = read_store(store).listed(stale=all)
    rows = [(setup.space, setup.device.name, trial) for setup, own in listed for trial in own]
    if json:
        print(
            dumps([{"space": space, "device": device, **trial_data(trial)} for space, device, trial in rows])
        )
    else:
        write_table(sys.stdout, rows)
