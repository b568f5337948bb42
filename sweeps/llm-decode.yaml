# One card's step of decoding, with the calls that vllm-ascend makes. --model gives the sizes of the first block.
dtypes: bfloat16
sizes:
  # The model, by default Llama 3 8B.
  L: 32        # layers
  H: 4096      # the hidden size
  V: 128256    # the vocabulary
  Tied: 0      # whether the output layer has the embedding's weights
  I: 14336     # the inner size of a dense feed-forward layer
  N: 32        # heads of queries, of keys, and the size of one
  Nkv: 8
  D: 128
  Rotated: 0   # the part of a head that is rotated, or 0 for all
  Lm: 0        # layers with experts
  E: 0         # experts, those that a token goes to, the inner size of one, and that of the shared ones
  K: 0
  Im: 0
  Is: 0
  Groups: 0    # the gate's groups of experts, and those that it keeps
  Kept: 0
  Sigmoid: 0
  Renorm: 0
  Rkv: 0       # latent attention: the ranks of the keys and the queries, a head's rotated part, and its values
  Rq: 0
  Dr: 0
  Dv: 0
  Topk: 0      # sparse attention: the keys that are kept, and the indexer's heads and their size
  Ni: 0
  Di: 0
  # How it is served. --quant gives the first two.
  W8A8: 0
  Static: 0
  Decode: 1
  EP: 1        # the cards that share the experts out, or 1 to split each expert as the other layers are
  TP: 1        # the cards that split each layer
  S: 1         # new tokens of each sequence, and the length of its context with them
  Skv: 4096
  B: [1, 4, 16, 64]  # sequences
  # One card's part.
  T: B * S
  Blocks: B * ceil(Skv / 128)
  Vocab: 64 * ceil(V / 64 / TP)
  Heads: N / TP
  KeyHeads: max(1, Nkv // TP)
  Padded: 2 ** ceil(log2(Heads))
  Qkv: Rq + Rkv + Dr if Rkv else (Heads + 2 * KeyHeads) * D
  Attended: Heads * (Dv if Rkv else D)
  Qin: Rq if Rq else H
  Queries: Heads * (D + Dr)
  Inner: I / TP
  Mlp: 2 * Inner
  Shared: Is / TP
  SharedMlp: 2 * Shared
  Local: E / EP
  Part: Im if EP > 1 else Im / TP
  Parts: 2 * Part
  Gathered: T * max(1, EP // TP)  # the tokens of all the cards that share the experts
  Rows: Gathered * K
  Picker: Ni * Di
  Picked: Di + Ni
  # Counts of layers.
  Ld: L - Lm
  Ls: Lm * (Is > 0)
  Plain: L * (Rkv == 0)
  Latent: L * (Rkv > 0)
  Sparse: L * (Topk > 0)
  Absorbed: Latent * (Decode or Topk > 0)  # whose queries are brought to the rank of the cache
  Bf16: 1 - W8A8
  Dynamic: W8A8 - Static
  Fused: W8A8 and Parts <= 10240
  # Of the weights that one card holds, those that --quant makes int8 and the others.
  Quantised: L * H * (Qkv + Attended) + Latent * Qin * Queries + Ld * 3 * H * Inner + (Lm * 3 * H * (Local * Part + Shared) if Lm else 0)
  Unquantised: (2 - Tied) * Vocab * H + Lm * H * E + Latent * Rkv * Heads * (D + Dv) + Sparse * (Qin * Picker + H * Picked)
rules:
  TP > 0 and EP > 0 and B > 0 and S > 0: TP, EP, B and S are 1 or more
  S <= Skv: the context holds the new tokens, so give an Skv of at least S
  N % TP == 0: TP cannot split the heads; give a TP that divides N
  Rkv > 0 or Nkv % TP == 0 or TP % Nkv == 0: TP can neither split nor replicate the heads of keys; give a TP that divides Nkv or is a multiple of it
  Ld == 0 or I % TP == 0: TP cannot split the feed-forward layer; give a TP that divides I
  EP == 1 or Lm > 0: this model has no experts; leave EP at 1
  EP == 1 or EP % TP == 0: experts are shared out over all the cards, so give an EP of 1 or a multiple of TP
  E % EP == 0: EP cannot share the experts out; give an EP that divides E
  Is % TP == 0 and (EP > 1 or Im % TP == 0): TP cannot split an expert; give a TP that divides its inner size, or an EP
step:
  tokens: T
  weights: (2 - W8A8) * Quantised + 2 * Unquantised
  cache: 2 * Blocks * 128 * (Plain * 2 * KeyHeads * D + Latent * (Rkv + Dr) + Sparse * Di)
  collectives:
    - {name: AllReduce, calls: (2 * L + 1) * (TP > 1), bytes: 2 * T * H}
    - {name: AllGather of the logits, calls: TP > 1, bytes: 2 * B * Vocab * TP}
    - {name: AllGather of the experts' tokens, calls: Lm * (EP > TP), bytes: 2 * Gathered * (H + E)}
    - {name: ReduceScatter, calls: Lm * (EP > TP), bytes: 2 * Gathered * H}
  notes:
    TP > 1: The time is one card's, and the tokens are those of the TP cards together.
    Rkv == 0: RopeWithSinCosCache stands for the rotation and any norm of heads, which vllm-ascend may fuse in Triton.
    Lm > 0: Tokens choose their experts at random, and the gate is CANN's and not vllm-ascend's own.
    EP > 1: Tokens are routed as on an A2. An A3 or a 950 does that inside its collectives.
    Rkv > 0 and Static and Decode: vllm-ascend may fuse the calls before attention into a kernel of its own.
    Topk > 0: The indexer's rotation and the writing of its cache are left out.
    L > 0: Biases, copies of views and small elementwise calls are left out.
cases:
  # A plain weight is stored as outputs by inputs, and an int8 one in the tiled format NZ.
  - &plain {op: Matmul, layout: contiguous+transposed, shape: TxH+HxQkv, calls: L * Bf16}
  - &int8 {op: QuantMatmulWeightNz, dtype: int8, attrs: {out: bfloat16, static: Static, bfloat16_scale: Dynamic}, shape: TxH+HxQkv, calls: L * W8A8}
  - {<<: *plain, shape: TxAttended+AttendedxH, calls: L * Bf16}
  - {<<: *int8, shape: TxAttended+AttendedxH, calls: L * W8A8}
  - {op: DynamicQuant, shape: TxAttended, calls: L * Dynamic}
  - {op: AscendQuant, shape: TxAttended, calls: L * Static}
  # Norms. One that feeds only a quantised product is fused with the quantising.
  - {op: Embedding, shape: VocabxH+T, calls: 1}
  - {op: RmsNorm, shape: TxH, calls: 1}
  - {op: AddRmsNorm, shape: TxH, calls: 2 * L if Bf16 else Lm + 1}
  - {op: AddRmsNormDynamicQuant, shape: TxH, calls: (L - 1 + Ld) * Dynamic}
  - {op: AddRmsNormQuant, shape: TxH, calls: (L - 1 + Ld) * Static}
  - {op: DynamicQuant, shape: TxH, calls: (1 + Ls + Latent * (Rq == 0)) * Dynamic}
  - {op: AscendQuant, shape: TxH, calls: (1 + Ls + Latent * (Rq == 0)) * Static}
  # Attention. Only a prompt with nothing before it is not read from the cache.
  - {op: RopeWithSinCosCache, shape: TxHeadsxD+TxKeyHeadsxD, attrs: {rotary_size: Rotated}, calls: Plain}
  - {op: ScatterPaKvCache, shape: TxKeyHeadsxD+Blocksx128xKeyHeadsxD, calls: Plain}
  - {op: FusedInferAttentionScore, sizes: {N: Heads, Nkv: KeyHeads}, attrs: {block_size: 128 if Decode or Skv > S else 0}, calls: Plain}
  # Latent attention.
  - {op: RmsNorm, shape: TxRq, calls: Latent * (Rq > 0)}
  - {op: DynamicQuant, shape: TxRq, calls: Latent * (Rq > 0) * Dynamic}
  - {op: AscendQuant, shape: TxRq, calls: Latent * (Rq > 0) * Static}
  - {<<: *plain, shape: TxQin+QinxQueries, calls: Latent * Bf16}
  - {<<: *int8, shape: TxQin+QinxQueries, calls: Latent * W8A8}
  - {op: InterleaveRope, shape: TxHeadsxDr, calls: Latent}
  - {op: KvRmsNormRopeCache, attrs: {is_output_kv: Absorbed == 0}, calls: Latent}
  - {op: BatchMatMul, shape: HeadsxTxD+HeadsxDxRkv, calls: Absorbed}
  - {op: LatentAttention, sizes: {N: Padded}, calls: Absorbed - Sparse}
  - {op: TransposeBatchMatMul, shape: HeadsxTxRkv+HeadsxRkvxDv, calls: Absorbed}
  # Sparse attention.
  - {<<: *plain, shape: TxQin+QinxPicker, calls: Sparse}
  - {<<: *plain, shape: TxH+HxPicked, calls: Sparse}
  - {op: LayerNorm, shape: TxDi, calls: Sparse}
  - {op: LightningIndexer, calls: Sparse}
  - {op: SparseFlashAttention, sizes: {N: Heads}, calls: Sparse}
  # A dense feed-forward layer.
  - {<<: *plain, shape: TxH+HxMlp, calls: Ld * Bf16}
  - {<<: *int8, shape: TxH+HxMlp, calls: Ld * W8A8}
  - {op: SwiGlu, shape: TxMlp, calls: Ld}
  - {op: DynamicQuant, shape: TxInner, calls: Ld * Dynamic}
  - {op: AscendQuant, shape: TxInner, calls: Ld * Static}
  - {<<: *plain, shape: TxInner+InnerxH, calls: Ld * Bf16}
  - {<<: *int8, shape: TxInner+InnerxH, calls: Ld * W8A8}
  # Shared experts.
  - {<<: *plain, shape: TxH+HxSharedMlp, calls: Ls * Bf16}
  - {<<: *int8, shape: TxH+HxSharedMlp, calls: Ls * W8A8}
  - {op: SwiGlu, shape: TxSharedMlp, calls: Ls}
  - {op: DynamicQuant, shape: TxShared, calls: Ls * Dynamic}
  - {op: AscendQuant, shape: TxShared, calls: Ls * Static}
  - {<<: *plain, shape: TxShared+SharedxH, calls: Ls * Bf16}
  - {<<: *int8, shape: TxShared+SharedxH, calls: Ls * W8A8}
  - {op: Add, shape: TxH, calls: Ls}
  # The gate, which models with latent attention keep in float32.
  - {<<: *plain, shape: TxH+HxE, calls: Lm * (Rkv == 0)}
  - {op: Cast, shape: TxH, attrs: {out: float32}, calls: Lm * (Rkv > 0)}
  - {<<: *plain, dtype: float32, shape: TxH+HxE, calls: Lm * (Rkv > 0)}
  - &gate {op: MoeGatingTopK, sizes: {T: Gathered}, calls: Lm * (Rkv == 0),
           attrs: {group_count: Groups, k_group: Kept, norm_type: Sigmoid, bias: Sigmoid, group_select_mode: Sigmoid, renorm: Renorm * (1 - Sigmoid)}}
  - {<<: *gate, dtype: float32, calls: Lm * (Rkv > 0)}
  # Experts. Their tensors have room for every choice, and hold those of this card's experts. In int8, their scales are dynamic.
  - {op: MoeInitRouting, sizes: {T: Gathered}, attrs: {quant_mode: 2 * W8A8 - 1, local_experts: Local * (EP > 1)}, calls: Lm}
  - &grouped {op: GroupedMatmul, shape: RowsxH+LocalxHxParts, attrs: {spread: random, filled: 1 / EP, group_list_type: 1}, calls: Lm * Bf16}
  - {<<: *grouped, shape: RowsxPart+LocalxPartxH}
  - {op: Cumsum, dtype: int64, shape: Local, calls: Lm * Fused}
  - {op: GroupedMatmulSwigluQuant, dtype: int8, shape: RowsxH+LocalxHxParts, attrs: {spread: random, filled: 1 / EP}, calls: Lm * Fused}
  - &tiled {op: GroupedMatmulWeightNz, dtype: int8, shape: RowsxH+LocalxHxParts, calls: Lm * (W8A8 - Fused),
            attrs: {out: bfloat16, spread: random, filled: 1 / EP, group_list_type: 1}}
  - {op: SwiGlu, shape: RowsxParts, calls: Lm * (1 - Fused)}
  - {op: DynamicQuant, shape: RowsxPart, calls: Lm * (W8A8 - Fused)}
  - {<<: *tiled, shape: RowsxPart+LocalxPartxH, calls: Lm * W8A8}
  - {op: MoeTokenUnpermute, sizes: {T: Gathered}, attrs: {filled: 1 / EP}, calls: Lm}
  # The next token of each sequence, drawn with top-k and top-p.
  - {<<: *plain, shape: BxH+HxVocab, calls: 1}
  - {op: Cast, shape: BxV, attrs: {out: float32}, calls: 1}
  - {op: ApplyTopKTopP, dtype: float32, shape: BxV, calls: 1}
  - {op: Softmax, dtype: float32, shape: BxV, calls: 1}
  - {op: Exponential, dtype: float32, shape: BxV, calls: 1}
  - {op: Div_, dtype: float32, shape: BxV, calls: 1}
  - {op: ArgMax, dtype: float32, shape: BxV, calls: 1}
