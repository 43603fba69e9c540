"""The package as users install it, used outside the checkout."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.python.support import SDK, SHORT, run_python
from tests.support.program import PROGRAM, ROOT, run

SCHEMA = ROOT / "schemas/replisome.capnp"


def call(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def pip(*arguments):
    call(sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments)


def check_installation(venv):
    script = """
import sys, replisome
assert replisome.__file__.startswith(sys.prefix)
print(replisome.Evo2("demo", precision="fp32").score_sequences([sys.argv[1]])[0])
"""
    bare = {"PATH": f"{PROGRAM.parent}{os.pathsep}{os.defpath}"}
    score = run_python(script, SHORT["text"], python=venv / "bin/python", env=bare, cwd=venv)
    assert float(score) == pytest.approx(SHORT["mean"])


@pytest.fixture
def venv(tmp_path):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    return tmp_path / "venv"


@pytest.mark.parametrize("through_sdist", [False, True])
def test_a_wheel_works_with_only_its_dependencies(tmp_path, venv, through_sdist):
    source = SDK
    if through_sdist:
        call(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=SDK)
        (source,) = tmp_path.glob("*.tar.gz")
    pip("wheel", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "-w", tmp_path, source)
    (wheel,) = tmp_path.glob("replisome-*-py3-none-any.whl")
    assert wheel.name.split("-")[1] in run("--version").stdout.split()
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("replisome/replisome.capnp") == SCHEMA.read_bytes()
        assert "replisome/py.typed" in archive.namelist()

    pip("--python", venv / "bin/python", "install", "--no-deps", "--no-index", wheel)
    (packages,) = venv.glob("lib/*/site-packages")
    for name in ("numpy", "pycapnp", "pyzmq"):  # linked, so that the quick tests need no network
        dependency = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in dependency.files} - {".."}:
            (packages / top).symlink_to(dependency.locate_file(top))
    check_installation(venv)


@pytest.mark.slow
def test_pip_installs_it_from_a_git_url(tmp_path, venv):
    repository = tmp_path / "repository"
    for folder in ("sdk/python", "schemas"):
        shutil.copytree(ROOT / folder, repository / folder, symlinks=True)
    shutil.copy(ROOT / "LICENSE", repository)
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *step, cwd=repository)
    pip(
        "--python", venv / "bin/python", "install", "--no-compile", f"git+{repository.as_uri()}#subdirectory=sdk/python"
    )
    check_installation(venv)
