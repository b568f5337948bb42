"""What a step is beside its time: its tokens, its floor, the memory that it needs and its collectives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aclbench.analysis.step import Step
from aclbench.render.blocks import Column
from aclbench.store.grouped import grouped
from aclbench.units import format_bytes, listed_with_and, share_text, significant, span, time_text

_MOST_IN_GAP, _SLIGHT = 3, 0.1


def _gap(step: Step) -> str | None:
    """The operators that are furthest over their floors."""
    if step.floor_us is None:
        return None
    over = sorted(((row["new_us"] - row["floor_us"], row["op"]) for row in step.operators), reverse=True)
    told = [f"{op} {time_text(us, 2)}" for us, op in over[:_MOST_IN_GAP] if us > max(0, _SLIGHT * over[0][0])]
    return ", ".join(told) or None


def _times_floor(step: Step) -> float | None:
    return step.new_us / step.floor_us if step.floor_us and step.new_us else None


def _heaviest(step: Step) -> str | None:
    if not step.floor_us:
        return None
    row = max(step.operators, key=lambda row: row["floor_us"])
    return f"{row['op']} {share_text(row['floor_us'] / step.floor_us)}"


FLOOR = Column("floor", lambda step: step.floor_us, time_text, numeric=True)
FITS = Column("fits", lambda step: step.fits, lambda fits: "yes" if fits else "no")
GAP = Column("most over the floor", _gap)
MEASURED = (
    Column("tokens\n/s", lambda step: step.tokens_per_s, significant, numeric=True),
    FLOOR,
    Column("times\nfloor", _times_floor, significant, numeric=True),
)
PLANNED = (
    FLOOR,
    Column("tokens/s\nat most", lambda step: step.tokens_per_s_in(step.floor_us), significant, numeric=True),
    Column("most of the floor", _heaviest),
    Column("cache", lambda step: step.plan.cache_bytes, format_bytes, numeric=True),
    FITS,
)


def of_one(step: Step) -> Iterator[str]:
    if step.tokens_per_s:
        yield f"That is {significant(step.tokens_per_s)} tokens a second."
    if step.floor_us and (times := _times_floor(step)):
        over = f" The most over theirs are {gap}." if (gap := _gap(step)) else ""
        yield (
            f"{'That part' if step.missing else 'It'} takes {significant(times)} times its floor of "
            f"{time_text(step.floor_us)}, "
            f"which is the sum of "
            f"its cases' times at their roofs.{over}"
        )


def _memory(steps: Sequence[Step]) -> Iterator[str]:
    if not (held := [step for step in steps if step.held_bytes]):
        return
    weights = span([step.plan.weight_bytes or 0 for step in held], format_bytes)
    text = (
        f"A card holds {weights} of weights and "
        f"{span([s.plan.cache_bytes or 0 for s in held], format_bytes)} of cache"
    )
    if (room := held[0].run.memory_bytes) and held[0].fits is not None:
        over = list(dict.fromkeys(step.sizes for step in held if not step.fits))
        which = (
            ""
            if all(not step.fits for step in held)
            else f" with {'; '.join(over[:4])}{' and more' * (len(over) > 4)}"
        )
        text += f", which {'do not fit' if over else 'fit'} its {format_bytes(room)}{which if over else ''}"
        text += ", before activations and workspaces" * (not over)
    yield f"{text}."


def too_large(steps: Sequence[Step]) -> str:
    over = sum(step.fits is False for step in steps)
    which = "" if over == len(steps) else f" in {over:,} of them"
    return f" The weights and the cache do not fit the card{which}." * bool(over)


def beside(steps: Sequence[Step]) -> Iterator[str]:
    """What a sweep's formulas say of these steps."""
    yield from _memory(steps)
    each = grouped((one for step in steps for one in step.plan.collectives), lambda one: one.name)
    told = [
        f"{span([one.calls for one in own], '{:,}'.format)} {name} of "
        f"{span([one.bytes for one in own], format_bytes)}"
        for name, own in each.items()
    ]
    if told:
        yield f"The collectives that a step leaves out are {listed_with_and(told)}."
    if notes := dict.fromkeys(note for step in steps for note in step.plan.notes):
        yield " ".join(notes)
