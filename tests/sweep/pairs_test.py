"""The features together, in clusters of real processes, against a server that has none of them.

REPLISOME_SEED draws other cases and requests.
"""

import itertools
import os
import random
import signal

import numpy as np
import pytest

from replisome import Client, Generation
from tests.support.cluster import SMALL_ENGINE, Cluster
from tests.support.program import PATIENCE_SECONDS, children
from tests.sweep import options
from tests.sweep.cases import FEATURES, IMPOSSIBLE, Case, pairs_in, pairwise
from tests.sweep.workload import STREAMS, Workload

SEED = int(os.environ.get("REPLISOME_SEED", 1))
FP32_ERROR = 1e-4
QUICK = [
    Case("evo2", "mixed", "fp8_kv", 2, "same_split", "cached", "mtp", "fixed", "tight", "kill_rank"),
    Case("llama", "nvfp4", "wide_kv", 1, "other_split", "cached", "model", "adaptive", "tight", "kill_worker"),
]
SWEEP = pairwise(SEED)
# A busy machine must cause no failover of its own. A death is still noticed at once.
PATIENT = ("--peer-timeout", PATIENCE_SECONDS, "--stall-timeout", PATIENCE_SECONDS)


class Trial:
    """A case's cluster."""

    def __init__(self, cluster, case, model, chance):
        self.cluster, self.case = cluster, case
        shared = (*options.arithmetic(case, model), *options.features(case, model, chance))

        def options_for(ranks):
            split = (*shared, "--tensor-parallel", ranks)
            return (*split, *options.tight_cache(*split)) if case.room == "tight" else split

        self._decode_options = options_for(case.ranks)
        self.decode = cluster.worker("decode", *self._decode_options)
        self.ranks = {"decode": case.ranks}
        if case.handoff != "local":
            others = [ranks for ranks in range(1, model.heads + 1) if ranks != case.ranks]
            self.ranks["prefill"] = case.ranks if case.handoff == "same_split" else chance.choice(others)
            cluster.worker("prefill", *options_for(self.ranks["prefill"]))
        (self.coordinator,) = cluster.start("coordinator")
        self.client = cluster.client()

    def strike(self):
        if self.case.kill == "no_kill":
            return
        victim, heir = self.decode, self.cluster.worker("decode", *self._decode_options)
        self.cluster.wait_until_whole()
        assert victim.metric("num_requests_running") == STREAMS
        if self.case.kill == "kill_worker":
            victim.kill()
        else:
            os.kill(max(children(victim.process.pid)), signal.SIGKILL)
            assert victim.process.wait(PATIENCE_SECONDS) == 1, victim.log()
        self.decode = heir


def check_answer(answer, wanted, error, name):
    def check_numbers(values, wanted_values):
        if error:
            np.testing.assert_allclose(values, wanted_values, rtol=0, atol=error, equal_nan=False, err_msg=name)
        else:
            bits = (np.asarray(each, np.float32).view(np.uint32) for each in (values, wanted_values))
            np.testing.assert_array_equal(*bits, err_msg=name)

    assert answer.token_ids == wanted.token_ids, name
    check_numbers(answer.logprobs, wanted.logprobs)
    if not isinstance(wanted, Generation):
        return
    assert (answer.completion, answer.finish_reason) == (wanted.completion, wanted.finish_reason), name
    if wanted.logits is not None:
        check_numbers(answer.logits, wanted.logits)
    if wanted.candidates is not None:
        check_numbers(*([each.logprob for each in itertools.chain(*one.candidates)] for one in (answer, wanted)))


def check_that_it_all_happened(trial, answers):
    case, workers = trial.case, trial.client.status()
    streams = [answers[f"stream {index}"] for index in range(STREAMS)]

    wide = "fp32" if case.handoff == "other_split" else "bf16"
    formats = {wide, "fp8", "nvfp4"} if case.precision == "mixed" else {case.precision}
    for worker in workers:
        assert set(worker.layer_formats) == formats
        assert worker.model.precision.endswith("+fp8-kv") == (case.kv == "fp8_kv")
    assert {each.role: each.metric("ranks") for each in trial.cluster.running("prefill", "decode")} == trial.ranks

    hands_off = case.handoff != "local"
    assert answers["long prompt"].handed_off == hands_off
    assert (trial.decode.metric("handoffs_total") > 0) == hands_off
    assert trial.decode.metric("handoff_failures_total") == 0

    for name in ("longer score", "long prompt", "sequel", "repeat with a stop"):
        assert (answers[name].usage.cached_tokens > 0) == (case.prefixes == "cached"), name
    if case.prefixes == "cached":  # from the state that decoding left
        assert answers["sequel"].usage.cached_tokens > answers["long prompt"].usage.prompt_tokens

    drafts = case.drafter != "no_drafter"
    assert (trial.decode.metric("spec_decode_num_draft_tokens_total") > 0) == drafts
    if case.drafts == "fixed":
        assert any(stream.speculation.drafted for stream in streams)

    assert (trial.decode.metric("num_preemptions_total") > 0) == (case.room == "tight")

    killed = case.kill != "no_kill"
    assert trial.coordinator.metric("coordinator_workers_lost_total") == killed
    assert trial.coordinator.metric("failovers_total") == killed * STREAMS
    if killed:
        assert 0 < trial.decode.metric("sampled_tokens_total") < sum(len(stream.token_ids) for stream in streams)


def test_every_possible_pair_is_in_the_sweep():
    values = list(itertools.chain(*FEATURES.values()))
    assert len(set(values)) == len(values)
    of_one_feature = set().union(*map(pairs_in, FEATURES.values()))
    assert set().union(*map(pairs_in, SWEEP)) == pairs_in(values) - of_one_feature - IMPOSSIBLE, f"seed {SEED}"


@pytest.mark.parametrize("case", [*QUICK, *(pytest.param(case, marks=pytest.mark.slow) for case in SWEEP)], ids=str)
def test_features_together_change_no_answer(case, serve, tmp_path):
    print(f"To repeat: REPLISOME_SEED={SEED} pytest tests/sweep -k {case}")
    chance = random.Random(f"{SEED} {case}")
    model = options.models(tmp_path)[case.model]
    plain = serve(*SMALL_ENGINE, *options.arithmetic(case, model), "--tensor-parallel", case.ranks, "--no-prefix-cache")

    with Cluster(*PATIENT) as cluster, Client(plain.address, connect_timeout=PATIENCE_SECONDS) as plain_client:
        trial = Trial(cluster, case, model, chance)
        (pages,) = (worker.pages for worker in trial.client.status() if worker.role == "decode")
        workload = Workload(chance.random(), pages if case.room == "tight" else None)

        wanted, answers = workload.run(plain_client), workload.run(trial.client, trial.strike)

        for name, answer in answers.items():
            check_answer(answer, wanted[name], FP32_ERROR if case.handoff == "other_split" else 0, name)
        check_that_it_all_happened(trial, answers)
