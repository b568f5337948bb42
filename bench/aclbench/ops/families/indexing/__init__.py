"""Reading, writing, selecting and sorting by index."""

NOTES = {
    "Embedding* Index* Gather Scatter ScatterAdd": "Indices are int64 and uniform, "
    "and name as many different places as uniform draws would on average. Bytes count what they name once.",
    "EmbeddingDenseBackward IndexPutImpl ScatterAdd Cumsum": "The terms are whole numbers, "
    "whose sums are exact in any order, so the check finds a lost term but says nothing of rounding. "
    "Beyond 1,024 terms in one place, or 64 in an 8-bit dtype, a result that differs is unchecked.",
    "Scatter IndexPutImpl": "No place is written twice, unless the values are accumulated.",
    "Topk": "The result is sorted. The values that win differ from all others, "
    "which limits k to 14,336 in float16, 16,128 in bfloat16 and 124 in int8.",
    "Sort": "The sort is stable, and the values are whole numbers from -2048 to 2048.",
    "Cat": "It takes any number of shapes, none of them empty.",
    "Nonzero MaskedSelect": "Half of the elements are chosen, "
    "at random. Bytes count only what is written, and on an NPU the reported shape is checked too. The "
    "input has fewer than 2^31 elements.",
}
