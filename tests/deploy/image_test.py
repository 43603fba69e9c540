"""The steps of the Dockerfiles that run without a container engine."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy.programs import CHART
from tests.support.program import PROGRAM, ROOT

on_debian = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="images are Debian's")
BUILD = PROGRAM.parents[1]


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def build_context():
    return [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_an_image_is_set_up_like_a_checkout_and_has_the_charts_user(device):
    text = (ROOT / f"deploy/Dockerfile.{device}").read_text()
    assert "\nRUN tools/setup.sh build\n" in text
    assert "\nRUN make build " in text
    for source in re.findall(r"^COPY (\w\S*)", text, re.MULTILINE):
        assert (ROOT / source).exists()
        assert any(Path(source).is_relative_to(admitted) for admitted in build_context())
    pod = yaml.safe_load((CHART / "values.yaml").read_text())["podSecurityContext"]
    assert "\nUSER {runAsUser}:{runAsGroup}\n".format(**pod) in text


@pytest.mark.slow
@on_debian
def test_the_build_context_has_every_source(tmp_path):
    output_of("cp", "--archive", "--parents", *build_context(), tmp_path, cwd=ROOT)
    headers = next(line for line in (BUILD / "CMakeCache.txt").read_text().split("\n") if "HTSLIB_HEADERS:" in line)
    options = ["-DBUILD_TESTING=OFF", "-DREPLISOME_CUDA=OFF", "-DCMAKE_UNITY_BUILD=OFF", f"-D{headers}"]
    output_of("cmake", "--preset=default", *options, cwd=tmp_path)
    # Ninja's dry run would stop at the check of CMake's globs.
    inputs = output_of("ninja", "-C", tmp_path / "build", "-t", "inputs", "replisome").splitlines()
    sources = [path for path in inputs if path.startswith("/")]
    assert str(tmp_path / "cli/main.cpp") in sources
    assert not [path for path in sources if path.startswith(f"{ROOT}/") and not path.startswith(f"{BUILD}/")]


@pytest.mark.slow
@on_debian
def test_the_staged_files_run_and_name_their_packages(tmp_path):
    output_of(ROOT / "deploy/stage.sh", BUILD, tmp_path)
    program = tmp_path / "files/bin/replisome"
    assert len(output_of(program, "generate", "--prompt=ATG", "--dna-only", "--device=cpu").strip()) == 100

    packages = (tmp_path / "packages").read_text().split()
    assert {"libzmq5", "libhts3", "libstdc++6"} <= set(packages)
    assert not [package for package in packages if package.endswith("-dev")]
    assert not (tmp_path / "files/include").exists()
    if (BUILD / "lib/replisome/cuda.so").exists():
        names = {file.name.split(".")[0] for file in (tmp_path / "files/lib/replisome").iterdir()}
        opens_nccl = b"ncclAllReduce" in (BUILD / "lib/replisome/cuda.so").read_bytes()
        assert names == {"cuda", "libcublasLt", "libcufft", "libnvJitLink"} | ({"libnccl"} if opens_nccl else set())
