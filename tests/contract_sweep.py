"""A sweep through every rule of the four core operators, at sizes that cost nothing."""

from pathlib import Path

_TEXT = """
ops: [Tanh, Sinh, Hardtanh, AddRelu]
dtypes: all
shapes: [3x37]
inplace: both
cases:
  - {op: [Sinh, AddRelu], dtype: float16, shapes: [scalar, 0x16, 2x1x2x1x2x1x2x3]}
  - {op: [Hardtanh, AddRelu], dtype: float32, shape: 2x5x7, layout: [transposed, strided], cache: both}
  - {op: AddRelu, dtype: float16, shape: 5x7, layout: [contiguous+transposed, strided+contiguous]}
  - {op: AddRelu, dtype: [f32+bf16, f16+bf16, f16+f32, i32+f16, i8+u8, i8+i32], attrs: {alpha: [1, 3]}}
  - {op: AddRelu, dtype: f32+f16, attrs: {alpha: -1.2},
     shapes: [8x1x16+4x16, 4x16+16, scalar+4, 4+scalar, 0x4+4]}
  - {op: AddRelu, dtype: [int8, uint8, int64], attrs: {alpha: [1.0, -2, 120]}}
  - {op: AddRelu, dtype: int32, inplace: no, attrs: {out: [float16, int8]}}
  - {op: [Tanh, Sinh], dtype: [int16, float16, float32], inplace: no, attrs: {out: [float16, float32]}}
  - {op: Sinh, dtype: [bool, float32, complex128], inplace: no, attrs: {out: [complex64, float64]}}
  - {op: Hardtanh, dtype: [float16, int32, uint8], inplace: no, attrs: {min: [0, 1.2, 3], max: [2.4, 3]}}
  - {op: Hardtanh, dtype: float32, inplace: no, attrs: {min: 0, max: inf}}
"""


def write(folder="."):
    path = Path(folder, "contract.yaml")
    path.write_text(_TEXT)
    return path
