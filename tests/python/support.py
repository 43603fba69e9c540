import os
import re
import subprocess
import sys

import numpy as np
from safetensors.numpy import load_file

from tests.support.program import FIXTURES, PATIENCE_SECONDS, PROGRAM, ROOT, expected

SDK = ROOT / "sdk/python"
ECOLI = expected("tiny-ecoli")
SHORT, TAGGED, LONG = (ECOLI["sequences"][name] for name in ("short", "tagged", "long"))
ACTIVATIONS = load_file(FIXTURES / "tiny-ecoli/activations.safetensors")
FP32_ERROR = 1e-4
# On the fixture random-bf16, each is far more work than a test waits for.
RANDOM_MODEL = ("--model", FIXTURES / "random-bf16", "--threads", 1)
ENDLESS = {"max_new_tokens": 500_000, "ignore_eos": True}
HUGE = "ACGT" * 125_000


def assert_near(actual, wanted):
    actual, wanted = np.asarray(actual), np.asarray(wanted)
    assert actual.shape == wanted.shape
    assert np.linalg.norm(actual - wanted) <= FP32_ERROR * np.linalg.norm(wanted)


def load(client):
    return sum(
        worker.running + worker.waiting + worker.pages_in_use + worker.slots_in_use for worker in client.status()
    )


def environment(*paths):
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    search = [str(path) for path in (SDK / "src", *paths, *inherited) if path]
    return os.environ | {"PYTHONPATH": os.pathsep.join(search), "REPLISOME_PROGRAM": str(PROGRAM)}


def run_python(script, *arguments, python=sys.executable, **options):
    """Gives what the script prints."""
    options = {"env": environment(), "timeout": PATIENCE_SECONDS} | options
    command = [python, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def documented_examples(page="docs/python-sdk.md"):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
