"""Which SoCs `--soc` takes."""

from __future__ import annotations

from collections.abc import Sequence

from aclbench.socs import canonical_soc, family_of


def is_one_of(soc: str, names: Sequence[str]) -> bool:
    """Whether `--soc`, with names of SoCs or families, takes this one. With none, it takes all."""
    own = {canonical_soc(soc).lower(), (family_of(soc) or "").lower()}
    return not names or any(name.lower() in own for name in names)
