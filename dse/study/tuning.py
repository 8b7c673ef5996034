"""Runs a study from its options to its receipts."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dse.measure.device_lock import device_lock
from dse.receipt.receipt import Receipt
from dse.search.samplers import make_search
from dse.space.errors import InputError, NegativeAnswer
from dse.space.records import Trial
from dse.space.space import Space
from dse.store.store import Store
from dse.study.events import Activity, Listener, Note, Started
from dse.study.failures import failure_causes
from dse.study.finals import Finals
from dse.study.lab import Lab
from dse.study.options import Options
from dse.study.plan import Plan, describe_setup, make_plan
from dse.study.profiles import Profile
from dse.study.receipts import make_receipt
from dse.study.searching import Searching


@dataclass(frozen=True)
class Tuned:
    """There is a receipt for each profile, or one if there are none."""

    receipts: list[Receipt]
    trials: list[Trial]
    store: Path


def run_study(space: Space, options: Options, emit: Listener, started: float) -> Tuned:
    """`started` is when the time budget began, on the monotonic clock. Waiting for the device is free."""
    plan = make_plan(space, options, emit)
    with ExitStack() as stack:
        limits_s = options.timeout, options.build_timeout
        store = stack.enter_context(closing(Store(plan.store, space, describe_setup(plan.backend), limits_s)))
        _require_budget(plan, store)
        if staleness := store.staleness():
            emit(Note(staleness, warning=True))
        queued = time.monotonic()
        stack.enter_context(device_lock(plan.backend.lock_name, lambda text: emit(Note(text))))
        lab = stack.enter_context(closing(Lab(plan, store, emit, started + time.monotonic() - queued)))
        stack.enter_context(_gentle_interrupt(lab))
        lab.runner.start()
        earlier = list(store.trials.values())
        emit(
            Started(
                space,
                plan.backend.device,
                plan.task.weights,
                earlier,
                options.trials,
                options.seconds,
                plan.store,
            )
        )
        receipts = conclude(lab, _search(lab))
        return Tuned(receipts, list(store.trials.values()), plan.store)


def _search(lab: Lab) -> str:
    if not lab.plan.options.search or not lab.task.weights:
        return "no search was asked for"
    if lab.trials_left <= 0:
        return "the trial budget is spent"
    lab.store.warm_up()
    search = make_search(lab.plan.options.sampler, lab.task)
    for trial in lab.store.trials.values():
        search.tell(trial)
    return Searching(lab, search).run()


def conclude(lab: Lab, stopped: str) -> list[Receipt]:
    plan, finals, receipts = lab.plan, Finals(lab), []
    profiles: list[Profile | None] = [*plan.profiles] or [None]
    for profile in profiles:
        weights = {
            p: weight for p, weight in plan.task.weights.items() if profile is None or profile.keeps(p)
        }
        choice = finals.decide(weights)
        if weights and not choice.kernels:
            raise NegativeAnswer(_nothing_passed(lab))
        lab.emit(Activity("fitting the dispatch rule"))
        receipt = make_receipt(lab, finals, choice, weights, profile.name if profile else None, stopped)
        if warning := (receipt.method.baseline or {}).get("warning"):
            lab.emit(Note(warning[0].upper() + warning[1:] + ".", warning=True))
        stem, dot, rest = plan.out.name.partition(".")
        receipt.save(
            plan.out.with_name(f"{stem}-{receipt.profile}{dot}{rest}") if len(plan.profiles) > 1 else plan.out
        )
        receipts.append(receipt)
    return receipts


def _nothing_passed(lab: Lab) -> str:
    causes = failure_causes(lab.store.trials.values())
    if not causes:
        return f"no candidate passed: the store {lab.plan.store} has no usable trial of these problems"
    lines = [f"  {cause.count} × {cause.example.status}: {cause.example.message}" for cause in causes[:5]]
    return "\n".join(["no candidate passed:", *lines, f"For the logs: dse failures {lab.plan.store}"])


def _require_budget(plan: Plan, store: Store) -> None:
    budget, held = plan.options.trials, len(store.trials)
    untried = len(plan.task.weights.keys() - {problem for _, problem in store.trials})
    if budget is not None and untried > max(0, budget - held):
        raise InputError(
            f"--trials {budget} counts the {held} trials that {plan.store} holds, and leaves too few "
            f"for {untried} new problem(s); give at least {held + untried}, or another --store"
        )


@contextmanager
def _gentle_interrupt(lab: Lab) -> Iterator[None]:
    """The first Ctrl-C ends the search and keeps the best so far. The second is Python's own."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        lab.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
