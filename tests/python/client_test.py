"""Generation, scores and embeddings, against the reference implementation's results and the commands'."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from replisome import Client, InvalidRequestError, reverse_complement
from tests.python.support import ACTIVATIONS, ECOLI, FP32_ERROR, LONG, SHORT, TAGGED, assert_near, documented_examples
from tests.support.program import eventually, run

DNA = SHORT["text"]


def test_greedy_generations_come_in_input_order(client):
    cases = ECOLI["greedy"][::-1]
    results = client.generate_many((case["prompt"] for case in cases), max_new_tokens=24, top_k=1, in_flight=3)
    assert [result.token_ids for result in results] == [case["token_ids"] for case in cases]


def test_a_stream_is_its_result_in_pieces(client):
    stream = client.stream(DNA[:50], max_new_tokens=20, return_logits=True)
    tokens, result = list(stream), stream.result()
    assert [token.position for token in tokens] == list(range(50, 70))
    assert "".join(token.text for token in tokens) == result.completion == bytes(result.token_ids).decode()
    assert (result.finish_reason, result.usage.prompt_tokens, result.model.name) == ("length", 50, "demo")
    assert_near(result.logits[0], ACTIVATIONS["logits"][49])
    assert client.generate(DNA[:50], max_new_tokens=20, seed=result.seed).completion == result.completion


def test_seeds_and_options_are_the_commands(client, exact_demo):
    flags = (
        "--max-new-tokens",
        90,
        "--temperature",
        0.8,
        "--top-k",
        0,
        "--top-p",
        0.9,
        "--min-p",
        0.5,
        "--stop",
        "TAA",
    )
    run_of = ("--connect", exact_demo.address, "--prompt", "acgt", "--n", 6, "--seed", 2**63 + 5, "--format", "jsonl")
    lines = map(json.loads, run("generate", *run_of, *flags).stdout.splitlines())
    options = {"max_new_tokens": np.int64(90), "temperature": 0.8, "top_k": 0, "top_p": 0.9, "min_p": 0.5}
    ours = [
        (result.seed, result.completion, result.finish_reason)
        for result in client.generate_many(["acgt"] * 6, seed=2**63 + 5, stop="TAA", **options)
    ]
    assert ours == [(line["seed"], line["completion"], line["finish_reason"]) for line in lines]
    assert any(reason == "stop" for _, _, reason in ours)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, SHORT["mean"]),
        ({"prepend_bos": True}, SHORT["mean_with_bos"]),
        ({"both_strands": True}, SHORT["mean_both_strands"]),
        ({"reduce": "sum"}, SHORT["mean"] * 139),
        ({"window": 140}, SHORT["mean"]),
    ],
)
def test_scores_are_the_references(client, options, wanted):
    assert client.score(DNA.lower(), **options).score == pytest.approx(wanted, rel=1e-6)


def test_per_base_values_are_the_references(client):
    assert np.abs(client.score(LONG["text"], per_base=True).logprobs - LONG["logprobs"]).mean() < FP32_ERROR
    weights = np.exp(ACTIVATIONS["logits"][:-1].astype(np.float64))
    probs = weights / weights.sum(axis=1, keepdims=True)
    result = client.score(DNA, base_probs=True, both_strands=True)
    assert_near(result.logprobs, SHORT["logprobs"])
    assert_near(result.base_probs, probs[:, list(b"ACGT")])
    assert_near(result.entropy, -(probs * np.log(probs)).sum(axis=1))


def test_windows_score_each_base_once(client):
    draw = random.Random(1)
    for _ in range(25):
        bos = draw.random() < 0.5
        text, bases = DNA[: draw.randint(2, 60)], draw.randint(2, 20)
        stride, wanted = bases // 2, []
        for base in range(0 if bos else 1, len(text)):
            begin = next(begin for begin in range(0, len(text), stride) if base < begin + bases)
            wanted.append(client.score(text[begin : base + 1], prepend_bos=bos, per_base=True).logprobs[-1])
        options = {"window": bases + bos, "prepend_bos": bos, "per_base": True}
        result = client.score(text, both_strands=True, **options)
        assert_near(result.logprobs, wanted)
        other = client.score(reverse_complement(text), **options).score
        assert result.score == pytest.approx((np.mean(wanted) + other) / 2, abs=1e-6)


def test_embeddings_are_the_references(client):
    layers = ["norm", "blocks.0.projections", "blocks.2.mlp.l3"]
    for pool, reduce in {"none": np.asarray, "last": lambda rows: rows[-1], "mean": lambda rows: rows.mean(0)}.items():
        _, result = client.embed_many([TAGGED["text"], DNA], layers, pool=pool)
        assert list(result.embeddings) == layers
        for layer in layers:
            assert_near(result.embeddings[layer], reduce(ACTIVATIONS[layer]))
    assert client.embed(DNA, "norm", pool="none", prepend_bos=True).embeddings["norm"].shape == (141, 128)


def test_rows_past_the_workers_bound_are_gathered_or_streamed(client):
    layers = ["blocks.0.projections", "blocks.0", "blocks.0.filter"]
    text = DNA + "ACGT" * 5000
    paused = client.embed_rows(text, layers)
    whole = client.embed(text, layers, pool="none").embeddings
    assert sum(values.nbytes for values in whole.values()) > 48 << 20
    assert_near(whole["blocks.0"][:140], ACTIVATIONS["blocks.0"])
    assert eventually(lambda: any(worker.slots_in_use for worker in client.status()))
    pieces = list(paused)
    for layer in layers:
        assert np.array_equal(np.concatenate([rows.values for rows in pieces if rows.layer == layer]), whole[layer])


def test_the_model_and_the_workers_are_described(client):
    description = client.describe()
    assert (description.model.precision, description.context, description.vocabulary) == ("fp32", 32768, 512)
    assert client.layers()["blocks.0.projections"] == 384
    assert [(worker.role, worker.model) for worker in client.status()] == [
        (role, description.model) for role in ("prefill", "decode")
    ]


def test_inputs_are_drawn_only_as_results_are_taken(client):
    drawn = []
    results = client.score_many((drawn.append(i) or DNA for i in range(10**9)), in_flight=5)
    for _ in range(3):
        next(results)
    assert len(drawn) == 7


def test_a_missing_value_costs_no_other_result(client):
    first, missing, last = client.score_many(["ACGT", float("nan"), "ACGT"]).or_errors()
    assert first.score == last.score
    assert "input 1: expected one string, not a float" in str(missing)


def test_a_bad_input_is_named_and_need_not_cost_the_others(client):
    inputs = [DNA, "A", "ACGT" * 9000, TAGGED["text"]]
    first, short, long, last = client.score_many(inputs).or_errors()
    assert [first.score, last.score] == pytest.approx([SHORT["mean"], TAGGED["mean"]], abs=FP32_ERROR)
    assert str(short).startswith("input 1: a sequence of one base")
    assert str(long).startswith("input 2: the sequence has 36000 tokens")
    results = client.score_many(inputs)
    assert next(results).score == first.score
    with pytest.raises(InvalidRequestError, match="input 1"):
        next(results)


class Seq:
    """As Biopython's: it has bytes, and yields letters."""

    def __bytes__(self):
        return DNA.encode()

    def __iter__(self):
        return iter(DNA)


