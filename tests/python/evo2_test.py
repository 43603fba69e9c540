"""The drop-in without torch, and its local server."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from replisome import CancelledError, Evo2, InvalidRequestError, ServerStartError
from tests.python.support import (
    ACTIVATIONS,
    ECOLI,
    FP32_ERROR,
    SHORT,
    TAGGED,
    assert_near,
    documented_examples,
    environment,
    run_python,
)
from tests.support.program import FIXTURES, PATIENCE_SECONDS, children, eventually, expected, parent_of

DNA = SHORT["text"]


@pytest.fixture(scope="module")
def model(exact_demo):
    with Evo2("demo", address=exact_demo.address) as connected:
        yield connected


def test_scores_are_the_references_whatever_the_batch(model):
    scores = model.score_sequences([DNA, TAGGED["text"]], batch_size=2)
    assert [type(score) for score in scores] == [np.float32] * 2
    assert scores == pytest.approx([SHORT["mean"], TAGGED["mean"]], abs=FP32_ERROR)
    assert model.score_sequences(DNA, 1, True, "sum") == pytest.approx([140 * SHORT["mean_with_bos"]])
    assert model.score_sequences([DNA], average_reverse_complement=True) == pytest.approx([SHORT["mean_both_strands"]])


def test_case_is_kept(model):
    assert model.score_sequences([DNA.lower()])[0] < SHORT["mean"] - 1
    upper, lower = np.asarray(model.generate([DNA, DNA.lower()], n_tokens=1, verbose=0).logits[0])
    assert_near(upper[0], ACTIVATIONS["logits"][-1])
    assert np.abs(upper - lower).max() > 0.1


def test_arrays_give_arrays(model):
    ids = np.array([model.tokenizer.tokenize(DNA[::-1]), model.tokenizer.tokenize(DNA)], np.uint8)
    (logits, state), embeddings = model(ids, return_embeddings=True, layer_names=["blocks.2.mlp.l3"])
    assert (type(logits), logits.dtype, logits.shape, state) == (np.ndarray, np.float32, (2, 140, 512), None)
    assert list(embeddings) == ["blocks.2.mlp.l3"]
    assert_near(logits[1], ACTIVATIONS["logits"])
    assert_near(embeddings["blocks.2.mlp.l3"][1], ACTIVATIONS["blocks.2.mlp.l3"])
    assert model(ids[:, :1])[1] is None
    assert list(model(ids[:, :1], True, "norm")[1]) == ["norm"]


@pytest.mark.parametrize("ids", [[65, 67], [[65.0]], [[]], [[2**32 + 65]], [[-1]], "ACGT"])
def test_bad_ids_are_refused(model, ids):
    with pytest.raises(InvalidRequestError, match="ids must be"):
        model(ids)


def test_generation_has_arcs_shapes(model, capsys):
    cases = ECOLI["greedy"][:3]
    output = model.generate([case["prompt"] for case in cases], n_tokens=24, top_k=1)
    assert output.sequences == [bytes(case["token_ids"]).decode() for case in cases]
    assert [tuple(batch.shape) for batch in output.logits] == [(1, 24, 512)] * 3
    assert output.sequences[2] in capsys.readouterr().out
    assert len(model.generate("ACGT", n_tokens=2).sequences) == 1

    output = model.generate([DNA[:9]] * 2, n_tokens=30, temperature=0.7, seed=3)
    (logits,) = map(np.asarray, output.logits)
    assert logits.shape == (2, 30, 512)
    assert output.sequences[0] != output.sequences[1]
    logprobs = logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))
    means = [logprobs[i, range(30), list(text.encode())].mean() for i, text in enumerate(output.sequences)]
    assert output.logprobs_mean == pytest.approx(means, abs=FP32_ERROR)


def test_generation_goes_past_end_of_document(slow_server):
    with Evo2(address=slow_server.address) as model:
        options = {"temperature": 50, "top_k": 0, "seed": 1}
        stopped = list(model.client.generate_many(["ACGT"] * 16, max_new_tokens=100, **options))
        assert any(result.finish_reason == "stop" for result in stopped)
        assert set(map(len, model.generate(["ACGT"] * 16, n_tokens=100, verbose=0, **options).sequences)) == {100}


def test_the_tokenizer_is_arcs(model):
    assert model.tokenizer.tokenize("Ac|é") == [65, 99, 124, 195, 169]
    assert model.tokenizer.detokenize(np.array([0, 65, 300, 999])) == " AĬȀ"


def test_a_cluster_must_have_the_named_model(exact_demo):
    with pytest.raises(InvalidRequestError, match="serves 'demo', not 'evo2_7b'"):
        Evo2(model_name="evo2_7b", address=exact_demo.address)
    with pytest.raises(TypeError, match="precision is for a local server"):
        Evo2(address=exact_demo.address, precision="fp32")


def test_a_local_server_takes_a_path_and_flags():
    folder, short = FIXTURES / "random-bf16", expected("random-bf16")["sequences"]["short"]
    with Evo2(str(folder / "config.yml"), folder / "model.pt", precision="fp32", no_prefix_cache=True) as model:
        assert model.score_sequences([short["text"]] * 2) == pytest.approx([short["mean"]] * 2, abs=FP32_ERROR)
    with pytest.raises(CancelledError):
        model.score_sequences([DNA])


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_a_local_server_outlives_its_thread_and_ends_with_its_object(ending):
    before, made = children(os.getpid()), []
    thread = threading.Thread(target=lambda: made.append(Evo2("demo", threads=1)))
    thread.start()
    thread.join()
    assert made[0].score_sequences([DNA]) == pytest.approx([SHORT["mean"]], abs=0.01)
    (server,) = children(os.getpid()) - before
    made[0].close() if ending == "close" else made.clear()
    assert parent_of(server) is None


@pytest.mark.parametrize("killed", [False, True])
def test_a_local_server_survives_ctrl_c_and_ends_with_python(killed):
    script = """
import os, signal, replisome
client = replisome.Evo2("demo", threads=1).client
signal.signal(signal.SIGINT, lambda *_: None)
os.killpg(os.getpid(), signal.SIGINT)
print(client.generate("ACGT", max_new_tokens=50).finish_reason, flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=environment(), start_new_session=True, **pipes) as user:
        assert user.stdout.readline() == b"length\n"
        (server,) = children(user.pid)
        user.kill() if killed else user.communicate(b"\n", PATIENCE_SECONDS)
    assert user.returncode == (-signal.SIGKILL if killed else 0)
    eventually(lambda: parent_of(server) is None)


@pytest.mark.parametrize(
    ("options", "cause"), [({"local_path": "/no/such model.pt"}, "such model.pt"), ({"precision": "int3"}, "int3")]
)
def test_the_servers_own_error_is_shown(options, cause):
    with pytest.raises(ServerStartError, match=f"(?s)status 2.*{cause}"):
        Evo2(**options)


def test_a_missing_program_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("REPLISOME_PROGRAM", str(tmp_path))
    with pytest.raises(ServerStartError, match="which is no program"):
        Evo2("demo")
    monkeypatch.delenv("REPLISOME_PROGRAM")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ServerStartError, match="not on the PATH"):
        Evo2("demo")


def test_the_documented_example_runs_and_never_imports_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    output = run_python(documented_examples()[1] + "print(embeddings['norm'].shape)", env=environment(tmp_path))
    assert output.endswith("(1, 4, 128)\n")
