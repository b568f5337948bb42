"""A card's clock, temperature and processes, from the driver's management interface where it answers."""

from __future__ import annotations

import ctypes
import os
import re
from ctypes import byref, c_int, c_uint, c_ulong, c_void_p
from typing import Any, NamedTuple

from aclbench.cann.libraries import Libraries, declare
from aclbench.model import Health

_LIBRARIES = ("libdcmi.so", "/usr/local/dcmi/libdcmi.so")
_CURRENT_CORE_CLOCK, _RATED_CORE_CLOCK = 7, 9
_MOST_PROCESSES, _LONGEST_TEXT = 1024, 4096


class _Process(ctypes.Structure):
    _fields_ = (("pid", c_int), ("memory", c_ulong))


class _Interface(NamedTuple):
    frequency: str
    temperature: str
    processes: str
    cores: str


# The first takes a card and a chip. A 950's driver refuses it, and has the second, which takes a device.
_FIRST = _Interface(
    "dcmi_get_device_frequency",
    "dcmi_get_device_temperature",
    "dcmi_get_device_resource_info",
    "dcmi_get_affinity_cpu_info_by_device_id",
)
_SECOND = _Interface(
    "dcmiv2_get_device_frequency",
    "dcmiv2_get_device_temperature",
    "dcmiv2_get_device_proc_mem_info",
    "dcmiv2_get_affinity_cpu_info_by_dev_id",
)


class Dcmi:
    def __init__(self, libraries: Libraries, card_id: int) -> None:
        self._libraries = libraries
        self._place: tuple[int, ...]
        if self._call("dcmi_init"):
            card, chip, name = c_int(), c_int(), "dcmi_get_card_id_device_id_from_logicid"
            self._answers = self._call(name, byref(card), byref(chip), card_id)
            self._names, self._place = _FIRST, (card.value, chip.value)
        else:
            self._answers = self._call("dcmiv2_init")
            self._names, self._place = _SECOND, (card_id,)

    def _call(self, name: str, *arguments: Any) -> bool:
        found = self._libraries.find([name], _LIBRARIES)
        parameters = (c_int if isinstance(argument, int) else c_void_p for argument in arguments)
        return found is not None and declare(found[0], c_int, *parameters)(*arguments) == 0

    def _clock(self, kind: int) -> int | None:
        mhz = c_uint()
        return mhz.value if self._call(self._names.frequency, *self._place, kind, byref(mhz)) else None

    def near_cores(self) -> tuple[int, ...]:
        """The host's cores on the card's side of the machine, which the driver lists like `0-23,48-71`."""
        text, length = ctypes.create_string_buffer(_LONGEST_TEXT), c_int()
        if not (self._answers and self._call(self._names.cores, *self._place, text, byref(length))):
            return ()
        spans = re.findall(rb"(\d{1,5})(?:-(\d{1,5}))?", text.value)
        return tuple(core for first, last in spans for core in range(int(first), int(last or first) + 1))

    def health(self) -> Health:
        if not self._answers:
            return Health()
        degrees, processes, count = c_int(), (_Process * _MOST_PROCESSES)(), c_int()
        has_degrees = self._call(self._names.temperature, *self._place, byref(degrees))
        listed = self._call(self._names.processes, *self._place, byref(processes), byref(count))
        pids = [process.pid for process in processes[: count.value]]
        # In a container the driver gives the host's ids, so ours is there under a number we do not know.
        others = tuple(pid for pid in pids if pid != os.getpid())
        return Health(
            clock_mhz=self._clock(_CURRENT_CORE_CLOCK),
            rated_mhz=self._clock(_RATED_CORE_CLOCK),
            temperature_c=degrees.value if has_degrees else None,
            other_processes=others if listed else None,
        )
