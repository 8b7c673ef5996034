"""The terms that a cost is made of: products of sizes, features and their ceilings."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, compress
from typing import Any, TypeAlias

import numpy as np

from dse.receipt.cost_data import Array, Indices
from dse.space import limits
from dse.space.errors import InputError
from dse.space.expression import Expression
from dse.space.mix import SPACE
from dse.space.records import Value
from dse.space.space import Space

Term: TypeAlias = tuple[int, ...]  # the places of its factors, in order; () is the constant

DEGREE = 3
FACTORS = 96
LARGEST_FACTOR = 1e90  # at the largest sizes, so that a term of `DEGREE` factors stays finite
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod)


@dataclass(frozen=True)
class Factor:
    """`is_declared` tells what the space's author wrote from what was guessed from a parameter or size."""

    expression: Expression
    is_declared: bool
    operations: frozenset[tuple[str, int]]  # its subexpressions that are left for run time, with their work
    growth: Array  # the power of each size that it follows when all are large


@dataclass(frozen=True)
class Factors:
    """The factors on offer, and their values by factor, config and problem."""

    items: Sequence[Factor]
    values: Array
    steepest: Array  # the highest power of each size that a term may have

    def part(self, rows: Indices, columns: Indices) -> "Factors":
        return replace(self, values=np.ascontiguousarray(self.values[:, rows[:, None], columns]))

    def products(self, terms: Sequence[Term]) -> Array:
        """The values by term, config and problem."""
        products = np.ones((len(terms), *self.values.shape[1:]), self.values.dtype)
        for position in range(DEGREE):
            having = [place for place, term in enumerate(terms) if len(term) > position]
            products[having] *= self.values[[terms[place][position] for place in having]]
        return products

    def seeds(self) -> list[Term]:
        """Where the search for a term starts: each declared factor, and pairs of them."""
        declared = [place for place, factor in enumerate(self.items) if factor.is_declared]
        return [*combinations(declared, 1), *combinations(declared[:20], 2)]

    def neighbours(self, term: Term) -> list[Term]:
        """The terms with one factor added or replaced."""
        stems = [term[:place] + term[place + 1 :] for place in range(len(term))]
        stems += [term] if len(term) < DEGREE else []
        places = range(len(self.items))
        return [tuple(sorted((*stem, place))) for stem in stems for place in places]

    def tame(self, terms: Sequence[Term]) -> list[Term]:
        """A term that outgrows the work itself may fit the tuned sizes, but would rule all larger ones."""
        growths = np.array([factor.growth for factor in self.items] + [0 * self.steepest])
        places = np.array([term + (-1,) * (DEGREE - len(term)) for term in terms], int).reshape(-1, DEGREE)
        return list(compress(terms, (growths[places].sum(axis=1) <= self.steepest + 0.1).all(axis=1)))

    def intricacy(self, term: Term) -> int:
        """Guessed factors count double: there are many, so some will fit by chance."""
        return sum(1 if self.items[place].is_declared else 2 for place in term)

    def operations(self, terms: Iterable[Term]) -> int:
        """The arithmetic in a sum of terms, with equal subexpressions shared as a compiler would."""
        terms = list(terms)
        shared = frozenset().union(*(self.items[place].operations for term in terms for place in term))
        return sum(work for _, work in shared) + sum(len(term) + 1 for term in terms if term)

    def text(self, coefficient: float, term: Term, bindings: Mapping[str, Value]) -> str:
        """One kernel's term, over the sizes alone."""
        constant = ast.Constant(float(f"{coefficient:.4g}"))
        if not term:
            return ast.unparse(constant)
        # The coefficient stays outside the product, so that kernels with equal tiles share it.
        trees = (self.items[place].expression.substitute(bindings).tree for place in term)
        product = reduce(lambda left, right: ast.BinOp(left, ast.Mult(), right), trees)
        return ast.unparse(ast.BinOp(constant, ast.Mult(), _without_overflow(product)))


def find_factors(space: Space, scope: Mapping[str, Any], shape: tuple[int, int]) -> Factors:
    """Those that vary between the problems and are never negative. Of proportional ones, the first."""
    real = {**scope, **{name: scope[name].astype(float) for name in space.sizes}}
    largest = {**scope, **{name: np.full((1, 1), float(limits.SIZE)) for name in space.sizes}}
    items, columns, seen = list[Factor](), [], set()
    for expression, is_declared in _offers(space, scope):
        values, bound = _numbers(expression, real), _numbers(expression, largest)
        if values is None or bound is None or bound.max() > LARGEST_FACTOR:
            continue
        values = np.broadcast_to(values, shape)
        pattern = (values / np.maximum(values.max(axis=1, keepdims=True), 1e-300)).astype(np.float32)
        is_new = np.ptp(values, axis=1).any() and pattern.tobytes() not in seen and len(items) < FACTORS
        if is_new and (operations := _dearest_operations(expression, space)) is not None:
            seen.add(pattern.tobytes())
            items.append(Factor(expression, is_declared, operations, _growth(expression, space, scope)))
            columns.append(values)
    works = [_growth(work, space, scope) for work in (space.flops, space.bytes) if work]
    steepest = np.max([*works, np.full(len(space.sizes), 1.0 if space.flops else 2.0)], axis=0)
    return Factors(items, np.array(columns).reshape(len(items), *shape), steepest)


def _growth(expression: Expression, space: Space, scope: Mapping[str, Any]) -> Array:
    count = len(space.sizes)
    sizes = 2.0 ** (20 + 20 * np.eye(count, count + 1))  # each size in turn is 2^20 times larger
    values = _numbers(expression, {**scope, **dict(zip(space.sizes, sizes[:, None], strict=True))})
    if values is None:
        return np.zeros(count)
    logarithms = np.log2(np.maximum(values * np.ones((1, count + 1)), 1e-99))
    return np.asarray((logarithms[:, :-1] - logarithms[:, -1:]).max(axis=0) / 20)


