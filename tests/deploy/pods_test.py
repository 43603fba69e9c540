"""The commands, variables, Secrets and probes that the chart renders, run as local processes."""

import json
import re
import socket

import pytest

import replisome
from tests.cli.hub.mock_hub import MockHub
from tests.deploy.kubelet import Kubelet
from tests.deploy.processes import CONTINUATION, GREEDY
from tests.deploy.programs import ROLES
from tests.support.program import FIXTURES, eventually, expected, run

# The reference's greedy tokens are those of fp32.
WORKERS = {role: {"extraArgs": ["--precision=fp32", "--threads=1"]} for role in ("prefill", "decode")}
VALUES = WORKERS | {"coordinator": {"preStopSeconds": 1}}
SAMPLE = {"prompt": "ATGAAACGC", "seed": 7, "max_new_tokens": 300}


def run_all(kubelet, roles=ROLES):
    pods = [kubelet.place(role) for role in roles]
    for pod in pods:
        pod.run()
    for pod in pods:
        pod.wait_until("readinessProbe")
    return pods


def api_key(kubelet):
    return kubelet.secrets["evo-replisome-api-key"]["api.key"]


def client_of(kubelet, *coordinators):
    folder = kubelet.host.new_folder()
    (folder / "cluster.key").write_text(kubelet.secrets["evo-replisome-cluster-key"]["cluster.key"])
    run("keygen", "--from", folder / "cluster.key", "--output-file", folder / "client.key")
    return replisome.Client([pod.address(7410) for pod in coordinators], key_file=folder / "client.key")


def workers_of(client):
    return {worker.address: worker for worker in client.status()}


def requests_held_by(coordinator):
    _, scraped = coordinator.request(8000, "/metrics")
    return sum(map(float, re.findall(r"^replisome_coordinator_requests\b.* (\S+)$", scraped, re.MULTILINE)))


def held_stream(client):
    """Its window keeps it from ending before it is read."""
    return client.stream(**SAMPLE, dna_only=True, window=16)


def text_of(tokens):
    return "".join(token.text for token in tokens)


def undisturbed(model):
    options = ["--model", model, "--dna-only", "--precision=fp32", "--threads=1"]
    return run("generate", "--prompt-file=-", *options, input=json.dumps(SAMPLE)).stdout.strip()


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


IPV6 = pytest.param("IPv6", "::1", marks=[pytest.mark.slow, pytest.mark.skipif(not has_ipv6(), reason="no ::1")])


@pytest.mark.parametrize(("family", "ip"), [("IPv4", None), IPV6])
def test_the_pods_serve_those_who_have_a_key(helm, host, family, ip):
    kubelet = Kubelet(host, helm.render(VALUES | {"ipFamily": family}, cpu=True), ip)
    coordinator, prefill, decode = pods = [kubelet.place(role) for role in ROLES]
    for pod in (prefill, coordinator):
        pod.run()
        assert (pod.passes("livenessProbe"), pod.passes("readinessProbe")) == (True, False)
    decode.run()
    for pod in pods:
        pod.wait_until("readinessProbe")

    assert coordinator.continue_greedily(8000, None) == (401, None)
    assert coordinator.continue_greedily(8000, api_key(kubelet)) == (200, CONTINUATION)
    with client_of(kubelet, coordinator) as client:
        assert client.generate(GREEDY["prompt"], max_new_tokens=len(CONTINUATION), top_k=1).completion == CONTINUATION
        eventually(lambda: workers_of(client)[decode.address(7411)].handoffs > 0)
        assert set(workers_of(client)) == {prefill.address(7411), decode.address(7411)}

    scaled = helm.render({role: {"autoscaling": {"enabled": True}} for role in WORKERS})
    for role, pod in (("prefill", prefill), ("decode", decode)):
        _, scraped = pod.request(8000, "/metrics")
        for metric in scaled.one("HorizontalPodAutoscaler", role)["spec"]["metrics"]:
            assert re.search(rf"^{metric['pods']['metric']['name']}[{{ ]", scraped, re.MULTILINE)

    for pod in pods:
        pod.delete()


def test_a_stream_outlives_the_deletion_of_its_pods(helm, host):
    kubelet = Kubelet(host, helm.render(VALUES, cpu=True))
    first, second, *decoders = run_all(kubelet, ["coordinator", "coordinator", "decode", "decode"])
    with client_of(kubelet, first, second) as client, client_of(kubelet, second) as observer:
        eventually(lambda: len(client.status()) == len(observer.status()) == 2)
        stream = held_stream(client)
        tokens = [next(stream)]
        (holder,) = eventually(
            lambda: [pod for pod in decoders if workers_of(observer)[pod.address(7411)].slots_in_use]
        )
        holder.delete()
        # The prompt is too short for a handoff, so this one is the stream's state.
        eventually(lambda: [worker.handoffs for worker in observer.status()] == [1])
        (used,) = eventually(lambda: [pod for pod in (first, second) if requests_held_by(pod)])
        used.delete()
        assert text_of([*tokens, *stream]) == undisturbed("demo")


