"""Launches the Triton kernels on torch tensors."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton

from dse.backends import triton_runtime

from .interface import REMEMBERED_CALLS, Call, Interface, Kernel, Seen, Unsupported, scalar, show
from .rule import Device, Selector
from .workspaces import Workspaces

_LARGEST_GRID = (2**31 - 1, 65_535, 65_535)


class Launch(NamedTuple):
    """How to build a kernel. `plan` takes the sizes, and gives the grid, workspace lengths and map shapes."""

    source: str
    entry: str
    recipe: dict[str, Any]
    plan: Callable[..., dict[str, Any]]


class _Plan(NamedTuple):
    """A launch with all but its data filled in. Each list starts its items with a place in `passed`."""

    device: int
    runner: Callable[..., None] | None
    passed: list[Any]
    pointers: list[tuple[int, int]]
    tensor_maps: list[tuple[int, int, list[int]]]
    scalars: list[tuple[int, int, str, str]]
    workspaces: list[tuple[int, str, str, bool, int]]
    zeroed: list[int]
    outputs: list[int]
    alignment_bytes: int


class GpuLibrary:
    def __init__(
        self, folder: Path, interface: Interface, devices: Sequence[Device], launches: Sequence[Launch]
    ) -> None:
        self._folder, self._interface, self._launches = folder, interface, launches
        self._selector = Selector(interface, devices)
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._loaded: dict[tuple[int, int], Any] = {}  # a binary is loaded into one device
        self._workspaces: dict[int, Workspaces] = {}
        self._current_stream: Any = None

    def select(self, given: Mapping[str, Any], arch: str | None) -> Kernel:
        problem, first = self._interface.problem(given), self._selector.devices[0]
        if arch is None and torch.cuda.is_available():
            device = _identify(torch.cuda.current_device())
        else:
            device = arch or first.arch, ""
        return self._interface.kernels[self._selector.select(problem, *device)]

    def compile(self, index: int) -> Any:
        launch = self._launches[index]
        function = triton_runtime.load_function(self._folder / launch.source, launch.entry)
        return triton_runtime.compile_recipe(function, launch.recipe)

    def compile_all(self, names: Sequence[str]) -> int:
        indices = map(self._interface.kernel_index, names) if names else range(len(self._launches))
        return sum(len(self.compile(index).kernel) for index in indices)

    def run(
        self, name: str | None, fields: tuple[Any, ...], arrays: tuple[Any, ...], scalars: tuple[Any, ...]
    ) -> None:
        try:
            key = [name, fields]
            for array in arrays:
                key.append(
                    None if array is None else (array.dtype, array.shape, array.stride(), array.device)
                )
            plan, keyed = self._plans.get(tuple(key)), True
        except (AttributeError, TypeError, RuntimeError):  # not a dense tensor, or a size with no hash
            plan, keyed = None, False
        if plan is None:
            plan = self._plan(name, fields, arrays)
            if len(self._plans) >= REMEMBERED_CALLS:
                self._plans.clear()
            if keyed:
                self._plans[tuple(key)] = plan
        if plan.runner is None:
            return
        if torch.cuda.current_device() == plan.device:
            self._launch(plan, arrays, scalars)
        else:
            with torch.cuda.device(plan.device):
                self._launch(plan, arrays, scalars)

    def _launch(self, plan: _Plan, arrays: Sequence[Any], scalars: Sequence[Any]) -> None:
        assert plan.runner is not None
        addresses, bits = [], 0
        for array in arrays:
            addresses.append(address := 0 if array is None else array.data_ptr())
            bits |= address
        if bits % plan.alignment_bytes:
            return self._launch_on_copies(plan, arrays, scalars)
        passed, stream = plan.passed.copy(), self._current_stream(plan.device)
        for slot, place in plan.pointers:
            passed[slot] = addresses[place]
        for slot, place, shape in plan.tensor_maps:
            passed[slot] = triton_runtime.TensorMap(arrays[place], shape)
        for slot, place, name, dtype in plan.scalars:
            passed[slot] = scalar(name, dtype, scalars[place])
        if plan.workspaces:
            workspaces, capturing = self._workspaces[plan.device], torch.cuda.is_current_stream_capturing()
            for slot, name, dtype, zeroed, length in plan.workspaces:
                if capturing:
                    passed[slot] = workspaces.for_graph(dtype, zeroed, length)
                else:
                    passed[slot] = workspaces.for_stream(stream, name, dtype, zeroed, length)
        for place in plan.zeroed:
            arrays[place].zero_()
        return plan.runner(*passed, stream=stream)

    def _launch_on_copies(self, plan: _Plan, arrays: Sequence[Any], scalars: Sequence[Any]) -> None:
        with torch.no_grad():
            copies = [_aligned(array, plan.alignment_bytes) for array in arrays]
            self._launch(plan, copies, scalars)
            for place in plan.outputs:
                if copies[place] is not arrays[place]:
                    arrays[place].copy_(copies[place])

    def _plan(self, name: str | None, fields: Sequence[Any], arrays: Sequence[Any]) -> _Plan:
        interface = self._interface
        named = None if name is None else interface.kernel_index(name)
        call = interface.check(fields, list(map(_describe, interface.arrays, arrays)))
        device = _device_index(dict(zip(interface.arrays, arrays, strict=True)))
        if call.empty:
            return _Plan(device, None, [], [], [], [], [], [], [], 1)
        index = self._selector.select(call.problem, *_identify(device), named)
        with torch.cuda.device(device):
            if (index, device) not in self._loaded:
                self._loaded[index, device] = self.compile(index)
                self._workspaces.setdefault(device, Workspaces(torch.device("cuda", device)))
                self._current_stream = triton.runtime.driver.active.get_current_stream
            return self._bind(call, index, device)

    def _bind(self, call: Call, index: int, device: int) -> _Plan:
        interface, problem, recipe = self._interface, call.problem, self._launches[index].recipe
        sized = self._launches[index].plan(*(problem[name] for name in interface.sizes))
        if any(extent > most for extent, most in zip(sized["grid"], _LARGEST_GRID, strict=True)):
            raise Unsupported(f'unsupported problem "{show(problem)}": the grid {sized["grid"]} is too large')
        place = interface.arrays.index
        plan = _Plan(
            device=device,
            runner=self._loaded[index, device][sized["grid"]],
            passed=[None] * len(recipe["signature"]),
            pointers=[],
            tensor_maps=[],
            scalars=[],
            workspaces=[],
            zeroed=list(map(place, recipe["zero"])),
            outputs=[place(name) for name, array in call.form.arrays.items() if array.output],
            alignment_bytes=max(triton_runtime.POINTER_ALIGNMENT, interface.kernels[index].alignment_bytes),
        )
        for slot, (name, _) in enumerate(recipe["signature"]):
            if name in recipe["constants"]:
                plan.passed[slot] = recipe["constants"][name]
            elif workspace := recipe["workspaces"].get(name):
                plan.workspaces.append((slot, name, workspace["dtype"], workspace["zeroed"], sized[name]))
            elif name in recipe["tensor_maps"]:
                plan.tensor_maps.append((slot, place(recipe["tensor_maps"][name]), sized[name]))
            elif name in problem:
                plan.passed[slot] = scalar(name, call.form.scalars.get(name, "int32"), problem[name])
            elif name in call.form.scalars:
                plan.scalars.append((slot, interface.scalars.index(name), name, call.form.scalars[name]))
            else:
                plan.pointers.append((slot, place(name)))
        return plan


def _identify(device: int) -> tuple[str, str]:
    """A GPU's architecture and model."""
    major, minor = torch.cuda.get_device_capability(device)
    return f"sm_{10 * major + minor}", torch.cuda.get_device_name(device)


