"""Drafters in clusters of real processes, against a server that has none."""

import itertools
import json
import urllib.request

import pytest

from replisome import Speculation
from tests.drafting.drafters import DRAFTERS, drafting
from tests.faults.load import dna
from tests.support.cluster import Cluster
from tests.support.program import PATIENCE_SECONDS, run

NEW_TOKENS = 48
SAMPLINGS = [{"temperature": 0}, {}, {"temperature": 0.7, "top_k": 0, "top_p": 0.9}, {"top_k": 0, "min_p": 0.2}]
# The first is prefilled in place, and the others are handed off.
REQUESTS = [
    {"prompt": dna(seed, length), "seed": seed, "max_new_tokens": NEW_TOKENS, "ignore_eos": True} | sampling
    for seed, (length, sampling) in enumerate(zip((20, 128, 129, 300), SAMPLINGS, strict=True))
]
COUNTERS = ("drafts", "draft_tokens", "accepted_tokens")


def start(cluster, *workers):
    """`workers` are pairs of a role and a drafter."""
    members = [cluster.worker(role, *drafting(drafter)) for role, drafter in workers]
    if not cluster.running("coordinator"):
        cluster.coordinator()
    cluster.wait_until_whole()
    return members


def check_answers(streams, plain):
    results = [stream.result() for stream in streams]
    for result, request in zip(results, REQUESTS, strict=True):
        wanted = plain.generate(**request)
        assert wanted.speculation is None
        assert (result.token_ids, result.logprobs.tolist()) == (wanted.token_ids, wanted.logprobs.tolist())
    return results


def counters_of(worker):
    return [worker.metric(f"spec_decode_num_{name}_total") for name in COUNTERS]


