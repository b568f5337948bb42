"""Taking the host's name, the user's name and the home folder out of what is made to be sent."""

from __future__ import annotations

import getpass
import os
import platform
import pwd
import re
from contextlib import suppress
from typing import Any, TypeVar

from aclbench.errors import legible

T = TypeVar("T")


def _own_names() -> dict[str, str]:
    """Each with what stands for it. Under sudo there are two users."""
    host = platform.node()
    users, homes = {os.environ.get("SUDO_USER", "")}, {os.path.expanduser("~")}
    with suppress(KeyError, OSError):  # a container's user may have no entry
        users |= {getpass.getuser()}
        users |= {pwd.getpwuid(os.getuid()).pw_name}
    homes |= {home for user in users if not (home := os.path.expanduser(f"~{user}")).startswith("~")}
    names = {
        **dict.fromkeys(users, "USER"),
        **dict.fromkeys((host, host.partition(".")[0]), "HOST"),
        **{form.rstrip("/"): "~" for home in homes for form in (home, os.path.realpath(home))},
    }
    return {spelled: mask for name, mask in names.items() if name for spelled in (name, legible(name))}


class Mask:
    """Replaces the names where they stand as whole words, in text or in all the text of plain data."""

    def __init__(self) -> None:
        self._names = _own_names()
        either = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(f"(?:(?<![A-Za-z0-9])|(?=/))(?:{either})(?![A-Za-z0-9])")

    def __call__(self, value: T) -> T:
        masked: Any = value
        if isinstance(value, str):
            masked = self._pattern.sub(lambda found: self._names[found[0]], value)
        elif isinstance(value, dict):  # a key is a name of ours, unless it is a path
            masked = {self(key) if "/" in key else key: self(item) for key, item in value.items()}
        elif isinstance(value, list):
            masked = list(map(self, value))
        return masked  # type: ignore[no-any-return]
