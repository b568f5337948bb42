"""TensorCast's operator tables: a CSV file for each kernel type, named for it, with a row for each shape.

The layout is that of docs/RFC/rfc_performance_database_collection_tooling_en.md in Ascend/msmodeling.
"""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aclbench.errors import InputError, quote
from aclbench.importers.cases.candidates import Candidate
from aclbench.importers.cases.fromprofile import kernel_candidates
from aclbench.importers.cells import is_blank
from aclbench.importers.folders import files_named, folders_under
from aclbench.importers.profile.files import ProfileCsv
from aclbench.importers.profile.readonly import is_database
from aclbench.importers.profile.runs import UNKNOWN_SOC
from aclbench.importers.profile.tally import Launches
from aclbench.importers.profile.tensors import Signature
from aclbench.importers.storage import ImportedRun, chip_facts, digest
from aclbench.model import Case, Cautions, Outcome
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.ops.foreign.proposal import MISFIT
from aclbench.ops.sizes import Template
from aclbench.store.grouped import grouped
from aclbench.store.manifest import Manifest, now, slug
from aclbench.store.roofs import names_a_product
from aclbench.store.rows import make_row
from aclbench.textfile import read_bytes
from aclbench.units import and_more, plural

_TIMES = ("averagedurationus", "profilingaveragedurationus")  # replayed alone, and inside a model
_TENSORS = (
    "inputshapes",
    "inputdatatypes",
    "outputshapes",
    "outputdatatypes",
    "inputformats",
    "outputformats",
)
_COLUMNS = {"time": _TIMES, **{key: (key,) for key in (*_TIMES, *_TENSORS)}}
_NEEDED = ("inputdatatypes", "time", "inputshapes")
# Any other column describes the call, as a length of the keys does.
_NO_SETTING = re.compile(r"^$|^(profiling|microbench|average|median|std)|^(opstate|acceleratorcore)$")
# Only the scales of these are assumed, which moves neither their flops nor, by much, their bytes.
_SETTLED = ("QuantMatmul", "QuantMatmulWeightNz", "WeightQuantBatchMatmul")
_MAPPING = "op_mapping.yaml"
_IN_MODEL: Cautions = {"in_model": "timed inside a model, since the table has no time for it alone"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Entry:
    signature: Signature
    time_us: float
    in_model: bool
    settings: tuple[tuple[str, str], ...]


def _open(path: Path, encoding: str | None) -> ProfileCsv | None:
    return ProfileCsv.open(path, _COLUMNS, _NEEDED, encoding) if os.path.isfile(path) else None


def _refuse_pointer(path: Path) -> None:
    """TensorCast's repository keeps the tables in Git LFS, so a plain clone has only pointers."""
    if os.path.isfile(path) and read_bytes(path, 64).startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: is a pointer of Git LFS and not the table; run `git lfs pull`")


def _tables_under(top: Path, encoding: str | None) -> Iterator[list[Path]]:
    """Those of each folder, which holds one device and one set of versions."""
    for folder in folders_under(top):
        files, tables = files_named(folder, r"[^.].*\.csv"), []
        for file in files:
            with suppress(InputError):  # a folder may hold any other file
                tables += [file] if _open(file, encoding) else []
        others = (
            [file for file in files if file not in tables] if tables or (folder / _MAPPING).exists() else []
        )
        for file in others:
            _refuse_pointer(file)
        if others:
            names = and_more([quote(file.name) for file in others], 3)
            log.warning("%s: not read as TensorCast's operator tables: %s", folder, names)
        if tables:
            yield tables


def tables_at(path: Path, encoding: str | None = None) -> list[list[Path]]:
    """The operator tables in a file or under a folder, in the groups that each make a run."""
    if os.path.isdir(path):
        return list(_tables_under(path, encoding))
    if not os.path.isfile(path) or is_database(path):
        return []
    _refuse_pointer(path)
    return [[path]] if _open(path, encoding) else []


def _entries(path: Path, encoding: str | None) -> Iterator[_Entry]:
    file = _open(path, encoding)
    assert file is not None
    extra = [
        key for key in dict.fromkeys(file.header.keys) if key not in _COLUMNS and not _NO_SETTING.search(key)
    ]
    file = replace(file, columns=_COLUMNS | {key: (key,) for key in extra})
    readers = [file.time_reader(key, *_TIMES) for key in _TIMES]
    named = re.match(r"\w+", path.stem)
    kind, untimed = named[0] if named else "unnamed", 0
    for line, (_, *cells) in file.rows():
        texts, tensors, settings = cells[:2], tuple(cells[2:8]), cells[8:]
        times = [read(line, text) for read, text in zip(readers, texts, strict=True)]
        for text, time in zip(texts, times, strict=True):
            if time is None and not is_blank(text):
                raise InputError(
                    f"{path}:{line}: the duration {quote(text)} is no time; correct it, or leave it empty"
                )
        signature = Signature.from_cells(kind, tensors)
        if not (signature.inputs or signature.outputs):
            log.warning("%s:%d: left out a row that has no tensors, such as a total", path, line)
        elif time_us := times[0] or times[1]:
            yield _Entry(
                signature, time_us, not times[0], tuple(zip(extra, map(str.strip, settings), strict=True))
            )
        else:
            untimed += 1
    if untimed:  # TensorCast makes rows for shapes that it has yet to measure
        log.warning("%s: left out %s with no time", path, plural(untimed, "row"))


def _read(paths: Sequence[Path], encoding: str | None) -> list[_Entry]:
    return list(dict.fromkeys(entry for path in paths for entry in _entries(path, encoding)))


def _as_stored(case: Case, signature: Signature) -> Case:
    """TensorCast has a plain weight as N x K, which the shapes of a square one do not show."""
    weight = signature.inputs[1].shape or () if len(signature.inputs) > 1 else ()
    if (
        names_a_product(case.op)
        and case.layout == "contiguous"
        and len(weight) == 2
        and weight[0] == weight[1]
    ):
        before = max(1, len(case.shapes) - 1)
        return replace(case, layout="+".join([*["contiguous"] * before, "transposed"]))
    return case


def _candidates(entries: Sequence[_Entry], catalogue: Catalogue) -> list[Candidate]:
    """A table has no calls, so its times are no weights."""
    found = kernel_candidates([Launches(entry.signature, None, None, [0]) for entry in entries], catalogue)
    return [
        replace(one, case=one.case and _as_stored(one.case, entry.signature), total_us=None)
        for one, entry in zip(found, entries, strict=True)
    ]


def table_candidates(paths: Sequence[Path], catalogue: Catalogue, encoding: str | None) -> list[Candidate]:
    return _candidates(_read(paths, encoding), catalogue)


def _with_sizes(case: Case) -> Case:
    """With the operator's named sizes, where its shapes have the usual form."""
    op = BUILT_IN[case.op]
    if not (case.shapes and (named := op.geometry.named) and named.shapes):
        return case
    template = Template.of(named.shapes)
    shapes = op.spread_shape(case.shapes[0]) if len(case.shapes) == 1 else case.shapes
    pairs = [
        pair
        for names, shape in zip(template.shapes, shapes, strict=False)
        if len(names) == len(shape)
        for pair in zip(names, shape, strict=True)
    ]
    sizes = dict(pairs)
    if any(sizes[name] != size for name, size in pairs) or not sizes.keys() >= set(template.names):
        return case
    return replace(case, sizes=tuple((name, sizes[name]) for name in named.large if name in sizes))


def _outcome(case: Case, entry: _Entry, **figures: Any) -> Outcome:
    """The table does not say what the cache held."""
    figures |= {"device_us": entry.time_us, "cache": None}
    return Outcome(case, "ok", figures=figures, cautions=_IN_MODEL if entry.in_model else {})


def _kernel_outcomes(alike: Sequence[tuple[_Entry, str | None]], varied: Sequence[str]) -> Iterator[Outcome]:
    """Of rows with the same tensors. `varied` are the settings that tell such rows apart in their table."""
    seen: Counter[str] = Counter()
    for entry, why in alike:
        columns = entry.signature.columns() | entry.signature.product_columns()
        if why and why.startswith(MISFIT):
            columns |= {"bytes": None, "flops": None}
        told = [f"{k}={v}" for k, v in entry.settings if k in varied and re.fullmatch(r"[\w.-]{1,24}", v)]
        seen[key := ",".join(told)] += 1
        more = ",".join(filter(None, (key, f"row={seen[key]}" if seen[key] > 1 else "")))
        if more:
            columns["case_id"] += f",{more}" if columns["attrs"] else f"/{more}"
            columns["attrs"] = ",".join(filter(None, (columns["attrs"], more)))
        yield _outcome(Case("", (), ()), entry, **columns, inplace=None, layout=None)


def _outcomes(entries: Sequence[_Entry]) -> tuple[list[Outcome], Counter[str]]:
    """With the count of each reason why a row stays a kernel."""
    cases: dict[str, Outcome] = {}
    kernels: list[tuple[_Entry, str | None]] = []
    for entry, one in zip(entries, _candidates(entries, BUILT_IN), strict=True):
        if not one.case or (one.remark and one.case.op not in _SETTLED):
            kernels.append((entry, one.remark))
        elif one.case.id in cases:
            kernels.append((entry, "an earlier row is the same case"))
        else:
            cases[one.case.id] = _outcome(_with_sizes(one.case), entry)
    groups = grouped(kernels, lambda pair: pair[0].signature.columns()["case_id"]).values()
    outcomes = list(cases.values())
    for alike in groups:
        settings = Counter(key for key, _ in {setting for entry, _ in alike for setting in entry.settings})
        outcomes += _kernel_outcomes(alike, [key for key, values in settings.items() if values > 1])
    return outcomes, Counter(f"{entry.signature.type}: {why}" for entry, why in kernels)


def _stated(folder: Path) -> tuple[str | None, str | None]:
    """The device and the CANN that op_mapping.yaml names, or else DEVICE/vllm_ascend/..._cannVERSION."""
    text = (
        read_bytes(folder / _MAPPING, 2**16).decode(errors="replace") if (folder / _MAPPING).is_file() else ""
    )
    keys = dict(re.findall(r"""^(device|cann_version): *["']?([\w.]+)""", text, re.MULTILINE))
    path = re.search(r"/(ATLAS_\w+)/\w+/[^/]*_cann([\w.]+)$", folder.absolute().as_posix())
    device, cann = path.groups() if path else (None, None)
    return keys.get("device", device), keys.get("cann_version", cann)


def tables_run(paths: Sequence[Path], soc: str | None, encoding: str | None = None) -> ImportedRun:
    """One run of a folder's tables. TensorCast names a server's model, which tells at most the SoC family."""
    place = paths[0] if len(paths) == 1 else paths[0].parent
    if not (entries := _read(paths, encoding)):
        raise InputError(f"{place}: has no row with a time; give a table that TensorCast has measured")
    outcomes, kept = _outcomes(entries)
    device, cann = _stated(paths[0].parent)
    name = soc or device or UNKNOWN_SOC
    facts = chip_facts(name)
    family = re.search(r"_(A[23])_", device or "")
    cautions = []
    if not soc:
        facts["family"] = facts["family"] or (family and family[1])
        said = f"names the device {device} but no SoC" if device else "names no SoC"
        cautions.append(f"{place}: {said}, so the run is stored as {name} and has no roof; give --soc")
    elif family and facts["family"] not in (None, family[1]):
        cautions.append(
            f"{place}: is of {device}, and {soc} is not in the SoC family {family[1]}; check --soc"
        )
    content = {o.figures.get("case_id", o.case.id): o.figures["device_us"] for o in outcomes}
    manifest = Manifest.model_validate(
        {
            **facts,
            "run_id": f"tensorcast-{slug(name)}-{digest([name, cann, content])}",
            "time": now(),
            "source": "table",
            "backend": "npu",
            "cann": cann,
            "complete": True,
            "imported": {"from": place.absolute().name, "format": "TensorCast", "device": device},
        }
    )
    notes = [f"{place}: {plural(len(outcomes), 'row')} of TensorCast's, whose times are not aclbench's"]
    if in_model := sum(entry.in_model for entry in entries):
        notes.append(f"{plural(in_model, 'row')} with only a time inside a model, flagged in_model")
    if any(outcome.case.op in _SETTLED for outcome in outcomes):
        notes.append("The bytes of quantised products count the scales of the catalogue's operators")
    if kept:
        reasons = and_more([f"{count:,} of {why}" for why, count in kept.most_common()], 5, "; ")
        notes.append(f"{plural(kept.total(), 'row')} kept as kernels and not as cases ({reasons})")
    rows = [make_row(manifest, outcome) for outcome in outcomes]
    return ImportedRun(place, manifest, rows, notes=notes, cautions=cautions)