def fetch(server, route, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(server.url + route, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as reply:
        return json.load(reply)


def test_a_split_gives_the_plain_tokens_and_every_face_has_the_counts(plain):
    with Cluster() as cluster:
        prefill, decode = start(cluster, ("prefill", None), ("decode", "ngram"))
        (coordinator,) = cluster.running("coordinator")
        client = cluster.client()
        assert counters_of(decode) == [0, 0, 0]

        streams = [client.stream(**request) for request in REQUESTS]
        results = check_answers(streams, plain)
        shares = [token.speculation for stream in streams for token in stream]
        drafts, drafted, accepted = counters_of(decode)
        assert drafted == sum(result.speculation.drafted for result in results) == sum(s.drafted for s in shares)
        assert accepted == sum(result.speculation.accepted for result in results)
        assert 0 < accepted < drafted <= 3 * drafts
        assert counters_of(prefill) == [0, 0, 0]
        assert coordinator.metric("inter_token_latency_seconds_count") == len(REQUESTS) * (NEW_TOKENS - 1)

        prompt = REQUESTS[0]["prompt"]
        counts = {"drafted": results[0].speculation.drafted, "accepted": results[0].speculation.accepted}
        options = ("--prompt", prompt, "--temperature", 0, "--max-new-tokens", NEW_TOKENS, "--ignore-eos")
        line = json.loads(run("generate", "--connect", coordinator.address, *options, "--format", "jsonl").stdout)
        assert line["speculation"] == counts
        body = {"prompt": prompt, "temperature": 0, "max_tokens": NEW_TOKENS, "ignore_eos": True}
        assert fetch(coordinator, "/v1/completions", body)["choices"][0]["speculation"] == counts
        body = {"sequence": prompt, "top_k": 1, "num_tokens": NEW_TOKENS}
        assert fetch(coordinator, "/biology/arc/evo2/generate", body)["speculation"] == counts

        assert [worker.drafter for worker in client.status()] == ["", "ngram"]
        assert fetch(coordinator, "/v1/models")["data"][0]["drafter"] == client.describe().drafter == "ngram"
        table = run("status", "--connect", coordinator.address).stdout
        assert [row.split()[-1] for row in table.splitlines()] == ["DRAFTER", "-", "ngram"]
        assert "drafter ngram: always 3 tokens" in decode.log()


@pytest.mark.slow
@pytest.mark.parametrize("drafter", DRAFTERS)
def test_a_drafter_changes_no_token_whatever_the_prefill_worker_has(plain, drafter):
    with Cluster() as cluster:
        (decode,) = start(cluster, ("decode", drafter))
        client = cluster.client()
        received = {}
        for theirs in (None, drafter, "eagle3" if drafter == "mtp" else "mtp"):
            if theirs is not None:  # whose cache would else hold the prompts
                decode.kill()
                decode = cluster.restart(decode)
            (prefill,) = start(cluster, ("prefill", theirs))
            results = check_answers([client.stream(**request) for request in REQUESTS], plain)
            assert [result.handed_off for result in results] == [False, True, True, True]
            assert all(result.speculation.drafted > 0 for result in results)
            assert decode.metric("handoff_failures_total") == 0
            received[theirs] = decode.metric("handoff_bytes_total")
            prefill.kill()
        without, like, unlike = received.values()
        assert unlike == without
        assert like == without if drafter == "ngram" else like > without


@pytest.mark.slow
def test_a_worker_without_a_drafter_is_sent_none_of_its_state(plain):
    with Cluster() as cluster:
        _, decode = start(cluster, ("prefill", "model"), ("decode", None))
        client = cluster.client()
        results = check_answers([client.stream(**request) for request in REQUESTS], plain)
        assert [result.speculation for result in results] == [None] * len(REQUESTS)
        assert (decode.metric("handoffs_total"), decode.metric("handoff_failures_total")) == (3, 0)


@pytest.mark.slow
def test_the_prefill_worker_with_the_same_drafter_is_chosen():
    with Cluster() as cluster:
        unlike, like, _ = start(cluster, ("prefill", "eagle3"), ("prefill", "mtp"), ("decode", "mtp"))
        list(cluster.client().generate_many([dna(seed, 100) for seed in range(4)], max_new_tokens=2))
        assert (unlike.metric("computed_prompt_tokens_total"), like.metric("computed_prompt_tokens_total")) == (0, 400)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["kill", "drain"])
@pytest.mark.parametrize(
    ("first", "second"), [*zip(DRAFTERS, DRAFTERS, strict=True), ("model", "mtp"), ("eagle3", None), (None, "model")]
)
def test_streams_outlive_their_decode_worker(plain, first, second, ending):
    with Cluster() as cluster:
        _, old = start(cluster, ("prefill", second), ("decode", first))
        client = cluster.client()
        streams = [client.stream(**request, window=12) for request in REQUESTS]
        begun = [list(itertools.islice(stream, 3 + 4 * index)) for index, stream in enumerate(streams)]
        (new,) = start(cluster, ("decode", second))

        getattr(old, ending)()  # no stream is read meanwhile, so none can end there

        results = check_answers(streams, plain)
        if ending == "drain":
            assert (new.metric("handoffs_total"), new.metric("computed_prompt_tokens_total")) == (len(REQUESTS), 0)
        assert (counters_of(new)[1] > 0) == (second is not None)
        for result, head, rest in zip(results, begun, streams, strict=True):
            shares = [token.speculation for token in (*head, *rest)]
            assert (shares[0] is None, shares[-1] is None) == (first is None, second is None)
            drafted, accepted = zip(*((share.drafted, share.accepted) for share in shares if share), strict=True)
            assert result.speculation == Speculation(sum(drafted), sum(accepted))


@pytest.mark.slow
def test_counts_outlive_a_coordinator(plain):
    with Cluster() as cluster:
        start(cluster, ("decode", "ngram"))
        (coordinator,) = cluster.running("coordinator")
        client = cluster.client()
        streams = [client.stream(**request, window=12) for request in REQUESTS]
        begun = [list(itertools.islice(stream, 20)) for stream in streams]
        coordinator.kill()
        cluster.restart(coordinator)
        for result, head, rest in zip(check_answers(streams, plain), begun, streams, strict=True):
            before, after = (sum(token.speculation.drafted for token in part) for part in (head, rest))
            assert before > 0
            assert after > 0
            assert result.speculation.drafted == before + after
