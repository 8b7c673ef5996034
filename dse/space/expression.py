"""The one small language of constraints, features, flop counts, profiles and dispatch rules.

An expression is parsed with `ast` and interpreted. It is never run as Python.
"""

import ast
import copy
import math
import warnings
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from dse.space import limits
from dse.space.errors import InputError, suggestion
from dse.space.operators import ARITHMETIC, COMPARISONS, FUNCTIONS, number, truth
from dse.space.records import Value

_SEQUENCES = (ast.Tuple, ast.List, ast.Set)


class Expression:
    """`label` says in messages what the text is: `constraint`, `feature "waves"`."""

    def __init__(self, text: str | float, label: str = "expression", tree: ast.expr | None = None) -> None:
        self.text = str(text).strip()
        self.label = label
        self.tree = self._parse() if tree is None else tree

    def __str__(self) -> str:
        """The expression as it stands after substitution; `text` stays as the user wrote it."""
        return ast.unparse(self.tree)

    def error(self, cause: str) -> InputError:
        shown = self.text if len(self.text) <= 200 else self.text[:200] + "..."
        return InputError(f'{self.label} "{shown}": {cause}')

    @cached_property
    def names(self) -> frozenset[str]:
        """The names that it reads; a device fact is one name, `device.threads`."""
        calls = {id(node.func) for node in ast.walk(self.tree) if isinstance(node, ast.Call)}
        return frozenset(
            node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name) and id(node) not in calls
        )

    def require_names(self, known: Collection[str]) -> None:
        for name in sorted(self.names.difference(known)):
            raise self.error(f'unknown name "{name}"; {suggestion(name, known)}')

    def require_words(self, choices: Mapping[str, Collection[Value]]) -> None:
        """Refuses `layout == "rrx"`, which would be silently false."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Compare) and isinstance(node.left, ast.Name) and node.left.id in choices:
                right, values = node.comparators[0], choices[node.left.id]
                for item in right.elts if isinstance(right, _SEQUENCES) else [right]:
                    word = item.value if isinstance(item, ast.Constant) else None
                    if isinstance(word, str) and word not in values:
                        raise self.error(f'{node.left.id} is never "{word}"; {suggestion(word, values)}')

    def evaluate(self, scope: Mapping[str, Any]) -> Any:
        """The value over NumPy columns, which broadcast against each other and against single values."""
        try:
            with np.errstate(all="ignore"):
                return _evaluate(self.tree, scope)
        except KeyError:
            self.require_names(scope.keys())
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise self.error(f"cannot be evaluated: {error}") from None

    def value(self, scope: Mapping[str, Any]) -> Any:
        """The value for single values, as a Python number, word or truth value."""
        return np.asarray(self.evaluate(scope)).item()

    def substitute(self, bindings: Mapping[str, "Value | Expression"]) -> "Expression":
        """With names replaced by values or expressions, and whatever became constant worked out."""
        try:
            with np.errstate(all="ignore"):
                tree = _substitute(self.tree, bindings)
        except (TypeError, ValueError, OverflowError) as error:
            raise self.error(f"cannot be evaluated: {error}") from None
        self._require_size(tree)
        return Expression(self.text, self.label, tree)

    def _parse(self) -> ast.expr:
        if len(self.text) > limits.EXPRESSION_CHARACTERS:
            raise self.error(f"it has more than {limits.EXPRESSION_CHARACTERS:,} characters")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(f"({self.text}\n)" if "\n" in self.text else self.text, mode="eval").body
        except (SyntaxError, ValueError) as error:
            hint = "; write and, or, not" if "&&" in self.text or "||" in self.text else ""
            raise self.error(f"{getattr(error, 'msg', error)}{hint}") from None
        except (RecursionError, MemoryError):
            raise self.error(f"it is nested more than {limits.EXPRESSION_DEPTH} deep") from None
        self._require_size(tree)
        return self._admit(tree)

    def _require_size(self, tree: ast.expr) -> None:
        level, nodes = [tree], 0
        for _ in range(limits.EXPRESSION_DEPTH):
            nodes += len(level)
            if nodes > limits.EXPRESSION_NODES:
                raise self.error(f"it has more than {limits.EXPRESSION_NODES:,} terms")
            level = [c for node in level for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr)]
            if not level:
                return
        raise self.error(f"it is nested more than {limits.EXPRESSION_DEPTH} deep")

    def _admit(self, node: ast.expr) -> ast.expr:
        """A copy of the tree, if the language has all of it."""
        admit = self._admit
        match node:
            case ast.Constant(value=bool() | str()) | ast.Name():
                return node
            case ast.Constant(value=int(value)) if value < 2**63:
                return node
            case ast.Constant(value=float(value)) if math.isfinite(value):
                return node
            case ast.Attribute(value=ast.Name(id="device"), attr=fact):
                return ast.Name(f"device.{fact}")
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                return ast.BinOp(admit(left), op, admit(right))
            case ast.UnaryOp(ast.Not() | ast.USub() | ast.UAdd() as op, operand):
                return ast.UnaryOp(op, admit(operand))
            case ast.BoolOp(op, values):
                return ast.BoolOp(op, [admit(value) for value in values])
            case ast.IfExp(test, body, orelse):
                return ast.IfExp(admit(test), admit(body), admit(orelse))
            case ast.Compare(left, [ast.In() | ast.NotIn() as op], [right]) if isinstance(right, _SEQUENCES):
                return ast.Compare(admit(left), [op], [ast.Tuple([admit(item) for item in right.elts])])
            case ast.Compare(left, ops, rights) if not any(
                isinstance(op, ast.In | ast.NotIn | ast.Is | ast.IsNot) for op in ops
            ):
                return ast.Compare(admit(left), ops, [admit(right) for right in rights])
            case ast.Call(ast.Name(id=name) as function, arguments, []):
                if name not in FUNCTIONS:
                    raise self.error(f'unknown function "{name}"; {suggestion(name, FUNCTIONS)}')
                if not FUNCTIONS[name][1] <= len(arguments) <= FUNCTIONS[name][2]:
                    raise self.error(f"{name} cannot take {len(arguments)} argument(s)")
                return ast.Call(function, [admit(argument) for argument in arguments], [])
        raise self.error(
            f'"{ast.unparse(node)[:80]}" is not allowed; use 64-bit numbers, words, names, arithmetic, '
            f"comparisons, and, or, not, if-else, in (...), {', '.join(FUNCTIONS)}"
        )


def _evaluate(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return scope[name]
        case ast.BinOp(left, op, right):
            return ARITHMETIC[type(op)](number(_evaluate(left, scope)), number(_evaluate(right, scope)))
        case ast.Call(ast.Name(name), arguments):
            return FUNCTIONS[name][0](*(number(_evaluate(argument, scope)) for argument in arguments))
        case ast.Compare(left, ops, rights):
            result, values = np.True_, [_evaluate(item, scope) for item in (left, *rights)]
            for comparison, first, second in zip(ops, values, values[1:], strict=False):
                result = result & COMPARISONS[type(comparison)](first, second)
            return result
        case ast.BoolOp(op, operands):
            return _connect(isinstance(op, ast.And), [np.asarray(_evaluate(o, scope)) for o in operands])
        case ast.IfExp(test, body, orelse):
            return np.where(truth(_evaluate(test, scope)), _evaluate(body, scope), _evaluate(orelse, scope))
        case ast.UnaryOp(ast.Not(), operand):
            return ~truth(_evaluate(operand, scope))
        case ast.UnaryOp(op, operand):
            operand = number(_evaluate(operand, scope))
            return -operand if isinstance(op, ast.USub) else operand
        case ast.Tuple(items):
            return [_evaluate(item, scope) for item in items]
    raise AssertionError(ast.dump(node))


def _connect(conjunction: bool, values: list[Any]) -> Any:
    """`and` and `or` give one of their operands, as in Python."""
    values = [truth(value) if value.dtype.kind == "U" else value for value in values]
    result = values[0]
    for value in values[1:]:
        if result.dtype.kind == value.dtype.kind == "b":
            result = result & value if conjunction else result | value
        else:
            result = np.where(truth(result) == conjunction, value, result)
    return result


def _constant(value: Any) -> ast.expr:
    value = np.asarray(value).item()
    if isinstance(value, float) and not math.isfinite(value):
        raise OverflowError("a number in it is infinite")
    return ast.Constant(value)


def _substitute(node: ast.expr, bindings: Mapping[str, Any]) -> ast.expr:
    if isinstance(node, ast.Name):
        bound = bindings.get(node.id)
        return node if bound is None else bound.tree if isinstance(bound, Expression) else _constant(bound)
    node, children = copy.copy(node), []
    for name, child in ast.iter_fields(node):
        if isinstance(child, ast.expr) and name != "func":
            setattr(node, name, child := _substitute(child, bindings))
            children.append(child)
        elif isinstance(child, list) and child and isinstance(child[0], ast.expr):
            setattr(node, name, child := [_substitute(item, bindings) for item in child])
            children += child
    if not isinstance(node, ast.Tuple) and all(map(_is_constant, children)):
        return _constant(_evaluate(node, {}))
    if isinstance(node, ast.IfExp) and isinstance(node.test, ast.Constant):
        return node.body if node.test.value else node.orelse
    return _shorten(node) if isinstance(node, ast.BoolOp) else node


def _is_constant(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) or (
        isinstance(node, ast.Tuple) and all(map(_is_constant, node.elts))
    )


def _shorten(node: ast.BoolOp) -> ast.expr:
    """Drops the operands of `and` and `or` that a constant has made idle."""
    kept = []
    for operand in node.values:
        deciding = isinstance(operand, ast.Constant) and bool(operand.value) != isinstance(node.op, ast.And)
        if deciding or not isinstance(operand, ast.Constant) or operand is node.values[-1]:
            kept.append(operand)
        if deciding:
            break
    return kept[0] if len(kept) == 1 else ast.BoolOp(node.op, kept)
