"""The engine's tokenizers beside the tokenizers package, on more text than the fixtures hold."""

import json
import os
import sys
import unicodedata
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, pre_tokenizers

from tools.compare_tokenizer_speed import encode_with, long_texts
from tools.make_tokenizer_fixtures import added_texts, ids_unless_lost, varied_texts

pytestmark = pytest.mark.slow
FIXTURES = Path(__file__).parents[2] / "fixtures/tokenizers"
REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def assert_equal_ids(path, texts):
    ours = encode_with(os.environ["REPLISOME_TOKENIZE"], path, texts).ids
    theirs = ids_unless_lost(Tokenizer.from_file(str(path)), texts)
    assert any(theirs)
    assert [text[:80] for text, a, b in zip(texts, ours, theirs, strict=True) if a != b][:5] == []


@pytest.fixture(params=["gpt2", "llama3", "smollm2", "flags", "characters", REAL])
def path(request, monkeypatch):
    if request.param != REAL:
        return FIXTURES / f"{request.param}.json"
    # The package read the variable when it was imported.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    return hf_hub_download(REAL, "tokenizer.json")


def test_varied_texts(path):
    assert_equal_ids(path, varied_texts(3, 20_000, added_texts(Tokenizer.from_file(str(path)))))


def test_long_texts(path):
    assert_equal_ids(path, [*long_texts().values(), " \n" * 100_000 + "a", "7" * 200_000])


@pytest.mark.parametrize("style", ["llama3", "smollm2"])
def test_every_character_is_cut_alike(style, tmp_path):
    """Each probe merges with any byte after it, unless a cut lies between."""
    probes = ["a", "1", "!", "Ġ"]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [[probe, byte] for probe in probes for byte in alphabet if byte not in probes]
    file = json.loads((FIXTURES / f"{style}.json").read_text())
    file.update(added_tokens=[], post_processor=None)
    file["model"].update(vocab={text: i for i, text in enumerate(alphabet + [a + b for a, b in merges])}, merges=merges)
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    # Python 3.11 knows the characters of Unicode 14, as PCRE2 10.42 does.
    known = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) not in ("Cn", "Co", "Cs")]
    assert_equal_ids(tmp_path / "tokenizer.json", [f"a{c}.1{c}.!{c}.  {c}" for c in known])
