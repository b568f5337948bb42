"""Keeps a healthy worker on one device, and turns the loss of one into the row of the case at fault."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from aclbench import messages
from aclbench.cann.install import find_install, log_files, why_no_install
from aclbench.errors import DeviceError
from aclbench.interpreter import Interpreter
from aclbench.model import OUT_OF_TIME, Case, Diagnosis, Health, Outcome
from aclbench.ops.catalogue import BUILT_IN, Catalogue
from aclbench.options import EVERY_DTYPE, Device, Options
from aclbench.runner.cardlock import hold_card
from aclbench.runner.process import Patience, Wait, WorkerLost, WorkerProcess
from aclbench.runner.products import product_tflops
from aclbench.runner.standby import Standby
from aclbench.runner.watch import Watch
from aclbench.runner.workqueue import out_of_time

_START_S = 300  # importing torch from a cold network drive, and CANN's start, can take minutes
_BETWEEN_CASES_S = 60
_LEAST_PATIENCE_S = 5
_LOSSES_WITHOUT_A_CASE = 3
_ROOF_ROUNDS = 5

log = logging.getLogger(__name__)


class DeviceGone(Exception):
    """No worker can be kept on the device any more. `suspect` is the row of the case that it was at."""

    def __init__(self, reason: str, suspect: Outcome | None = None) -> None:
        super().__init__(reason)
        self.suspect = suspect


class SecondChances:
    """The case that a card died at gets one more card. If that dies too, the case is the cause."""

    def __init__(self) -> None:
        self._moved: set[Case] = set()

    def is_blamed(self, case: Case, cards_left: int) -> bool:
        blamed = cards_left <= 0 or case in self._moved
        self._moved.add(case)
        return blamed


def _startup_problem(lost: WorkerLost) -> str:
    return lost.cause if lost.status == "error" and not lost.last_words else f"{lost.cause}{lost.last_words}"


class Supervisor:
    """Use it in a `with` block. The worker starts loading torch on entry, while the caller goes on."""

    ready: messages.Ready
    health: Health

    def __init__(
        self,
        device: Device,
        options: Options,
        catalogue: Catalogue = BUILT_IN,
        interpreter: Interpreter | None = None,
        watch: Watch | None = None,
        standby: Standby | None = None,
    ) -> None:
        self._standby = standby
        self.device, self._options, self._catalogue = device, options, catalogue
        self.interpreter = interpreter or Interpreter()
        self._watch, self._began = watch, time.monotonic()
        self.passed_over: dict[str, str] = {}  # why `auto` did not take a backend
        self.waited_s = 0.0
        self.count = 0  # of the backend's devices
        self._cores: Sequence[int] = ()
        self._cancelled = False
        self._gone: str | None = None  # why the device was lost before the run's first case
        self._held = ExitStack()
        self._worker: WorkerProcess | None = None

    def __enter__(self) -> Supervisor:
        environment = self.interpreter.environment
        if self.device.backend in ("auto", "npu") and find_install(environment) is None:
            if self.device.backend == "npu":
                raise DeviceError(f"cannot measure on {self.device}: {why_no_install(environment)}")
            self.passed_over["npu"] = why_no_install(environment)
        self._worker = self._new_worker()
        return self

    def _new_worker(self) -> WorkerProcess:
        worker = (self._standby.take() if self._standby else None) or WorkerProcess(self.interpreter)
        if self._watch:
            self._watch.follow(worker.pid, worker.output)
        return worker

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        with self._held:  # the card is ours until the worker has left it
            if kind and self._worker:
                self._worker.kill()
            else:
                self.close()

    @property
    def _end(self) -> float:
        """When the watch ends the workers, on the monotonic clock."""
        return self._began + self.waited_s + self._watch.seconds if self._watch else math.inf

    def _receive(self, worker: WorkerProcess, patience: Patience) -> Any:
        def bounded(at_case: bool, since: float) -> Wait:
            left_s = max(0, math.ceil(self._end - since)) if self._end < math.inf else math.inf
            return min(
                patience(at_case, since), Wait(left_s, wording="{}, which is all the time that was left")
            )

        return worker.receive(bounded)

    def _ask(self, message: object, limit_s: float = _START_S) -> Any:
        worker = self._worker = self._worker or self._new_worker()
        if self._cancelled:
            worker.strike()
        worker.send(message)
        try:
            return self._receive(worker, lambda at_case, since: Wait(limit_s))
        except WorkerLost:
            self._worker = None
            raise

    def find(self) -> Device:
        """Settle which backend measures."""
        auto = self.device.backend == "auto"
        if auto and "npu" not in self.passed_over:
            try:  # alone, because a failed import of torch_npu leaves torch half patched
                self.count = self._ask(messages.Find(("npu",), self._options.tapped)).count
            except WorkerLost as lost:
                self.passed_over["npu"] = _startup_problem(lost)
            else:
                self.device = Device("npu")
                return self.device
        try:
            found = self._ask(
                messages.Find(("cuda", "cpu") if auto else (self.device.backend,), self._options.tapped)
            )
        except WorkerLost as lost:
            raise DeviceError(f"cannot measure on {self.device}: {_startup_problem(lost)}") from None
        self.passed_over.update(zip(("cuda",), found.passed_over, strict=False))
        self.device, self.count = Device(found.backend, self.device.index), found.count
        return self.device

    def hold(self, until: ExitStack | None = None) -> None:
        """Wait until no other run has the card, and keep it to the end of our `with` block, or of `until`."""
        began, device = time.monotonic(), self.device
        if device.backend != "cpu":
            (until or self._held).enter_context(
                hold_card(device.backend, device.index, self.interpreter.environment)
            )
        self.waited_s = time.monotonic() - began

    def open(self) -> messages.Ready:
        try:
            own = self._catalogue.definitions, self._catalogue.code
            opening = messages.Open(self.device.index, self._options, *own)
            ready: messages.Ready = self._ask(opening)
        except WorkerLost as lost:
            raise DeviceError(f"cannot measure on {self.device}: {_startup_problem(lost)}") from None
        self.ready, self.health = ready, ready.health
        return ready

    def start(self) -> messages.Ready:
        """Find the device, wait for it and open it, saying which it is and why."""
        self.find()
        self.hold()
        info = self.open().info
        whys = [
            f"no {name.upper()}: {why.splitlines()[0].split('; ')[0]}"
            for name, why in self.passed_over.items()
        ]
        log.info("Measuring on %s (%s)%s", self.device, info.soc, "".join(f"\n  {why}" for why in whys))
        return self.ready

    def bind(self, cores: Sequence[int]) -> None:
        """Keep this worker, and those that replace it, on these cores of the host."""
        self._cores = cores
        if self._worker and cores:
            self._worker.bind(cores)

    def _replace_worker(self) -> None:
        first = self.ready
        if time.monotonic() > self._end:
            raise DeviceGone("its time was up")
        try:
            self.find()
            info = self.open().info
        except DeviceError as error:
            raise DeviceGone(f"the device is gone: {error}") from None
        finally:
            self.ready = first
        if info.software != first.info.software:
            raise DeviceGone("the device or its software changed during the run")
        self.bind(self._cores)

    def self_test(self) -> Iterator[Diagnosis]:
        """Each experiment in turn. One that ends the worker is a finding, and the rest get a new worker."""
        for check in messages.SELF_TESTS:
            limit_s = round(min(_START_S, (self._end - time.monotonic()) / 2), 1)
            try:
                yield from self._ask(messages.SelfTest(check), max(limit_s, _LEAST_PATIENCE_S)).findings
            except WorkerLost as lost:
                yield Diagnosis.unanswered(check, str(lost), "please report this output", "problem")
                if check == messages.SELF_TESTS[0]:  # every other begins with it
                    return
                self._replace_worker()

    def _attempt(self, request: messages.Measure, deadline: float) -> Iterator[Sequence[Outcome]]:
        worker, timeout_s = self._worker, self._options.timeout_s
        assert worker is not None

        def patience(at_case: bool, since: float) -> Wait:
            """A long case gets half of what the budget has left, so that the others get the rest."""
            if not at_case:
                return Wait(max(timeout_s, _BETWEEN_CASES_S))
            if (share_s := max((deadline - since) / 2, _LEAST_PATIENCE_S)) < timeout_s:
                return Wait(round(share_s, 1), "skipped", f"{OUT_OF_TIME}: {{}}")
            return Wait(timeout_s)

        worker.forget_output()
        worker.send(request)
        while isinstance(answer := self._receive(worker, patience), messages.Results):
            yield answer.outcomes
            if request.rounds:
                worker.send(messages.Proceed())
        self.health = answer.health

    def _why(self, lost: WorkerLost) -> str:
        if self.device.backend != "npu" or lost.status == "unsupported" or self._worker is None:
            return str(lost)
        return f"{lost}\nCANN's log is {log_files(self.interpreter.environment, self._worker.pid)}"

    def measure(
        self,
        cases: Sequence[Case],
        seconds: float = math.inf,
        rounds: int | None = None,
        capture: messages.Profiling | None = None,
        deadline: float = math.inf,
    ) -> Iterator[Sequence[Outcome]]:
        """An outcome for each case, in groups as they are settled, through as many workers as it takes.

        `seconds` is these cases' share of the budget, which ends at `deadline` on the monotonic clock.
        With `rounds`, an empty group ends each round, and the device idles until the next is asked for.
        """
        if self._gone:
            raise DeviceGone(self._gone)
        pending, losses, began = dict.fromkeys(cases), 0, time.monotonic()
        while pending:
            asked = tuple(pending)
            left = max(0, began + seconds - time.monotonic())
            try:
                for outcomes in self._attempt(messages.Measure(asked, left, rounds, capture), deadline):
                    for outcome in outcomes:
                        del pending[outcome.case]
                        losses = 0
                    yield outcomes
            except WorkerLost as lost:
                reason, self._worker = self._why(lost), None
                if time.monotonic() > self._end:
                    raise DeviceGone(f"its time was up: {lost}") from None
                case = None if lost.index == messages.Beacon.NO_CASE else asked[lost.index]
                suspect = Outcome(case, lost.status, reason) if case and case in pending else None
                if suspect is None and (losses := losses + 1) == _LOSSES_WITHOUT_A_CASE:
                    raise DeviceGone(f"the device fails even between cases: {lost}") from None
                if suspect and time.monotonic() > deadline:
                    yield [suspect, *out_of_time([other for other in pending if other != suspect.case])]
                    return
                try:  # before the case is blamed, since the card itself may be what failed
                    self._replace_worker()
                except DeviceGone as gone:
                    raise DeviceGone(str(gone), suspect) from None
                if suspect:
                    del pending[suspect.case]
                    log.warning("%s: %s; going on with a new worker", suspect.case.id, lost.status)
                    yield [suspect]

    def _time_us(self, case: Case) -> float | None:
        try:
            (outcome,) = [one for group in self.measure([case], rounds=_ROOF_ROUNDS) for one in group]
        except DeviceGone as gone:
            self._gone = str(gone)
            return None
        return None if "host_bound" in outcome.cautions else outcome.figures.get("device_us")

    def measure_products(self, dtypes: Sequence[str]) -> messages.Ready:
        """Add to `ready` the compute roof of each of these dtypes that has none given and can be measured."""
        if self.device.backend == "cpu":  # other shapes and kernels pass its rate on a square
            return self.ready
        given = self._options.given_tflops
        wanted = (dtype for dtype in dtypes if not given.keys() & {dtype, EVERY_DTYPE})
        rates = {dtype: rate for dtype in wanted if (rate := product_tflops(dtype, self._time_us))}
        self.ready = replace(self.ready, product_tflops=rates)
        return self.ready

    def cancel(self) -> None:
        """From another thread: end the worker, and let none replace it."""
        self._cancelled = True
        if worker := self._worker:
            worker.strike()

    def close(self) -> None:
        """Let the worker leave the device in good order."""
        worker = self._worker
        if worker and self.device.backend != "cpu":
            worker.close()
        elif worker:
            worker.kill()  # there is nothing to hand back, and torch takes most of a second to exit
        self._worker = None
