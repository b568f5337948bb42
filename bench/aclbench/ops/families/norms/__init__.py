"""Operators that reduce along axes: norms, softmax, reductions and losses."""

NOTES = {
    "LayerNorm *RmsNorm": "It normalises the axes that the weight has. Its statistics count as outputs, "
    "in float32.",
    "RmsNorm AddRmsNorm": "On a CPU or GPU it is several kernels.",
    "*Softmax* LayerNorm *RmsNorm": "For each element, the flops are 5 in a softmax and 4 in its "
    "gradient, 7 in LayerNorm, 4 in RmsNorm and 5 in AddRmsNorm.",
    "ReduceSum Mean Amax Amin LinalgVectorNorm": "dim is an axis, several as 0+2, "
    "or all. The flops are 1 for each input element, and 2 in a norm.",
    "RmsNormGrad LayerNormBackward": "Every gradient is wanted. The weight's and the bias's are float32, "
    "as from torch_npu.",
    "*Loss*": "reduction is mean, sum or none, and no target is ignored.",
    "CrossEntropyLoss*": "There are no class weights, no smoothing and no z-loss.",
    "NLLLoss*": "Classes have weights.",
    "GroupNorm*": "It has a weight and a bias. On A2 and A3, the gradient takes groups of at most 8,000 "
    "channels.",
}
