"""The shape of a user's output, from text such as `x`, `broadcast`, `x @ w` or `x[:-1], x[-1] / 2`."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from aclbench.errors import InputError, quote, unknown
from aclbench.model import Shape, format_shape
from aclbench.ops.families.matrix import product_shape
from aclbench.ops.geometry import Malformed, Values, broadcast

Rule = Callable[[Mapping[str, Shape], Values], Shape]
_Term = Callable[[Mapping[str, Shape], Values], Any]

EXAMPLES = "an input's name, broadcast, scalar, `x @ w`, or axes such as `x[:-1], x[-1] / 2`"
_LONGEST = 300


def _divide(size: int, by: int) -> int:
    if not by or size % by:
        raise Malformed(f"the output's shape needs {size} to be a multiple of {by}")
    return size // by


_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: _divide}


class _Compiler:
    """Turns Python's syntax tree into functions. Nothing is evaluated as Python."""

    def __init__(self, inputs: Sequence[str], integers: Sequence[str]) -> None:
        self._inputs, self._integers = inputs, integers

    def name(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name) or node.id not in self._inputs:
            raise unknown("input", ast.unparse(node), self._inputs)
        return node.id

    def size(self, node: ast.expr) -> _Term:
        match node:
            case ast.Constant(int(number)):
                return lambda shapes, values: number
            case ast.UnaryOp(ast.USub(), operand):
                inner = self.size(operand)
                return lambda shapes, values: -inner(shapes, values)
            case ast.Name(word) if word in self._integers:
                return lambda shapes, values: values[word]
            case ast.Name(word) if word not in self._inputs:
                raise unknown("name", word, [*self._inputs, *self._integers, "broadcast", "scalar"])
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                first, combine, second = self.size(left), _ARITHMETIC[type(sign)], self.size(right)
                return lambda shapes, values: combine(first(shapes, values), second(shapes, values))
            case ast.Subscript(tensor, index) if not isinstance(index, ast.Slice):
                name, axis = self.name(tensor), self.size(index)
                return lambda shapes, values: _axis(name, shapes[name], axis(shapes, values))
        raise InputError(f"{quote(ast.unparse(node))} is not the size of an axis; give {EXAMPLES}")

    def end(self, node: ast.expr | None) -> _Term:
        return self.size(node) if node else lambda shapes, values: None

    def axes(self, node: ast.expr) -> _Term:
        match node:
            case ast.Tuple(items) | ast.List(items):
                parts = [self.axes(item) for item in items]
                return lambda shapes, values: tuple(size for part in parts for size in part(shapes, values))
            case ast.Name(word) if word in self._inputs:
                return lambda shapes, values: shapes[word]
            case ast.Name("broadcast"):
                return lambda shapes, values: broadcast(list(shapes.values()))
            case ast.Name("scalar"):
                return lambda shapes, values: ()
            case ast.BinOp(left, ast.MatMult(), right):
                first, second = self.name(left), self.name(right)
                return lambda shapes, values: product_shape(shapes[first], shapes[second])
            case ast.Subscript(tensor, ast.Slice(lower, upper, None)):
                name, start, stop = self.name(tensor), self.end(lower), self.end(upper)
                return lambda shapes, values: shapes[name][start(shapes, values) : stop(shapes, values)]
        size = self.size(node)
        return lambda shapes, values: (size(shapes, values),)


def _axis(name: str, shape: Shape, axis: int) -> int:
    if not -len(shape) <= axis < len(shape):
        raise Malformed(f"the output's shape needs {name}[{axis}], but {name} is {format_shape(shape)}")
    return shape[axis]


def parse_rule(text: str, inputs: Sequence[str], integers: Sequence[str]) -> Rule:
    """`integers` are the attributes that may stand for a size or an axis."""
    try:
        if len(text) > _LONGEST:
            raise ValueError(text)
        tree = ast.parse(text.strip().removeprefix("like ").strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{quote(text)} is not a rule for a shape; give {EXAMPLES}") from None
    axes = _Compiler(inputs, integers).axes(tree)

    def rule(shapes: Mapping[str, Shape], values: Values) -> Shape:
        shape = tuple(map(int, axes(shapes, values)))
        if any(size < 0 for size in shape):
            raise Malformed(f"the output's shape would be {format_shape(shape)}")
        return shape

    return rule
