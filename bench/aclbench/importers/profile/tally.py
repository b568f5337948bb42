"""Gathering batches of kernels into the launches of each distinct one."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from itertools import count

import numpy as np
import numpy.typing as npt

from aclbench.importers.profile.columns import distinct, texts_of
from aclbench.importers.profile.communication import Communication
from aclbench.importers.profile.hosttimes import HostCall
from aclbench.importers.profile.kernels import TENSORS, Kernel, Kernels
from aclbench.importers.profile.pipes import Shares, busy_times, launch_shares
from aclbench.importers.profile.statistic import TypeTotal
from aclbench.importers.profile.tensors import Signature
from aclbench.store.schema import PIPES

_YEARS_2015_TO_2100_US = (1.42e15, 4.1e15)


@dataclass(frozen=True)
class Launches:
    """Every launch of one kernel, by one API and on one kind of core."""

    signature: Signature
    api: str | None
    core: str | None
    durations_us: Sequence[float]
    busy_us: Shares | None = None  # the sum of their pipes.busy_times
    host_calls: Sequence[HostCall] = ()  # only a database has them
    outer_us: Sequence[float] = ()  # likewise
    stated: TypeTotal | None = None  # by op_statistic.csv; every duration is then the mean

    @cached_property
    def total_us(self) -> float:
        return self.stated.total_us if self.stated else sum(self.durations_us)


def _began(kernel: Kernel) -> datetime | None:
    """Early releases count from the host's boot, which gives no date."""
    start = float(kernel.start_us or 0)
    earliest, latest = _YEARS_2015_TO_2100_US
    return datetime.fromtimestamp(start / 1e6, timezone.utc) if earliest < start < latest else None


class KernelTally:
    """Of each launch it keeps only the duration and the number of its group."""

    def __init__(self) -> None:
        self.communication = Communication()
        self.began: datetime | None = None
        self.devices: set[str] = set()
        self.steps: set[str] = set()
        self._numbers: dict[bytes, int] = defaultdict(count().__next__)
        self._groups, self._durations_us = array("i"), array("d")
        self._busy_us = np.zeros((0, 2 * len(PIPES)))
        self._calls: dict[int, list[HostCall]] = defaultdict(list)
        self._outer_us: dict[int, list[float]] = defaultdict(list)

    def add(self, kernels: Kernels) -> None:
        collective = kernels.fields["is_communication"].to_numpy(zero_copy_only=False)
        for kernel in kernels.only(np.flatnonzero(collective)):
            self.communication.add(kernel)
        if not collective.all():
            self._add_computing(kernels.only(np.flatnonzero(~collective)))

    def _add_computing(self, kernels: Kernels) -> None:
        fields, known = kernels.fields, len(self._numbers)
        keys, places = distinct(fields[name] for name in ("type", "api", "core", *TENSORS))
        numbers = np.fromiter(map(self._numbers.__getitem__, keys), np.intc, len(keys))
        groups, durations_us = numbers[places], np.asarray(fields["duration_us"])
        self._groups.frombytes(groups.tobytes())
        self._durations_us.frombytes(durations_us.tobytes())
        if self.began is None:
            firsts = np.unique(places, return_index=True)[1][numbers >= known]
            self.began = next(filter(None, map(_began, kernels.only(firsts))), None)
        if kernels.counters is not None:
            shares = launch_shares(kernels.counters, durations_us).astype(np.float32)
            self._add_busy(numbers, places, busy_times(shares, durations_us))
        for group, call, outer_us in zip(groups.tolist(), kernels.calls, kernels.outer_us, strict=False):
            if call:
                self._calls[group].append(call)
            if outer_us is not None:
                self._outer_us[group].append(outer_us)
        self.devices.update(fields["device"].unique().to_pylist())
        self.steps.update(fields["step"].unique().to_pylist())

    def _add_busy(self, numbers: npt.NDArray[np.intc], places: npt.NDArray[np.int32], times: Shares) -> None:
        if len(self._busy_us) < len(self._numbers):
            self._busy_us = np.pad(self._busy_us, ((0, len(self._numbers)), (0, 0)))
        self._busy_us[numbers] += np.array([np.bincount(places, column) for column in times.T]).T

    def launches(self) -> Iterator[Launches]:
        """In the order of each one's first launch."""
        groups = np.asarray(self._groups)
        ordered = np.asarray(self._durations_us)[np.argsort(groups, kind="stable")]
        ends = [0, *np.cumsum(np.bincount(groups)).tolist()]
        for key, number in self._numbers.items():
            kind, api, core, *tensors = texts_of(key)
            yield Launches(
                Signature.from_cells(kind, tuple(tensors)),
                api or None,
                core or None,
                array("d", ordered[ends[number] : ends[number + 1]].tobytes()),
                self._busy_us[number] if number < len(self._busy_us) else None,
                self._calls.get(number, ()),
                self._outer_us.get(number, ()),
            )
