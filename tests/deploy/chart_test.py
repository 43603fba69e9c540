"""What the chart renders and refuses, with no cluster."""

import json
import re

import pytest
import yaml

from tests.deploy.kubelet import expand, selects
from tests.deploy.programs import CHART, CPU_VALUES, ROLES, nested
from tests.support.program import ROOT

MONITORING = {"monitoring": {part: {"enabled": True} for part in ("serviceMonitor", "rules", "dashboards")}}


@pytest.fixture(scope="module")
def default(helm):
    return helm.render()


def container(manifests, role):
    return manifests.pod(role)["spec"]["containers"][0]


def test_lint_passes(helm):
    helm("lint", "--strict", CHART)
    helm("lint", "--strict", CHART, "--values", CPU_VALUES, values=MONITORING)


def test_the_chart_and_compose_name_the_programs_version():
    version = re.search(r"project\(replisome VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert f"replisome:{version}-cpu" in (ROOT / "deploy/compose.yaml").read_text()
    assert f"replisome:{version}-cuda" in (ROOT / "deploy/compose.cuda.yaml").read_text()


@pytest.mark.parametrize(
    ("path", "value", "complaint"),
    [
        ("decode.replica", 3, "'replica' not allowed"),
        ("coordinator.cacheSize", "1GiB", "'cacheSize' not allowed"),
        ("decode.replicas", -1, "/decode/replicas"),
        ("decode.cacheSize", "2Gi", "/decode/cacheSize"),
        ("decode.resources.limits.memory", "16GB", "/decode/resources/limits/memory"),
        ("coordinator.tensorParallel", 2, "'tensorParallel' not allowed"),
        ("decode.tensorParallel", 0, "/decode/tensorParallel"),
        ("prefill.sharedMemory", "1GiB", "/prefill/sharedMemory"),
        (
            "decode",
            {"tensorParallel": 4, "resources": {"limits": {"nvidia.com/gpu": 2}}},
            "decode.tensorParallel is 4, and its resources.limits allow 2",
        ),
        ("service.port", 99999, "/service/port"),
        ("device", "gpu", "/device"),
        ("image.repository", "lab/replisome:1.0", "/image/repository"),
        ("model.name", "model.pt", "/model/name"),
        ("model.revision", "v2", "/model/revision"),
        ("model", {"name": "demo", "revision": "a" * 40}, "model.revision is for a model that is downloaded"),
        ("model.precision", "fp4", "/model/precision"),
        ("model.kvPrecision", "nvfp4", "/model/kvPrecision"),
        ("model.fp8Recipe", "delayed", "/model/fp8Recipe"),
        ("model.fp8Layers", "0-3", "/model/fp8Layers"),
        ("model.fp4Layers", 0, "/model/fp4Layers"),
        ("model.fp4Layers", [1, "last"], "/model/fp4Layers"),
        ("draft.name", "head.safetensors", "/draft/name"),
        ("draft.tokens", 3, "need draft.name"),
        ("draft", {"name": "ngram", "tokens": 16}, "/draft/tokens"),
        ("draft", {"name": "ngram", "relaxed": {"topk": 2}}, "/draft/relaxed"),
        ("modelCache.type", "existingClaim", "needs modelCache.existingClaim"),
        ("networkPolicy.clients", [{"matchLabels": {}}], "/networkPolicy/clients/0"),
        ("prefill.maxSurge", "0%", "both 0"),
        ("decode.autoscaling", {"enabled": True, "minReplicas": 9}, "more than its maxReplicas"),
        ("coordinator.autoscaling", {"enabled": True, "cpuUtilization": 0}, "needs cpuUtilization or metrics"),
    ],
)
def test_a_bad_value_is_refused_by_name(helm, path, value, complaint):
    assert complaint in helm("template", "evo", CHART, values=nested(path, value), succeeds=False)


def test_only_workers_of_the_default_values_take_a_gpu(helm, default):
    def gpus(manifests):
        return [container(manifests, role)["resources"].get("limits", {}).get("nvidia.com/gpu") for role in ROLES]

    cpu = helm.render(cpu=True)
    assert gpus(default) == [None, 1, 1]
    assert gpus(cpu) == [None, None, None]
    assert {"--device=cuda", "--deterministic"} <= set(container(default, "decode")["args"])
    assert [container(chart, "decode")["image"].rsplit("-")[-1] for chart in (default, cpu)] == ["cuda", "cpu"]
    assert ["tolerations" in chart.pod("decode")["spec"] for chart in (default, cpu)] == [True, False]


def split_of(manifests, role):
    """Its option for ranks, its GPUs, and the volume at its /dev/shm."""
    own = container(manifests, role)
    mounted = [mount["name"] for mount in own["volumeMounts"] if mount["mountPath"] == "/dev/shm"]
    return (
        [word for word in own["args"] if word.startswith("--tensor-parallel")],
        own["resources"].get("limits", {}).get("nvidia.com/gpu"),
        [volume["emptyDir"] for volume in manifests.pod(role)["spec"]["volumes"] if volume["name"] in mounted],
    )


def test_a_split_worker_gets_its_ranks_its_gpus_and_shared_memory(helm, default):
    values = {"prefill": {"tensorParallel": 4, "sharedMemory": "2Gi"}, "decode": {"tensorParallel": 2}}
    manifests = helm.render(values)
    assert [split_of(manifests, role) for role in ROLES] == [
        ([], None, []),
        (["--tensor-parallel=4"], 4, [{"medium": "Memory", "sizeLimit": "2Gi"}]),
        (["--tensor-parallel=2"], 2, [{"medium": "Memory", "sizeLimit": "1Gi"}]),
    ]
    assert split_of(helm.render(values, cpu=True), "prefill") == (["--tensor-parallel=4"], None, [])
    assert split_of(helm.render({"decode": {"tensorParallel": 2, "sharedMemory": ""}}), "decode")[2] == []
    assert split_of(default, "decode") == ([], 1, [])


def test_values_of_a_release_that_knew_no_split_still_serve(helm, default):
    earlier = {"tensorParallel": None, "sharedMemory": None}
    manifests = helm.render({"prefill": earlier | {"tensorParallel": 2}, "decode": earlier})
    assert manifests.pod("decode") == default.pod("decode")
    assert split_of(manifests, "prefill")[2] == [{"medium": "Memory", "sizeLimit": "1Gi"}]


def test_every_worker_gets_the_drafter_and_pulls_it(helm, default):
    draft = {"name": "evo2_1b_base", "config": "/c.yml", "tokens": 4, "fixed": True}
    relaxed_draft = draft | {"relaxed": {"topk": 2, "delta": 0.25}}
    manifests = helm.render({"draft": relaxed_draft, "model": {"deterministic": False}})
    flags = {"--draft=evo2_1b_base", "--draft-config=/c.yml", "--draft-tokens=4", "--fixed-draft"}
    relaxed = {"--relaxed-topk=2", "--relaxed-delta=0.25"}
    for role in ROLES:
        added = set(container(manifests, role)["args"]) - set(container(default, role)["args"])
        pulled = [pull["args"][1] for pull in manifests.pod(role)["spec"].get("initContainers", [])]
        own = flags | relaxed if role == "decode" else flags
        wanted = (own, ["--model=arcinstitute/evo2_7b", "--model=arcinstitute/evo2_1b_base"])
        assert (added, pulled) == ((set(), []) if role == "coordinator" else wanted)
    # An upgrade with --reuse-values from a release that knew no drafters.
    assert container(helm.render({"draft": None}), "decode") == container(default, "decode")


def test_relaxed_drafts_are_refused_beside_deterministic_workers(helm):
    draft = {"name": "ngram", "relaxed": {"topk": 2, "delta": 0.25}}
    values = {"draft": draft, "model": {"deterministic": True}}
    assert "cannot be used with model.deterministic" in helm("template", "evo", CHART, values=values, succeeds=False)


@pytest.mark.parametrize(("layers", "written"), [("2-31", "2-31"), (7, "7"), ([1, "4-6"], "1,4-6")])
def test_every_worker_gets_the_precision_plan(helm, default, layers, written):
    plan = {"precision": "nvfp4", "fp8Layers": layers, "fp4Layers": "32", "fp8Recipe": "mxfp8", "kvPrecision": "fp8"}
    manifests = helm.render({"model": plan})
    flags = {
        "--precision=nvfp4",
        f"--fp8-layers={written}",
        "--fp4-layers=32",
        "--fp8-recipe=mxfp8",
        "--kv-precision=fp8",
    }
    added = [set(container(manifests, role)["args"]) - set(container(default, role)["args"]) for role in ROLES]
    assert added == [set(), flags, flags]


def test_every_container_has_a_read_only_root_and_workers_lack_the_api_key(default):
    for role in ROLES:
        spec = default.pod(role)["spec"]
        for each in spec["containers"] + spec.get("initContainers", []):
            assert each["securityContext"]["readOnlyRootFilesystem"]
        assert ("evo-replisome-api-key" in json.dumps(spec)) == (role == "coordinator")


def test_the_grace_period_outlasts_the_pause_and_the_drain(helm):
    manifests = helm.render({"coordinator": {"preStopSeconds": 20, "drainTimeoutSeconds": 900}})
    assert "--drain-timeout=900" in container(manifests, "coordinator")["args"]
    assert container(manifests, "coordinator")["lifecycle"]["preStop"]["exec"]["command"] == ["sleep", "20"]
    assert manifests.pod("coordinator")["spec"]["terminationGracePeriodSeconds"] > 920


def test_values_reach_the_program_as_they_were_written(helm):
    odd = "/m/a b: #c \"d\" 'e' $(POD_IP) $$ {{ .Release.Name }} \\n é,[x]"
    values = {"model": {"name": odd, "config": odd}, "decode": {"extraArgs": [odd, "1e3", "null", "a\n- b"]}}
    words = [expand(word, {"POD_IP": "192.0.2.1"}) for word in container(helm.render(values), "decode")["args"]]
    assert {f"--model={odd}", f"--config={odd}", "--advertise=192.0.2.1:7411"} <= set(words)
    assert words[-4:] == values["decode"]["extraArgs"]


@pytest.mark.parametrize(
    ("model", "pulled"),
    [
        ("evo2_40b", "arcinstitute/evo2_40b"),
        ("lab/Llama-3.2-1B", "lab/Llama-3.2-1B"),
        ("random:evo2_7b", None),
        ("/cache/mine.pt", None),
    ],
)
def test_only_a_model_of_the_hub_is_downloaded(helm, model, pulled):
    steps = helm.render({"model": {"name": model}}).pod("prefill")["spec"].get("initContainers", [])
    assert [step["args"] for step in steps] == ([["pull", f"--model={pulled}"]] if pulled else [])


def test_each_install_draws_its_own_keys(helm, default):
    for first, second in zip(default.of_kind("Secret"), helm.render().of_kind("Secret"), strict=True):
        assert first["data"] != second["data"]
    assert len(default.of_kind("Secret")) == 2


def test_a_missing_key_is_waived_only_where_it_would_be_used(helm, default):
    def waived(manifests):
        return [role for role in ROLES if "--insecure" in container(manifests, role)["args"]]

    assert waived(default) == []
    assert waived(helm.render({"apiKey": {"enabled": False}})) == ["coordinator"]
    assert waived(helm.render({"clusterKey": {"enabled": False}})) == list(ROLES)


@pytest.mark.parametrize(("kind", "resource"), [("hpa", "HorizontalPodAutoscaler"), ("keda", "ScaledObject")])
def test_an_autoscaled_role_has_no_replica_count(helm, kind, resource):
    autoscaler = {"kind": kind, "prometheusAddress": "http://prometheus.monitoring:9090"}
    manifests = helm.render({"autoscaler": autoscaler, "decode": {"autoscaling": {"enabled": True}}})
    assert ["replicas" in manifests.one("Deployment", role)["spec"] for role in ROLES] == [True, True, False]
    assert manifests.one(resource)["spec"]["scaleTargetRef"]["name"] == "evo-replisome-decode"


def admitted(manifests, target, namespace, labels):
    """The names of the ports of a role that the policies open to a pod."""

    def matches(peer):
        if "namespaceSelector" in peer:
            in_namespace = selects(peer["namespaceSelector"], {"kubernetes.io/metadata.name": namespace})
        else:
            in_namespace = namespace == "lab"
        return in_namespace and selects(peer.get("podSelector", {}), labels)

    policies = [policy["spec"] for policy in manifests.of_kind("NetworkPolicy")]
    (policy,) = [each for each in policies if selects(each["podSelector"], manifests.pod(target)["metadata"]["labels"])]
    rules = [rule for rule in policy["ingress"] if not rule.get("from") or any(map(matches, rule["from"]))]
    numbers = {port["port"] for rule in rules for port in rule["ports"]}
    return {port["name"] for port in container(manifests, target)["ports"] if port["containerPort"] in numbers}


def test_the_network_policies_open_what_each_party_needs(helm, default):
    def reach(manifests, namespace, labels):
        return [admitted(manifests, role, namespace, labels) for role in ROLES]

    assert reach(default, "lab", {"app": "notebook"}) == [{"zmq", "http"}, set(), set()]
    assert reach(default, "monitoring", {}) == [{"http"}] * 3
    assert reach(default, "other", default.pod("decode")["metadata"]["labels"]) == [set()] * 3

    closed = helm.render({"networkPolicy": {"clients": [], "scrapers": []}})
    assert reach(closed, "lab", {"app": "notebook"}) == [set()] * 3
    for worker in ("prefill", "decode"):
        assert reach(closed, "lab", closed.pod(worker)["metadata"]["labels"]) == [{"zmq"}] * 3


def test_the_packaged_chart_has_every_rule_and_dashboard_and_scrapes_every_role(helm, tmp_path):
    helm("package", CHART, "--destination", tmp_path)
    manifests = helm.render(MONITORING, chart=next(tmp_path.glob("*.tgz")))

    files = sorted((ROOT / "deploy/alerts").glob("*.yaml"))
    groups = [group for file in files for group in yaml.safe_load(file.read_text())["groups"]]
    assert manifests.one("PrometheusRule")["spec"]["groups"] == groups
    dashboards = sorted(file.read_text() for file in (ROOT / "deploy/dashboards").glob("*.json"))
    assert sorted(manifests.one("ConfigMap")["data"].values()) == dashboards

    monitor = manifests.one("ServiceMonitor")["spec"]
    (service,) = [s for s in manifests.of_kind("Service") if selects(monitor["selector"], s["metadata"]["labels"])]
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "replisome"
    assert [port["name"] for port in service["spec"]["ports"]] == [monitor["endpoints"][0]["port"]]
    for role in ROLES:
        assert service["spec"]["selector"].items() <= manifests.pod(role)["metadata"]["labels"].items()
