"""From a definition and a case to the arguments of its call."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from aclbench.dtypes import DTYPES
from aclbench.model import Shape, format_shape
from aclbench.ops.geometry import Malformed, require
from aclbench.ops.operator import Given, Typed
from aclbench.ops.signature import ARRAYS, INTEGER_RANGES, Parameter, misfit
from aclbench.ops.sizes import Template
from aclbench.ops.tensors import NZ, Range, Same, TensorSpec, placeholder, tensor_spec
from aclbench.own.contents import parse_contents
from aclbench.own.definition import Definition, is_list, is_read, is_written, parse_argument
from aclbench.own.formulas import Names, Scope, Sort, Wanted, parse_formula

T = TypeVar("T")

MEMBER = "i"  # in the formulas of a list, each member's place
_MOST_MEMBERS = 4096
_FORMULAS: dict[str, Wanted] = {
    "shape": "shape",
    "count": "whole",
    "when": "truth",
    "read": "whole",
    "written": "whole",
    "scale": "real",
}


def _sort(parameter: Parameter) -> Sort:
    if parameter.role:
        return "list" if is_list(parameter) else "input" if is_read(parameter) else "tensor"
    if parameter.kind in ARRAYS:
        return "wholes" if ARRAYS[parameter.kind] in INTEGER_RANGES else "reals"
    return "word" if parameter.kind == "string" else "whole" if parameter.kind in INTEGER_RANGES else "real"


def names_of(parameters: Sequence[Parameter], sizes: Sequence[str]) -> Names:
    """What formulas may use. `parameters` are without those that are always NULL."""
    whole: dict[str, Sort] = dict.fromkeys(sizes, "whole")
    return {p.name: _sort(p) for p in parameters if p.kind != "aclDataType"} | whole


def parse_part(parameter: Parameter, key: str, text: str, names: Names) -> Any:
    """What stands under one key of an argument: a Formula, Contents, or the text itself."""
    if is_list(parameter) and key not in ("count", "when"):
        names = {**names, MEMBER: "whole"}
    if key == "fill":
        return parse_contents(text, names)
    if key == "value" and parameter.kind not in ("string", "aclDataType"):
        wanted: Any = _sort(parameter)
        return parse_formula(text, wanted, names)
    return parse_formula(text, _FORMULAS[key], names) if key in _FORMULAS else text


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except Malformed as error:
        raise Malformed(f"{name}: {error}") from None


class _LazyScope(dict[str, Any]):
    """Works a name out when it is first used, so that the file's order does not matter."""

    def __init__(self, known: Mapping[str, Any], work_out: Callable[[str, Scope], Any]) -> None:
        super().__init__(known)
        self._work_out = work_out

    def __missing__(self, name: str) -> Any:
        self[name] = value = self._work_out(name, self)
        return value


def _at(scope: Scope, place: int) -> Scope:
    return ChainMap({MEMBER: place}, scope)  # type: ignore[arg-type]


