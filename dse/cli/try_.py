"""`dse try`: one config, outside any study."""

from json import dumps

from dse.cli.parsing import Flag


def try_(
    target: str,
    /,
    *,
    config: str = "",
    problem: str = "",
    threads: int | None = None,
    cache: str | None = None,
    arch: str | None = None,
    timeout: float | None = None,
    build_timeout: float | None = None,
    programs: str | None = None,
    build_command: str | None = None,
    json: Flag = False,
) -> int:
    """Check and time one config, with every check that a finalist gets. Nothing is stored.

    Parameters
    ----------
    target
        A bundled space, a space file or a study file.
    config
        Values such as tile_m=6,unroll=4. The rest come from the space's default.
    problem
        Sizes and traits, such as m=64,n=768,k=768; by default the space's first example.
    threads
        As for dse tune, like the four options below.
    programs
        For Composable Kernel: the folder of its benchmark programs.
    build_command
        For Composable Kernel: your command that builds one kernel's program.
    json
        Print the trial as an object.
    """
    given = {
        "threads": threads,
        "cache": cache,
        "arch": arch,
        "timeout": timeout,
        "build_timeout": build_timeout,
        "programs": programs,
        "build_command": build_command,
    }
    from dse.report.console import printable
    from dse.report.failures import trial_data, trial_text
    from dse.report.progress import watching
    from dse.study.options import gather_options
    from dse.study.single import try_config
    from dse.study.targets import load_space

    named, options = gather_options(target, given)
    with watching(True) as emit:
        trial = try_config(load_space(named), config, problem, options, emit)
    print(dumps({**trial_data(trial), "log": trial.log}) if json else printable(trial_text(trial, None)))
    return 0 if trial.time_ms else 1
