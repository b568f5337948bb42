# For a regression gate: every size class, and the shapes, layouts and attributes that take other kernels.
ops: [Tanh, Sinh, Hardtanh, AddRelu, Sigmoid]
dtypes: [float16, bfloat16, float32]
numel: 2^8..2^24
shapes: [1000003, 1024x1024, 8x512x4096]  # a prime length leaves a tail in every tiling
inplace: both
cases:
  - {op: [Tanh, Sinh, Hardtanh, AddRelu], shape: 1024x1024, layout: [transposed, strided]}
  - {op: [Tanh, Sinh, Hardtanh, AddRelu], shape: 1024x1024, cache: warm}
  - {op: [Tanh, Sinh, Hardtanh, AddRelu], dtype: [int8, int32, int64], shape: 1024x1024}
  - {op: AddRelu, shapes: [1024x1024+1024, 1024x1024+1024x1, 1024x1024+scalar]}
  - {op: AddRelu, shape: 1024x1024, attrs: {alpha: 1.2}}
  - {op: AddRelu, dtype: [float32+float16, float32+bfloat16], shape: 1024x1024}
  # The whole catalogue, launch-bound and at full rate, each operator in its own dtypes and shapes.
  - {op: all, dtype: usual, shapes: [small, large]}
  - {op: QuantMatmulWeightNz, dtype: int8, shapes: [small, large], layout: contiguous+transposed}  # for a 310P
  - {op: [Matmul, Addmm], shape: 16x4096, inplace: no}
  - {op: Matmul, dtype: [float16, bfloat16], shape: 2048x2048, layout: transposed}
  - {op: Copy, shape: 1024x1024, layout: [transposed, strided]}
  - {op: [Softmax, ReduceSum, Mean, Amax], shape: 1024x1024, attrs: {dim: 0}}
