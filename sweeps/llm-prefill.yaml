# One card's step that reads prompts of S tokens. With an Skv above S, the tokens before them are in the cache.
extends: llm-decode
sizes:
  Decode: 0
  S: [128, 512, 2048, 8192]
  Skv: S
  B: 1
  # Latent attention brings its keys and values to full size, and reads a cached context in a call of its own.
  Full: Latent - Absorbed
  Widened: Heads * (D + Dv)
  Past: Skv - S
  Earlier: B * Past
  Results: T * Heads
rules:
  Full == 0 or Dv == D: the prefill of latent attention is measured only with values as wide as the keys
cases:
  - {op: Matmul, shape: TxRkv+RkvxWidened, layout: contiguous+transposed, calls: Full}
  - {op: FusedInferAttentionScore, sizes: {Skv: Skv - Past, N: Heads, Nkv: Nkv / TP}, calls: Full,
     attrs: {block_size: 0, rope_size: Dr, lse: true}}
  - {op: GatherPaKvCache, shape: BxPastx1xRkv+BxPastx1xDr, calls: Full * (Past > 0)}
  - {op: Matmul, shape: EarlierxRkv+RkvxWidened, layout: contiguous+transposed, calls: Full * (Past > 0)}
  - {op: FusedInferAttentionScore, sizes: {Skv: Past, N: Heads, Nkv: Nkv / TP}, calls: Full * (Past > 0),
     attrs: {block_size: 0, rope_size: Dr, lse: true, causal: false}}
  - {op: AttentionUpdate, dtype: float32, shape: ResultsxDv, calls: Full * (Past > 0)}
