"""--tensor-parallel on the commands that load a model for themselves."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time

import pytest

from replisome import Evo2
from tests.support.program import PATIENCE_SECONDS, PROGRAM, ROOT, children, eventually, expected, parent_of, run

SPLIT = ("--tensor-parallel", 2, "--threads", 1, "--device", "cpu")
SHORT = expected("tiny-ecoli")["sequences"]["short"]
BENCH = ("bench", "--prefill-tokens", 100, "--batch", 2, "--decode-tokens", 4)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("generate", "--prompt", "A", "--tensor-parallel", 3), r"3.* 2 .*heads"),
        (("serve", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--tensor-parallel", 3), r"3.* 2 .*heads"),
        (("generate", "--prompt", "A", "--tensor-parallel", 0), "--tensor-parallel takes a whole number from 1"),
        (("generate", "--prompt", "A", "--rank-timeout", 0), "--rank-timeout takes seconds from 0.5"),
        (
            ("bench", "--connect", "127.0.0.1:1", "--tensor-parallel", 2),
            "--tensor-parallel cannot be used with --connect",
        ),
        (("serve", "--role", "coordinator", "--rank-timeout", 5), "--rank-timeout cannot be used with --role coord"),
        (("quantize", "--tensor-parallel", 2), "unknown command or option .--tensor-parallel"),
        (("bench", "--no-unsplit"), "--no-unsplit is for the rates of a model with --tensor-parallel"),
        (("rank",), "--tensor-parallel"),
    ],
)
def test_what_cannot_be_split_is_refused(arguments, complaint):
    errors = run(*arguments, status=2, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}).stderr
    assert re.search(complaint, errors), errors


@pytest.mark.slow
def test_bench_compares_the_ranks_with_the_unsplit_model():
    done = run(*BENCH, *SPLIT, "--rounds", 2, "--format", "json")
    whole = json.loads(run(*BENCH, "--device", "cpu", "--rounds", 1, "--format", "json").stdout)["memory"]

    results = json.loads(done.stdout)
    assert re.search(r"split 2, 1 thread for each rank\n(.*\n)*.*scan, 2 threads\n", done.stderr), done.stderr
    for case in results["prefill"] + results["decode"]:
        assert case["unsplit_ratio"] == pytest.approx(case["tokens_per_s"] / case["unsplit_tokens_per_s"])
    memory = results["memory"]
    assert memory["share_bytes"] == (whole["weight_bytes"] + whole["cache_bytes"]) // 2
    assert len(memory["ranks"]) == 2
    for rank in memory["ranks"]:
        # The buffer that measures bandwidth has 256 MiB, and is no part of rank 0.
        assert memory["share_bytes"] < rank["resident_bytes"] <= rank["peak_bytes"] < 256 << 20
        assert rank["peak_over_share"] == pytest.approx(rank["peak_bytes"] / memory["share_bytes"])


@pytest.mark.slow
def test_no_rank_of_the_1b_holds_much_more_than_its_share():
    short = ("--prefill-tokens", 4, "--batch", 1, "--decode-prompt-tokens", 4, "--decode-tokens", 2, "--rounds", 1)
    done = run("bench", "--model", "random:evo2_1b_base", *SPLIT, *short, "--format", "json")
    ranks = json.loads(done.stdout)["memory"]["ranks"]
    assert [1 < rank["peak_over_share"] <= 1.15 for rank in ranks] == [True, True], ranks


def test_bench_prints_the_comparison_and_the_ranks():
    table = run(*BENCH, *SPLIT, "--rounds", 1).stdout
    assert re.search(r"UNSPLIT +RATIO\nprefill .*% +[\d.]+ +[\d.]+\n", table), table
    assert re.search(r"PEAK/SHARE\n0( +\d+ MiB){3} +[\d.]+\n1 ", table), table


@pytest.mark.slow
def test_bench_can_do_without_the_unsplit_model():
    table = run(*BENCH, *SPLIT, "--rounds", 1, "--no-unsplit").stdout
    assert re.search(r"SHARE\nprefill .*%\n(.*\n)*.*RESIDENT\n0( +\d+ MiB){2}\n1 ", table), table


@pytest.mark.slow
def test_a_run_is_resumed_only_on_its_own_split(tmp_path):
    score = ("score", "--fasta", ROOT / "examples/ecoli.fasta", "--output-file", tmp_path / "scores.tsv", "--resume")
    run(*score, *SPLIT)
    run(*score, *SPLIT)
    assert re.search("the arithmetic was '.*, split 2'", run(*score, "--device", "cpu", status=2).stderr)


@pytest.mark.slow
def test_verify_measures_the_split_model(tmp_path):
    (tmp_path / "sequences.csv").write_text(f"Sequence\n{SHORT['text']}\n")
    report = run("verify", *SPLIT, "--precision", "fp32", "--sequences", tmp_path / "sequences.csv").stdout
    assert re.search("Loaded demo: .*, split 2", report), report
    (loss,) = re.findall(r"^mean .*?(\d\.\d+)", report, re.MULTILINE)
    assert float(loss) == pytest.approx(-SHORT["mean"], abs=1e-4)


@pytest.mark.slow
def test_the_python_class_splits_its_local_server():
    with Evo2("demo", tensor_parallel=2, rank_timeout=60, threads=1, precision="fp32") as model:
        assert model.score_sequences([SHORT["text"]]) == pytest.approx([SHORT["mean"]], abs=1e-4)
        assert model.client.describe().model.arithmetic.endswith(", split 2")


@pytest.fixture
def streaming():
    """A command in mid-stream, in a process group of its own, and its other rank. Neither may outlive the test."""
    arguments = ("generate", "--prompt", "ATG", "--max-new-tokens", 30000, "--ignore-eos", *SPLIT, "--rank-timeout", 2)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([PROGRAM, *map(str, arguments)], **pipes, start_new_session=True) as command:
        try:
            assert command.stdout.read(1)
            (other,) = children(command.pid)
            yield command, other
            eventually(lambda: parent_of(other) is None)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(command.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_command_that_loses_a_rank_says_why(streaming, fault):
    command, other = streaming
    os.kill(other, fault)
    _, errors = command.communicate(timeout=PATIENCE_SECONDS)
    assert command.returncode == 1
    assert re.search(b"the model has lost its ranks: .*rank 1", errors), errors


@pytest.mark.slow
def test_a_command_may_be_suspended_and_ctrl_c_ends_its_ranks(streaming):
    command, other = streaming
    os.killpg(command.pid, signal.SIGSTOP)
    time.sleep(5)  # well past --rank-timeout
    command.stdout.read1()
    os.killpg(command.pid, signal.SIGCONT)
    assert len(command.stdout.read(500)) == 500
    assert parent_of(other) == command.pid
    os.killpg(command.pid, signal.SIGINT)
    assert command.wait(PATIENCE_SECONDS) == -signal.SIGINT
