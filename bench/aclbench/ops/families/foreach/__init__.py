"""Operators on lists of tensors, and an optimizer's step."""

NOTES = {
    "Foreach*": "A case has a shape for each tensor of its list, "
    "and count repeats those. A list has at most 50 tensors, or 256 in NonFiniteCheckAndUnscale, "
    "and none is empty. A case is one call, whereas torch_npu cuts a list into calls of 12 to 50. Where "
    "an operator takes a number and only its first version is installed, bfloat16 is unsupported.",
    "Foreach*ScalarList ForeachAddc???List": "Each tensor has a number of its own, from 0.5 to 2.25.",
    "ForeachRoundOffNumber": "mode is round, floor, ceil, trunc or frac.",
    "ForeachNorm": "p is 1 or 2, or on a 950 inf.",
    "ApplyAdamWV2": "The call is the second step of training. Its rate and decays are coarser than a "
    "model's, so that a step shows in a half type. With --impl torch, "
    "a further kernel takes 1 off the count of steps.",
}
