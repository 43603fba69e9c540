"""Workers that are split over several processes: handoffs between splits, and ranks that die or hang."""

import contextlib
import itertools
import os
import signal
from pathlib import Path

import pytest

from tests.faults.load import dna
from tests.support.cluster import SMALL_ENGINE, Cluster
from tests.support.program import FIXTURES, PATIENCE_SECONDS, children, eventually, parent_of

SAMPLING = {"max_new_tokens": 40, "ignore_eos": True, "seed": 1}
FP32_ERROR = 1e-4


def over(ranks):
    return ("--tensor-parallel", ranks)


@contextlib.contextmanager
def leaving_no_process(server):
    """Gives its other ranks, which must all end."""
    others = sorted(eventually(lambda: children(server.process.pid)))
    try:
        yield others
        eventually(lambda: not any(map(parent_of, others)))
    finally:
        for left in filter(parent_of, others):
            os.kill(left, signal.SIGKILL)


def exit_status(server):
    return server.process.wait(PATIENCE_SECONDS)


@pytest.fixture
def models(tmp_path):
    """Each has four heads."""
    config = (FIXTURES / "random-bf16/config.yml").read_text()
    (tmp_path / "wide.yml").write_text(config.replace("num_attention_heads: 2", "num_attention_heads: 4"))
    return {"evo2": f"random:{tmp_path / 'wide.yml'}", "llama": FIXTURES / "llama-dna"}


@pytest.mark.parametrize(
    ("family", "prefill_ranks", "decode_ranks"),
    [
        ("evo2", 4, 2),
        pytest.param("evo2", 2, 1, marks=pytest.mark.slow),
        pytest.param("evo2", 1, 3, marks=pytest.mark.slow),
        pytest.param("llama", 4, 2, marks=pytest.mark.slow),
        pytest.param("llama", 2, 1, marks=pytest.mark.slow),
    ],
)
def test_state_moves_between_splits(models, family, prefill_ranks, decode_ranks):
    model = ("--model", models[family], "--precision", "fp32", "--no-prefix-cache")
    prompt, greedy = dna(1, 300), {"max_new_tokens": 12, "top_k": 1, "ignore_eos": True}
    with Cluster() as unsplit, Cluster() as cluster:
        unsplit.worker("decode", *model)
        prefill = cluster.worker("prefill", *model, *over(prefill_ranks))
        decode = cluster.worker("decode", *model, *over(decode_ranks), "--local-prefill-max", 0)
        unsplit.start("coordinator")
        cluster.start("coordinator")
        client = cluster.client()

        moved, wanted = client.generate(prompt, **greedy), unsplit.client().generate(prompt, **greedy)

        assert moved.token_ids == wanted.token_ids
        assert moved.logprobs == pytest.approx(wanted.logprobs, abs=FP32_ERROR)
        assert moved.handed_off
        assert (decode.metric("handoffs_total"), decode.metric("computed_prompt_tokens_total")) == (1, 0)
        assert (prefill.metric("ranks"), decode.metric("ranks")) == (prefill_ranks, decode_ranks)
        assert {worker.role: worker.model.arithmetic.partition(", split ")[2] for worker in client.status()} == {
            role: str(ranks) if ranks > 1 else ""
            for role, ranks in (("prefill", prefill_ranks), ("decode", decode_ranks))
        }


@pytest.mark.parametrize(
    ("rank", "fault"),
    [
        (1, signal.SIGKILL),
        pytest.param(1, signal.SIGSTOP, marks=pytest.mark.slow),
        pytest.param(0, signal.SIGKILL, marks=pytest.mark.slow),
        pytest.param(0, signal.SIGSTOP, marks=pytest.mark.slow),
    ],
)
def test_a_lost_rank_ends_its_worker_and_the_stream_goes_on_elsewhere(rank, fault):
    prompt = dna(2, 100)
    with Cluster() as cluster:
        victim = cluster.worker("decode", *over(2), "--rank-timeout", 3, "--no-prefix-cache")
        (coordinator,) = cluster.start("coordinator")
        client = cluster.client()
        wanted = list(client.stream(prompt, **SAMPLING))
        stream = client.stream(prompt, window=4, **SAMPLING)  # which cannot end before it is read
        tokens = list(itertools.islice(stream, 10))
        heir = cluster.worker("decode", *over(2))
        cluster.wait_until_whole()

        with leaving_no_process(victim) as others:
            os.kill([victim.process.pid, *others][rank], fault)
            tokens.extend(stream)
            assert exit_status(victim) == (1 if rank > 0 else -signal.SIGKILL), victim.log()

        assert [(each.position, each.id, each.logprob) for each in tokens] == [
            (each.position, each.id, each.logprob) for each in wanted
        ]
        assert 0 < heir.metric("sampled_tokens_total") <= len(wanted) - 10
        assert coordinator.metric("coordinator_workers_lost_total") == 1
        if rank > 0:
            (event,) = victim.events("the model has lost its ranks")
            assert "rank 1" in event["cause"]
        if fault == signal.SIGSTOP:
            assert "for 3 s (--rank-timeout)" in victim.log()


@pytest.mark.slow
def test_a_drain_moves_a_stream_to_another_split_and_leaves_no_process():
    with Cluster() as cluster:
        old = cluster.worker("decode", *over(2), "--precision", "fp32")
        cluster.start("coordinator")
        client = cluster.client()
        wanted = client.generate(dna(3, 100), **SAMPLING)
        stream = client.stream(dna(3, 100), window=4, **SAMPLING)
        next(stream)
        new = cluster.worker("decode", "--precision", "fp32")
        cluster.wait_until_whole()

        with leaving_no_process(old) as others:
            for other in others:  # as Slurm and systemd signal every process of a job
                os.kill(other, signal.SIGTERM)
            old.drain()

        assert stream.result().token_ids == wanted.token_ids
        assert (new.metric("handoffs_total"), new.metric("computed_prompt_tokens_total")) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_an_idle_server_ends_with_its_rank(serve, fault):
    server = serve(*SMALL_ENGINE, *over(2), "--rank-timeout", 2)
    with leaving_no_process(server) as (other,):
        os.kill(other, fault)
        assert exit_status(server) == 1
    assert "the model has lost its ranks" in server.log()


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("loading", [True, False])
def test_a_signal_leaves_no_process(serve, stop, loading):
    model = "random:smollm2_135m" if loading else "demo"
    server = serve(*SMALL_ENGINE, *over(2), "--model", model, "--rank-timeout", PATIENCE_SECONDS, ready=not loading)
    with leaving_no_process(server) as (other,):
        if loading:
            # It takes this name once it is bound to die with rank 0.
            eventually(lambda: Path(f"/proc/{other}/comm").read_text() == "replisome-1\n")
            os.kill(other, signal.SIGSTOP)  # so that the load cannot end
        server.process.send_signal(stop)
        assert exit_status(server) == 0
    assert ("stopping while the model loads" in server.log()) == loading


@pytest.mark.slow
def test_the_process_metrics_count_every_rank():
    def resident_bytes(process):
        return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    with Cluster() as cluster:
        worker = cluster.worker("decode", *over(2))
        cluster.start("coordinator")
        (other,) = children(worker.process.pid)
        beyond_rank_0 = worker.metric("process_resident_memory_bytes") - resident_bytes(worker.process.pid)
        assert beyond_rank_0 == pytest.approx(resident_bytes(other), rel=0.25)
