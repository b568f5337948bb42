"""A stored run's cases, so that they can be measured again or edited as a sweep."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from aclbench.errors import InputError
from aclbench.ids import function_of
from aclbench.importers.cases.candidates import Candidate
from aclbench.importers.cases.sweeptext import remarks
from aclbench.model import Case, is_users
from aclbench.ops.catalogue import Catalogue
from aclbench.ops.foreign.proposal import NOT_IN_CATALOGUE, Inexpressible
from aclbench.ops.sizes import Template
from aclbench.store.manifest import Manifest
from aclbench.store.reader import StoredRun
from aclbench.store.writer import RunWriter
from aclbench.sweep.ids import case_of_row
from aclbench.units import plural


def _templates(run: Manifest) -> Iterator[Template]:
    parts = (run.sweep.flags, run.sweep.axes, *run.sweep.cases)
    for shape in (shape for axes in parts for shape in axes.get("shapes", ()) if isinstance(shape, dict)):
        yield Template(tuple(map(tuple, shape["shapes"])))


def _named_shape(case: Case, templates: list[Template], catalogue: Catalogue) -> dict[str, str]:
    """As the sweep wrote it, so that plots still run along the sizes."""
    op = catalogue[case.op]
    own = [Template.of(named.shapes)] if (named := op.geometry.named) and named.shapes else []
    for template in (*templates, *own) if case.shapes and case.sizes else ():
        if set(template.names) == dict(case.sizes).keys():
            shapes = template.filled(case.sizes)
            if case.shapes in (shapes, op.spread_shape(shapes[0])):
                return {"shape": "+".join("x".join(map(str, shape)) or "scalar" for shape in template.shapes)}
    return {}


def _function(case: Case, run: Manifest, folder: Path) -> dict[str, str]:
    if not is_users(case.impl):
        return {}
    if (code := next((one for one in run.sweep.code if one["name"] == function_of(case.impl)), None)) is None:
        raise Inexpressible(f"the run does not say where the function {case.impl} is")
    module, _, name = (spelled := code["function"] + case.impl.removeprefix(code["name"])).partition(":")
    if "." in module or not (file := Path(code["folder"], f"{module}.py")).is_file():
        return {"impl": spelled}
    return {"impl": f"{os.path.relpath(file.resolve(), folder.resolve())}:{name}"}


def _require_known(op: str, run: Manifest, catalogue: Catalogue) -> None:
    for code in (one for one in run.sweep.code if one["benchmark"] and one["name"] == op):
        raise Inexpressible(f"it is a benchmark, so run its file, {code['place'].rpartition(':')[0]}")
    for own in (one for one in run.sweep.operators if one["name"] == op):
        if not (op in catalogue and catalogue[op].own):
            raise Inexpressible(
                f"it is defined in {own['place'].rpartition(':')[0]}; give that as --ops-file"
            )
    if op not in catalogue:
        raise Inexpressible(NOT_IN_CATALOGUE)


def run_candidates(run: StoredRun, catalogue: Catalogue, folder: Path) -> list[Candidate]:
    """Every case that it planned, whatever became of it. `folder` is the sweep's."""
    manifest, found = run.manifest, []
    templates = list(dict.fromkeys(_templates(manifest)))
    unfinished = not manifest.complete and not manifest.merged and manifest.source == "measured"
    for given in RunWriter(run.folder, manifest).plan() if unfinished else run.rows().to_pylist():
        op = given.op if isinstance(given, Case) else given["op"]
        try:
            _require_known(op, manifest, catalogue)
            case = given if isinstance(given, Case) else case_of_row(given, catalogue)
            spelled = _named_shape(case, templates, catalogue) | _function(case, manifest, folder)
        except (Inexpressible, InputError) as reason:
            found.append(Candidate(op, None, str(reason)))
        else:
            found.append(Candidate(op, replace(case, calls=case.calls or None), spelled=spelled))
    return found


def run_summary(candidates: list[Candidate], run: StoredRun) -> list[str]:
    functions = dict.fromkeys(one.spelled["impl"] for one in candidates if "impl" in one.spelled)
    return [
        f"{plural(sum(bool(one.case) for one in candidates), 'case')} of run {run.id}",
        *(f"The sweep imports the Python {function}" for function in functions),
        *remarks(candidates),
    ]
