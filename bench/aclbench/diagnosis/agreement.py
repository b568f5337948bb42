"""When `doctor` takes two times for the same, and the remedies that many findings have."""

from __future__ import annotations

AGREE, AGREE_US = 0.05, 0.1
REPORT = "please report this output, with your card and CANN"
SEE_ABOVE = "see the findings above, and the archive's logs"


def agree(*times_us: float) -> bool:
    return max(times_us) - min(times_us) <= max(AGREE * min(times_us), AGREE_US)
