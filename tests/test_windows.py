"""What a sliding window reads."""

from hypothesis import assume, given
from hypothesis.strategies import integers, tuples

from aclbench.ops.families.vision.images import Window

AXIS = tuples(integers(1, 30), integers(1, 5), integers(1, 7), integers(0, 4), integers(1, 4))


@given(AXIS, AXIS, integers(0, 1))
def test_the_elements_under_some_window_are_counted_once(down, across, ceil_mode):
    image, *settings = zip(down, across, strict=True)
    window = Window(*settings)
    assume(
        all(
            size + 2 * pad >= reach
            for size, pad, reach in zip(image, window.padding, window.reach, strict=True)
        )
    )
    result = window.positions(image, ceil_mode)
    rows, columns = (
        {at * stride - pad + tap * gap for at in range(count) for tap in range(side)} & set(range(size))
        for (size, side, stride, pad, gap), count in zip((down, across), result, strict=True)
    )
    assert window.numel_under((2, 3, *image), (2, 5, *result)) == 6 * len(rows) * len(columns)
