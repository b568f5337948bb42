"""A mixture of experts: choosing them, and moving tokens there and back."""

NOTES = {
    "Moe*": "Routing is uniform, and no token is dropped. The sizes default to those of OLMoE-1B-7B.",
    "MoeGatingTopK*": "A token whose scores nearly tie is drawn again, "
    "and is left out of the check if the tie remains.",
    "MoeGatingTopK": "norm_type is 0 for softmax and 1 for sigmoid. DeepSeek-V3's gate, "
    "which has a kernel of its own, is --size E=256 --attr "
    "group_count=8,k_group=4,group_select_mode=1,norm_type=1,bias=true.",
    "MoeInitRouting": "quant_mode is -1 for none, 1 for int8 with a scale for each row, "
    "or 3 for MXFP8. local_experts keeps the tokens of only so many. The releases of torch_npu for CANN 8 "
    "take V2 for 128 experts with an H of 2048, and its outputs differ.",
    "MoeInitRouting MoeGatingTopKSoftmax": "It is not measured on a 310P, where its outputs differ.",
    "MoeTokenUnpermute MoeFinalizeRouting": "The rows are in a random order, "
    "the weights have the tokens' dtype, and the flops are 2 T K H.",
    "MoeFinalizeRouting": "drop_pad_mode is 2 for indices by row or 0 by column, "
    "and skip adds a shared expert's output. A 310P needs the defaults and an H that is a multiple of 32.",
}
