"""Trying a user's Python before anything is measured, in a process of its own, since it imports torch."""

from __future__ import annotations

import faulthandler
import inspect
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib import import_module
from multiprocessing import get_context
from typing import Any, NamedTuple

from aclbench import stacks
from aclbench.errors import InputError, quote
from aclbench.interpreter import Interpreter
from aclbench.ops.code import Code
from aclbench.own import loading, schemas
from aclbench.own.benchmarks import Benchmark, setup_of, tunable_beside
from aclbench.own.definition import Definition

_IMPORT_S = 300  # as for the worker: torch from a cold network drive can take minutes
_DIES = "crashes or hangs Python when it is imported; correct its module"


class NamedFunction(NamedTuple):
    reference: str
    folder: str
    arguments: Sequence[str] | None  # None only loads it
    place: str
    noun: str = "reference"


def _defined_at(function: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else ""


def _misfit(function: Callable[..., Any], arguments: Sequence[str]) -> str | None:
    try:
        signature = inspect.signature(setup_of(function) or function)
    except (TypeError, ValueError):  # torch's own functions do not tell
        return None
    try:
        signature.bind(*arguments)
    except TypeError:
        return f"takes ({', '.join(signature.parameters)}); make it take ({', '.join(arguments)})"
    return None


def _problem(wanted: NamedFunction) -> str | list[str] | None:
    """Or the parameters by which it can be tuned."""
    try:
        function = loading.load(wanted.reference, wanted.folder)
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing == "torch":  # a dry run needs none, and a real one will say so itself
            return None
        remedy = "correct the name or the module"
        if missing and f"{wanted.reference.partition(':')[0]}.".startswith(f"{missing}."):
            remedy = f"put the module in {quote(wanted.folder)}, or on PYTHONPATH"
        place = stacks.place_of(error)
        return f"cannot be loaded ({f'{place}: ' if place else ''}{stacks.summary(error)}); {remedy}"
    if not (callable(function) or wanted.reference.endswith(":")):
        return "is not a function; name one"
    misfit = wanted.arguments is not None and _misfit(function, wanted.arguments)
    if not misfit:
        return tunable_beside(function, wanted.arguments)
    return f"at {place} {misfit}" if (place := _defined_at(function)) else misfit


def _benchmark_code(module: str, name: str, benchmark: Benchmark, folder: str) -> Code:
    place = _defined_at(benchmark.inputs)
    if not benchmark.implementations:
        raise InputError(f"{place}: {benchmark.name} has no implementation; put `@{name}.impl` before one")
    arguments = benchmark.argument_names()
    for function in filter(None, (benchmark.expected, *benchmark.implementations.values())):
        if arguments is not None and (misfit := _misfit(function, arguments)):
            which = f"{_defined_at(function) or place}: {getattr(function, '__name__', 'the function')}"
            raise InputError(f"{which} {misfit}, which is what {benchmark.name} returns")
    declared = benchmark.declared(arguments)
    return Code(
        name=benchmark.name, function=f"{module}:{name}", folder=folder, place=place, benchmark=declared
    )


def _benchmarks(path: str) -> list[Code] | str:
    """Those that the file holds, or what is wrong with it."""
    folder, module = os.path.dirname(path), os.path.basename(path).removesuffix(".py")
    try:
        held = vars(loading.load_module(module, folder))
    except (Exception, SystemExit) as error:
        told = error if isinstance(error, InputError) else f"{stacks.summary(error)}; correct the file"
        return f"{stacks.place_of(error) or path}: {told}"
    found = {one: name for name, one in held.items() if isinstance(one, Benchmark)}
    try:
        return [_benchmark_code(module, name, one, folder) for one, name in found.items()]
    except InputError as error:
        return str(error)


def _torch_operators(
    names: Sequence[str], imports: Sequence[str], folder: str
) -> list[Definition | str] | str:
    """The definition of each, or why it has none."""
    for module in ("torch", *imports):
        try:
            loading.load_module(module, folder) if module in imports else import_module(module)
        except (Exception, SystemExit) as error:
            remedy = "correct --import or the module" if module in imports else "install it, for the schemas"
            return f"{module} cannot be imported ({stacks.summary(error)}); {remedy}"

    def found(name: str) -> Definition | str:
        try:
            import_module("torch_npu" if name.startswith("npu.") else "torch")
        except Exception as error:
            told = stacks.summary(error)
            return f"{name} is torch_npu's, which cannot be imported ({told}); source CANN's set_env.sh"
        try:
            return schemas.find(name)
        except InputError as error:
            return str(error)

    return list(map(found, names))


def _answer(asked: Any) -> object:
    if isinstance(asked, dict):
        return _torch_operators(**asked)
    return _benchmarks(asked) if isinstance(asked, str) else _problem(NamedFunction(*asked))


def _answer_all(questions: str, descriptor: int) -> None:
    """In a process of its own: a line for each question."""
    with os.fdopen(descriptor, "w") as answers:
        for asked in json.loads(questions):
            print(json.dumps(_answer(asked)), file=answers, flush=True)
    os._exit(0)  # a thread that the module started must not keep us


def main() -> None:
    """What a module prints goes to standard error."""
    descriptor = os.dup(1)
    os.dup2(2, 1)
    _answer_all(sys.stdin.read(), descriptor)


def _answer_quietly(questions: str, descriptor: int) -> None:
    faulthandler.disable()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    _answer_all(questions, descriptor)


def in_a_fork(questions: str) -> bytes:
    """Of a worker that has loaded torch and has opened no device, so that it is left as it was."""
    with tempfile.TemporaryFile() as answers:
        fork = get_context("fork").Process(target=_answer_quietly, args=(questions, answers.fileno()))
        fork.start()
        fork.join(_IMPORT_S)
        fork.kill()
        answers.seek(0)
        return answers.read()


def _in_a_new_process(questions: str, interpreter: Interpreter) -> bytes:
    try:
        return subprocess.run(
            interpreter.command(__name__),
            input=questions.encode(),
            capture_output=True,
            env={**interpreter.environment, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"},
            timeout=_IMPORT_S,
        ).stdout
    except subprocess.TimeoutExpired as late:
        return late.stdout or b""


def _ask(questions: Sequence[object], interpreter: Interpreter | None) -> list[Any]:
    """The answers that came before the process ended."""
    interpreter, text = interpreter or Interpreter(), json.dumps(questions)
    out = interpreter.tries(text) if interpreter.tries else None
    lines = (_in_a_new_process(text, interpreter) if out is None else out).splitlines()
    return list(map(json.loads, lines))


def require_loadable(
    functions: Sequence[NamedFunction], interpreter: Interpreter | None = None
) -> list[list[str]]:
    """Refuse the first function that does not import, or that takes other arguments.

    Returns the parameters by which each can be tuned.
    """
    answers = [*_ask(functions, interpreter), _DIES][: len(functions)] if functions else []
    for wanted, problem in zip(functions, answers, strict=False):
        if isinstance(problem, str):
            raise InputError(f"{wanted.place}: the {wanted.noun} {quote(wanted.reference)} {problem}")
    return [list(answer or ()) for answer in answers]


def benchmarks_in(path: str, interpreter: Interpreter | None = None) -> list[Code]:
    answer, *_ = [*_ask([path], interpreter), f"{path}: {_DIES}"]
    if isinstance(answer, str):
        raise InputError(answer)
    return list(answer)


def torch_operators(
    names: Sequence[str], imports: Sequence[str], folder: str, interpreter: Interpreter | None = None
) -> list[Definition | str]:
    asked = {"names": names, "imports": imports, "folder": folder}
    answer, *_ = [*_ask([asked], interpreter), f"{', '.join(imports) or 'torch'}: {_DIES}"]
    if isinstance(answer, str):
        raise InputError(answer)
    return list(answer)
