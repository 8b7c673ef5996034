"""Turns a workload into the problems of one space, and says what did not fit."""

from collections import defaultdict
from collections.abc import Mapping

from dse.space.errors import InputError, counted
from dse.space.fields import Field, match_value, switched_size
from dse.space.records import Point, Problem, Value
from dse.space.space import Space
from dse.workloads.columns import CK_VARIANT
from dse.workloads.families import CK_VARIANTS, FAMILIES, GEMM, Family
from dse.workloads.workload import Entry, Workload

EXAMPLES_SHOWN = 3
# Traits that hardly change which kernel is best, and what a note calls them.
_EXTRAS = {"bias": "the bias was", "multi_d": "the D tensors were", "preshuffle": "the shuffling of B was"}


class _Unfit(Exception):
    """The space cannot express a problem. `setting` is the override under which it could."""

    def __init__(self, cause: str, setting: str = "") -> None:
        self.cause = cause
        self.setting = setting


def bind(workload: Workload, space: Space) -> tuple[dict[Problem, float], list[str]]:
    """The space's problems with their weights, and notes that add to the workload's own."""
    weights: dict[Problem, float] = {}
    skipped: dict[str, list[Entry]] = defaultdict(list)
    simplified: dict[str, list[Entry]] = defaultdict(list)
    rescued: dict[str, float] = defaultdict(float)  # the work that each override would bring in
    kept_work = 0.0
    for entry in workload.entries:
        try:
            values, changes = _fit(entry, space)
        except _Unfit as unfit:
            skipped[unfit.cause].append(entry)
            rescued[unfit.setting] += entry.work
            continue
        try:
            problem = space.problem(values)
        except InputError as error:
            raise InputError(f"{entry.origin or workload.source}: {error}") from None
        weights[problem] = weights.get(problem, 0) + entry.weight
        kept_work += entry.work
        for change in changes:
            simplified[change].append(entry)
    notes = [
        f"Skipped {_amount(group, workload)}: {cause}{_examples(group, space)}."
        for cause, group in skipped.items()
    ]
    setting = max(filter(None, rescued), key=rescued.__getitem__, default="")
    if not weights:
        advice = [f"Try {setting}."] if setting else []
        raise InputError(" ".join([f"{workload.source} has no problem for {space.name}.", *notes, *advice]))
    if setting and rescued[setting] > kept_work:
        notes.append(f"More work is skipped than tuned. Try {setting}.")
    notes += [f"Simplified {_amount(group, workload)}: {change}." for change, group in simplified.items()]
    return weights, notes


def _amount(entries: list[Entry], workload: Workload) -> str:
    problems = counted(len(entries), f"{entries[0].family} problem" if entries[0].family else "problem")
    calls = counted(sum(entry.weight for entry in entries), "call")
    return f"{problems} ({calls})" if workload.weighted else problems


def _examples(entries: list[Entry], space: Space) -> str:
    if entries[0].family != GEMM.name or space.family not in (None, GEMM.name):
        return ""
    shown = [
        str(Point({n: v for n, v in e.problem.items() if n in GEMM.sizes})) for e in entries[:EXAMPLES_SHOWN]
    ]
    return f" ({'; '.join(shown)}{'; ...' * (len(entries) > EXAMPLES_SHOWN)})"


