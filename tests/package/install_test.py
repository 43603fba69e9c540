"""What `make install` and `make package` make of the finished build, used outside the checkout."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.program import PROGRAM, ROOT, run

pytestmark = pytest.mark.slow

BUILD = PROGRAM.parents[1]
MODULE = "lib/replisome/cuda.so"
CUDA_LIBRARY = re.compile(r"lib(cublas|cufft|cuda|nccl|nv)")
JOBS = [
    "generate --prompt-file ecoli.fasta --seed 1 --dna-only",
    "generate --prompt-file ecoli.fasta --seed 1 --dna-only --draft demo-head",
    "score --fasta ecoli.fasta",
    "variants --fasta reference.fasta --vcf variants.vcf --window 256",
]


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def make(*arguments, **options):
    output_of("make", "--assume-old=build", *arguments, cwd=BUILD.parent, **options)


def dynamic_entries(file, kind):
    return set(re.findall(rf"^\s*{kind}\s+(\S+)$", output_of("objdump", "--private-headers", file), re.MULTILINE))


def providers_of(names):
    """The installed packages that have one of these names, as their own or as a virtual one."""
    lines = output_of("dpkg-query", "--show", "--showformat=${binary:Package} ${Package} ${Provides}\n").splitlines()
    return [line.split()[0] for line in lines if set(re.split("[ ,]", line)) & set(names)]


def check_installation(prefix):
    examples = prefix / "share/replisome/examples"
    for job in JOBS:
        arguments = [*job.split(), "--device=cpu"]
        built = run(*arguments, cwd=ROOT / "examples").stdout
        assert output_of(prefix / "bin/replisome", *arguments, cwd=examples, env={}) == built != ""
    assert (prefix / "share/doc/replisome/copyright").read_text() == (ROOT / "LICENSE").read_text()
    assert (prefix / MODULE).exists() == (BUILD / MODULE).exists()
    for file in ("include/replisome/client.h", "lib*/cmake/replisome/replisomeConfig.cmake", "share/*/*/cpp/tour.cpp"):
        assert list(prefix.glob(file)), file


@pytest.fixture(scope="module")
def packages():
    if not shutil.which("dpkg-query"):
        pytest.skip("the package is Debian's")
    shutil.rmtree(BUILD / "package", ignore_errors=True)
    make("package", umask=0o077)
    return BUILD / "package"


@pytest.fixture(scope="module")
def deb(packages):
    (file,) = packages.glob("*.deb")
    return file


@pytest.fixture(scope="module")
def usr(deb, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    output_of("dpkg-deb", "--extract", deb, root)
    return root / "usr"


def test_an_installation_can_be_moved(tmp_path):
    make("install", f"PREFIX={tmp_path}/a prefix")
    check_installation((tmp_path / "a prefix").rename(tmp_path / "moved"))


def test_the_tarball_runs_where_it_is_unpacked(packages, tmp_path):
    (tarball,) = packages.glob("*.tar.gz")
    output_of("tar", "--extract", "--file", tarball, cwd=tmp_path)
    (prefix,) = tmp_path.iterdir()
    check_installation(prefix)


def test_the_debian_package_runs_and_has_the_programs_version(deb, usr):
    check_installation(usr)
    assert output_of("dpkg-deb", "--field", deb, "Version").strip() in run("--version").stdout.split()


def test_every_user_can_read_the_debian_package_and_only_root_can_change_it(deb):
    entries = {tuple(line.split()[:2]) for line in output_of("dpkg-deb", "--contents", deb).splitlines()}
    assert entries == {(mode, "root/root") for mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--")}


def test_the_debian_package_depends_on_every_library_but_cudas(deb, usr):
    needed = dynamic_entries(usr / "bin/replisome", "NEEDED")
    if (usr / MODULE).exists():
        needed |= {name for name in dynamic_entries(usr / MODULE, "NEEDED") if not CUDA_LIBRARY.match(name)}
    depends = [entry.split()[0] for entry in output_of("dpkg-deb", "--field", deb, "Depends").split(",")]
    files = output_of("dpkg-query", "--listfiles", *providers_of(depends)).splitlines()
    provided = {Path(file).name for file in files}
    assert "libzmq.so.5" in needed
    assert needed <= provided
    assert not [name for name in provided if CUDA_LIBRARY.match(name)]


def test_the_packaged_files_name_no_folder_of_the_builders(usr):
    for file in (usr / "bin/replisome", *usr.glob(MODULE)):
        assert not dynamic_entries(file, "R(?:UN)?PATH")
    for file in usr.rglob("*.cmake"):
        assert f"{ROOT}/" not in file.read_text()
