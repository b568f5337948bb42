"""What a manifest says of where its cases came from."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema

from aclbench.model import Collective, PlannedStep, StepCoverage  # noqa: F401, pydantic 2.4 looks it up here
from aclbench.ops.code import Code
from aclbench.own.definition import Definition

# Kept as they were written, since digests are taken of their text.
_AS_WRITTEN = GetPydanticSchema(lambda _, handler: handler.generate_schema(list[dict[str, Any]]))


class StoredSweep(BaseModel):
    """The fields of `sweep.spec.Sweep`, and what its expansion settled. An imported run has the defaults."""

    model_config = ConfigDict(extra="allow")

    name: str | None = None
    axes: dict[str, Any] = Field(default_factory=dict)
    cases: list[dict[str, Any]] = Field(default_factory=list)
    flags: dict[str, Any] = Field(default_factory=dict)
    operators: Annotated[list[Definition], _AS_WRITTEN] = Field(default_factory=list)
    code: Annotated[list[Code], _AS_WRITTEN] = Field(default_factory=list)
    tries_undocumented: bool = True
    step: StepCoverage | None = None
    steps: list[PlannedStep] = Field(default_factory=list)
    step_size: dict[str, int] = Field(default_factory=dict)  # counts, where a run does not list its steps
