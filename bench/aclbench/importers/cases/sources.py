"""The candidates in a file or a folder."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from pathlib import Path

from aclbench.errors import InputError
from aclbench.importers.cases.candidates import Candidate
from aclbench.importers.cases.fromprofile import profile_candidates
from aclbench.importers.cases.vendor.files import EXPECTED, vendor_candidates
from aclbench.importers.folders import files_named, folders_under
from aclbench.importers.profile.captures import Profile, read_profile
from aclbench.importers.profile.discovery import Capture, capture_of, captures_under
from aclbench.importers.profile.files import OnProgress
from aclbench.importers.profile.otherfiles import refuse_other_folder
from aclbench.importers.tensorcast import table_candidates, tables_at
from aclbench.ops.catalogue import Catalogue

_VENDORS = r"(.*_)?(atk.*\.json|ttk.*\.csv)"

log = logging.getLogger(__name__)


def _file_candidates(
    file: Path, is_named: bool, catalogue: Catalogue, encoding: str | None
) -> list[Candidate]:
    """One bad file does not stop a folder."""
    try:
        return vendor_candidates(file, catalogue, encoding)
    except InputError as error:
        if is_named:
            raise
        log.warning("passed over a file: %s", str(error).removesuffix(f"; {EXPECTED}"))
        return []


def read_candidates(
    paths: list[Path],
    catalogue: Catalogue,
    on_progress: OnProgress | None,
    encoding: str | None = None,
    on_profile: Callable[[Profile], Profile] = lambda profile: profile,
) -> list[Candidate]:
    """A file that several of the paths lead to counts once."""
    captures: dict[str, Capture] = {}
    files: dict[str, Path] = {}
    tables: dict[str, Path] = {}
    for path in paths:
        own = tables_at(path, encoding)
        tables |= {os.path.realpath(table): table for group in own for table in group}
        if os.path.isdir(path):
            found = list(captures_under(path))
            vendors = [file for folder in folders_under(path) for file in files_named(folder, _VENDORS)]
        else:
            found = list(filter(None, [capture_of(path, encoding)]))
            vendors = [] if found or own else [path]
        found = [capture for capture in found if capture.kernel_files]
        if not found and not vendors and not own:
            refuse_other_folder(path)
            raise InputError(f"{path}: holds no kernel and no test case; {EXPECTED}")
        captures |= {os.path.realpath(capture.path): capture for capture in found}
        files |= {os.path.realpath(file): file for file in vendors}
    profiles = (on_profile(read_profile(capture, on_progress, encoding)) for capture in captures.values())
    named = set(map(os.path.realpath, paths))
    listed = (_file_candidates(file, real in named, catalogue, encoding) for real, file in files.items())
    return [
        *(candidate for profile in profiles for candidate in profile_candidates(profile, catalogue)),
        *(candidate for of_file in listed for candidate in of_file),
        *table_candidates(list(tables.values()), catalogue, encoding),
    ]
