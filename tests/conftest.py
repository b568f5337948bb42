import os
from pathlib import Path

import pytest
from hypothesis import settings

import standin

# Seeded, so that a failure repeats; no deadline, since CI hosts are shared.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# With torch_npu installed and no CANN, a plain `import torch` fails.
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

_SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(autouse=True)
def _own_world(tmp_path, monkeypatch):
    """No test sees the host's CANN, cards or store, or writes into the checkout."""
    for name in list(os.environ):
        if name.startswith(("ASCEND_", "ACLBENCH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ACLBENCH_LOCKS", str(tmp_path / "locks"))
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
        for name in made[-1].env() if made else ():
            monkeypatch.delenv(name, raising=False)
        for name, value in card.env().items():
            monkeypatch.setenv(name, value)
        made.append(card)
        return card

    return make


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs `aclbench ARGS...` in this process and returns its code, out and err."""
    from commands import call_main

    return lambda *arguments: call_main(arguments, capsys, monkeypatch)
