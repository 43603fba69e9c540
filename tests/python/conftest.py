import fcntl
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from replisome import Client
from tests.python.support import RANDOM_MODEL, environment
from tests.support.program import PATIENCE_SECONDS, PROGRAM

TORCH = "torch==2.16.0"


@pytest.fixture(autouse=True)
def program_under_test(monkeypatch):
    monkeypatch.setenv("REPLISOME_PROGRAM", str(PROGRAM))


@pytest.fixture(scope="module")
def exact_demo(serve_for_module):
    return serve_for_module("--precision", "fp32", "--threads", 1)


@pytest.fixture(scope="module")
def slow_server(serve_for_module):
    return serve_for_module(*RANDOM_MODEL)


@pytest.fixture
def client(exact_demo):
    with Client(exact_demo.address, connect_timeout=PATIENCE_SECONDS) as connected:
        yield connected


@pytest.fixture(scope="session")
def torch_environment():
    """Unless Python finds a torch, one is installed in a folder of the tests' environment, where only these look."""
    folder = Path(sys.prefix, TORCH.replace("==", "-"))
    with Path(sys.prefix, "torch.lock").open("w") as lock:  # test files run side by side
        fcntl.flock(lock, fcntl.LOCK_EX)
        if importlib.util.find_spec("torch") is None and not folder.exists():
            partial = folder.with_name("torch-partial")
            subprocess.run(
                [sys.executable, "-m", "pip", "install", "-qU", "--no-compile", "-t", partial, TORCH], check=True
            )
            partial.rename(folder)
    return environment(folder)
