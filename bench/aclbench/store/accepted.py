"""Acceptances: changes taken as the new normal. Each is a file, so that stores join by copying."""

from __future__ import annotations

import json
import secrets
from datetime import timezone
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from aclbench.errors import InputError
from aclbench.store.manifest import FORMAT_VERSION, NewerFormat
from aclbench.store.writer import write_file
from aclbench.version import __version__

FOLDER = "accepted"


class Accepted(BaseModel):
    """One finding. A failure or an absence has no level."""

    case_id: str
    metric: str
    verdict: str
    level: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    runs: int = Field(default=1, ge=1)  # behind the level
    status: str | None = None  # to accept that a case times out is not to accept that it is wrong


class Acceptance(BaseModel):
    format_version: int = FORMAT_VERSION
    time: AwareDatetime
    reason: str
    run_id: str
    run_time: AwareDatetime  # it holds from here on, even if that run is deleted
    series: dict[str, str | int | None]
    findings: list[Accepted]


def write_acceptance(results: Path, acceptance: Acceptance) -> Path:
    folder = results / FOLDER
    path = folder / f"{acceptance.time.astimezone(timezone.utc):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.json"
    write_file(path, f"{acceptance.model_dump_json(indent=2)}\n".encode(), "--results")
    return path


def _read(path: Path) -> Acceptance:
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            return Acceptance.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (OSError, ValueError, KeyError, TypeError) as error:
        problem = f"{type(error).__name__}: {error}"
    else:
        raise NewerFormat(
            f"{path}: has store format {version}, and aclbench {__version__} reads up to format "
            f"{FORMAT_VERSION}; upgrade aclbench"
        )
    # Going on without it would report what was accepted as a regression.
    raise InputError(f"{path}: is not an acceptance ({problem}); restore it, or delete it and accept again")


def read_acceptances(results: Path) -> list[Acceptance]:
    """In the order in which they take effect."""
    found = [_read(path) for path in sorted((results / FOLDER).glob("[!.]*.json"))]
    return sorted(found, key=lambda acceptance: (acceptance.run_time, acceptance.time))
