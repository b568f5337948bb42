"""The entry points in a library's symbol table. The library is read, not loaded."""

from __future__ import annotations

import logging
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

log = logging.getLogger(__name__)


def entry_points(library: Path) -> set[str]:
    """Those of which the library defines both phases."""
    try:
        with library.open("rb") as file:
            tables = ELFFile(file).iter_sections("SHT_DYNSYM")
            names = {
                symbol.name
                for table in tables
                if isinstance(table, SymbolTableSection)
                for symbol in table.iter_symbols()
                if symbol.name.startswith("aclnn") and symbol["st_shndx"] != "SHN_UNDEF"
            }
    except (OSError, ValueError, OverflowError, ELFError) as error:
        log.warning("%s: its symbols cannot be read (%s); repair or remove its package", library, error)
        return set()
    return {name for name in names if f"{name}GetWorkspaceSize" in names}
