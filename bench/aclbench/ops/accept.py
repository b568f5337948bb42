"""Accepting or refusing what a recording, a profile or a vendor's test proposes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from aclbench.dtypes import DTYPES
from aclbench.ops.call import Call
from aclbench.ops.calls import make_case, resolve
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.foreign.proposal import Inexpressible, Proposal
from aclbench.ops.geometry import Malformed, require
from aclbench.ops.rules import broken_rule


class Fitted(NamedTuple):
    call: Call
    assumed: list[str]
    rule: str | None  # that it breaks
    proposal: Proposal

    @property
    def remark(self) -> str | None:
        return "; ".join(dict.fromkeys(self.assumed)) or None


def _worked_out(proposal: Proposal, catalogue: Catalogue) -> tuple[Call, list[str]]:
    op, assumed = catalogue[proposal.op], list(filter(None, proposal.assumed))
    if foreign := [d for d in (*proposal.dtypes, proposal.attrs.get("out")) if d and d not in DTYPES]:
        raise Malformed(f"aclbench has no dtype {foreign[0]}")
    inplace = bool(proposal.inplace if proposal.inplace in op.forms else op.forms[0])
    require(
        proposal.inplace in (None, inplace),
        f"the catalogue has it only {'in' if inplace else 'out of'} place",
    )
    layout, sizes = "+".join(proposal.layouts), tuple(proposal.sizes.items())
    case = make_case(
        op.name, proposal.dtypes, proposal.shapes, inplace, layout, proposal.attrs, "cold", catalogue, sizes
    )
    return resolve(case, catalogue), assumed


def accept(
    proposals: Iterable[Proposal], catalogue: Catalogue, otherwise: str, unsupported: bool = False
) -> Fitted:
    """The first for which the catalogue works out what the source gave.

    With `unsupported`, its case may break a rule.
    Raises Inexpressible with the reason of the one that came nearest, or with `otherwise` if there is none.
    """
    failures: list[tuple[float, str]] = []
    for proposal in proposals:
        try:
            call, assumed = _worked_out(proposal, catalogue)
        except Malformed as error:
            failures.append((math.inf, str(error)))
            continue
        misfits = list(proposal.misfits(call))
        rule = None if misfits else broken_rule(call.case, None, catalogue)
        if not misfits and (unsupported or not rule):
            return Fitted(call, assumed, rule, proposal)
        failures.append((len(misfits), rule or misfits[0]))
    raise Inexpressible(min(failures, key=lambda failure: failure[0], default=(0, otherwise))[1])
