"""Handing generators to Ray, and hearing from all of them in one thread."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from aclbench.cluster.tasks import NPU

Stream = Any  # Ray's ObjectRefGenerator

_POLL_S = 0.5
_FETCH_S = 10
_RETRIES = 2


@dataclass(frozen=True)
class Ended:
    """A stream's last message. `error` is why, if it did not run to its end."""

    error: str | None = None


def live_nodes() -> dict[str, dict[str, Any]]:
    """Ray's record of each live node that has cards, by id."""
    return {n["NodeID"]: n for n in ray.nodes() if n["Alive"] and n["Resources"].get(NPU, 0) >= 1}


def submit(
    task: Callable[..., Iterator[object]], nodes: Iterable[str], cards: int, *arguments: Any
) -> Stream:
    """Ray picks one of `nodes` and its card, and runs the task again if its process or node dies."""
    remote = ray.remote(
        num_cpus=0,  # only cards limit how many run at once
        resources={NPU: cards} if cards else {},
        label_selector={"ray.io/node-id": f"in({','.join(nodes)})"},
        max_retries=_RETRIES,
    )
    return remote(task).remote(*arguments)


def cancel(streams: Iterable[Stream]) -> None:
    for stream in streams:
        ray.cancel(stream, force=True)  # by force, since the task may be waiting in a call that never returns


def _next(stream: Stream) -> Any:
    try:
        # With a limit, since Ray waits without end to make again a message whose node has died.
        return ray.get(next(stream), timeout=_FETCH_S)
    except StopIteration:
        return Ended()
    except RayError as error:
        cause = getattr(error, "cause", None) or error
        cancel([stream])
        return Ended(f"{type(cause).__name__}: {' '.join(str(cause).split())[:300]}")


def hear(streams: Collection[Stream]) -> list[tuple[Stream, Any]]:
    """Every message that has come, each stream's in order. Waits a moment for the first."""
    heard: list[tuple[Stream, Any]] = []
    ready = list(streams) if ray.wait(list(streams), timeout=_POLL_S)[0] else []
    while ready:
        news = [(stream, _next(stream)) for stream in ray.wait(ready, num_returns=len(ready), timeout=0)[0]]
        heard += news
        ready = [stream for stream, message in news if not isinstance(message, Ended)]
    return heard