def _offers(space: Space, scope: Mapping[str, Any]) -> Iterator[tuple[Expression, bool]]:
    yield from ((expression, True) for expression in (space.flops, space.bytes) if expression)
    yield from ((Expression(name), True) for name in space.sizes)
    tiles = {name: Expression(name) for name in space.params if name.isidentifier() and name.isascii()}
    for name, feature in space.features.items():
        if feature.names.isdisjoint(space.sizes):
            tiles[name] = feature
            continue
        yield feature, True
        if derived := derived_factor(feature):
            yield derived, True
    if not space.flops and len(space.sizes) > 2:
        yield Expression(" * ".join(space.sizes)), True
    yield from ((Expression(f"1 / {name}"), False) for name in space.sizes)
    if all(feature.names.isdisjoint(space.sizes) for feature in space.features.values()):
        # With no word from the author on how sizes are tiled, any parameter may be the tile of any size.
        for tile in tiles.values():
            values = _numbers(tile, scope)
            if values is not None and values.min() >= 1 and np.ptp(values) and not (values % 1).any():
                yield from ((_cdiv(ast.Name(name), tile.tree), False) for name in space.sizes)


def derived_factor(feature: Expression) -> Expression | None:
    """A quotient's ceiling, or a comparison's opposite."""
    if isinstance(feature.tree, ast.BinOp) and isinstance(feature.tree.op, ast.Div):
        return _cdiv(feature.tree.left, feature.tree.right)
    if isinstance(feature.tree, ast.Compare):
        return built(ast.IfExp(feature.tree, ast.Constant(0), ast.Constant(1)))
    return None


def built(tree: ast.expr) -> Expression:
    return Expression(ast.unparse(tree), tree=tree)


def _cdiv(left: ast.expr, right: ast.expr) -> Expression:
    return built(ast.Call(ast.Name("cdiv"), [left, right], []))


def _numbers(expression: Expression, scope: Mapping[str, Any]) -> Array | None:
    try:
        values = np.asarray(expression.evaluate(scope))
    except InputError:
        return None
    if values.dtype.kind not in "bif" or not np.all(np.isfinite(values) & (values >= 0)):
        return None
    return values.astype(float)


def _dearest_operations(expression: Expression, space: Space) -> frozenset[tuple[str, int]] | None:
    """In a mix, a kernel pays only for its own space's branch."""
    branches = [expression.substitute({SPACE: name}) for name in space.params.get(SPACE, ())] or [expression]
    found = [_operations(branch.tree, frozenset(space.sizes)) for branch in branches]
    return None if None in found else max(found, key=lambda operations: len(operations or ()))


def _operations(tree: ast.expr, sizes: frozenset[str]) -> frozenset[tuple[str, int]] | None:
    """None if it needs, at run time, an operator that costs may not have."""
    operations = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) or not isinstance(node, ast.expr):
            continue
        if _names_any(node, sizes):
            match node:
                case ast.BinOp(op=operator) if not isinstance(operator, _OPERATORS):
                    return None
                case ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Compare(ops=[ast.In() | ast.NotIn()]):
                    return None
            operations.add((ast.dump(node), _work(node, sizes)))
    return frozenset(operations)


def _names_any(node: ast.expr, names: frozenset[str]) -> bool:
    return any(isinstance(inner, ast.Name) and inner.id in names for inner in ast.walk(node))


def _work(node: ast.expr, sizes: frozenset[str]) -> int:
    """Dividing by what is known only at run time takes as long as several multiplications."""
    match node:
        case ast.BinOp(_, ast.Div() | ast.FloorDiv() | ast.Mod(), right) | ast.Call(
            ast.Name("cdiv"), [_, right]
        ):
            return 4 if _names_any(right, sizes) else 1
    return 1


def _without_overflow(node: ast.expr) -> ast.expr:
    """With sums and products in floating point, since sizes go up to 2^62."""
    match node:
        case ast.BinOp(operand, ast.Mult(), ast.Constant(1)) | ast.BinOp(
            ast.Constant(1), ast.Mult(), operand
        ):
            return _without_overflow(operand)
        case ast.BinOp(left, operator, right):
            left, right = _without_overflow(left), _without_overflow(right)
            if isinstance(operator, ast.Add | ast.Sub | ast.Mult) and not (_is_real(left) or _is_real(right)):
                if isinstance(right, ast.Constant) and isinstance(right.value, int):
                    right = ast.Constant(float(right.value))
                elif isinstance(left, ast.Constant) and isinstance(left.value, int):
                    left = ast.Constant(float(left.value))
                else:
                    left = ast.BinOp(ast.Constant(1.0), ast.Mult(), left)
            return ast.BinOp(left, operator, right)
        case ast.Call(function, arguments):
            return ast.Call(function, [_without_overflow(argument) for argument in arguments], [])
        case ast.Compare(left, operators, rights):
            return ast.Compare(_without_overflow(left), operators, [_without_overflow(r) for r in rights])
        case ast.IfExp(test, body, orelse):
            return ast.IfExp(*map(_without_overflow, (test, body, orelse)))
        case ast.UnaryOp(operator, operand):
            return ast.UnaryOp(operator, _without_overflow(operand))
    return node


def _is_real(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.Div) or _is_real(node.left) or _is_real(node.right)
    if isinstance(node, ast.Call):
        return any(map(_is_real, node.args))
    return isinstance(node, ast.Constant) and isinstance(node.value, float)
