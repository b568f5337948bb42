"""Taking the host's name, the user's name and the home folder out of what is made to be sent."""

from __future__ import annotations

import getpass
import os
import platform
import pwd
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from aclbench.errors import legible

T = TypeVar("T")

_HOME = re.compile(r"/(?:home|Users)/(\w(?:[\w.-]*\w)?)|(?<![\w./-])/root(?![\w.-])")


def _host_names(hosts: Iterable[str]) -> dict[str, str]:
    """Several are numbered, so that a change of host still shows."""
    named = list(dict.fromkeys(filter(None, hosts)))
    masks = {host: f"HOST{number}" if len(named) > 1 else "HOST" for number, host in enumerate(named, 1)}
    masks = {platform.node(): "HOST"} | masks
    short = {host.partition(".")[0]: mask for host, mask in masks.items()}
    return {name: mask for name, mask in short.items() if not name.isdigit()} | masks


def _names(hosts: Iterable[str], seen: Iterable[str]) -> dict[str, str]:
    """Each with what stands for it. Under sudo there are two users."""
    users, homes = {os.environ.get("SUDO_USER", "")}, {os.path.expanduser("~")}
    with suppress(KeyError, OSError):  # a container's user may have no entry
        users |= {getpass.getuser()}
        users |= {pwd.getpwuid(os.getuid()).pw_name}
    homes |= {home for user in users if not (home := os.path.expanduser(f"~{user}")).startswith("~")}
    for found in (found for text in seen for found in _HOME.finditer(text)):
        homes.add(found[0])
        if len(found[1] or "") > 1:
            users.add(found[1])
    names = {
        **dict.fromkeys(users, "USER"),
        **_host_names(hosts),
        **{form.rstrip("/"): "~" for home in homes for form in (home, os.path.realpath(home))},
    }
    return {spelled: mask for name, mask in names.items() if name for spelled in (name, legible(name))}


class Mask:
    """Replaces the names where they stand as whole words, in text or in all the text of plain data."""

    def __init__(self, hosts: Iterable[str] = (), seen: Iterable[str] = ()) -> None:
        """Beside this host and user, it hides `hosts`, and each user whose home is in some text of `seen`."""
        self._names = _names(hosts, seen)
        either = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        self._pattern = re.compile(f"(?:(?<![A-Za-z0-9])|(?=/))(?:{either})(?![A-Za-z0-9])")

    def _text(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._names[found[0]], text)

    def _path(self, text: str) -> str:
        return self._text(text) if "/" in text else text

    def _within(self, value: Any, change: Callable[[str], str]) -> Any:
        if isinstance(value, dict):  # a key is a name of ours, unless it is a path
            return {self._path(key): self._within(item, change) for key, item in value.items()}
        if isinstance(value, list):
            return [self._within(item, change) for item in value]
        return change(value) if isinstance(value, str) else value

    def __call__(self, value: T) -> T:
        return self._within(value, self._text)  # type: ignore[no-any-return]

    def in_paths(self, value: T) -> T:
        """For data whose other text has a meaning, which a mask might change."""
        return self._within(value, self._path)  # type: ignore[no-any-return]
