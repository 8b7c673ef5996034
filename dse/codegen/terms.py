"""An expression with the type of every part worked out, so that a printer only has to spell it.

The types and conversions are those that NumPy applies in dse/space/operators.py.
"""

import ast
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Literal

from dse.space.expression import Expression

Kind = Literal["truth", "int", "real", "word"]

_WIDTH: dict[Kind, int] = {"truth": 0, "int": 1, "real": 2}
_ARITHMETIC: dict[type[ast.operator], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo",
    ast.Pow: "power",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "shift_left",
    ast.RShift: "shift_right",
}
_ON_BITS = ("&", "|", "^", "shift_left", "shift_right")
_COMPARISONS: dict[type[ast.cmpop], str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_FUNCTIONS = {"cdiv": "cdiv", "min": "least", "max": "greatest"}
COMPARISONS = frozenset(_COMPARISONS.values())


@dataclass(frozen=True)
class Term:
    """`operation` is an operator, a helper's name, or one of name, constant, convert, negate and if.

    Only a comparison of a size with a real constant has operands of two kinds; it is exact.
    """

    operation: str
    kind: Kind
    operands: tuple["Term", ...] = ()
    value: bool | int | float | str = 0


def number(expression: Expression, kind: Kind | None = None) -> Term:
    """The value of an expression over sizes, as `kind` or else as whatever it is."""
    term = _Lowering(expression).lower(expression.tree)
    if term.kind == "word":
        raise expression.error("it gives a word where a number is needed")
    return _convert(term, kind or term.kind)


def condition(expressions: list[Expression]) -> Term:
    """Whether all of them hold."""
    terms = [_convert(_Lowering(one).lower(one.tree), "truth") for one in expressions]
    return _join("and", terms)


def _join(operation: str, terms: list[Term]) -> Term:
    if len(terms) < 2:
        return terms[0] if terms else Term("constant", "truth", value=operation == "and")
    return Term(operation, "truth", tuple(terms))


def _convert(term: Term, kind: Kind) -> Term:
    if term.kind == kind:
        return term
    if term.operation == "constant":
        return Term("constant", kind, value={"truth": bool, "int": int, "real": float}[kind](term.value))
    if kind == "truth":
        return Term(
            "!=", "truth", (term, Term("constant", term.kind, value=0.0 if term.kind == "real" else 0))
        )
    return Term("convert", kind, (term,))


class _Lowering:
    def __init__(self, expression: Expression) -> None:
        self._expression = expression
        constants = (node.value for node in ast.walk(expression.tree) if isinstance(node, ast.Constant))
        # Words can only be compared, so their ranks serve as well. The empty one is 0, and so is false.
        self._words = sorted({"", *(value for value in constants if isinstance(value, str))})

    def lower(self, node: ast.expr) -> Term:
        lower = self.lower
        match node:
            case ast.Constant(value=str(word)):
                return Term("constant", "word", value=self._words.index(word))
            case ast.Constant(value=bool(value)):
                return Term("constant", "truth", value=value)
            case ast.Constant(value=int(value) | float(value)):
                return Term("constant", "int" if isinstance(value, int) else "real", value=value)
            case ast.Name(name):
                return Term("name", "int", value=name)
            case ast.BinOp(left, op, right):
                return self._arithmetic(_ARITHMETIC[type(op)], lower(left), lower(right))
            case ast.Call(ast.Name("abs"), [argument]):
                return self._arithmetic("magnitude", lower(argument))
            case ast.Call(ast.Name("cdiv"), [left, right]):
                return self._cdiv(lower(left), lower(right))
            case ast.Call(ast.Name(name), arguments):
                return reduce(lambda a, b: self._arithmetic(_FUNCTIONS[name], a, b), map(lower, arguments))
            case ast.Compare(left, [ast.In()], [ast.Tuple(items)]):
                return _join("or", [self._compare("==", left, item) for item in items])
            case ast.Compare(left, [ast.NotIn()], [ast.Tuple(items)]):
                return _join("and", [self._compare("!=", left, item) for item in items])
            case ast.Compare(left, ops, rights):
                pairs = zip(ops, pairwise([left, *rights]), strict=True)
                return _join("and", [self._compare(_COMPARISONS[type(op)], *pair) for op, pair in pairs])
            case ast.BoolOp(op, operands):
                return self._connect("and" if isinstance(op, ast.And) else "or", list(map(lower, operands)))
            case ast.IfExp(test, body, orelse):
                results = self._alike(lower(body), lower(orelse))
                return Term("if", results[0].kind, (_convert(lower(test), "truth"), *results))
            case ast.UnaryOp(ast.Not(), operand):
                return Term("not", "truth", (_convert(lower(operand), "truth"),))
            case ast.UnaryOp(op, operand):
                negated = self._arithmetic("negate", lower(operand))
                return negated if isinstance(op, ast.USub) else negated.operands[0]
        raise AssertionError(ast.dump(node))

    def _alike(self, *terms: Term, least: Kind = "truth") -> tuple[Term, ...]:
        kinds = {term.kind for term in terms}
        if kinds == {"word"} and least == "truth":
            return terms
        if "word" in kinds:
            raise self._expression.error("it uses a word as a number")
        kind = max({*kinds, least}, key=_WIDTH.__getitem__)
        return tuple(_convert(term, kind) for term in terms)

    def _arithmetic(self, operation: str, *terms: Term) -> Term:
        operands = self._alike(*terms, least="real" if operation == "divide" else "int")
        if operation in _ON_BITS and operands[0].kind == "real":
            raise self._expression.error("it takes the bits of a number that is not whole")
        if operation == "divide" and operands[1].operation == "constant" and operands[1].value:
            operation = "/"
        return Term(operation, operands[0].kind, operands)

    def _cdiv(self, left: Term, right: Term) -> Term:
        if left.kind == "real" or right.kind != "real":
            return self._arithmetic("cdiv", left, right)
        # A whole numerator is negated before it is converted, which shows at 0 and at -2^63.
        floor = self._arithmetic("floor_divide", self._arithmetic("negate", left), right)
        return self._arithmetic("negate", floor)

    def _compare(self, operation: str, left: ast.expr, right: ast.expr) -> Term:
        terms = self.lower(left), self.lower(right)
        if (terms[0].kind == "word") != (terms[1].kind == "word") and operation in ("==", "!="):
            return Term("constant", "truth", value=operation == "!=")
        alike = self._alike(*terms)
        # Bare names and constants are Python's own numbers, which compare without rounding.
        bare = all(isinstance(node, ast.Name | ast.Constant) for node in (left, right))
        large = any(term.kind == "real" and abs(float(term.value)) >= 2**53 for term in terms)
        return Term(operation, "truth", terms if bare and large else alike)

    def _connect(self, operation: str, terms: list[Term]) -> Term:
        terms = [_convert(term, "truth") if term.kind == "word" else term for term in terms]
        if all(term.kind == "truth" for term in terms):
            return _join(operation, terms)
        operands = self._alike(*terms)
        helper = "both" if operation == "and" else "either"
        return reduce(lambda a, b: Term(helper, a.kind, (a, b)), operands)
