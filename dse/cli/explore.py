"""`dse explore`: a full-screen session on a new or stored study."""

import os
import sys

from dse.cli.study_flags import NO_FLAGS, StudyFlags
from dse.space.errors import InputError


def explore(target: str, /, *, flags: StudyFlags = NO_FLAGS) -> int:
    """Steer a study by hand, in the terminal. The options are dse tune's, and so is the store.

    With --trials or --seconds it begins to search at once.

    Parameters
    ----------
    target
        Whatever dse tune takes, or a store. A store gives its own problems, but keeps no weights.
    """
    # Textual reads standard input and draws on standard error.
    if not all(map(os.isatty, (0, 1, 2))) or os.environ.get("TERM") == "dumb":
        raise InputError("explore needs a terminal; in a script or a pipe, use dse tune and dse trials")
    print("Opening the study...", file=sys.stderr)  # a large store takes seconds
    from dse.explore.app import run_explorer
    from dse.space.mix import Mix
    from dse.study.events import Event
    from dse.study.resuming import gather_resumed
    from dse.study.sites import space_for

    heard: list[Event] = []
    named, options = gather_resumed(target, vars(flags), heard.append)
    if isinstance(space := space_for(named, options, race=False), Mix):
        raise InputError(
            f"explore steers one space, not {space.name}. Name one, with the study's --store: "
            "what it tries there counts for the next dse tune of them all"
        )
    return run_explorer(space, options, heard)