class Description:
    """A definition with its formulas compiled."""

    def __init__(self, definition: Definition) -> None:
        self.name, self._forms = definition["name"], definition["forms"]
        parsed = list(map(parse_argument, definition["arguments"]))
        self.parameters = tuple(parameter for parameter, _ in parsed)
        self.choices = tuple(parse_argument(text)[0] for text in definition.get("choices", ()))
        self._by_name = {p.name: p for p in (*(p for p, is_null in parsed if not is_null), *self.choices)}
        names = names_of(list(self._by_name.values()), list(definition.get("sizes", ())))
        outputs = zip((p for p in self.parameters if p.kind == "output"), definition["outputs"], strict=False)
        texts = {p.name: {"shape": text} for p, text in outputs}
        texts |= definition.get("tensors", {}) | definition.get("values", {})
        self.parts: dict[str, dict[str, Any]] = {
            name: {key: parse_part(p, key, text, names) for key, text in texts.get(name, {}).items()}
            for name, p in self._by_name.items()
        }
        read = [p for p in self.parameters if is_read(p)]
        self._ranges = {
            p.name: Range(ends[0], ends[1]) for p, ends in zip(read, definition["ranges"], strict=True)
        }
        self._rules = [parse_formula(text, "truth", names) for text in definition.get("rules", ())]
        self.flops = parse_formula(definition["flops"], "whole", names) if "flops" in definition else None
        self._template = definition.get("template")
        self.shaped_by_case = [p for p in read if not self.parts[p.name].keys() & {"shape", "empty"}]
        self.typed_by_case = [p.name for p in read if not p.dtype]
        self.first_input = next((p.name for p in read), "")
        self.first_output = next((p.name for p in self.parameters if p.role == "output"), "")

    @property
    def passed(self) -> list[str]:
        """What the user's functions are given, in this order."""
        return [p.name for p in self._used() if is_read(p) or p.is_value]

    def returned(self, inplace: bool) -> list[str]:
        """The tensors of which the reference returns the values, in this order."""
        written = [p.name for p in self._used() if is_written(p)]
        if not (inplace and self.overwrites_first_input):
            return written
        named = [self.first_input if name == self.first_output else name for name in written]
        return list(dict.fromkeys(named if self.first_output else [self.first_input, *named]))

    @property
    def overwrites_first_input(self) -> bool:
        """In place, that is, where it has no output. Otherwise `inout` says what it overwrites."""
        return False in self._forms or not any(p.role == "inout" for p in self.parameters)

    def _used(self) -> Iterator[Parameter]:
        return (p for name, p in self._by_name.items() if "empty" not in self.parts[name])

    def _deal(self, items: Sequence[T], what: str, shapes: int) -> dict[str, Any]:
        """One of a case's shapes or layouts to each input that takes them. A list takes all that are left."""
        takers, lists = self.shaped_by_case, sum(map(is_list, self.shaped_by_case))
        count = max(len(takers), shapes) if lists else len(takers)
        left = list(items) * count if len(items) == 1 else list(items)
        told = f"one for each of {', '.join(p.name for p in takers)}"
        require(len(left) == count, f"{self.name} takes one {what}, or {told}; not {len(items)}")
        spare = count - len(takers)
        return {
            p.name: [left.pop(0) for _ in range(1 + spare)] if is_list(p) else left.pop(0) for p in takers
        }

    def _sizes(self, shapes: Sequence[Shape]) -> dict[str, int]:
        """The sizes for which the template gives these shapes, or none."""
        template, found = Template.of(self._template or ""), dict[str, int]()
        if list(map(len, template.shapes)) == list(map(len, shapes)):
            each = zip(sum(template.shapes, ()), sum(shapes, ()), strict=True)
            found = {name: size for name, size in each if isinstance(name, str)}
        return found if found and template.filled(tuple(found.items())) == tuple(shapes) else {}

    def _shape(self, name: str, scope: Scope, dealt: Mapping[str, Any]) -> Any:
        """Of a list, its members' shapes."""
        parts, several = self.parts[name], is_list(self._by_name[name])
        if name in dealt:
            return dealt[name]
        if "same" in parts:
            return scope[parts["same"]]
        count = parts["count"](scope) if "count" in parts else 1
        require(0 <= count <= _MOST_MEMBERS, f"a list has up to {_MOST_MEMBERS} tensors, not {count}")
        shape = parts.get("shape", lambda scope: (0,))
        return [shape(_at(scope, place)) for place in range(count)] if several else shape(scope)

    def scope(self, given: Given) -> Scope:
        """Raises Malformed if the case breaks a rule."""
        dealt = self._deal(given.shapes, "shape", len(given.shapes)) if self.shaped_by_case else {}
        sizes = self._sizes(given.shapes) if self._template else given.sizes
        unlike = f"{self.name} takes shapes like {self._template}"
        require(sizes or not self._template or any(map(is_list, self.shaped_by_case)), unlike)

        def work_out(name: str, scope: Scope) -> Any:
            require(name in self._by_name, unlike)
            parameter, parts = self._by_name[name], self.parts[name]
            if "when" in parts and not parts["when"](scope):
                return None
            if parameter.role:
                return self._shape(name, scope, dealt)
            value = parts.get("value", given.attrs.get(name))
            require(given.shapes or value != (), f"{name}=all needs shapes; list the axes, as in 0+1")
            return value(scope) if callable(value) else value

        scope = _LazyScope(sizes, work_out)
        for rule in self._rules:
            require(rule(scope), f"{self.name} needs {rule.text}")
        require(not self.flops or self.flops(scope) >= 0, "the flops would be negative")
        return scope

    def dtype(self, text: str | None, name: str, dtypes: Sequence[str]) -> str:
        """Of the tensor `name`, where `text` may give a dtype or another tensor's name."""
        if text in self._by_name and self._by_name[text].role and text != name:
            return self.dtype(self._by_name[text].dtype, text, dtypes)
        place = self.typed_by_case.index(name) if name in self.typed_by_case else 0
        return text or dtypes[min(place, len(dtypes) - 1)]

    def _spec(self, name: str, dtype: str, shape: Shape, layout: str, scope: Scope) -> TensorSpec:
        parts = self.parts[name]
        if "empty" in parts:
            return placeholder(dtype)
        fields: dict[str, Any] = {
            key: parts[key](scope) for key in ("read", "written", "scale") if key in parts
        }
        fields |= {key: parts[key] for key in ("format", "check") if key in parts}
        layout = parts.get("layout", layout)
        if fields.get("format") == NZ:
            require(len(shape) > 1 and all(shape), f"{NZ} needs a matrix, not {format_shape(shape)}")
        is_packed = fields.get("format") == NZ or DTYPES[dtype].bits < 8
        require(layout != "strided" or not is_packed, f"neither {NZ} nor 4-bit elements can be strided")
        spec = tensor_spec(dtype, shape, layout, shrinks="shrinks" in parts, **fields)
        require(
            min(spec.numel_read, spec.numel_written, spec.scale or 0) >= 0, "a count or scale is negative"
        )
        require(
            spec.numel_written <= spec.numel, f"{spec.written} of {spec.numel} elements cannot be written"
        )
        fill = parts["fill"](scope, spec) if "fill" in parts else self._ranges.get(name)
        # An element that is wanted twice, as a repeated index makes it, need be read only once.
        return replace(spec, fill=fill, read=min(spec.numel_read, spec.numel))

    def _tensor(self, parameter: Parameter, given: Given, layout: Any, scope: Scope) -> Any:
        name, shape = parameter.name, scope[parameter.name]
        if "same" in self.parts[name]:
            return Same(self.parts[name]["same"])
        dtype = self.dtype(parameter.dtype, name, given.dtypes)
        if name == self.first_output and not parameter.dtype:
            dtype = given.attrs.get("out", dtype)
        if not is_list(parameter):
            return self._spec(name, dtype, shape, layout or "contiguous", scope)
        each = enumerate(zip(shape, layout or ["contiguous"] * len(shape), strict=True))
        return [self._spec(name, dtype, *member, _at(scope, place)) for place, member in each]

    def _value(self, parameter: Parameter, given: Given, scope: Scope) -> Any:
        kind, value, parts = parameter.kind, scope[parameter.name], self.parts[parameter.name]
        if kind == "aclDataType":
            return self.dtype(value, "", given.dtypes)
        for item in value if kind in ARRAYS else () if kind == "string" else (value,):
            wanted = misfit(ARRAYS.get(kind, kind), item)
            require(not wanted, f"{item} is not {wanted}")
        if "dtype" in parts:
            dtype = self.dtype(parts["dtype"], "", given.dtypes)
            return tuple(Typed(item, dtype) for item in value) if kind in ARRAYS else Typed(value, dtype)
        return {"bool": bool, "float": float, "double": float}.get(kind, lambda same: same)(value)

    def _layouts(self, given: Given) -> dict[str, Any]:
        if given.layouts == ("contiguous",):
            return {}
        free = [p for p in self.shaped_by_case if "layout" not in self.parts[p.name]]
        require(free, f"the layouts of {self.name} are those of its file; set them under `tensors`")
        ranks = [len(shape) for shape in given.shapes]
        for layout, rank in zip(
            given.layouts, ranks if len(given.layouts) > 1 else [max(ranks)], strict=False
        ):
            least = {"strided": 1, "transposed": 2}.get(layout, 0)
            require(rank >= least, f"the {layout} layout needs an input of rank {least} or more")
        return self._deal(given.layouts, "layout", len(given.shapes))

    def arguments(self, given: Given) -> dict[str, Any]:
        """As `Operator.arguments`."""
        told = f"{self.name} takes one dtype, or one for each of {', '.join(self.typed_by_case)}"
        require(len(given.dtypes) in (1, len(self.typed_by_case)), told)
        scope, layouts, stated = self.scope(given), self._layouts(given), dict[str, Any]()
        for name, parameter in self._by_name.items():
            with _about(name):
                if scope[name] is None:
                    stated[name] = None
                elif parameter.role:
                    stated[name] = self._tensor(parameter, given, layouts.get(name), scope)
                else:
                    stated[name] = self._value(parameter, given, scope)
        if given.inplace and self.overwrites_first_input and self.first_output:
            is_alike = scope[self.first_input] == scope[self.first_output]
            require(is_alike, f"in place, {self.first_input} must have the shape of {self.first_output}")
            del stated[self.first_output]
        written = self.returned(given.inplace)
        require(not written or any(stated[name] for name in written), f"{self.name} would write nothing")
        return stated
