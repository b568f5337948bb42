"""Attention for training and for inference, and the cache that it reads."""

NOTES = {
    "*FlashAttentionScore* FusedInferAttentionScore Prompt* Incre*": "Values have the head size of keys, "
    "and the scale is one over the root of D. A causal call is the vendor's sparse mode 3, "
    "in which the last query sees every key, so S is at most Skv. The mask does not count as bytes. The "
    "flops are 4 D for each query and each key that it sees, in each head, and 10 D in the gradient.",
    "FlashAttentionScore*": "input_layout is BNSD, BSND, BSH, SBH or TND, "
    "and all sequences have one length. There is no dropout and no position bias. The softmax's maximum "
    "and sum are written and checked on an NPU only.",
    "FlashAttentionScoreGrad": "The forward results are computed on the host, "
    "in a time that grows with the square of the length, so tens of thousands of tokens may need a longer "
    "--timeout. To keep that quick, every third head is the same.",
    "FusedInferAttentionScore": "The defaults make vllm-ascend's call. input_layout is TND, BNSD, "
    "BSND or BSH. The cache has just the blocks that the sequences need, in a random order, "
    "and block_size=0 is one that is not paged. lengths is equal, uneven, "
    "or mixed for prompts beside decoding sequences. rope_size gives queries and keys a rotated part of "
    "their own, and lse also returns the logarithm of the softmax's sum.",
    "Prompt* Incre*": "input_layout is BNSD, BSND or BSH. It runs in the vendor's high-performance mode, "
    "as from torch_npu, in which a float16 result may differ by a further 0.03. A 310P needs Nkv equal to "
    "N, no causal mask and no paged cache. A 950 lacks it.",
    "ScatterPaKvCache": "The cache mode is Norm, and the slots are distinct and random.",
    "LightningIndexer": "Any choice of keys whose scores are as high is right.",
}