@pytest.mark.slow
def test_a_new_model_rolls_out_while_the_old_one_ends_its_stream(helm, host):
    kubelet = Kubelet(host, helm.render(VALUES, cpu=True))
    coordinator, old = run_all(kubelet, ["coordinator", "decode"])
    with client_of(kubelet, coordinator) as client:
        stream = held_stream(client)
        tokens = [next(stream)]

        upgraded = helm.render(VALUES | {"model": {"name": "random:demo"}}, cpu=True)
        assert upgraded.pod("coordinator") == kubelet.manifests.pod("coordinator")
        kubelet.manifests = upgraded
        run_all(kubelet, ["decode"])
        old.process.terminate()
        eventually(lambda: workers_of(client)[old.address(7411)].draining)

        assert text_of(held_stream(client)) == undisturbed("random:demo")
        assert text_of([*tokens, *stream]) == undisturbed("demo") != undisturbed("random:demo")
        old.wait_for_success()


@pytest.mark.parametrize("pinned", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_workers_share_one_download_and_existing_secrets(helm, host, pinned):
    def files_of(fixture):
        return {name: (FIXTURES / fixture / name).read_bytes() for name in ("model.pt", "config.yml")}

    hub = host.enter_context(MockHub())
    hub.token = "hub-token"
    commit = hub.publish("lab/tiny", files_of("tiny-ecoli"))
    model = {"name": "lab/tiny", "hub": {"endpoint": hub.url, "tokenSecret": "ours", "tokenSecretKey": "hub"}}
    if pinned:
        model["revision"] = commit
        hub.publish("lab/tiny", files_of("random-bf16"))
    keys = {name: {"existingSecret": "ours", "secretKey": name} for name in ("clusterKey", "apiKey")}
    kubelet = Kubelet(host, helm.render(VALUES | keys | {"model": model, "modelCache": {"type": "claim"}}, cpu=True))
    assert not kubelet.secrets
    key_file = host.new_folder() / "cluster.key"
    run("keygen", "--output-file", key_file)
    kubelet.secrets["ours"] = {
        "hub": hub.token,
        "clusterKey": key_file.read_text(),
        "apiKey": "open-sesame-said-the-thief\n",
    }

    coordinator, _, _ = run_all(kubelet)
    assert coordinator.continue_greedily(8000, "open-sesame-said-the-thief") == (200, CONTINUATION)
    assert sum(seen.method == "GET" and seen.path.startswith("/stored/") for seen in hub.seen) == 1


def test_a_pinned_llama_is_pulled_and_served_with_its_plan(helm, host):
    folder, case = FIXTURES / "llama-bpe", expected("llama-bpe")["greedy"][2]
    hub = host.enter_context(MockHub())
    commit = hub.publish("lab/llama", {file.name: file.read_bytes() for file in folder.iterdir()})
    plan = {"fp8Layers": [1], "fp4Layers": "2", "fp8Recipe": "mxfp8", "kvPrecision": "fp8"}
    model = {"name": "lab/llama", "revision": commit, "hub": {"endpoint": hub.url}} | plan
    kubelet = Kubelet(host, helm.render({"model": model, "coordinator": {"preStopSeconds": 0}}, cpu=True))
    coordinator, _ = run_all(kubelet, ("coordinator", "decode"))
    with client_of(kubelet, coordinator) as client:
        result = client.generate(case["prompt"], max_new_tokens=2)
        assert client.describe().layer_formats == ("mxfp8", "nvfp4")
    assert (result.model.name, result.model.precision) == ("lab/llama", "mixed+fp8-kv")
    assert result.usage.prompt_tokens == len(case["prompt_ids"])


@pytest.mark.slow
def test_a_drafter_is_pulled_for_a_model_that_is_not(helm, host):
    hub = host.enter_context(MockHub())
    hub.publish(
        "lab/small", {name: (FIXTURES / "random-bf16" / name).read_bytes() for name in ("model.pt", "config.yml")}
    )
    values = {"model": {"hub": {"endpoint": hub.url}}, "draft": {"name": "lab/small", "tokens": 2, "fixed": True}}
    kubelet = Kubelet(host, helm.render(values | {"coordinator": {"preStopSeconds": 0}}, cpu=True))
    coordinator, _ = run_all(kubelet, ("coordinator", "decode"))
    with client_of(kubelet, coordinator) as client:
        assert client.generate("ACGT", max_new_tokens=8, ignore_eos=True).speculation.drafted > 0