def _fit(entry: Entry, space: Space) -> tuple[dict[str, Value], list[str]]:
    """An entry's values under the space's names, and what was dropped on the way."""
    if entry.family and space.family and entry.family != space.family:
        raise _Unfit(f"{space.name} is for {space.family}")
    family = FAMILIES.get(entry.family or space.family)
    fields = {field.name.lower(): field for field in space.fields}
    given = {name.lower(): value for name, value in entry.problem.items()}
    changes: list[str] = []
    if family is GEMM and "layout" in fields:
        given = _with_row_major_output(given, fields["layout"], changes)
    for size in (switched_size(field, space.fields) for field in space.fields if field.values == (False,)):
        fields.pop(size.name.lower() if size else "", None)  # the space has it in name only
    if family is GEMM and CK_VARIANT in fields:
        given = _with_ck_variant(given, fields[CK_VARIANT])
    for name in (name for name in _EXTRAS if family and name in given):
        is_offered = name in fields and _value(fields[name], given[name], family) is not None
        if not is_offered and given.pop(name) not in (False, "none"):
            changes.append(f"{_EXTRAS[name]} dropped, since {space.name} has none")
    full = family.spelled_out(given) if family else given
    if missing := [
        field.name
        for name, field in fields.items()
        if name not in full and field.default is None and not field.follows
    ]:
        cause = f"the size {', '.join(missing)} is missing"
        if entry.origin:
            raise InputError(f"{entry.origin}: {cause}; {space.name} needs a column and a value for it")
        raise _Unfit(f"{cause}, which {space.name} needs")
    values, unfits = {}, []
    for name, field in fields.items():
        if name in full and (name in given or not field.follows):
            values[field.name] = _value(field, full[name], family)
            if values[field.name] is None:
                unfits.append(_unsupported(field, full[name], space))
    unfits += _inexpressible(given, fields, family, space) if family else []
    if unfits:
        raise _Unfit(
            "; ".join(one.cause for one in unfits), " ".join(one.setting for one in unfits if one.setting)
        )
    if ignored := [
        n for n in given if n not in fields and not (family and given[n] == family.implied(n, given))
    ]:
        changes.append(f"ignored {', '.join(ignored)}, which {space.name} does not have")
    return {name: value for name, value in values.items() if value is not None}, changes


def _with_row_major_output(given: dict[str, Value], layout: Field, changes: list[str]) -> dict[str, Value]:
    """A product with a column-major C is the transposed product with a row-major one."""
    order = str(given.get("layout"))
    is_flipped = order in GEMM.traits["layout"] and order[2] == "c" and {"m", "n"} <= given.keys()
    if not is_flipped or order in (layout.values or ()):
        return given
    flipped, sided = order.translate(str.maketrans("rc", "cr")), ("bias", "preshuffle")
    changes += [
        f"{_EXTRAS[name]} dropped, since the product was transposed" for name in sided if given.get(name)
    ]
    kept = {name: value for name, value in given.items() if name not in sided}
    return kept | {"m": given["n"], "n": given["m"], "layout": flipped[1] + flipped[0] + "r"}


def _with_ck_variant(given: dict[str, Value], variant: Field) -> dict[str, Value]:
    for word, traits in CK_VARIANTS.items():
        if word in (variant.values or ()) and traits.items() <= given.items():
            return {CK_VARIANT: word} | {name: value for name, value in given.items() if name not in traits}
    return given


def _value(field: Field, value: Value, family: Family | None) -> Value | None:
    """The space's own word for a trait's value: it may call fp32 `float32`."""
    if field.values is None:
        return value
    choice, name = match_value(value, field.values), field.name.lower()
    speller = family or GEMM
    if choice is None and name in speller.traits and (meant := speller.trait_value(name, value)) is not None:
        return next((word for word in field.values if speller.trait_value(name, word) == meant), None)
    return choice


def _unsupported(field: Field, value: Value, space: Space) -> _Unfit:
    offered = ", ".join(map(str, field.values or ()))
    return _Unfit(
        f"{space.name} has no {field.name}={value}, only {offered}", f"--set {field.name}={field.default}"
    )


def _inexpressible(
    given: Mapping[str, Value], fields: Mapping[str, Field], family: Family, space: Space
) -> list[_Unfit]:
    """Fields that the space lacks and that change the operation, as a batch does."""
    unfits = []
    for name, value in given.items():
        implied = family.implied(name, given)
        leader_is_ignored = name in family.follows and family.follows[name] not in fields
        if name not in fields and implied not in (None, value) and not leader_is_ignored:
            cause = f"{name}={value}" if name in family.traits else f"size {name}"
            unfits.append(_Unfit(f"{space.name} has no {cause}", f"--set {name}={implied}"))
    return unfits
