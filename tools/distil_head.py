"""Distil a draft head from a served model, and print its acceptance on held-out samples as JSON.

Needs the Python client and tools/distil/requirements.txt. See docs/distilling.md.
"""

import argparse
import dataclasses
import json
import math
import signal
import sys
from pathlib import Path

import torch
from comparison import positive, progress
from distil import DistilError
from distil.acceptance import measure
from distil.layer import shape_for
from distil.output import new_folder, write_head
from distil.prompts import Prompts
from distil.rows import Rows
from distil.start import new_head
from distil.target import Sample, Target
from distil.training import head_loss, train

import replisome

DRAFT_TOKENS = 7  # the engine's longest draft by default; at least so many passes are measured
DNA_VOCABULARY = 16
TEXT_VOCABULARY = 32000


def natural(text: str) -> int:
    if not 0 <= int(text) < 1 << 62:
        raise ValueError(text)
    return int(text)


def positive_real(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--connect", default="127.0.0.1:7410", metavar="HOST:PORT")
    add("--key-file", metavar="FILE")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--fasta", type=Path, metavar="FILE", help="where prompts come from")
    source.add_argument("--text", type=Path, metavar="FILE", help="the same, for a Llama that reads text")
    add("--output", type=Path, required=True, metavar="FOLDER")
    add("--layout", choices=("eagle3", "mtp"), default="eagle3")
    add("--layers", type=natural, nargs=3, metavar="BLOCK", help="the blocks whose inputs EAGLE-3 reads")
    add("--draft-vocabulary", type=positive, metavar="N", help="how many ids EAGLE-3 drafts")
    add("--mlp-size", type=positive, metavar="N", help="default: twice the width")
    add("--sequences", type=positive, default=1024, metavar="N", help="to train on")
    add("--held-out", type=positive, default=32, metavar="N", help="to measure on")
    add("--prompt-length", type=positive, default=64, metavar="N", help="in bases or characters")
    add("--long-prompt-length", type=positive, default=8192, metavar="N", help="for the second measurement")
    add("--new-tokens", type=positive, default=128, metavar="N", help="that the model writes after each prompt")
    add("--temperature", type=positive_real, default=1)
    add("--top-k", type=natural, help="default: the model's")
    add("--passes", type=positive, default=DRAFT_TOKENS, metavar="N", help="the length of the drafts that are trained")
    add("--epochs", type=positive, default=4, metavar="N")
    add("--batch", type=positive, default=4, metavar="N", help="sequences a step")
    add("--learning-rate", type=positive_real, help="default: 0.1 over the root of the width")
    add("--cache-gib", type=natural, default=4, metavar="N", help="for layer outputs; the rest are computed again")
    add("--device", default="cpu", help="PyTorch's, such as cuda:1")
    add("--seed", type=natural, default=0)
    arguments = parser.parse_args()
    if arguments.layout == "mtp" and (arguments.layers or arguments.draft_vocabulary):
        parser.error("--layers and --draft-vocabulary are for --layout eagle3")
    if arguments.new_tokens <= (passes := max(arguments.passes, DRAFT_TOKENS)):
        parser.error(f"--new-tokens must be more than the {passes} passes that are measured")
    if arguments.prompt_length < 8:
        parser.error("--prompt-length must be at least 8")
    return arguments


def usable_device(name: str) -> torch.device:
    try:
        device = torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise DistilError(f"--device {name!r}: {str(error).splitlines()[0]}") from None
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
    return device


def eagle3_choices(arguments: argparse.Namespace, target: Target) -> tuple[list[int], int]:
    """The blocks that it reads, and the size of its vocabulary."""
    last = target.blocks - 1
    layers = arguments.layers or [min(max(block, 0), last) for block in (2, target.blocks // 2, target.blocks - 3)]
    if max(layers) > last:
        raise DistilError(f"--layers has {max(layers)}, and the model's blocks are 0 to {last}")
    usual = DNA_VOCABULARY if target.model.token_per_base else TEXT_VOCABULARY
    vocabulary = arguments.draft_vocabulary or min(usual, target.vocabulary)
    if vocabulary > target.vocabulary:
        raise DistilError(f"--draft-vocabulary is {vocabulary}, and the model has {target.vocabulary} ids")
    return layers, vocabulary


def write_samples(arguments: argparse.Namespace, target: Target) -> tuple[list[Sample], dict[str, list[Sample]]]:
    """Those to train on, and the held-out sets by name."""
    if arguments.text and target.model.token_per_base:
        raise DistilError(f"{target.model.name!r} reads DNA; give --fasta")
    room = target.context - target.prompt_start - arguments.new_tokens
    if arguments.prompt_length > room:
        raise DistilError(f"--prompt-length and --new-tokens are past the model's context of {target.context}")
    path = arguments.fasta or arguments.text
    prompts = Prompts(path, fasta=bool(arguments.fasta), length=arguments.prompt_length, seed=arguments.seed)
    if (long_length := min(arguments.long_prompt_length, room)) < arguments.long_prompt_length:
        progress(f"long prompts are cut to {long_length}, for the model's context")
    long = [prompts.draw_long(long_length) for _ in range(math.ceil(arguments.held_out / 8))]
    chosen = long + prompts.draw(arguments.held_out + arguments.sequences)
    samples = []
    for sample in target.write(chosen, arguments.new_tokens, arguments.seed):
        samples.append(sample)
        if len(samples) * 10 % len(chosen) < 10:
            progress(f"the model has written {len(samples)} of {len(chosen)} sequences")
    held = len(long) + arguments.held_out
    return samples[held:], {"held_out": samples[len(long) : held], "held_out_long": samples[: len(long)]}


def distil(arguments: argparse.Namespace, target: Target, folder: Path) -> dict[str, object]:
    device = usable_device(arguments.device)
    layers, vocabulary = eagle3_choices(arguments, target) if arguments.layout == "eagle3" else (None, None)
    taps = [target.input_of(block) for block in layers or [target.blocks]]
    samples, held_out = write_samples(arguments, target)

    torch.manual_seed(arguments.seed)
    matrix = target.output_matrix(samples, device)
    head = new_head(target, samples, shape_for(target.width, arguments.mlp_size), matrix, taps, vocabulary).to(device)
    rows = Rows(target, taps, arguments.cache_gib << 30, device)
    output_rows = matrix[head.ids]
    for line in train(
        head,
        lambda chosen: head_loss(head, rows.of(chosen), output_rows, arguments.passes, target.context),
        samples,
        epochs=arguments.epochs,
        batch=arguments.batch,
        learning_rate=arguments.learning_rate or 0.1 / math.sqrt(target.width),
    ):
        progress(line)
    write_head(folder, head, target, layers)

    passes = max(arguments.passes, DRAFT_TOKENS)
    measured = {name: measure(head, target, rows, chosen, matrix, passes) for name, chosen in held_out.items()}
    return {name: result and dataclasses.asdict(result) for name, result in measured.items()}


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the partial folder goes
    try:
        with new_folder(arguments.output) as folder:
            target = Target(arguments.connect, arguments.key_file, arguments.temperature, arguments.top_k)
            with target.client:
                report = distil(arguments, target, folder)
    except (DistilError, replisome.Error, OSError) as error:
        sys.exit(f"distil_head: {error}")
    except torch.OutOfMemoryError:
        sys.exit("distil_head: the device is out of memory; lower --batch or --new-tokens")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
