"""torch's settings for the whole process, of which each of the user's functions gets a copy of its own."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, reduce
from typing import Any, NamedTuple, TypeVar, cast

import torch

from aclbench.own import loading

T = TypeVar("T")

# Under `torch.backends`. The older switches come first, since setting one changes the newer `fp32_precision`.
_SWITCHES = (
    "cudnn.allow_tf32 cudnn.benchmark cudnn.deterministic cudnn.enabled mkldnn.enabled "
    "cuda.matmul.allow_fp16_reduced_precision_reduction cuda.matmul.allow_bf16_reduced_precision_reduction "
    "cuda.matmul.allow_fp16_accumulation fp32_precision cuda.matmul.fp32_precision cudnn.conv.fp32_precision "
    "mkldnn.matmul.fp32_precision mkldnn.conv.fp32_precision"
)
# With what each means while it is unset: torch_npu/csrc/framework/interface/EnvVariables.cpp.
_NPU_OPTIONS = {
    "ALLOW_INTERNAL_FORMAT": "enable",
    "ALLOW_MATMUL_HF32": "disable",
    "ALLOW_CONV_HF32": "enable",
    "CUBE_MATH_TYPE": "",
    "jitCompile": "disable",
}


class _Setting(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]

    def read(self) -> Any:
        try:
            return self.get()
        except RuntimeError:  # torch refuses an older switch once a newer one disagrees with it
            return None


def _npu() -> Any:
    module = sys.modules.get("torch_npu")
    return module if module and module.npu.is_initialized() else None


def _set_deterministic(both: tuple[bool, bool]) -> None:
    torch.use_deterministic_algorithms(both[0], warn_only=both[1])
    if _npu():  # torch_npu tells CANN only in its own next call, which a direct call would not wait for
        torch.empty(1, device="npu").fill_(0)


def _npu_option(name: str, unset: str) -> _Setting:
    native = _npu()._C
    return _Setting(
        lambda: (native._npu_getOption(name) or b"").decode() or unset,
        lambda value: native._npu_setOption({name: value}),
    )


@cache
def _settings() -> list[_Setting]:
    found = [
        _Setting(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
        _Setting(torch.get_default_dtype, torch.set_default_dtype),
        _Setting(torch.get_num_threads, torch.set_num_threads),
        _Setting(torch.is_grad_enabled, torch.set_grad_enabled),
        _Setting(
            lambda: (
                torch.are_deterministic_algorithms_enabled(),
                torch.is_deterministic_algorithms_warn_only_enabled(),
            ),
            _set_deterministic,
        ),
    ]
    if hasattr(torch, "get_default_device"):  # any other than None makes every call of torch slower
        found.append(
            _Setting(
                torch.get_default_device,
                lambda one: torch.set_default_device(None if one.type == "cpu" else one),
            )
        )
    for *path, name in (switch.split(".") for switch in _SWITCHES.split()):
        with suppress(AttributeError, AssertionError):  # this release lacks it
            getattr(owner := reduce(getattr, path, torch.backends), name)
            found.append(_Setting(partial(getattr, owner, name), partial(setattr, owner, name)))
    return found + [_npu_option(*option) for option in _NPU_OPTIONS.items() if _npu()]


def _exchange(wanted: list[Any] | None) -> list[Any]:
    """Returns the values that were in force."""
    before = [setting.read() for setting in _settings()]
    if wanted and wanted != before:
        for setting, value in zip(_settings(), wanted, strict=True):
            if value is not None and setting.read() != value:
                setting.set(value)
    return before


class Settings:
    """In force within `with`. What is changed there holds again the next time, and nowhere else."""

    def __init__(self, start: Settings | None = None) -> None:
        self._values: list[Any] | None = start._values if start else None

    def __enter__(self) -> None:
        self._outer = _exchange(self._values)

    def __exit__(self, *error: object) -> None:
        self._values = _exchange(self._outer)

    def around(self, target: T) -> T:
        """The same object, with each of its methods called under these settings."""
        return cast(T, _Under(target, self))


class _Under:
    def __init__(self, target: object, settings: Settings) -> None:
        self._target, self._settings = target, settings

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        with self._settings:
            return method(*arguments)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        return partial(self._call, found) if callable(found) else found


@cache
def _after_import(module: str, folder: str) -> Settings:
    # An error is told where the function is loaded for its use.
    with (settings := Settings()), suppress(Exception, SystemExit):
        loading.load_module(module, folder)
    return settings


def settings_of(function: str, folder: str) -> Settings:
    """A copy of those that the file of `module:function` sets as it is imported."""
    return Settings(_after_import(function.partition(":")[0], folder))