class Record:
    seq = Seq()
    __iter__ = Seq.__iter__


@pytest.mark.parametrize("one", [DNA, DNA.encode(), np.str_(DNA), Seq()], ids=lambda one: type(one).__name__)
def test_one_sequence_is_never_read_letter_by_letter(client, one):
    assert [result.usage.prompt_tokens for result in client.score_many(one)] == [140]
    assert [result.usage.prompt_tokens for result in client.embed_many(one, "norm")] == [140]
    assert [result.usage.prompt_tokens for result in client.generate_many(one, max_new_tokens=1)] == [140]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda client: client.score(""), InvalidRequestError, "empty"),
        (lambda client: client.score("ACGU"), InvalidRequestError, "position 4 has 'U'.*RNA"),
        (lambda client: client.embed("MKVLAAG", "norm"), InvalidRequestError, "protein"),
        (lambda client: client.score("ACGT\n"), InvalidRequestError, "line ends"),
        (lambda client: client.score("|D__X;ACGT"), InvalidRequestError, "position 1 .*no closing"),
        (lambda client: client.score("AC|x|GT|"), InvalidRequestError, "position 8 .*no closing"),
        (lambda client: client.score(TAGGED["text"], both_strands=True), InvalidRequestError, "no other strand"),
        (lambda client: client.score(DNA, reduce="max"), InvalidRequestError, "mean, sum"),
        (lambda client: client.score(DNA, window=2, prepend_bos=True), InvalidRequestError, "at least 3"),
        (lambda client: client.score("A" * (9 << 20)), InvalidRequestError, "limit is 4194304"),
        (lambda client: client.generate("A" * (9 << 20)), InvalidRequestError, "limit is 4194304"),
        (lambda client: client.generate(DNA, top_p=2), InvalidRequestError, "top_p"),
        (lambda client: client.generate(DNA, seed=-1), InvalidRequestError, "seed"),
        (lambda client: client.embed(DNA, "blocks.9"), InvalidRequestError, "the layers are"),
        (lambda client: client.embed(DNA, []), InvalidRequestError, "no layer"),
        (lambda client: client.embed(DNA, [2]), TypeError, "named by strings"),
        (lambda client: client.generate(DNA, n_tokens=5), TypeError, "max_new_tokens"),
        (lambda client: client.score([DNA]), TypeError, "not a list"),
        (lambda client: client.score_many({"ACGT": DNA}), TypeError, "values"),
        (lambda client: list(client.generate_many(Record())), InvalidRequestError, r"its \.seq"),
    ],
)
def test_bad_input_gets_its_cause_and_costs_no_other_request(client, call, error, cause):
    other = client.stream(DNA, max_new_tokens=5)
    with pytest.raises(error, match=cause):
        call(client)
    assert len(other.result().token_ids) == 5


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda end: client.score(DNA[:end], reduce="sum").score, range(2, 141)))
    assert_near(sums, np.cumsum(SHORT["logprobs"]))


def test_a_stream_outlives_the_last_name_for_its_client(exact_demo):
    assert len(list(Client(exact_demo.address).stream(DNA, max_new_tokens=30))) == 30


def test_the_documented_example_runs(exact_demo, capsys):
    exec(documented_examples()[0].replace("127.0.0.1:7410", exact_demo.address), {})
    assert "(128,)\nA " in capsys.readouterr().out


def test_the_example_in_the_packages_description_runs(exact_demo, capsys):
    exec(documented_examples("sdk/python/README.md")[0].replace("127.0.0.1:7410", exact_demo.address), {})
    completion, score = capsys.readouterr().out.split()
    assert len(completion) == 60
    assert float(score) < 0
