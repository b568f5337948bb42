"""Faults to plant in a card."""

from dataclasses import KW_ONLY, dataclass

from .catalogue import dtype_code

_DEVICE_FAULT = (507035, "EZ9999: The vector core execution is abnormal (planted).")

# The status code and the text of each kind, unless the fault gives its own.
_KINDS = {
    "status": (561103, "EZ9999: Planted failure."),
    "wrong": (0, ""),
    "nowrite": (0, ""),
    "overrun": (0, ""),
    "crash": (0, "stand-in: planted crash"),
    "hang": (0, ""),
    "oom": (207001, "EL0004: Failed to allocate memory (planted)."),
    "device_fault": _DEVICE_FAULT,
    "device_gone": _DEVICE_FAULT,
}


@dataclass(frozen=True)
class Fault:
    """Something that goes wrong in calls of one exported symbol: in all of them, unless narrowed.

    `numel` (of the output) and `dtype` (of the first input) select calls of either phase of an operator,
    and `min_bytes` selects allocations. `nth` and `every` count the selected calls, from 1, in each
    process. With `once`, the fault fires one time in the life of the card, whichever process meets it.

    status: The call returns `code` (561103) and sets the error text to `text`.
    wrong, nowrite: A launch spoils its middle element, or leaves its output untouched.
    overrun: A launch gives the right result, and also writes the 128 bytes after it.
    crash, hang: SIGSEGV after a line on stderr; or the call never returns.
    oom: The call returns 207001. `aclrtMalloc` stands for `aclrtMallocAlign32` too.
    device_fault: The next synchronize returns 507035, as does every later use of the device in that
        process.
    device_gone: As for `device_fault`, and later processes cannot open the device (507033).
    """

    symbol: str
    kind: str
    _: KW_ONLY
    nth: int | None = None
    every: int | None = None
    numel: int | None = None
    dtype: object = None
    min_bytes: int | None = None
    once: bool = False
    code: int | None = None
    text: str | None = None

    def __post_init__(self):
        is_operator = self.symbol.startswith("aclnn")
        is_launch = is_operator and not self.symbol.endswith("GetWorkspaceSize")
        if self.kind not in _KINDS:
            raise ValueError(f"unknown fault {self.kind!r}: choose from {', '.join(_KINDS)}")
        if self.kind in ("wrong", "nowrite", "overrun") and not is_launch:
            raise ValueError(f"a {self.kind!r} fault needs a second phase, not {self.symbol}")
        if (self.numel is not None or self.dtype is not None) and not is_operator:
            raise ValueError(f"numel and dtype select calls of operators, not of {self.symbol}")
        if self.min_bytes is not None and not self.symbol.startswith("aclrtMalloc"):
            raise ValueError(f"min_bytes selects calls of aclrtMalloc, not of {self.symbol}")
        if self.nth is not None and self.every is not None:
            raise ValueError("give nth or every, not both")

    def line(self) -> str:
        """The fault as src/settings.cpp reads it."""
        code, text = _KINDS[self.kind]
        dtype = None if self.dtype is None else dtype_code(self.dtype)
        numbers = (self.nth, self.every, self.numel, dtype, self.min_bytes, self.once, self.code or code)
        fields = " ".join(str(-1 if number is None else int(number)) for number in numbers)
        text = (text if self.text is None else self.text).replace("\n", "\x1f")
        return f"fault {self.symbol.removesuffix('Align32')} {self.kind} {fields} {text}"
