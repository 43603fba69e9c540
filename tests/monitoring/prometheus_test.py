"""A real Prometheus watches a cluster under load, which loses a decode worker and then the other."""

import itertools
import math
import re
import string
import time
from dataclasses import dataclass

import pytest
import yaml

from tests.monitoring.cluster import LONG, SHORT, Cluster, Scrape, connect, dna, kill, paused_streams, post
from tests.monitoring.prometheus import ALERTS, DASHBOARDS, SCRAPE_SECONDS, Prometheus
from tests.support.program import ROOT, eventually

# As the chart's ServiceMonitor gives them.
RELEASE = {"namespace": "lab", "service": "evo-metrics"}
PANELS = {f"{name}: {panel['title']}": panel for name, dashboard in DASHBOARDS.items() for panel in dashboard["panels"]}
# What the story below leaves at zero, by panel and legend. Every other line must rise above it.
FLAT = {
    ("cache: Preemptions", "{{role}} {{instance}}"),
    ("faults: Processes that need attention", "engine failed"),
    ("handoff: Handoffs", "failed"),
    ("latency: Jobs that wait for room", "{{role}}"),
}


@dataclass
class Story:
    prometheus: Prometheus
    start: float
    alerts: dict  # by stage


def wait_for_scrapes(prometheus, cluster):
    """Until Prometheus has two new samples of each process, from which it can take a rate."""
    for _ in range(2):
        fresh = f"count(timestamp(replisome_ready) > {time.time()})"
        eventually(lambda query=fresh: prometheus.values(query) == [len(cluster.running())])


def put_load(cluster, seeds):
    """Every kind of work through each coordinator."""
    for coordinator in cluster.coordinators:
        with connect(coordinator) as client:
            shared = dna(LONG, next(seeds))
            for prompt in (shared, shared + dna(LONG, next(seeds)), dna(SHORT, next(seeds))):
                client.generate(prompt, max_new_tokens=16, ignore_eos=True)
            client.embed(shared, next(iter(client.layers())))
        assert post(coordinator, "/v1/score", {"sequences": [shared]}) == 200


def alerts_with(prometheus, cluster, decoders, name):
    """The active alerts, once Prometheus knows that so many decode workers are left and has the named one."""
    known = 'max(replisome_coordinator_workers{worker_role="decode", state="ready"})'
    eventually(lambda: prometheus.values(known) == [decoders])
    wait_for_scrapes(prometheus, cluster)
    eventually(lambda: name in prometheus.active_alerts())
    return prometheus.active_alerts()


@pytest.fixture(scope="module")
def story(serve_for_module, tmp_path_factory):
    cluster = Cluster(serve_for_module, "--draft", "ngram", "--fixed-draft")
    targets = [(server, RELEASE | {"container": role}) for role, server in cluster.running()]
    seeds = itertools.count()
    alerts = {}
    with Prometheus(tmp_path_factory.mktemp("prometheus"), targets) as prometheus:
        wait_for_scrapes(prometheus, cluster)
        start = time.time()
        with connect(cluster.coordinators[0]) as client:
            streams = paused_streams(client, 4)
            put_load(cluster, seeds)
            wait_for_scrapes(prometheus, cluster)
            alerts["healthy"] = prometheus.active_alerts()

            busiest, other = sorted(cluster.decoders, key=lambda server: -Scrape(server).sum("num_requests_running"))
            kill(busiest)
            put_load(cluster, seeds)
            alerts["one lost"] = alerts_with(prometheus, cluster, 1, "ReplisomeWorkerLost")

            kill(other)
            alerts["both lost"] = alerts_with(prometheus, cluster, 0, "ReplisomeNoReadyCoordinator")
            streams.pop().cancel()
            eventually(lambda: prometheus.values('replisome_requests_total{outcome="cancelled"} > 0'))
            wait_for_scrapes(prometheus, cluster)
        yield Story(prometheus, start, alerts)


def lines(story, expression, **choices):
    """The finite points of each line, as Grafana asks for them. A variable without a choice is at "All"."""
    variables = {"namespace": ".*", "service": ".*", "model": ".*", "__rate_interval": "1m"} | choices
    query = string.Template(expression).substitute(variables)
    found = story.prometheus.get(
        "query_range", query=query, start=story.start, end=time.time(), step=SCRAPE_SECONDS / 2
    )
    return [
        (series["metric"], [value for _, text in series["values"] if math.isfinite(value := float(text))])
        for series in found["result"]
    ]


@pytest.mark.parametrize("title", sorted(PANELS))
def test_a_panel_shows_data(story, title):
    for target in PANELS[title]["targets"]:
        legend = target["legendFormat"]
        for choices in ({}, RELEASE | {"model": "demo"}):
            shown = lines(story, target["expr"], **choices)
            points = [point for _, line in shown for point in line]
            assert points, legend
            assert max(points) > 0 or (title, legend) in FLAT, legend
            legends = [tuple(labels[name] for name in re.findall(r"{{(\w+)}}", legend)) for labels, _ in shown]
            assert len(set(legends)) == len(legends), "two lines have one name"
        assert not lines(story, target["expr"], namespace="another")
        assert not lines(story, target["expr"], service="another")


def test_a_worker_that_two_coordinators_know_is_shown_once(story):
    (target,) = PANELS["faults: Workers"]["targets"]
    shown = {(labels["worker_role"], labels["state"]): line for labels, line in lines(story, target["expr"])}
    assert max(shown["prefill", "ready"]) == 1
    assert set(shown["decode", "ready"]) == {2, 1, 0}


@pytest.mark.parametrize("name", sorted(DASHBOARDS))
def test_a_dashboard_offers_the_release_and_its_model(story, name):
    chosen = {}
    for variable in DASHBOARDS[name]["templating"]["list"]:
        if variable["type"] == "query":
            query = string.Template(variable["query"]).substitute(chosen)
            selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
            (chosen[variable["name"]],) = story.prometheus.get(f"label/{label}/values", **{"match[]": selector})
    assert chosen == RELEASE | {"model": "demo"}


def test_the_alerts_follow_the_faults(story):
    # On a busy machine a scrape may come late, and a token too.
    noise = {"ReplisomeProcessDown", "ReplisomeDown", "ReplisomeSlowTokens", "ReplisomeSlowFirstToken"}
    assert story.alerts["healthy"] - noise == set()
    assert story.alerts["one lost"] - noise == {"ReplisomeWorkerLost"}
    assert story.alerts["both lost"] >= {"ReplisomeWorkerLost", "ReplisomeProcessDown", "ReplisomeNoReadyCoordinator"}
    rules = [rule for group in story.prometheus.get("rules")["groups"] for rule in group["rules"]]
    assert {rule["name"]: rule["health"] for rule in rules} == dict.fromkeys(ALERTS, "ok")


@pytest.mark.parametrize("name", sorted(ALERTS))
def test_each_series_that_an_alert_selects_exists(story, name):
    selectors = re.findall(r"\b(?:replisome_\w+|up\b)(?:\{[^}]*\})?", ALERTS[name]["expr"])
    assert selectors
    for selector in selectors:
        assert lines(story, selector), selector


def test_each_metric_that_an_autoscaler_reads_exists_for_its_role(story):
    values = yaml.safe_load((ROOT / "helm/replisome/values.yaml").read_text())
    wanted = [
        (role, name) for role in ("coordinator", "prefill", "decode") for name in values[role]["autoscaling"]["metrics"]
    ]
    assert wanted
    for role, name in wanted:
        assert lines(story, f'{name}{{container="{role}"}}'), name
