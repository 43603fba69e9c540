"""The Compose files, as Compose itself reads them."""

import collections
import json
from urllib.parse import urlsplit

from tests.deploy.processes import CONTINUATION, GREEDY, Sandbox
from tests.deploy.programs import ROLES, bare_environment, call, installed
from tests.support.program import ROOT, run


def services_of(home, *files, **variables):
    command = [installed() / "docker-compose", *(f"--file={ROOT / 'deploy' / file}" for file in files)]
    environment = bare_environment(home, DOCKER_HOST=f"unix://{home}/no-engine", **variables)
    return json.loads(call([*command, "config", "--format=json"], environment))["services"]


def test_the_cuda_file_gives_each_worker_its_own_gpu(tmp_path):
    services = services_of(tmp_path, "compose.yaml", "compose.cuda.yaml", REPLISOME_MODEL="a b")
    on_cpu = services_of(tmp_path, "compose.yaml", REPLISOME_MODEL="a b")
    assert (ROOT / services["keys"]["build"]["dockerfile"]).name == "Dockerfile.cuda"
    assert len({service["image"] for service in services.values()}) == 1
    for role, gpu in (("prefill", "0"), ("decode", "1")):
        assert services[role]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
        assert services[role]["environment"]["CUDA_VISIBLE_DEVICES"] == gpu
        assert on_cpu[role]["environment"].keys() < services[role]["environment"].keys()
        differing = set(services[role]["command"]) ^ set(on_cpu[role]["command"])
        assert differing == {"--device=cuda", "--deterministic", "--tensor-parallel=1", "--threads=1"}
        assert "--model=a b" in services[role]["command"]


def test_the_cuda_file_splits_a_worker_over_its_gpus(tmp_path):
    variables = {"REPLISOME_DECODE_GPU": "1,2", "REPLISOME_DECODE_RANKS": 2}
    services = services_of(tmp_path, "compose.yaml", "compose.cuda.yaml", **variables)
    assert ["--tensor-parallel=2" in services[role]["command"] for role in ROLES] == [False, False, True]
    assert services["decode"]["environment"]["CUDA_VISIBLE_DEVICES"] == "1,2"
    assert int(services["decode"]["shm_size"]) == 1 << 30


def test_the_services_commands_serve_with_the_keys_that_they_draw(host, tmp_path):
    services = services_of(tmp_path, "compose.yaml")
    volumes = collections.defaultdict(host.new_folder)
    sandboxes = {name: Sandbox(host, [7410, 7411, 8000]) for name in services}

    def start(name, *more):
        service = services[name]
        command = [*(service["entrypoint"] or ["replisome"]), *service["command"], *more]
        mounts = {volume["target"]: volumes[volume["source"]] for volume in service["volumes"]}
        sandboxes[name].start(
            command, {}, mounts, lambda other, port: [sandboxes[other].address(port)], service.get("working_dir")
        )

    def draw_keys():
        start("keys")
        sandboxes["keys"].wait_for_success()
        return {file.name: file.read_text() for file in volumes["keys"].iterdir()}

    keys = draw_keys()
    assert draw_keys() == keys
    start("coordinator")
    for role in ("prefill", "decode"):
        start(role, "--precision=fp32")
    for role in ROLES:
        check = urlsplit(services[role]["healthcheck"]["test"][-1])
        sandboxes[role].wait_for(check.port, check.path)

    coordinator = sandboxes["coordinator"]
    assert coordinator.continue_greedily(8000, None) == (401, None)
    assert coordinator.continue_greedily(8000, keys["api.key"]) == (200, CONTINUATION)
    cluster = ["--connect", coordinator.address(7410), "--key-file", volumes["keys"] / "client.key"]
    done = run("generate", *cluster, "--prompt", GREEDY["prompt"], "--top-k=1", "--max-new-tokens", len(CONTINUATION))
    assert done.stdout.strip() == CONTINUATION