def _device_index(arrays: Mapping[str, Any]) -> int:
    devices = {name: array.device for name, array in arrays.items() if array is not None}
    if len(set(devices.values())) > 1 or any(device.type != "cuda" for device in devices.values()):
        places = ", ".join(f'"{name}" is on {device}' for name, device in devices.items())
        raise ValueError(f"the tensors must be on one CUDA device, but {places}")
    return int(next(iter(devices.values())).index)


def _describe(name: str, array: Any) -> Seen | None:
    if array is None:
        return None
    if not isinstance(array, torch.Tensor) or array.layout != torch.strided:
        raise TypeError(f'"{name}" must be a dense torch tensor, not {type(array).__name__}')
    transposed = array.permute(tuple(reversed(range(array.dim()))))
    orders = "C" * array.is_contiguous() + "F" * transposed.is_contiguous()
    return Seen(str(array.dtype).removeprefix("torch."), tuple(array.shape), orders)


def _aligned(array: Any, alignment_bytes: int) -> Any:
    if array is None or array.data_ptr() % alignment_bytes == 0:
        return array
    buffer = array.new_empty(array.numel() + alignment_bytes)
    start = -buffer.data_ptr() % alignment_bytes // array.element_size()
    return buffer.as_strided(array.shape, array.stride(), start).copy_(array)
