# One step of decoding for a batch of B sequences with Skv tokens of context, at the sizes of Llama 3 8B.
# Each size can be set with --size. Qkv is (N + 2 Nkv) D and Mlp is 2 I, so change those with their parts.
sizes: {B: [1, 4, 16, 64], Skv: 4096, H: 4096, Qkv: 6144, Mlp: 28672, I: 14336, V: 128256, N: 32, Nkv: 8, D: 128, Blocks: 2048}
dtypes: bfloat16
cases:
  - {op: Embedding, shape: VxH+B}
  - {op: AddRmsNorm, shape: BxH}
  # A linear layer stores its weight as outputs by inputs.
  - {op: Matmul, shapes: [BxH+HxQkv, BxH+HxH, BxH+HxMlp, BxI+IxH, BxH+HxV], layout: contiguous+transposed}
  - {op: ApplyRotaryPosEmb, shape: BxNxD+BxNkvxD}
  - {op: ScatterPaKvCache, shape: BxNkvxD+Blocksx128xNkvxD}
  - {op: FusedInferAttentionScore, sizes: {S: 1}}
  - {op: SwiGlu, shape: BxMlp}
  - {op: [Softmax, Topk], dtype: float32, shape: BxV}
