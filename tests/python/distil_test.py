"""tools/distil_head.py against real servers, and the engine on what it writes. They need torch, so they are slow."""

import json
import subprocess
import sys

import numpy as np
import pytest

from replisome import Client
from tests.python.support import run_python
from tests.support.program import FIXTURES, ROOT
from tools.distil.prompts import Prompts

pytestmark = pytest.mark.slow
FASTA = ("--fasta", ROOT / "examples/reference.fasta")
TEXT = ("--text", ROOT / "LICENSE")
PROMPT, NEW_TOKENS, DRAFT = 16, 96, 7
BRIEF = ("--prompt-length", PROMPT, "--new-tokens", NEW_TOKENS, "--long-prompt-length", 256)
BRIEF += ("--epochs", 2, "--passes", 3)
TINY = ("--sequences", 8, "--held-out", 1)


@pytest.fixture
def distil(torch_environment, tmp_path):
    def run(server, *arguments, output="head", status=0):
        command = [sys.executable, ROOT / "tools/distil_head.py", "--connect", server.address, *BRIEF, *arguments]
        command = [*map(str, command), "--output", tmp_path / output]
        env = torch_environment | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if status else json.loads(done.stdout)

    return run


@pytest.fixture
def run_with_tool(torch_environment):
    return lambda script, *arguments: run_python(script, *arguments, env=torch_environment, cwd=ROOT / "tools")


# The low temperatures make distributions so sharp that a head which the engine read wrongly would pass few drafts.
@pytest.mark.parametrize(
    ("fixture", "source", "temperature", "layout"),
    [
        ("tiny-ecoli", FASTA, 0.3, ("--layout", "mtp")),
        ("tiny-ecoli", FASTA, 0.3, ("--layers", 0, 3, 6)),
        ("llama-dna", FASTA, 0.5, ("--layout", "mtp")),
        ("llama-dna", FASTA, 0.5, ("--draft-vocabulary", 5)),
    ],
)
def test_the_engine_accepts_what_the_tool_reports(serve, distil, tmp_path, fixture, source, temperature, layout):
    model = ("--model", FIXTURES / fixture, "--threads", 1, "--max-batch", 16)  # more would shorten the drafts
    plain = serve(*model)
    report = distil(plain, *source, *layout, "--temperature", temperature, "--sequences", 64, "--held-out", 48)
    reported = (report["held_out"]["tokens_per_step"] - 1) / DRAFT

    drafting = serve(*model, "--draft", tmp_path / "head", "--draft-tokens", DRAFT, "--fixed-draft")
    prompts = Prompts(source[1], fasta=True, length=PROMPT, seed=9).draw(48)
    options = {"max_new_tokens": NEW_TOKENS, "temperature": temperature, "dna_only": True, "seed": 9}
    with Client(drafting.address) as client, Client(plain.address) as plain_client:
        outputs = list(client.generate_many(prompts, **options))
        assert outputs[0].token_ids == next(plain_client.generate_many(prompts[:1], **options)).token_ids
    accepted, drafted = np.sum([(out.speculation.accepted, out.speculation.drafted) for out in outputs], axis=0)
    print(f"reported {reported:.3f}, and the engine accepted {accepted / drafted:.3f}")
    assert reported > 0.1
    assert accepted / drafted == pytest.approx(reported, abs=0.06)


def test_a_head_for_text_has_the_ids_that_were_asked_for(serve, distil, tmp_path):
    model = ("--model", FIXTURES / "llama-bpe", "--threads", 1)
    server = serve(*model)
    distil(server, *TEXT, "--sequences", 24, "--held-out", 2, "--draft-vocabulary", 100)
    with Client(serve(*model, "--draft", tmp_path / "head", "--fixed-draft").address) as client:
        assert client.generate("The fork", max_new_tokens=20, ignore_eos=True).speculation.drafted > 0
    assert json.loads((tmp_path / "head/config.json").read_text())["draft_vocab_size"] == 100


