# Every dtype that each operator takes, at a small and a large size. Slow AI CPU kernels stand out here.
ops: [Tanh, Sinh, Hardtanh, AddRelu]
dtypes: all
numel: [2^12, 2^20]
inplace: both
attrs: {Hardtanh: {min: 0, max: 6}}  # bounds that uint8 can hold
cases:
  - {op: AddRelu, dtype: [float32+float16, float32+bfloat16, float16+bfloat16, int32+int8]}
