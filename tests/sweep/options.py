"""A case as the options of its workers."""

import re
from typing import NamedTuple

from tests.drafting.drafters import DRAFTERS
from tests.support.cluster import ONE_CPU_THREAD
from tests.support.program import FIXTURES, run

# In units of the smallest cache that a worker accepts: a slot and two pages.
TIGHT_CACHE = 12


class Model(NamedTuple):
    name: object
    layers: int
    heads: int
    drafters: dict


def models(folder):
    config = (FIXTURES / "random-bf16/config.yml").read_text()
    (folder / "wide.yml").write_text(config.replace("num_attention_heads: 2", "num_attention_heads: 4"))
    llama, heads = FIXTURES / "llama-dna", FIXTURES / "heads"
    # The Llama drafts for itself, and the demo's head is trained, so that long drafts pass too.
    for_llama = {"ngram": "ngram", "model": llama, "mtp": heads / "llama-mtp", "eagle3": heads / "llama-eagle3"}
    return {
        "evo2": Model("demo", 7, 2, DRAFTERS | {"mtp": DRAFTERS["demo-head"]}),
        "wide_evo2": Model(f"random:{folder / 'wide.yml'}", 5, 4, DRAFTERS),
        "llama": Model(llama, 3, 4, for_llama),
    }


def arithmetic(case, model):
    """All that may change a bit, but for the split."""
    every_layer = f"1-{model.layers}"
    lists = {
        "fp32": (),
        "fp8": ("--fp8-layers", every_layer),
        "mxfp8": ("--fp8-layers", every_layer, "--fp8-recipe", "mxfp8"),
        "nvfp4": ("--fp4-layers", every_layer),
        "mixed": ("--fp8-layers", 1, "--fp4-layers", f"3-{model.layers}"),
    }
    if case.handoff == "other_split":  # narrow weights in exact arithmetic
        weights = ("--precision", "fp32", *lists[case.precision])
    else:
        weights = lists["mixed"] if case.precision == "mixed" else ("--precision", case.precision)
    return ("--model", model.name, *weights, *(("--kv-precision", "fp8") if case.kv == "fp8_kv" else ()))


def features(case, model, chance):
    """What must change none."""
    options = ["--prefill-chunk", chance.choice((37, 64, 200, 512)), "--max-batch", chance.choice((4, 5, 32))]
    if case.prefixes == "uncached":
        options += ["--no-prefix-cache"]
    if case.drafter != "no_drafter":
        options += ["--draft", model.drafters[case.drafter], "--draft-tokens", chance.choice((1, 3, 7))]
    if case.drafts == "fixed":
        options += ["--fixed-draft"]
    return options


def tight_cache(*options):
    refusal = run("generate", "--prompt", "A", *ONE_CPU_THREAD, *options, "--cache-size", 1, status=2).stderr
    (least,) = re.findall(r"one short sequence of this model needs (\d+)", refusal)
    return ("--cache-size", TIGHT_CACHE * int(least))
