"""What a call must leave in memory, learnt by running the default config. No argument's role is declared."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from dse.autotuner.arena import Layout, Place
from dse.backends.base import Check
from dse.backends.judging import Expected
from dse.backends.tolerance import default_tolerance, root_mean_square
from dse.space.arguments import Argument
from dse.space.records import WRONG

POISON = -1  # all bits set: a NaN
TF32_EPSILON, BFLOAT16_EPSILON = 2**-10, 2**-7
NOISE_ROOM = 4  # times the difference between two runs of the default config


@dataclass(frozen=True)
class Case:
    """A call, but for its data. `references` are the user's results by argument; None is scratch space."""

    layout: Layout
    references: Mapping[str, Any]
    tolerance: float | None
    uses_dot: bool


class Output:
    """A tensor that the kernel writes. `scale` is taken from the elements that are `written`."""

    def __init__(
        self, name: str, place: Place, live: Any, wanted: Any, written: Any, tolerance: float
    ) -> None:
        if not _is_real(place):
            self.expected = Expected(torch, name, place.bits(live), wanted.view(place.bits(live).dtype), 0, 1)
            return
        wanted = wanted.to(torch.float64 if place.dtype.itemsize == 8 else torch.float32)
        scale = root_mean_square(torch, wanted[written]) + torch.finfo(place.dtype).smallest_normal
        self.expected = Expected(torch, name, place.view(live), wanted, tolerance, scale)

    def passes(self) -> bool:
        return bool(self.expected.passing().all())


