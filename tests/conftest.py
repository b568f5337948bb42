import functools
import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from hypothesis import settings

import standin
from aclbench import interpreter
from forkserver import ForkServer

# Seeded, so that a failure repeats; no deadline, since CI hosts are shared.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# With torch_npu installed and no CANN, a plain `import torch` fails.
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

_SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_collection_finish():
    """What has been imported lives for good, so no collection need look through it again."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # a second would only spin, on a core that another test needs
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _one_command_line():
    """typer would build the commands anew for each call of `main`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", functools.cache(typer.main.get_command))
        yield


@pytest.fixture(scope="session", autouse=True)
def _forked_workers():
    """Workers start with torch loaded. Those of `commands.start_afresh`, cron and Ray are fresh processes."""
    server = ForkServer()
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux":
            patch.setattr(subprocess.Popen, "_execute_child", lambda *call: server.execute_child(*call))
        yield
    server.close()


@pytest.fixture(autouse=True)
def _own_world(tmp_path, monkeypatch):
    """No test sees the host's CANN, cards or store, or writes into the checkout."""
    for name in list(os.environ):
        if name.startswith(("ASCEND_", "ACLBENCH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ACLBENCH_LOCKS", str(tmp_path / "locks"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and vendor tables that lies beside the checkout."""
    if not (_SHARED / "data").is_dir():
        pytest.skip("the vendor's data is not in ../shared")
    return _SHARED


@pytest.fixture
def make_card(tmp_path, monkeypatch):
    """Builds a stand-in card and makes it this test's CANN."""
    if reason := standin.unavailable():
        pytest.skip(reason)
    made = []

    def make(soc="Ascend910B3", **settings):
        card = standin.Card(tmp_path / f"cann{len(made)}", soc, **settings)
        for name in made[-1].env().keys() - {"PATH"} if made else ():
            monkeypatch.delenv(name, raising=False)
        if not card.settings.ramp_ms:  # its clock is up at once
            _set_in_workers(monkeypatch, "measure.sequence", _FIRST_WARM_UP_S=0)
        for name, value in card.env().items():
            monkeypatch.setenv(name, value)
        made.append(card)
        return card

    return make


def _set_in_workers(monkeypatch, module, **values):
    patch = f"import_module('unittest.mock').patch.multiple('aclbench.{module}', **{values}).start(); "
    monkeypatch.setattr(interpreter, "_BOOT", interpreter._BOOT + patch)


@pytest.fixture
def few_rounds(monkeypatch):
    """For tests of statuses, not of times: our own workers take three rounds on a CPU as it is."""
    _set_in_workers(monkeypatch, "measure.stoprule", LOOKS=(3,))
    _set_in_workers(monkeypatch, "backends.cpu", _PATIENCE_S=0, _LARGEST_ARENA=2**22)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `aclbench ARGS...` in this process and returns its code, out and err."""
    from commands import call_main

    return lambda *arguments: call_main(arguments, capsys, monkeypatch)
