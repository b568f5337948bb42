"""A kernel's type and tensors, and the memory traffic that follows from them."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

from aclbench.dtypes import parse_dtype
from aclbench.errors import InputError
from aclbench.ids import KERNEL
from aclbench.importers.cells import is_blank
from aclbench.model import Shape, format_shape
from aclbench.ops.foreign.kernels import Operand
from aclbench.store.schema import Row
from aclbench.units import ungrouped

# Kernel types that read every input once and write every output once. A type that is not listed gets no
# bytes: a Gather or a Slice counted whole would show a bandwidth that never was.
_READS_WHOLE = re.compile(
    r"(Abs|Neg|Sign|Ceil|Floor|Round|Rint|Trunc|Reciprocal|R?sqrt|Square|Exp(2|m1)?|Log(2|10|1p)?|Erf(c|inv)?"
    r"|A?(Sin|Cos|Tan)h?|Atan2|Is(Nan|Inf|Finite)|NanToNum|Invert|ClipByValue|Lerp|Select|MaskedFill|Axpy"
    r"|(Add|Sub|Mul|Div|Pow)s?|AddN|Addc(mul|div)|(Real|Floor|Truncate)Div|(Floor)?Mod|Maximum|Minimum"
    r"|(Not)?Equal|(Greater|Less)(Equal)?|(Logical|Bitwise)(And|Or|Xor|Not)|SquaredDifference"
    r"|(Leaky|P)?Relu6?|(Fast)?Gelu|(Hard|Log)?Sigmoid|(Hard)?Swish|Silu|Mish|[CS]?elu|Softplus|Hardtanh"
    r"|(Hard|Soft)Shrink|Threshold|(Swi|Ge)?Glu|(Log)?Softmax|DropOutDoMask|RotaryMul|RotaryPositionEmbedding"
    r"|(InplaceAdd|Add)?(Rms|Layer)Norm|GroupNorm|LpNorm|Reduce(Sum|Mean|Max|Min|Prod)|Arg(Max|Min)(WithValue)?"
    r"|Cum(sum|prod)|Cast|TensorMove|Transpose|TransData|Concat|Pack|Split|Tile|BroadcastTo|Tri[lu]"
    r"|(Batch)?MatMul|Foreach(Add|Sub|Mul|Div)(List|Scalar|ScalarList))(Grad)?(V\d)?D?",
    re.IGNORECASE,
)
_MATMUL = re.compile(r"(Batch)?MatMul(V\d)?", re.IGNORECASE)
_NZ_TILES = ((16, 8), (16, 16), (16, 32))
# torch_npu labels an ordinary tensor by its rank, so these are one layout.
_ORDINARY = (None, "ND", "NCL", "NCHW", "NCDHW")


@lru_cache(maxsize=1024)
def _dtype(text: str) -> str | None:
    try:
        return None if is_blank(text) else parse_dtype(text)
    except InputError:
        return text.strip().lower().removeprefix("dt_")


def _shape(text: str) -> Shape | None:
    """Commas part axes, unless a zero leads, as in the `1,024` that a spreadsheet makes of one size."""
    if re.search(r",0\d", text):
        text = ungrouped(text) or "unknown"
    if not re.fullmatch(r"(-?\d{1,18}(,-?\d{1,18}){0,63})?", text, re.ASCII):
        return None
    return tuple(map(int, text.split(","))) if text else ()


def _format(text: str) -> str | None:
    name = text.strip().upper().removeprefix("FORMAT_").partition(":")[0]  # a sub-format may follow
    return None if is_blank(name) or name in ("NULL", "RESERVED", "UNDEFINED") else name


@lru_cache(maxsize=2**14)
def _operands(shapes: str, dtypes: str, formats: str) -> tuple[Operand, ...]:
    """`;` parts tensors. An empty shape is a scalar, or, with an undefined dtype, an input left out."""
    bare = re.sub(r"[\"'\s\[\]]", "", shapes)
    if is_blank(dtypes) and is_blank(bare):
        return ()
    lists = bare.split(";"), dtypes.strip(' "').split(";"), formats.strip(' "').split(";")
    triples = zip_longest(*lists, fillvalue="N/A")
    operands = [Operand(_dtype(dtype), _shape(shape), _format(form)) for shape, dtype, form in triples]
    return tuple(o for o in operands if o.shape or o.dtype not in (None, "undefined", "null"))


def _joined(texts: list[str | None]) -> str | None:
    """`+` only where the tensors differ, as in a measured row."""
    if not any(texts):
        return None
    return texts[0] if len(set(texts)) == 1 else "+".join(text or "unknown" for text in texts)


def _dtype_text(operands: tuple[Operand, ...]) -> str | None:
    return _joined([operand.dtype for operand in operands])


@lru_cache(maxsize=2**12)
def _text_of_shapes(*shapes: Shape | None) -> str | None:
    return _joined([None if shape is None else format_shape(shape) for shape in shapes])


def _shape_text(operands: tuple[Operand, ...]) -> str | None:
    return _text_of_shapes(*[operand.shape for operand in operands])


def _tiled_multiply_adds(left: Shape, right: Shape, out: Shape) -> int:
    """Each of M, K and N is in two of the shapes, and the smaller figure has the less padding."""
    (m, left_k), (n, right_k) = (
        sorted(factor[-2:], key=lambda size: abs(size - extent))
        for factor, extent in ((left, out[-2]), (right, out[-1]))
    )
    return math.prod(out[:-2]) * min(m, out[-2]) * min(left_k, right_k) * min(n, out[-1])


def _multiply_adds(operands: tuple[Operand, ...], batched: bool) -> int | None:
    """Of a product whose factors may each be transposed, which the shapes do not say."""
    left, right, out = shapes = [operand.untiled_shape for operand in operands]
    if any(operand.is_tiled for operand in operands) and min(map(len, shapes)) >= 2:
        return _tiled_multiply_adds(left, right, out)
    if not batched:  # MK times KN times MN is the square of MKN
        return math.isqrt(math.prod((*left, *right, *out)))
    unsaid = [operand.untiled_shape for operand in operands if operand.format is None]
    if min(map(len, shapes)) < 2 or any(len(shape) > 3 and shape[-2:] in _NZ_TILES for shape in unsaid):
        return None  # without formats, tiles cannot be told from a batch
    return math.prod(out) * math.prod(left[-2:]) // out[-2]


@dataclass(frozen=True)
class Signature:
    type: str
    inputs: tuple[Operand, ...]  # none where the profile does not say
    outputs: tuple[Operand, ...]

    @classmethod
    def from_cells(cls, kind: str, cells: tuple[str, ...]) -> Signature:
        """From the shapes and dtypes of the inputs, those of the outputs, and then any formats of each."""
        given, made = cells[4:] or ("N/A", "N/A")
        return cls(kind, _operands(cells[0], cells[1], given), _operands(cells[2], cells[3], made))

    @property
    def bytes(self) -> int | None:
        sizes = [operand.bytes for operand in (*self.inputs, *self.outputs)]
        if not (self.inputs and self.outputs) or None in sizes or not _READS_WHOLE.fullmatch(self.type):
            return None
        total = sum(filter(None, sizes))
        return total if total < 2**63 else None

    def product_columns(self) -> Row:
        """What sets a product against the compute roof. Only a plain one's shapes settle its flops."""
        operands, plain = (*self.inputs[:2], *self.outputs[:1]), _MATMUL.fullmatch(self.type)
        if not (plain and len(operands) == 3 and all(operand.numel for operand in operands)):
            return {}
        flops = 2 * (_multiply_adds(operands, bool(plain[1])) or 0)
        return {"flops": flops, "product_dtype": operands[0].dtype} if 0 < flops < 2**63 else {}

    @property
    def formats(self) -> str | None:
        """Those of its inputs and then its outputs, or None if all are ordinary."""
        names = [None if o.format in _ORDINARY else o.format for o in (*self.inputs, *self.outputs)]
        return "+".join(name or "ND" for name in names) if any(names) else None

    def _attrs(self, with_formats: bool) -> str:
        """What the dtype and shape columns leave open, so that unlike kernels have unlike ids."""
        first, alike = self.inputs[:1], len({(o.dtype, o.shape) for o in self.inputs}) == 1
        attrs = {
            "inputs": len(self.inputs) if len(self.inputs) > 2 and alike else None,
            "out": text if (text := _dtype_text(self.outputs)) != _dtype_text(first) else None,
            "out_shape": text if (text := _shape_text(self.outputs)) != _shape_text(first) else None,
            "formats": self.formats if with_formats else None,
        }
        return ",".join(f"{name}={value}" for name, value in attrs.items() if value)

    def columns(self, with_formats: bool = False) -> Row:
        dtype, shape, attrs = _dtype_text(self.inputs), _shape_text(self.inputs), self._attrs(with_formats)
        out = self.outputs[0] if self.outputs else Operand(None, None)
        return {
            "case_id": KERNEL + "/".join(filter(None, (self.type, dtype, shape, attrs))),
            "op": self.type,
            "dtype": dtype,
            "out_dtype": out.dtype,
            "shape": shape,
            "numel": out.numel if (out.numel or 0) < 2**63 else None,
            "attrs": attrs,
            "bytes": self.bytes,
        }