class Expectation:
    """`run` launches the default config on `live`, and waits for it."""

    def __init__(self, case: Case, pristine: Any, live: Any, run: Callable[[], object]) -> None:
        self._case, self._pristine, self._live, self._run = case, pristine, live, run
        self._places = {name: place.distinct() for name, place in case.layout.places.items()}
        self._result = pristine.clone()
        self._run_afresh()
        for region in case.layout.regions:  # so that not even the default may touch a guard zone
            self._result[region] = live[region]
        self._add_overflows()
        self._outputs: dict[str, Output | None] = {}  # None is not compared
        for name, place in self._places.items():
            written = place.bits(self._result) != place.bits(pristine)
            if name in case.references or bool(written.any()):
                self._outputs[name] = self._output(name, written)
        self._allow_for_noise()
        for name, place in self._places.items():
            if _is_real(place):
                self._poison(name, place)
        starts = [self._places[name].start for name in self._outputs]
        self._written = [r for r in case.layout.regions if any(r.start <= s < r.stop for s in starts)]

    def restore(self) -> None:
        """Enough between timed runs: locks, counters and sums start again."""
        for region in self._written:
            self._live[region] = self._pristine[region]

    def judge(self, elapsed_ms: float, thorough: bool) -> Check:
        compared = [output for output in self._outputs.values() if output]
        for output in compared:
            if not output.passes():
                return Check(
                    WRONG, output.expected.explain().replace("the space", "dse.autotune"), elapsed_ms
                )
        check = Check(elapsed_ms=elapsed_ms)
        if thorough and compared:
            error = max(output.expected.accuracy()[0] for output in compared)
            check = replace(check, error=error, tolerance=max(o.expected.tolerance for o in compared))
        damage = self._damage()
        return Check(WRONG, damage, elapsed_ms, damaged=True) if damage else check

    def _run_afresh(self) -> None:
        self._live.copy_(self._pristine)
        self._run()

    def _damage(self) -> str:
        """It spoils the outputs, so it comes last."""
        live, result = self._live, self._result
        for name in self._outputs:
            self._places[name].bits(live).copy_(self._places[name].bits(result))
        if torch.equal(live.view(torch.int64), result.view(torch.int64)):
            return ""
        for name, place in self._places.items():
            if not torch.equal(place.bits(live), place.bits(result)):
                return f'it wrote into "{name}", which the default config only reads'
        first = int((live != result).to(torch.uint8).argmax())
        nearest = min(self._places, key=lambda name: _distance(self._places[name], first))
        return f'it wrote outside "{nearest}"'

    def _add_overflows(self) -> None:
        """A kernel given `x[0]` may write all of `x`. What lies around such a view is an output too."""
        self._live.copy_(self._result)
        for place in self._places.values():
            place.bits(self._live).copy_(place.bits(self._pristine))
        for region in self._case.layout.regions:
            if not torch.equal(self._live[region], self._pristine[region]):
                name, place = next(
                    i for i in self._places.items() if region.start <= i[1].start < region.stop
                )
                length = (region.stop - region.start) // place.dtype.itemsize
                self._places[f"the storage of {name}"] = Place(region.start, place.dtype, (length,), (1,))

    def _output(self, name: str, written: Any, noise: float = 0.0) -> Output | None:
        place, references = self._places[name], self._case.references
        wanted = place.view(self._result)
        if name in references:
            if references[name] is None:
                return None
            wanted, written = references[name].to(self._live.device), torch.ones_like(written)
        return Output(name, place, self._live, wanted, written, max(noise, self._tolerance(place)))

    def _tolerance(self, place: Place) -> float:
        """Two right configs round differently at the narrowest precision in use, not just the output's."""
        if not _is_real(place) or self._case.tolerance is not None:
            return self._case.tolerance or 0.0
        real = [p for p in self._places.values() if _is_real(p)]
        epsilons = [min(torch.finfo(p.dtype).eps, BFLOAT16_EPSILON) for p in real]
        if self._case.uses_dot and any(p.dtype == torch.float32 for p in real):
            epsilons.append(TF32_EPSILON)
        summing = default_tolerance(_argument(place), list(map(_argument, real)), None)
        return float(max(summing, 4 * max(epsilons), 2 * torch.finfo(place.dtype).eps))

    def _allow_for_noise(self) -> None:
        """Atomics land in any order. Floats then get more room, and integers cannot be compared."""
        self._run_afresh()
        for name, output in self._outputs.items():
            place = self._places[name]
            if not output or name in self._case.references:
                continue
            if torch.equal(place.bits(self._live), place.bits(self._result)):
                continue
            if not _is_real(place):
                self._outputs[name] = None
            elif self._case.tolerance is None:
                written = place.bits(self._result) != place.bits(self._pristine)
                self._outputs[name] = self._output(name, written, NOISE_ROOM * output.expected.accuracy()[0])

    def _poison(self, name: str, place: Place) -> None:
        """A buffer may hold the answer already. NaNs go wherever the default config is right despite them.

        Zeros and infinities stay, since another config may accumulate where the default overwrites.
        """
        before, bits = place.bits(self._pristine), place.bits(self._live)
        values = place.view(self._pristine)
        values = values.float() if place.dtype.itemsize == 1 else values
        doubted = (values != 0) & values.isfinite()
        if not bool(doubted.any()):
            return
        self._live.copy_(self._pristine)
        bits.masked_fill_(doubted, POISON)
        self._run()
        overwritten = doubted & (bits != POISON)
        if not bool(overwritten.any()):
            return
        bits.copy_(torch.where(doubted & ~overwritten, before, bits))
        outputs = {name: self._output(name, overwritten), **self._outputs}
        if all(output.passes() for output in outputs.values() if output):
            self._outputs = outputs
            before.masked_fill_(overwritten, POISON)


def _is_real(place: Place) -> bool:
    return bool(place.dtype.is_floating_point) and "_x2" not in str(place.dtype)  # those are packed in pairs


def _argument(place: Place) -> Argument:
    """Sums are at least in fp32."""
    return Argument("", "in", np.dtype(np.float64 if place.dtype.itemsize == 8 else np.float32), place.shape)


def _distance(place: Place, offset: int) -> int:
    end = place.start + math.prod(place.shape) * place.dtype.itemsize
    return int(max(place.start - offset, offset - end, 0))
