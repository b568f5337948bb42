"""Two installs on one card, taking turns round by round, so that drift falls on both alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass

from aclbench.cann.install import card_id
from aclbench.errors import DeviceError, InputError
from aclbench.interpreter import Interpreter
from aclbench.model import Case
from aclbench.ops.catalogue import Catalogue
from aclbench.options import Device, Options
from aclbench.runner.plan import batches
from aclbench.runner.source import Deliveries, Ending
from aclbench.runner.supervisor import Supervisor

SIDES = ("a", "b")
ROUNDS = 20


def _require_one_card(a: Supervisor, b: Supervisor) -> None:
    if a.device != b.device:
        why = "; ".join(f"no {name.upper()}: {why}" for s in (a, b) for name, why in s.passed_over.items())
        raise DeviceError(f"--a finds {a.device} and --b finds {b.device} ({why}); give --device")
    environments = [side.interpreter.environment for side in (a, b)]
    cards = {
        card_id(a.device.index, env) if a.device.backend == "npu" else env.get("CUDA_VISIBLE_DEVICES")
        for env in environments
    }
    if a.device.backend != "cpu" and len(cards) > 1:
        raise InputError(
            f"--a and --b mean different cards by {a.device}; make the same devices visible in both"
        )


@contextmanager
def opened_pair(
    device: Device,
    options: Options,
    catalogue: Catalogue,
    interpreters: Sequence[Interpreter],
    held: ExitStack | None,
) -> Iterator[list[Supervisor]]:
    """Fresh workers for both sides. The card's lock is taken into `held`, unless that is None."""
    with ExitStack() as stack:
        pair = []
        for side, interpreter in zip(SIDES, interpreters, strict=True):
            with _blaming(side):
                pair.append(stack.enter_context(Supervisor(device, options, catalogue, interpreter)))
        for side, supervisor in zip(SIDES, pair, strict=True):
            with _blaming(side):
                supervisor.find()
        _require_one_card(*pair)
        if held is not None:
            pair[0].hold(held)
        for side, supervisor in zip(SIDES, pair, strict=True):
            with _blaming(side):
                supervisor.open()
        yield pair


@contextmanager
def _blaming(side: str) -> Iterator[None]:
    try:
        yield
    except DeviceError as error:
        raise DeviceError(f"--{side}: {error}") from None


@dataclass(frozen=True)
class Alternation:
    """A run for each side. The order is A B, B A, so neither is always first."""

    pair: Sequence[Supervisor]

    def deliver(self, pending: Sequence[Sequence[Case]], deadline: float) -> Deliveries:
        for batch in batches(pending[0]):  # one card, so both sides have the same cases
            going = [supervisor.measure(batch, rounds=ROUNDS) for supervisor in self.pair]
            order = list(range(len(going)))
            while order:
                for side in tuple(order):
                    for outcomes in going[side]:
                        if not outcomes:  # the end of a round
                            break
                        yield side, outcomes
                    else:
                        order.remove(side)
                order.reverse()

    def ending(self, run: int) -> Ending:
        return Ending(asdict(self.pair[run].health))
