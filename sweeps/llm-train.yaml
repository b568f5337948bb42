# A training step on one sequence of S tokens, forward and backward, at the sizes of Llama 3 8B.
# Each size can be set with --size. Qkv is (N + 2 Nkv) D and Mlp is 2 I, so change those with their parts.
sizes: {S: [1024, 2048, 4096, 8192], H: 4096, Qkv: 6144, Mlp: 28672, I: 14336, V: 128256, N: 32, Nkv: 8, D: 128}
dtypes: bfloat16
cases:
  - {op: Embedding, shape: VxH+S}
  - {op: EmbeddingDenseBackward, sizes: {T: S}}
  - {op: [RmsNorm, RmsNormGrad], shape: SxH}
  # Each linear layer: forward, then the gradient of its input, then that of its weight.
  - {op: Matmul, shapes: [SxH+HxQkv, SxH+HxH, SxH+HxMlp, SxI+IxH, SxH+HxV], layout: contiguous+transposed}
  - {op: Matmul, shapes: [SxQkv+QkvxH, SxH+HxH, SxMlp+MlpxH, SxH+HxI, SxV+VxH]}
  - {op: Matmul, shapes: [QkvxS+SxH, HxS+SxH, MlpxS+SxH, HxS+SxI, VxS+SxH], layout: transposed+contiguous}
  - {op: [RotaryPositionEmbedding, RotaryPositionEmbeddingGrad], shapes: [1xSxNxD+1xSx1xD, 1xSxNkvxD+1xSx1xD]}
  - {op: [FlashAttentionScore, FlashAttentionScoreGrad], sizes: {B: 1}}
  - {op: [SwiGlu, SwiGluGrad], shape: SxMlp}
  - {op: [CrossEntropyLoss, CrossEntropyLossGrad], shape: SxV}
  - {op: ApplyAdamWV2, dtype: float32, shapes: [HxH, QkvxH, HxI, MlpxH]}
