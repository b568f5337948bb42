from operators import case_of

INDEPENDENT = {
    "Cat": lambda torch, call, t: {"out": torch.cat(t.tensors, call.scalars["dim"])},
    "Nonzero": lambda torch, call, t: {"out": torch.nonzero(t.self)},
    "MaskedSelect": lambda torch, call, t: {"out": torch.masked_select(t.self, t.mask)},
}
CASES = [
    case_of("Cat", "float16", "3x5x7+3x1x7+3x9x7", "dim=1"),
    case_of("Cat", "float32", "6x4+2x4", "dim=0", layout="transposed+strided"),
    case_of("Nonzero", "bool", "3x5x7"),
    case_of("MaskedSelect", "float32", "3x5x7"),
]
REFUSED = [
    (case_of("Cat", "float16", "3x5+4x5"), "only along dim"),
    (case_of("Cat", "float16", "3x5+3x5", layout="transposed+strided+strided"), "one for each shape"),
    (case_of("Nonzero", "float16", "4+4"), "shapes like TxH"),
]
COUNTS = [
    (case_of("Cat", "float16", "3x5+3x1"), 2 * 2 * 18, None),
    (case_of("Nonzero", "float32", "4x5"), 4 * 20 + 8 * 10 * 2, None),
    (case_of("MaskedSelect", "float16", "4x5"), 2 * 20 + 20 + 2 * 10, None),
]
