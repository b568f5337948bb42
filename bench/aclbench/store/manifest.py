"""A run's manifest: what was measured, how, and on what."""

from __future__ import annotations

import json
import re
import secrets
import zlib
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from aclbench.errors import InputError, all_legible
from aclbench.own.definition import digest
from aclbench.store.sweeps import StoredSweep
from aclbench.version import __version__

# Format 1: manifest.json, results.parquet, samples.parquet; plan.jsonl and journal.jsonl until complete.
FORMAT_VERSION = 1
FILE_NAME = "manifest.json"


class Damaged(InputError):
    """A run's folder cannot be read."""


class NewerFormat(InputError):
    """A run was stored by a later release."""


class ComputeRoof(BaseModel):
    tflops: float = Field(gt=0)
    source: Literal["user", "measured", "derived"]


def compute_roofs(
    tflops: Mapping[str, float], source: Literal["user", "measured", "derived"]
) -> dict[str, ComputeRoof]:
    return {dtype: ComputeRoof(tflops=rate, source=source) for dtype, rate in tflops.items()}


class Manifest(BaseModel):
    model_config = ConfigDict(extra="allow")

    format_version: int = FORMAT_VERSION
    run_id: str
    time: AwareDatetime
    finished: AwareDatetime | None = None
    complete: bool = False
    source: str = "measured"
    labels: dict[str, str] = Field(default_factory=dict)
    cases: int = 0
    statuses: dict[str, int] = Field(default_factory=dict)  # rows by status, once complete
    sweep: StoredSweep = Field(default_factory=StoredSweep)
    options: dict[str, Any] = Field(default_factory=dict)

    shard: dict[str, Any] | None = None  # its index, the count, and the size and digest of the whole sweep
    cluster: dict[str, Any] | None = None  # its address, its hosts, and the command that made its runs
    merged: list[str] = Field(default_factory=list)  # the runs that this one stands for

    backend: str | None = None
    soc: str
    family: str | None = None
    device: int | None = None
    devices: str | None = None  # `--device`, where the rows are from several cards
    cards: dict[str, dict[str, Any]] = Field(default_factory=dict)  # probes and state, by index or HOST:index
    l2_bytes: int | None = None
    memory_bytes: int | None = None
    peak_gbps: float | None = None
    peak_source: str | None = None
    measured_peak_gbps: float | None = None
    compute_roofs: dict[str, ComputeRoof] = Field(default_factory=dict)  # by `product_dtype`, or for "all"

    method: str | None = None
    method_version: int | None = None
    settings: dict[str, Any] = Field(default_factory=dict)

    aclbench: str = __version__
    cann: str | None = None
    driver: str | None = None
    cuda: str | None = None
    torch: str | None = None
    torch_npu: str | None = None
    python: str | None = None
    libraries: dict[str, str | None] = Field(default_factory=dict)
    library_digests: dict[str, str] = Field(default_factory=dict)  # of each custom library's package
    definition_digests: dict[str, str] = Field(default_factory=dict)  # of each of the user's operators
    code_digests: dict[str, str] = Field(default_factory=dict)  # see own.digests
    host: dict[str, Any] = Field(default_factory=dict)
    environment: dict[str, str] = Field(default_factory=dict)
    health: dict[str, dict[str, Any]] = Field(default_factory=dict)  # at "start" and "end"
    resumed: list[AwareDatetime] = Field(default_factory=list)
    stopped: str | None = None  # why an incomplete run ended, where it could still be written
    imported_at: AwareDatetime | None = None  # when `import` copied its folder here
    origin: str | None = None  # see store.origin

    # By RUN_ID/FILE: a release that knows no checksums copies a shard's into the run that it merges.
    checksums: dict[str, str] = Field(default_factory=dict)
    checksum: str | None = None  # of the other fields, once the run is complete
    altered: bool = Field(default=False, exclude=True)  # as read, they did not fit it

    @model_validator(mode="after")
    def _digest_definitions(self) -> Manifest:
        """From the stored definitions, so that a run from before the digests has them too."""
        self.definition_digests = {given["name"]: digest(given) for given in self.sweep.operators}
        return self

    def import_note(self, name: str) -> Any:
        """What `import` noted of the file that the run came from, or None."""
        notes = (self.model_extra or {}).get("imported")
        return notes.get(name) if isinstance(notes, dict) else None

    @property
    def is_whole(self) -> bool:
        """Whether it has a row for every case of its sweep."""
        return self.complete and not self.shard

    @property
    def steps(self) -> int:
        """Those of the model that a profile holds."""
        noted = self.import_note("steps")
        return noted if isinstance(noted, int) and noted > 0 else 1

    @property
    def communication_us(self) -> float | None:
        """The time in collectives that a profile's rows leave out, over all its steps."""
        noted = self.import_note("communication_us")
        return noted if isinstance(noted, int | float) else None

    def note_file(self, path: Path) -> None:
        self.checksums = {**self.checksums, f"{self.run_id}/{path.name}": checksum(path.read_bytes())}

    def read_file(self, path: Path) -> bytes:
        """One of the run's files. ValueError if it is not as it was written, where that is known."""
        content, noted = path.read_bytes(), self.checksums.get(f"{self.run_id}/{path.name}")
        if noted is not None and noted != checksum(content):
            raise ValueError("it does not fit its checksum")
        return content

    def to_json(self) -> str:
        plain = Manifest.model_validate(all_legible(self.model_dump()))
        fields = json.loads(plain.model_dump_json(exclude={"checksum"}))
        own = {"checksum": _own_checksum(fields)} if self.complete else {}
        return json.dumps(own | fields, indent=2, ensure_ascii=False) + "\n"


def checksum(content: bytes) -> str:
    """CRC-32 finds every flipped bit and short burst, and keeps up with reading a year of runs."""
    return f"{zlib.crc32(content):08x}"


def _own_checksum(fields: dict[str, Any]) -> str:
    return checksum(json.dumps({k: v for k, v in fields.items() if k != "checksum"}, sort_keys=True).encode())


def _checked(fields: dict[str, Any]) -> Manifest:
    manifest = Manifest.model_validate(fields)
    inherited = manifest.merged and not any(key.startswith(manifest.run_id) for key in manifest.checksums)
    manifest.altered = not inherited and manifest.checksum not in (None, _own_checksum(fields))
    return manifest


def now() -> datetime:
    return datetime.now(timezone.utc)


def slug(text: str) -> str:
    """Text made fit for a file name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", re.sub(r"\((R|TM)\)|@.*", "", text))[:32].strip("-") or "device"


def new_run_id(time: datetime, soc: str, suffix: str | None = None) -> str:
    """Sorts by time, and does not collide when two hosts' stores are joined."""
    return f"{time.astimezone(timezone.utc):%Y%m%d-%H%M%S}-{slug(soc)}-{suffix or secrets.token_hex(3)}"


def read_manifest(folder: Path) -> Manifest:
    path = folder / FILE_NAME
    try:
        fields = json.loads(path.read_bytes())
        version = fields["format_version"]
        if version <= FORMAT_VERSION:
            return _checked(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise Damaged(f"{path}: {'.'.join(map(str, first['loc']))} is damaged ({first['msg']})") from None
    except OSError as error:
        raise Damaged(f"{path}: cannot be read ({error.strerror})") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Damaged(f"{path}: is not a manifest ({type(error).__name__}: {error})") from None
    raise NewerFormat(
        f"{path}: has store format {version}, and aclbench {__version__} reads up to format "
        f"{FORMAT_VERSION}; upgrade aclbench"
    )
