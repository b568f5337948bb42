"""Formulas of an operator file, such as `x[:-1], x[-1] / 2`, `N % Nkv == 0` or `repeat(Skv, B)`.

They have Python's syntax, and its tree is turned into functions. Nothing is evaluated as Python.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from aclbench.errors import InputError, quote, unknown
from aclbench.model import Shape, format_shape
from aclbench.ops.families.products.matrix import product_shape
from aclbench.ops.fills import SPREADS, cumulative, group_sizes
from aclbench.ops.geometry import Malformed, axes_of, broadcast, require

Sort = Literal["input", "tensor", "list", "whole", "real", "wholes", "reals", "word"]
Names = Mapping[str, Sort]
Scope = Mapping[str, Any]
"""A tensor's name stands for its shape, a list's for its members' shapes, and an absent one's for None."""
Wanted = Literal["shape", "whole", "real", "wholes", "reals", "truth"]
_Term = Callable[[Scope], Any]

EXAMPLES = "an input's name, broadcast, scalar, `x @ w`, or axes such as `x[:-1], x[-1] / 2`"
_WANTED = {
    "shape": ("a rule for a shape", "the size of an axis", EXAMPLES),
    "whole": ("a formula", "a whole number", "one such as `2 * numel(x)` or `ceil(S / 128)`"),
    "real": ("a formula", "a number", "one such as `1 / sqrt(D)`"),
    "wholes": ("a formula", "a whole number", "whole numbers such as `1, N` or `repeat(S, B)`"),
    "reals": ("a formula", "a number", "numbers such as `0.5, N` or `repeat(S, B)`"),
    "truth": ("a condition", "a number", "one such as `N % Nkv == 0`"),
}
_LONGEST, _MOST_ITEMS, _MOST_AXES, _LARGEST = 300, 2**20, 64, 2**128


def _divide(size: int, by: int) -> int:
    require(by and not size % by, f"{size} must be a multiple of {by}")
    return size // by


def _power(base: float, exponent: float) -> float:
    if isinstance(base, int) and isinstance(exponent, int) and 0 <= exponent <= 128 and abs(base) < _LARGEST:
        return int(base**exponent)
    return math.pow(base, exponent)


def _item(items: Sequence[Any], place: int, name: str) -> Any:
    require(-len(items) <= place < len(items), f"there is no {name}[{place}], since it has {len(items)}")
    return items[place]


def _counted(count: int) -> int:
    require(0 <= count <= _MOST_ITEMS, f"a list has from 0 to {_MOST_ITEMS:,} items, not {count}")
    return count


def _groups(total: int, count: int, spread: str) -> tuple[int, ...]:
    require(spread in SPREADS, f"groups are {' or '.join(SPREADS)}, not {spread}")
    require(total >= 0 and count > 0, f"{total} cannot be parted into {count} groups")
    return tuple(group_sizes(total, _counted(count), spread))


def _joined(shapes: Sequence[Shape], dim: int) -> Shape:
    require(shapes and all(shapes), "only tensors that have an axis can be joined")
    (axis,) = axes_of(dim, first := shapes[0])
    others = {(len(shape), *shape[:axis], *shape[axis + 1 :]) for shape in shapes}
    require(len(others) == 1, f"the shapes may differ only along axis {dim}")
    return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])


_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OF_LISTS: dict[str, Callable[[Any], Any]] = {
    "numel": math.prod,
    "len": len,
    "sum": sum,
    "min": min,
    "max": max,
}
_ROUNDINGS = {"ceil": math.ceil, "floor": math.floor}
_OF_REALS = {"sqrt": math.sqrt, "log2": math.log2}
FUNCTIONS = {
    **{name: f"{name}(x)" for name in _OF_LISTS},
    **{name: f"{name}(S / 128)" for name in _ROUNDINGS},
    "sqrt": "sqrt(D)",
    "log2": "log2(N)",
    "repeat": "repeat(VALUE, COUNT)",
    "cumulative": "cumulative(LIST)",
    "groups": "groups(TOTAL, COUNT, even)",
    "joined": "joined(TENSORS, AXIS)",
}


def _applied(function: Callable[..., Any], *terms: _Term) -> _Term:
    return lambda scope: function(*(term(scope) for term in terms))


def _fixed(value: Any) -> _Term:
    return lambda scope: value


class _Compiler:
    """Where `whole` holds, every number is whole, and `/` must leave no remainder."""

    def __init__(self, names: Names, wanted: Wanted) -> None:
        self._names, self._wanted = names, wanted
        self.used: set[str] = set()

    def known(self, node: ast.expr, *sorts: Sort) -> str | None:
        """An attribute is known in lower case, and may be written as the header has it."""
        if not isinstance(node, ast.Name):
            return None
        name = node.id if node.id in self._names else node.id.lower()
        is_spelled = name == node.id or (len(name) > 1 and self._names.get(name) not in ("input", "tensor"))
        return name if is_spelled and self._names.get(name) in sorts else None

    def lookup(self, name: str) -> _Term:
        self.used.add(name)

        def term(scope: Scope) -> Any:
            require(scope[name] is not None, f"{name} is absent in this case")
            return scope[name]

        return term

    def refusal(self, node: ast.expr, whole: bool) -> InputError:
        _, item, examples = _WANTED[self._wanted]
        text = ast.unparse(node)
        if isinstance(node, ast.Name) and text not in self._names and text.lower() not in self._names:
            return unknown("name", text, [*self._names, *("broadcast", "scalar")[: 2 * (item != "a number")]])
        if isinstance(node, ast.Name) and self._names.get(text) == "list":
            return InputError(f"{quote(text)} is a list of tensors; name a member, as in `{text}[0]`")
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if (name := node.func.id) not in FUNCTIONS:
                return unknown("function", name, FUNCTIONS)
            examples = f"{examples}. That function is written `{FUNCTIONS[name]}`"
        item = "a whole number" if whole and item == "a number" else item
        return InputError(f"{quote(text)} is not {item}; give {examples}")

    def word(self, node: ast.expr) -> _Term:
        if name := self.known(node, "word"):
            return self.lookup(name)
        match node:
            case ast.Name(text) | ast.Constant(str(text)):
                return _fixed(text)
        raise InputError(f"{quote(ast.unparse(node))} is not a word; give one, or a string attribute")

    def truth(self, node: ast.expr) -> _Term:
        match node:
            case ast.BoolOp(sign, parts):
                terms, combine = list(map(self.truth, parts)), all if isinstance(sign, ast.And) else any
                return lambda scope: combine(term(scope) for term in terms)
            case ast.UnaryOp(ast.Not(), operand):
                return _applied(operator.not_, self.truth(operand))
            case ast.Compare(left, [ast.In()], [ast.Tuple(choices) | ast.List(choices)]):
                return self.truth(ast.BoolOp(ast.Or(), [ast.Compare(left, [ast.Eq()], [c]) for c in choices]))
            case ast.Compare(left, signs, others) if all(type(sign) in _COMPARISONS for sign in signs):
                is_word = self.known(left, "word")
                sides = [self.word(side) if is_word else self.items(side, False) for side in (left, *others)]
                steps = zip(signs, pairwise(sides), strict=True)
                tests = [_applied(_COMPARISONS[type(sign)], *pair) for sign, pair in steps]
                return lambda scope: all(test(scope) for test in tests)
        return _applied(bool, self.number(node, False))

    def either(self, test: ast.expr, first: _Term, second: _Term) -> _Term:
        holds = self.truth(test)
        return lambda scope: first(scope) if holds(scope) else second(scope)

    def number(self, node: ast.expr, whole: bool) -> _Term:
        if name := self.known(node, "whole", "whole" if whole else "real"):
            return self.lookup(name)
        match node:
            case ast.Constant(int(number)):
                return _fixed(number)
            case ast.Constant(float(real)) if not whole or real.is_integer():
                return _fixed(int(real) if whole else real)
            case ast.Name("true" | "false" as word):
                return _fixed(int(word == "true"))
            case ast.UnaryOp(ast.USub(), operand):
                return _applied(operator.neg, self.number(operand, whole))
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                combine = _divide if whole and isinstance(sign, ast.Div) else _ARITHMETIC[type(sign)]
                term = _applied(combine, self.number(left, whole), self.number(right, whole))
                return _applied(as_whole, term) if whole else term
            case ast.IfExp(test, first, second):
                return self.either(test, self.number(first, whole), self.number(second, whole))
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) if (
                not whole or self._wanted != "shape"
            ):
                if not isinstance(node, ast.Compare) or all(type(s) in _COMPARISONS for s in node.ops):
                    return _applied(int, self.truth(node))
            case ast.Subscript(of, index) if not isinstance(index, ast.Slice):
                if items := self.several(of, whole):
                    return _applied(_item, items, self.number(index, True), _fixed(ast.unparse(of)))
                raise self.no_tensor(of)
            case ast.Call(ast.Name("numel"), [of], []) if name := self.known(of, "list"):
                return _applied(lambda shapes: sum(map(math.prod, shapes)), self.lookup(name))
            case ast.Call(ast.Name("len"), [of], []) if name := self.known(of, "list"):
                return _applied(len, self.lookup(name))
            case ast.Call(ast.Name(word), [_, *_] as parts, []) if word in _OF_LISTS:
                return _applied(_OF_LISTS[word], self.items(ast.Tuple(parts), whole))
            case ast.Call(ast.Name(word), [operand], []) if word in _ROUNDINGS:
                return _applied(_ROUNDINGS[word], self.number(operand, False))
            case ast.Call(ast.Name(word), [operand], []) if word in _OF_REALS and not whole:
                return _applied(_OF_REALS[word], self.number(operand, False))
        raise self.refusal(node, whole)

    def no_tensor(self, node: ast.expr) -> InputError:
        tensors = [name for name, sort in self._names.items() if sort in ("input", "tensor")]
        return unknown("input", ast.unparse(node), tensors)

    def end(self, node: ast.expr | None) -> _Term:
        return self.number(node, True) if node else _fixed(None)

    def several(self, node: ast.expr, whole: bool) -> _Term | None:
        """A tuple of numbers, unless the node is no list."""
        if (
            isinstance(node, ast.Name)
            and node.id in ("broadcast", "scalar")
            and not self.known(node, "input")
        ):
            inputs = [name for name, sort in self._names.items() if sort == "input" and node.id != "scalar"]
            self.used.update(inputs)
            return lambda scope: broadcast([scope[name] for name in inputs if scope[name] is not None])
        if name := self.known(node, "input", "tensor", "wholes", "wholes" if whole else "reals"):
            return self.lookup(name)
        match node:
            case ast.Tuple(parts) | ast.List(parts):
                terms = [self.items(part, whole) for part in parts]
                return lambda scope: tuple(item for term in terms for item in term(scope))
            case ast.IfExp(test, first, second):
                return self.either(test, self.items(first, whole), self.items(second, whole))
            case ast.BinOp(left, ast.MatMult(), right):
                return _applied(product_shape, self.shape(left), self.shape(right))
            case ast.Subscript(of, ast.Slice(lower, upper, None)):
                ends = self.end(lower), self.end(upper)
                return _applied(lambda items, start, stop: items[start:stop], self.shape(of, whole), *ends)
            case ast.Subscript(of, index) if name := self.known(of, "list"):
                return _applied(_item, self.lookup(name), self.number(index, True), _fixed(name))
            case ast.Call(ast.Name("repeat"), [value, count], []):
                terms = [self.number(value, whole), self.number(count, True)]
                return _applied(lambda item, times: (item,) * _counted(times), *terms)
            case ast.Call(ast.Name("cumulative"), [_, *_] as parts, []):
                return _applied(cumulative, self.items(ast.Tuple(parts), whole))
            case ast.Call(ast.Name("groups"), [total, count, *spread], []) if len(spread) < 2:
                word = self.word(spread[0]) if spread else _fixed(SPREADS[0])
                if spread and not self.known(spread[0], "word") and word({}) not in SPREADS:
                    raise unknown("spread", word({}), SPREADS)
                return _applied(_groups, self.number(total, True), self.number(count, True), word)
            case ast.Call(ast.Name("joined"), [of, axis], []) if name := self.known(of, "list"):
                return _applied(_joined, self.lookup(name), self.number(axis, True))
        return None

    def shape(self, node: ast.expr, whole: bool = True) -> _Term:
        if term := self.several(node, whole):
            return term
        raise self.no_tensor(node)

    def items(self, node: ast.expr, whole: bool) -> _Term:
        return self.several(node, whole) or _applied(lambda number: (number,), self.number(node, whole))

    def term(self, node: ast.expr) -> _Term:
        if self._wanted == "truth":
            return self.truth(node)
        if self._wanted in ("whole", "real"):
            return self.number(node, self._wanted == "whole")
        return self.items(node, self._wanted != "reals")


def as_whole(number: float) -> int:
    require(number % 1 == 0, f"{number} is not a whole number")
    return int(number)


@dataclass(frozen=True)
class Formula:
    text: str
    wanted: Wanted
    names: frozenset[str]
    """Those that it uses."""
    term: _Term

    def __call__(self, scope: Scope) -> Any:
        """Raises Malformed."""
        try:
            value = self.term(scope)
            items = value if isinstance(value, tuple) else (value,)
            _counted(len(items))
            require(all(abs(item) < _LARGEST for item in items), "the number is too large")
            if self.wanted == "shape":
                require(len(items) <= _MOST_AXES, f"the shape would have {len(items)} axes")
                value = tuple(map(int, items))
                require(min(value, default=0) >= 0, f"the shape would be {format_shape(value)}")
        except (Malformed, ArithmeticError, ValueError) as error:
            raise Malformed(f"in `{self.text}`: {error}") from None
        return value


def syntax_tree(text: str, wanted: Wanted) -> ast.expr:
    try:
        if len(text) > _LONGEST:
            raise ValueError(text)
        return ast.parse(text.strip().removeprefix("like ").strip().replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        kind, _, examples = _WANTED[wanted]
        is_cut = text.count("(") > text.count(")")
        remedy = "close its bracket, and inside [] or {} put it in quotes" if is_cut else f"give {examples}"
        raise InputError(f"{quote(text)} is not {kind}; {remedy}") from None


def parse_formula(text: str, wanted: Wanted, names: Names) -> Formula:
    compiler = _Compiler(names, wanted)
    term = compiler.term(syntax_tree(text, wanted))
    return Formula(text, wanted, frozenset(compiler.used), term)
