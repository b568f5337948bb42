"""The candidates in a file or a folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from aclbench.errors import InputError
from aclbench.importers.cases.candidates import Candidate
from aclbench.importers.cases.fromprofile import profile_candidates
from aclbench.importers.cases.vendor import EXPECTED, vendor_candidates
from aclbench.importers.folders import files_named, folders_under
from aclbench.importers.profile.captures import Profile, read_profile
from aclbench.importers.profile.discovery import Capture, capture_of, captures_under
from aclbench.importers.profile.files import OnProgress
from aclbench.importers.tensorcast import table_candidates, tables_at
from aclbench.ops.catalogue import Catalogue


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
            vendors = [f for d in folders_under(path) for f in files_named(d, r"atk.*\.json|ttk.*\.csv")]
        else:
            found = list(filter(None, [capture_of(path, encoding)]))
            vendors = [] if found or own else [path]
        found = [capture for capture in found if capture.kernel_files]
        if not found and not vendors and not own:
            raise InputError(f"{path}: holds no kernel and no test case; {EXPECTED}")
        captures |= {os.path.realpath(capture.path): capture for capture in found}
        files |= {os.path.realpath(file): file for file in vendors}
    profiles = (on_profile(read_profile(capture, on_progress, encoding)) for capture in captures.values())
    return [
        *(candidate for profile in profiles for candidate in profile_candidates(profile, catalogue)),
        *(candidate for file in files.values() for candidate in vendor_candidates(file, catalogue, encoding)),
        *table_candidates(list(tables.values()), catalogue, encoding),
    ]
