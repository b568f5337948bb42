"""Operators in which each element stands alone."""

NOTES = {
    "Cast": "out is the dtype to convert to. By default float32 becomes float16, "
    "and everything else float32.",
    "Copy": "Of two dtypes, the first is the destination, which --layout leaves contiguous.",
    "Square": "The vendor's source refuses it before the 950, and torch_npu takes PowTensorScalar for it.",
    "RemainderTensor*": "The vendor's source refuses it on a 310B.",
    "IsPosInf IsNegInf": "The vendor's source refuses it on 910 and 310B, and in float64.",
    "Gelu*": "The approximation by tanh passes the check too.",
    "Lgamma Digamma": "torch_npu 2.13 computes it on the host, so there is no --impl torch on an NPU.",
    "AddRelu": "On a CPU or GPU it is an add and a relu.",
    "IsFinite MishBackward HardswishBackward LogSigmoid": "On a CPU or GPU, its time includes a temporary.",
}
