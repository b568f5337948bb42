"""Other values than those that are timed, on which a shortcut fails and a good kernel does not."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_LARGE = 512  # its square overflows float16, and its exponential float32
_SMALL = 2**-10  # its square is near the usual epsilon
_MOST_PEAK = 64
SHIFT = 4099  # the elements by which each draw moves the values on
_UNBOUNDED = (torch.randn, torch.randn_like, torch.normal, Tensor.normal_)
_BOUNDED = (torch.rand, torch.rand_like, Tensor.uniform_)
_EMPTY = (torch.empty, torch.empty_like, Tensor.new_empty)


class Input(NamedTuple):
    """Values around zero, to be changed in place."""

    values: Tensor
    place: int
    """Among the inputs that may be changed."""
    reach: float
    """About the largest size that the values have."""

    @property
    def rows(self) -> Tensor:
        return self.values.view(-1, self.values.shape[-1] if self.values.dim() else 1)


def _only(place: int, change: Callable[[Input], object]) -> Callable[[Input], object]:
    """Most draws change one input, since the product of two such would overflow in a good kernel too."""
    return lambda x: x.place == place and change(x)


def _large(x: Input) -> None:
    x.values.mul_(2 ** max(0, round(math.log2(_LARGE / x.reach))))


def _negative(x: Input) -> None:
    x.values.abs_().add_(x.reach / 16).neg_()


def _small(x: Input) -> None:
    if x.values.dim() > 1 or not x.place:  # a vector after the first input is a weight, which would hide it
        x.rows.mul_(_SMALL)[::2] = 0


def _unlike_rows(x: Input) -> None:
    steps = torch.arange(len(x.rows))[:, None]
    x.rows.add_((steps % 3 - 1.5) * x.reach / 1.5).mul_(2.0 ** (2 - steps % 5))


def _peak(length: int) -> float:
    """Above the largest of so many, and as large as their sum."""
    return min(2 * math.sqrt(length), _MOST_PEAK)


def _column(at: int) -> Callable[[Input], None]:
    def change(x: Input) -> None:
        column = x.rows[:, at].abs_().add_(x.reach).mul_(_peak(x.rows.shape[1]) / 2)
        column[1::2].neg_()

    return change


def _row(at: int) -> Callable[[Input], None]:
    """Along every axis but the last, any of which may be a sequence's. A single row gets a low peak there."""

    def change(x: Input) -> None:
        if len(x.rows) == 1:
            x.rows[0, at] = -x.reach * _peak(x.rows.shape[1])
            return
        gains = torch.ones(*x.values.shape[:-1], 1)
        for axis, length in enumerate(x.values.shape[:-1]):
            if length > 1:
                gains.select(axis, at).clamp_(min=_peak(length))
        x.values.mul_(gains.to(x.values.dtype))

    return change


class Draw(NamedTuple):
    name: str = "the timed values"
    shift: int = 0
    """Any other than 0 gives other values of the same kind."""
    change: Callable[[Input], object] | None = None

    def apply(self, values: Tensor, place: int, reach: float | None) -> None:
        """Without a `reach`, the values are changed about their middle, and stay within their range."""
        if not (self.change and values.numel()):
            return
        wide = values.float() if values.element_size() < 4 else values  # torch 2.1 lacks half types' kernels
        if reach:
            self.change(Input(wide, place, reach))
        else:
            low, high = map(float, wide.aminmax())
            if low < high:
                self.change(Input(wide.sub_((low + high) / 2), place, (high - low) / 2))
                wide.add_((low + high) / 2).clamp_(low, high)
        values.copy_(wide)


TIMED = Draw()
UNLIKE_ROWS = Draw("rows of unlike scales and offsets", 6, _only(0, _unlike_rows))
EXTREMES = (
    Draw("a peak in the last column", 1, _only(0, _column(-1))),
    Draw("large values", 2, _only(0, _large)),
    Draw("a large last row", 3, _row(-1)),
    Draw("rows of zeros and of small values", 4, _small),
    Draw("negative values", 5, _only(0, _negative)),
    UNLIKE_ROWS,
    Draw("a peak in the first column", 7, _only(0, _column(0))),
    Draw("a large first row", 8, _row(0)),
    Draw("large values in the second input", 9, _only(1, _large)),
)


def other_values(number: int) -> Draw:
    return Draw("other values of the same kind", len(EXTREMES) + 1 + number)


class Redrawn(TorchFunctionMode):
    """Applies a draw to what torch's generators give a benchmark, so that what it derives stays valid."""

    def __init__(self, draw: Draw) -> None:
        super().__init__()
        self._draw, self.count = draw, 0
        self._empty: list[Tensor] = []

    def is_blank(self, tensor: Tensor) -> bool:
        """Whether it came from `torch.empty`, and nothing has been written to it."""
        return any(tensor is one for one in self._empty) and not tensor.is_inference() and not tensor._version

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = function(*args, **kwargs or {})
        if function in _EMPTY:
            self._empty.append(made)
            made.data.zero_()
        elif (
            function in (*_UNBOUNDED, *_BOUNDED)
            and self._draw.shift
            and made.is_floating_point()
            and made.numel()
        ):
            values = made.detach().reshape(-1).roll(self._draw.shift * SHIFT).view(made.shape)
            reach = float(values.abs().max()) if function in _UNBOUNDED and self._draw.change else None
            self._draw.apply(values, self.count, reach)
            made.detach().copy_(values)
            self.count += 1
        return made
