"""Runs a study from its options to its receipts."""

import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from dse.measure.device_lock import device_lock
from dse.receipt.receipt import Receipt
from dse.search.samplers import make_search
from dse.space.errors import InputError, NegativeAnswer, counted
from dse.space.mix import Mix, members
from dse.space.records import Trial
from dse.space.space import Space
from dse.store.mixed import MixedStore
from dse.store.store import Store
from dse.study.energy import make_finals
from dse.study.events import Activity, Event, Listener, Note, Started
from dse.study.failures import failure_causes
from dse.study.lab import Lab
from dse.study.options import Options
from dse.study.plan import Plan, describe_setup, make_outline, suffixed
from dse.study.profiles import Profile
from dse.study.receipts import make_receipt
from dse.study.searching import Searching
from dse.study.sites import open_sites, plans_for


@dataclass(frozen=True)
class Tuned:
    """There is a receipt for each profile, or one if there are none."""

    receipts: list[Receipt]
    trials: list[Trial]
    store: Path


def run_study(space: Space, options: Options, emit: Listener, started: float, single: bool = False) -> Tuned:
    """`started` is when the time budget began, on the monotonic clock. Waiting for devices is free.

    With `single`, a study that would give several receipts is refused.
    """
    outline = make_outline(space, options, emit)
    with ExitStack() as stack:
        queued = time.monotonic()
        sites = stack.enter_context(open_sites(outline, emit))
        started += time.monotonic() - queued
        plans = plans_for(outline, sites)
        if single and (len(plans) > 1 or len(outline.profiles) > 1):
            several = "kinds of device" if len(plans) > 1 else "profiles"
            raise InputError(f"several {several} give several receipts; call dse.tune_profiles for those")
        stores = _open_stores(stack, plans, emit)
        queued = time.monotonic()
        for name in sorted(name for plan in plans for name in plan.lock_names):
            stack.enter_context(device_lock(name, lambda text: emit(Note(text))))
        started += time.monotonic() - queued
        labs = [
            Lab(plan, store, emit if plan is plans[0] else _aside(plan, emit), started)
            for plan, store in zip(plans, stores, strict=True)
        ]
        stack.enter_context(_gentle_interrupt(labs))
        receipts = _run_lab(labs[0]) if len(labs) == 1 else _side_by_side(labs)
        return Tuned(receipts, [trial for store in stores for trial in store.listed()], outline.store)


def _open_stores(stack: ExitStack, plans: list[Plan], emit: Listener) -> Sequence[Store | MixedStore]:
    """One file, seen from each kind of device."""
    space, options = plans[0].task.space, plans[0].options
    views: list[list[Store]] = []  # by member, then by kind of device
    for member in members(space):
        first, *beside = (describe_setup(plan.backend.part(member)) for plan in plans)
        own = plans[0].backend.part(member).space
        if views:
            store = views[0][0].rival(own, first, beside, space.fields)
        else:
            limits_s = options.timeout, options.build_timeout
            store = stack.enter_context(closing(Store(plans[0].store, own, first, limits_s, beside)))
        views.append([store, *store.siblings])
    stores: Sequence[Store | MixedStore] = views[0]
    if isinstance(space, Mix):
        stores = [MixedStore(space, seen) for seen in zip(*views, strict=True)]
    for plan, one in zip(plans, stores, strict=True):
        _require_budget(plan, one)
    for staleness in dict.fromkeys(filter(None, (one.staleness() for one in stores))):
        emit(Note(staleness, warning=True))
    return stores


def _run_lab(lab: Lab) -> list[Receipt]:
    with closing(lab):
        lab.runner.start()
        options, earlier = lab.plan.options, list(lab.store.trials.values())
        budget = options.trials, options.seconds
        _note_shares(lab)
        if lab.backend.settings.energy and lab.backend.energy == "metered" and lab.backend.cache == "cold":
            lab.emit(Note("Energy is read with a warm cache; --cache warm makes the search agree with that."))
        lab.emit(Started(lab.space, lab.backend.device, lab.task.weights, earlier, *budget, lab.plan.store))
        return conclude(lab, _search(lab))


def _note_shares(lab: Lab) -> None:
    taken, total = (
        {part.member.name: len(part.task.weights) for part in lab.task.parts},
        len(lab.task.weights),
    )
    for member in members(lab.space):
        if (count := taken.get(member.name, 0)) < total:
            objections = Counter(filter(None, map(member.objection, lab.task.weights)))
            share = f"{count or 'none'} of the {counted(total, 'problem')}"
            cause = max(objections, key=objections.__getitem__, default="has no config for the rest")
            lab.emit(Note(f"{member.name} takes {share}: it {cause}.", warning=not count))


def _side_by_side(labs: list[Lab]) -> list[Receipt]:
    """Each kind of device has a study of its own. One that fails leaves the others to finish."""
    # Threads that borrow standard output might put back each other's.
    with redirect_stdout(sys.stdout), ThreadPoolExecutor(len(labs)) as pool:
        try:
            wait(running := [pool.submit(_run_lab, lab) for lab in labs])
        except KeyboardInterrupt:
            for lab in labs:
                lab.runner.interrupted = lambda: True
            raise
    return [receipt for one in running for receipt in one.result()]


def _aside(plan: Plan, emit: Listener) -> Listener:
    """A watcher follows the first kind of device. Of the others it hears only the start and the notes."""

    def hear(event: Event) -> None:
        if isinstance(event, Started):
            emit(Note(f"Also tuning on {event.device.name}, for {plan.out}."))
        elif isinstance(event, Note):
            emit(Note(f"{plan.backend.device.name}: {event.text}", event.warning))

    return hear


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
    plan, finals, receipts = lab.plan, make_finals(lab), []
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
        receipt.save(suffixed(plan.out, str(receipt.profile)) if len(plan.profiles) > 1 else plan.out)
        receipts.append(receipt)
    return receipts


def _nothing_passed(lab: Lab) -> str:
    causes = failure_causes(lab.store.trials.values())
    if not causes:
        return f"no candidate passed: the store {lab.plan.store} has no usable trial of these problems"
    lines = [f"  {cause.count} × {cause.example.status}: {cause.example.message}" for cause in causes[:5]]
    return "\n".join(["no candidate passed:", *lines, f"For the logs: dse failures {lab.plan.store}"])


def _require_budget(plan: Plan, store: Store | MixedStore) -> None:
    budget, held = plan.options.trials, len(store.trials)
    untried = len(plan.task.weights.keys() - {problem for _, problem in store.trials})
    if budget is not None and untried > max(0, budget - held):
        raise InputError(
            f"--trials {budget} counts the {held} trials that {plan.store} holds, and leaves too few "
            f"for {untried} new problem(s); give at least {held + untried}, or another --store"
        )


@contextmanager
def _gentle_interrupt(labs: list[Lab]) -> Iterator[None]:
    """The first Ctrl-C ends the search and keeps the best so far. The second is Python's own."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        for lab in labs:
            lab.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
