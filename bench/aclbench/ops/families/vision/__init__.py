"""Convolution, pooling, batch norm and dropout."""

NOTES = {
    "Convolution* MaxPool*": "An attribute of the window is one number, or the height's and the width's, "
    "as in stride=2+1.",
    "Convolution*": "It is two-dimensional and not transposed, with C / Cg groups, "
    "so Cg=1 is depthwise. The flops are 2 Cg Kh Kw for each element of the result, "
    "and as many for each of the two large gradients. With cube_math_type=1, "
    "float32 is computed in HF32 from A2 on, as torch_npu does, "
    "with 64 times the usual error. torch_npu calls it only when JIT compilation and private formats are "
    "off; otherwise a model runs compiled operators, whose times differ.",
    "ConvolutionBackward": "output_mask asks for the gradients of the input, "
    "weight and bias. One that is not wanted is NULL, which an older CANN may refuse.",
    "MaxPool2dWithMask": "The maxima are checked, and the mask is not. A 310P takes only float32.",
    "MaxPool2dWithMaskBackward": "The mask begins with an int32 index for each result, "
    "as on A2 and A3. Elsewhere its layout is not published, so a result that differs is unchecked.",
    "MaxPool2dWithIndices*": "A window has at most 512 pixels and no tie. On A2 and A3 the gradient takes "
    "only float32. Before the 950, --impl torch takes the entry point with a mask.",
    "AdaptiveAvgPool2dBackward": "It is not measured in float32 on 310P and 910, "
    "which compute it in float16.",
    "BatchNorm*": "Parameters and statistics are float32, the momentum is 0.1 and eps is 1e-5. saveInvstd "
    "is not checked, since it holds the variance up to A3 and the reciprocal of its root on a 950.",
    "DropoutGenMaskV2 DropoutV3": "The result is random, so it is unchecked at best. It is wrong if the "
    "share of set bits is too far from 1 - p for chance, or if the values do not follow from the mask.",
    "DropoutGenMaskV2": "It is timed on the one stream, whereas a model's dropout draws its mask on a "
    "second.",
    "DropoutDoMask": "Half of the mask's bits are set, whatever p is.",
}