def test_mtp_trains_on_a_residual_near_1e12(serve, distil):
    server = serve("--model", FIXTURES / "random-fp8", "--threads", 1, "--hopper-fp8", "first-block")
    report = distil(server, *FASTA, "--sequences", 32, "--held-out", 4, "--batch", 2, "--layout", "mtp")
    assert report["held_out"]["by_pass"][0] > 0.4  # chance is 0.25


def test_a_saved_fc_takes_inputs_of_any_size(run_with_tool):
    script = """
import torch
from distil.heads import Eagle3
from distil.layer import shape_for
torch.manual_seed(0)
sizes = torch.tensor([0.01, 1e6, 1e12]).repeat_interleave(64)
head = Eagle3(shape_for(64, None), torch.randn(8, 64), torch.ones(64), torch.arange(8), sizes.clone())
unit = torch.randn(10, 192)
trained = head.fc(unit)
saved = (unit * sizes) @ head.finish()["fc.weight"].float().T
print(((saved - trained).norm() / trained.norm()).item())
"""
    assert float(run_with_tool(script)) < 2**-8


def test_the_seed_fixes_the_file_whatever_is_cached(exact_demo, distil, tmp_path):
    for name, options in {"first": (), "again": ("--cache-gib", 0), "other": ("--seed", 1)}.items():
        distil(exact_demo, *FASTA, *TINY, *options, output=name)
    first, again, other = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("first", "again", "other"))
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (TEXT, "reads DNA; give --fasta"),
        (("--fasta", "absent.fa"), "No such file"),
        ((*FASTA, "--layers", 1, 2, 7), "the model's blocks are 0 to 6"),
        ((*FASTA, "--draft-vocabulary", 513), "the model has 512 ids"),
        ((*FASTA, "--new-tokens", 40000), "past the model's context"),
        ((*FASTA, "--device", "abacus"), "--device 'abacus'"),
        ((*FASTA, *TINY, "--learning-rate", 1e30), "lower --learning-rate"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_nothing(exact_demo, distil, tmp_path, arguments, cause):
    assert cause in distil(exact_demo, *arguments, status=1)
    assert not list(tmp_path.iterdir())


def test_a_folder_with_files_is_not_replaced(exact_demo, distil, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "is not an empty folder" in distil(exact_demo, *FASTA, output=".", status=1)
    assert [file.name for file in tmp_path.iterdir()] == ["notes"]


def test_the_fitted_output_matrix_is_the_checkpoints(serve, run_with_tool):
    script = """
import sys, torch
from safetensors.torch import load_file
from distil.target import Target
target = Target(sys.argv[1], None)
fitted = target.output_matrix(list(target.write(["ACGT"] * 8, 100, seed=0)), torch.device("cpu"))
stored = load_file(sys.argv[2])["model.embed_tokens.weight"].float()
print(((fitted - stored).norm() / stored.norm()).item())
"""
    server = serve("--model", FIXTURES / "llama-dna", "--threads", 1, "--precision", "fp32")
    assert float(run_with_tool(script, server.address, FIXTURES / "llama-dna/model.safetensors")) < 1e-3


def test_the_chance_of_agreement_is_that_of_shared_gumbel_noise(run_with_tool):
    script = """
import json, sys, torch
from distil.acceptance import agreement, filtered
target, draft = (filtered(torch.tensor(logits).expand(5, -1), 0.8, 4) for logits in json.loads(sys.argv[1]))
print(agreement(target, draft, torch.arange(5)).tolist())
"""
    logits = np.array([[0.9, 0.2, -0.4, 0.1, -2.0], [0.1, 0.8, -0.3, -1.0, 0.0]])
    chances = json.loads(run_with_tool(script, json.dumps(logits.tolist())))
    logits[0, 4] = logits[1, 3] = -np.inf
    target, draft = (logits[:, None] / 0.8 + np.random.default_rng(0).gumbel(size=(1_000_000, 5))).argmax(-1)
    assert chances == pytest.approx([*(np.mean(draft[target == token] == token) for token in range(4)), 0], abs=0.005)
