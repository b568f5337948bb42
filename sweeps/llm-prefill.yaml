# Reading one prompt of S tokens, at the sizes of Llama 3 8B.
# Each size can be set with --size. Qkv is (N + 2 Nkv) D and Mlp is 2 I, so change those with their parts.
sizes: {S: [128, 512, 2048, 8192], H: 4096, Qkv: 6144, Mlp: 28672, I: 14336, V: 128256, N: 32, Nkv: 8, D: 128, Blocks: 2048}
dtypes: bfloat16
cases:
  - {op: Embedding, shape: VxH+S}
  - {op: AddRmsNorm, shape: SxH}
  # A linear layer stores its weight as outputs by inputs.
  - {op: Matmul, shapes: [SxH+HxQkv, SxH+HxH, SxH+HxMlp, SxI+IxH], layout: contiguous+transposed}
  - {op: ApplyRotaryPosEmb, shape: SxNxD+SxNkvxD}
  - {op: ScatterPaKvCache, shape: SxNkvxD+Blocksx128xNkvxD}
  - {op: FusedInferAttentionScore, sizes: {B: 1}}
  - {op: SwiGlu, shape: SxMlp}
