"""Compiles and launches a Triton kernel from a recipe. The tuner and generated modules share this file."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import triton

POINTER_ALIGNMENT = 16  # promised to the compiler for every array


@cache
def load_function(path: Path, entry: str) -> Any:
    specification = importlib.util.spec_from_file_location(f"_kernel_{abs(hash(path))}", path)
    assert specification is not None and specification.loader is not None
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    sys.path.append(str(path.parent))
    try:
        specification.loader.exec_module(module)
    finally:
        sys.path.pop()
    return getattr(module, entry)


def compile_recipe(function: Any, recipe: Mapping[str, Any]) -> Any:
    """Nothing is assumed of the sizes, so one build serves them all. It needs no GPU."""
    from triton.backends.compiler import GPUTarget

    signature = dict(recipe["signature"])
    aligned = {
        (place,): [["tt.divisibility", POINTER_ALIGNMENT]]
        for place, kind in enumerate(signature.values())
        if kind.startswith("*")
    }
    source = triton.compiler.ASTSource(function, signature, dict(recipe["constants"]), aligned)
    return triton.compile(source, GPUTarget("cuda", recipe["capability"], 32), dict(recipe["options"]))


class TensorMap:
    """What Triton's launcher reads of a tensor descriptor, without the checks that cost microseconds."""

    __slots__ = ("base", "shape", "strides")
    padding = "zero"

    def __init__(self, base: Any, shape: list[int]) -> None:
        self.base, self.shape, self.strides = base, shape, [1] * len(shape)
        for axis in range(len(shape) - 1, 0, -1):
            self.strides[axis - 1] = self.strides[axis] * shape[axis]


def bind(
    compiled: Any,
    recipe: Mapping[str, Any],
    plan: Mapping[str, Any],
    values: Mapping[str, Any],
    workspace: Callable[[str, int], Any],
) -> Callable[[], None]:
    """A function that launches on the current stream.

    `plan` holds what depends on the sizes: the grid, each workspace's length and each tensor map's shape.
    """
    known = {**values, **recipe["constants"]}
    for name in recipe["workspaces"]:
        known[name] = workspace(name, plan[name])
    for name, array in recipe["tensor_maps"].items():
        known[name] = TensorMap(values[array], plan[name])
    passed = [known[name] for name, _ in recipe["signature"]]
    zeroed = [values[name] for name in recipe["zero"]]
    runner = compiled[plan["grid"]]

    def launch() -> None:
        for array in zeroed:
            array.zero_()
        runner(*passed)

    return launch
