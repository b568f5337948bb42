"""The steps of a transformer between its products: gates, rotary embeddings and copies."""

NOTES = {
    "SwiGlu*": "The input is halved along dim, so its size there is even.",
    "*RotaryPos* RopeWithSinCosCache": "mode is half or interleave.",
    "*RotaryPos*": "Three axes are tokens, heads and D. The flops are 3 for each element that is rotated. "
    "Before the 950, only some shapes of cos are taken: in BNSD with a cos of 1x1xSxD, "
    "B times N is at most 8 times S, and the gradient with a cos of Bx1xSxD needs B below S.",
    "ApplyRotaryPosEmb": "Before the 950 it has only the mode half, a D of 64 or 128, "
    "and at most 255 heads in all. They must also fit the on-chip buffer, "
    "which on an A2 holds 75 in bfloat16 with a D of 128.",
    "CopySlice": "The shapes are the whole and the slice, which begins at start on each axis that is cut.",
    "CopyPermute": "The shape is the source's, and dims is the new order of its axes, or of the first few.",
}
