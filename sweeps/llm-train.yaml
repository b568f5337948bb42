# One card's training step of a dense model on one sequence of S tokens: forward, backward and AdamW.
dtypes: bfloat16
sizes:
  # The model, by default Llama 3 8B. They are the sizes of llm-decode.
  L: 32
  H: 4096
  V: 128256
  Tied: 0
  I: 14336
  N: 32
  Nkv: 8
  D: 128
  Lm: 0
  Rkv: 0
  TP: 1
  S: [1024, 2048, 4096, 8192]
  # One card's part.
  Vocab: 64 * ceil(V / 64 / TP)
  Heads: N / TP
  KeyHeads: max(1, Nkv // TP)
  Qkv: (Heads + 2 * KeyHeads) * D
  Attended: Heads * D
  Inner: I / TP
  Mlp: 2 * Inner
rules:
  Lm == 0 and Rkv == 0: it describes no experts and no latent attention; record such a model's step with aclbench.record
  TP > 0 and S > 0: TP and S are 1 or more
  N % TP == 0: TP cannot split the heads; give a TP that divides N
  Nkv % TP == 0 or TP % Nkv == 0: TP can neither split nor replicate the heads of keys; give a TP that divides Nkv or is a multiple of it
  I % TP == 0: TP cannot split the feed-forward layer; give a TP that divides I
step:
  tokens: S
  collectives:
    - {name: AllReduce, calls: (4 * L + 2) * (TP > 1), bytes: 2 * S * H}
  notes:
    L > 0: Nothing is computed twice, and each step updates every weight in float32. Biases, norms of heads, casts and copies are left out.
cases:
  - {op: Embedding, shape: VocabxH+S, calls: 1}
  - {op: EmbeddingDenseBackward, sizes: {V: Vocab, T: S}, calls: 1}
  - {op: RmsNorm, shape: SxH, calls: 2 * L + 1}
  - {op: RmsNormGrad, shape: SxH, calls: 2 * L + 1}
  - {op: Add, shape: SxH, calls: 4 * L}
  # Each linear layer: forward, the gradient of its input, that of its weight, and the update.
  - &forward {op: Matmul, layout: contiguous+transposed, shape: SxH+HxQkv, calls: L}
  - &input {op: Matmul, shape: SxQkv+QkvxH, calls: L}
  - &weight {op: Matmul, layout: transposed+contiguous, shape: QkvxS+SxH, calls: L}
  - &update {op: ApplyAdamWV2, dtype: float32, shape: QkvxH, calls: L}
  - {<<: *forward, shape: SxAttended+AttendedxH}
  - {<<: *input, shape: SxH+HxAttended}
  - {<<: *weight, shape: HxS+SxAttended}
  - {<<: *update, shape: HxAttended}
  - {<<: *forward, shape: SxH+HxMlp}
  - {<<: *input, shape: SxMlp+MlpxH}
  - {<<: *weight, shape: MlpxS+SxH}
  - {<<: *update, shape: MlpxH}
  - {<<: *forward, shape: SxInner+InnerxH}
  - {<<: *input, shape: SxH+HxInner}
  - {<<: *weight, shape: HxS+SxInner}
  - {<<: *update, shape: HxInner}
  - {<<: *forward, shape: SxH+HxVocab, calls: 1}
  - {<<: *input, shape: SxVocab+VocabxH, calls: 1}
  - {<<: *weight, shape: VocabxS+SxH, calls: 1}
  - {<<: *update, shape: VocabxH, calls: 2 - Tied}
  - {op: RotaryPositionEmbedding, shape: 1xSxHeadsxD+1xSx1xD, calls: L}
  - {op: RotaryPositionEmbedding, shape: 1xSxKeyHeadsxD+1xSx1xD, calls: L}
  - {op: RotaryPositionEmbeddingGrad, shape: 1xSxHeadsxD+1xSx1xD, calls: L}
  - {op: RotaryPositionEmbeddingGrad, shape: 1xSxKeyHeadsxD+1xSx1xD, calls: L}
  - {op: FlashAttentionScore, sizes: {B: 1, N: Heads, Nkv: KeyHeads}, calls: L}
  - {op: FlashAttentionScoreGrad, sizes: {B: 1, N: Heads, Nkv: KeyHeads}, calls: L}
  - {op: SwiGlu, shape: SxMlp, calls: L}
  - {op: SwiGluGrad, shape: SxMlp, calls: L}
  - {op: CrossEntropyLoss, shape: SxVocab, calls: 1}
  - {op: CrossEntropyLossGrad, shape: SxVocab, calls: 1}
