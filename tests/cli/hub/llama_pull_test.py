import json
from pathlib import Path

import pytest

from tests.cli.hub.mock_hub import checksum
from tests.support.program import FIXTURES, run

SHARD = "model-00002-of-00003.safetensors"
EXTRAS = {"consolidated.safetensors": b"x", "pytorch_model.bin": b"y", "optimizer.pt": b"z", "original/model.pt": b""}


def model_files(fixture):
    results = ("expected.json", "activations.safetensors")
    return {file.name: file.read_bytes() for file in (FIXTURES / fixture).iterdir() if file.name not in results}


def pull(*arguments):
    return Path(run("pull", *arguments).stdout.strip())


@pytest.mark.parametrize("fixture", ["llama-bpe", "llama-dna"])
def test_a_pull_fetches_only_what_a_llama_needs_and_only_once(hub, cache, fixture):
    files = model_files(fixture)
    commit = hub.publish("lab/llama", files | EXTRAS)
    folder = pull("lab/llama")
    assert folder == cache / "models--lab--llama/snapshots" / commit
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == files
    assert {blob.name for blob in (folder / "../../blobs").iterdir()} == set(map(checksum, files.values()))
    hub.seen.clear()
    assert pull("lab/llama") == folder
    assert hub.seen == []


def test_of_a_draft_head_a_pull_fetches_its_config_and_its_weights(hub):
    files = model_files("heads/llama-eagle3")
    hub.publish("lab/head", files | {"training_args.bin": b"x"})
    assert {file.name: file.read_bytes() for file in pull("lab/head").iterdir()} == files
    variant = json.loads(files["config.json"]) | {"norm_before_residual": True}
    hub.publish("lab/variant", files | {"config.json": json.dumps(variant).encode()})
    assert "norm_before_residual" in run("pull", "lab/variant", status=2).stderr


def test_first_use_downloads_a_draft_head_or_what_the_cache_lacks_of_it(hub):
    hub.publish("lab/head", model_files("heads/evo2-mtp"))
    generate = ("generate", "--draft", "lab/head", "--prompt", "ACGT", "--max-new-tokens", 4, "--threads", 1)
    run(*generate)
    weights = pull("lab/head") / "model.safetensors"
    weights.resolve().unlink()
    run(*generate)
    assert weights.exists()


def test_a_shard_that_the_cache_lacks_is_fetched_or_named(hub, monkeypatch):
    hub.publish("lab/llama", model_files("llama-bpe"))
    shard = pull("lab/llama") / SHARD
    shard.resolve().unlink()
    with monkeypatch.context() as offline:
        offline.setenv("HF_HUB_OFFLINE", "1")
        assert f'lacks "{SHARD}"' in run("generate", "--model", "lab/llama", "--prompt", "A", status=2).stderr
    hub.storage.seen.clear()
    assert (pull("lab/llama") / SHARD).read_bytes() == model_files("llama-bpe")[SHARD]
    assert len(hub.storage.ranges()) == 1


def test_a_model_that_cannot_run_is_refused_before_its_weights_are_fetched(hub):
    files = model_files("llama-bpe")
    outside = json.dumps({"weight_map": {"lm_head.weight": "../" + SHARD}}).encode()
    for change, cause in [
        ({"config.json": files["config.json"].replace(b"LlamaFor", b"Qwen2For")}, "Qwen2ForCausalLM"),
        ({"config.json": None}, 'has no "config.json"'),
        ({"tokenizer.json": None}, 'has no "tokenizer.json"'),
        ({SHARD: None}, f'has no "{SHARD}"'),
        ({"model.safetensors.index.json": None}, 'has no "model.safetensors"'),
        ({"model.safetensors.index.json": outside}, "in the same folder"),
    ]:
        hub.publish("lab/llama", {name: data for name, data in (files | change).items() if data is not None})
        assert cause in run("pull", "lab/llama", status=2).stderr
    assert hub.storage.seen == []


def test_first_use_downloads_a_llama(hub):
    hub.publish("lab/llama", model_files("llama-bpe") | EXTRAS)
    generate = ("generate", "--prompt", "The", "--seed", 3, "--max-new-tokens", 8, "--format", "jsonl", "--threads", 1)
    pulled, local = (json.loads(run(*generate, "--model", m).stdout) for m in ("lab/llama", FIXTURES / "llama-bpe"))
    assert pulled["completion"] == local["completion"]
