# aclbench run --ops-file examples/operators/model_ops.yaml
#
# The names are not those of built-in operators, so `versions` says which entry point each one calls.
operators:
  - name: MyCat
    summary: the tensors joined along dim
    versions: {Cat: all}
    arguments:
      - input[] tensors
      - int64_t dim = -1
      - output out
    output: joined(tensors, dim)
    shapes: [16x256+16x64, 1024x1024+1024x512+1024x512]
    reference: model_ops:cat

  - name: MyEmbedding
    summary: T rows of a table
    versions: {Embedding: all}
    arguments: [input weight, "input indices:int64", output out]
    sizes: {V: 32000, H: 1024, T: [16, 1024]}
    shapes: VxH+T
    tensors:
      weight: {read: T * H}
      indices: {fill: distinct(V)}
      out: TxH
    reference: model_ops:embedding

  - name: MyPagedAttention
    summary: one step of decoding, with keys and values in blocks of P tokens
    versions: {IncreFlashAttentionV4: all}
    arguments:
      - input query
      - input[] key
      - input[] value
      - absent pseShift
      - absent attenMask
      - aclIntArray actualSeqLengths
      - absent dequantScale1
      - absent quantScale1
      - absent dequantScale2
      - absent quantScale2
      - absent quantOffset2
      - absent antiquantScale
      - absent antiquantOffset
      - input blockTable:int32
      - absent kvPaddingSize
      - int64_t numHeads
      - double scaleValue
      - string inputLayout
      - int64_t numKeyValueHeads
      - int64_t blockSize
      - int64_t innerPrecise = 1
      - output attentionOut
    sizes: {B: [1, 8], Skv: 500, N: 32, Nkv: 8, D: 128, P: 128}
    rules: [N % Nkv == 0, P % 16 == 0]
    tensors:
      query: B, 1, N * D
      key: &cache
        shape: numel(blockTable), P, Nkv * D
        read: B * Skv * Nkv * D
      value: *cache
      blockTable:
        shape: B, ceil(Skv / P)
        fill: block_table(key[0][0])
      attentionOut: query
    values:
      actualSeqLengths: repeat(Skv, B)
      numHeads: N
      scaleValue: 1 / sqrt(D)
      inputLayout: BSH
      numKeyValueHeads: Nkv
      blockSize: P
    flops: 4 * B * N * Skv * D
    dtypes: [float16, bfloat16]
    range: -1..1
    reference: model_ops:paged_attention
    two_references: yes

  - name: MyGroupedMatmul
    summary: T tokens in E groups, each times its own weight
    versions: {GroupedMatmulV3: all}
    arguments:
      - input[] x
      - input[] weight
      - absent[] bias
      - absent[] scale
      - absent[] offset
      - absent[] antiquantScale
      - absent[] antiquantOffset
      - input groupList:int64
      - int64_t splitItem
      - int64_t groupType
      - output[] y
    choices: [string spread = even]
    sizes: {T: [16, 128], E: 8, K: 256, N: 256}
    rules: ["spread in (even, skewed)", 1 < E <= T]
    tensors:
      x: TxK
      weight: ExKxN
      groupList:
        shape: E
        fill: cumulative(groups(T, E, spread))
      y: TxN
    values: {splitItem: 3, groupType: 0}
    flops: 2 * T * K * N
    range: {x: -1..1, weight: -0.1..0.1}
    reference: model_ops:grouped_matmul
