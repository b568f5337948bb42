"""Batches of images in NCHW, and the window that a convolution or a pool slides over them."""

from __future__ import annotations

from dataclasses import dataclass

from aclbench.model import Shape, format_shape
from aclbench.ops.geometry import Values, require
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Tensor

IMAGES = NamedSizes(
    "BxCxHxW",
    {"B": 32, "C": 64, "H": 56, "W": "H"},
    {"B": 2, "C": 16, "H": 14},
    {"B": [1, 4, 16, 64]},
)
TRAINING_FAMILIES = ("910", "A2", "A3", "950")


def require_images(shape: Shape) -> None:
    require(len(shape) == 4 and all(shape), "the input must be BxCxHxW, with every size 1 or more")


def pair(attrs: Values, name: str, least: int = 1) -> Shape:
    """An attribute that has one number for both the height and the width, or one for each."""
    given = tuple(attrs[name])
    require(
        len(given) in (1, 2) and min(given) >= least,
        f"{name} takes one number, or two joined by +, each {least} or more",
    )
    return given[0], given[-1]


def _distinct_places(starts: range, stride: int, count: int, size: int) -> int:
    """How many places below `size` are reached from the starts, each in `count` strides."""
    total, ends = 0, dict[int, int]()  # places a whole number of strides apart are counted once
    for start in starts:
        first = max(start, start % stride, ends.get(start % stride, 0))
        total += len(range(first, min(start + count * stride, size), stride))
        ends[start % stride] = start + count * stride
    return total


@dataclass(frozen=True)
class Window:
    """Each field has the height's value and the width's."""

    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    @property
    def reach(self) -> Shape:
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilation, strict=True))

    def positions(self, image: Shape, ceil_mode: bool = False) -> Shape:
        """The result's height and width. With `ceil_mode`, the last window may hang over the edge."""
        counts = []
        for size, reach, stride, padding in zip(image, self.reach, self.stride, self.padding, strict=True):
            room = size + 2 * padding - reach
            count = min(-(-room // stride), (size + padding - 1) // stride) if ceil_mode else room // stride
            counts.append(count + 1)
        require(
            min(counts) > 0,
            f"the window spans {format_shape(self.reach)}, which is more than the padded image",
        )
        return tuple(counts)

    def numel_under(self, images: Shape, result: Shape) -> int:
        """The elements of the images that lie under some window. A stride may step over the others."""
        count = images[0] * images[1]
        each = zip(images[2:], result[2:], self.kernel, self.stride, self.padding, self.dilation, strict=True)
        for size, positions, side, stride, padding, dilation in each:
            starts = range(-padding, side * dilation - padding, dilation)
            count *= _distinct_places(starts, stride, positions, size)
        return count

    def over(self, padded: Tensor) -> Tensor:
        """A view of every window in images that are padded already, as [B, C, Kh, Kw, rows, columns]."""
        for axis, reach, stride in zip((2, 3), self.reach, self.stride, strict=True):
            padded = padded.unfold(axis, reach, stride)
        return padded[..., :: self.dilation[0], :: self.dilation[1]].permute(0, 1, 4, 5, 2, 3)

    def contents(self, images: Tensor, rows: slice, columns: int, blank: float) -> Tensor:
        """As `over`, for these rows of the result. Whatever lies outside the image is `blank`."""
        top, left = rows.start * self.stride[0] - self.padding[0], self.padding[1]
        height = (rows.stop - rows.start - 1) * self.stride[0] + self.reach[0]
        width = (columns - 1) * self.stride[1] + self.reach[1]
        inside = images[:, :, max(0, top) : max(0, top + height), : max(0, width - left)]
        padded = images.new_full((*images.shape[:2], height, width), blank)
        padded[:, :, max(0, -top) :, left:][:, :, : inside.shape[2], : inside.shape[3]] = inside
        return self.over(padded)
