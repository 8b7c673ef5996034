"""One trial on its own, outside any store: the way to reproduce a failure."""

from contextlib import closing
from dataclasses import replace

from dse.backends.base import open_backend
from dse.measure.device_lock import device_lock
from dse.measure.runner import Runner
from dse.measure.session import Entrant
from dse.space.configs import Configs
from dse.space.errors import InputError
from dse.space.fields import parse_assignments
from dse.space.records import OK, Point, Trial
from dse.space.space import Space
from dse.study.events import Listener, Note
from dse.study.finals import RACE_S
from dse.study.options import Options
from dse.study.plan import make_settings
from dse.study.showdown import showdown
from dse.study.vetting import vet


def try_config(space: Space, config_text: str, problem_text: str, options: Options, emit: Listener) -> Trial:
    """It gets every check that a finalist does. Values left out come from the space's default."""
    problem = space.examples[0] if space.examples and not problem_text else space.problem(problem_text)
    backend = open_backend(space, make_settings(space, options, [problem]))
    backend.require_hardware()
    default = Configs(space, backend.device.scope, problem.only(space.traits)).default(problem)
    config = space.config(
        {**(default or next(iter(space.defaults), Point())), **parse_assignments(config_text)}
    )
    kernel = space.kernel_for(config, problem)
    when = space.conditions(kernel, backend.device.scope)
    for condition in (condition for condition in when if not condition.value(problem)):
        raise condition.error(f"{config} breaks it on {problem}")
    if not space.kernel.runnable:
        raise InputError(f"{space.name} is a recorded table, so there is nothing to run")
    with (
        device_lock(backend.lock_name, lambda text: emit(Note(text))),
        closing(Runner(backend)) as runner,
        closing(backend),
    ):
        runner.start()
        entrant = Entrant(kernel, backend.build(kernel))
        trial = runner.trial(entrant, problem)
        if trial.status != OK:
            return trial
        result = showdown(backend, runner, entrant, None, problem, RACE_S)
        check = (
            result.check if result.check.status != OK else vet(backend, runner, entrant, problem, when).fault
        )
        if check is None:
            return trial
        return replace(trial, status=check.status, time_ms=None, message=check.message, log=result.log)
