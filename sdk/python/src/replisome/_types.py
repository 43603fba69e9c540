"""What the client's calls return."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Model:
    name: str
    fingerprint: str  # of the shape, the weights as they are stored and the FP8 mode
    precision: str  # such as "bf16", "mixed" or "nvfp4+fp8-kv"
    arithmetic: str  # workers with equal fingerprint, precision and arithmetic give equal bits
    family: str = "evo2"  # or "llama"
    token_per_base: bool = True  # each base is one token. If not, the model reads any text


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int  # of the prompt, that no worker had to compute


@dataclass(frozen=True)
class Timing:
    """From the request's start to a token's arrival at the client."""

    first_token_ms: float
    total_ms: float


@dataclass(frozen=True)
class Candidate:
    id: int
    logprob: float
    bytes: bytes  # that it would add to the text, perhaps a part of a character; none for a special token


@dataclass(frozen=True)
class Speculation:
    """Of a generation, or one token's share: an accepted draft, or else the drafts that its step rejected."""

    drafted: int  # tokens that were checked
    accepted: int
    relaxed: bool = False  # a worker accepts drafts that change the output, so the seed does not fix it


@dataclass(frozen=True, eq=False)
class Token:
    position: int  # the first new token is at the number of the prompt's tokens
    id: int
    logprob: float  # before temperature and filters
    text: str  # empty while a character or a stop string has only begun
    logits: Floats | None  # [id], with `return_logits`
    candidates: tuple[Candidate, ...] = ()  # with `top_logprobs`: the likeliest first, and this token if it is not one
    speculation: Speculation | None = None  # if its worker has a drafter


@dataclass(frozen=True, eq=False)
class Generation:
    completion: str
    token_ids: list[int]
    logprobs: Floats  # [token]
    logits: Floats | None  # [token, id], with `return_logits`
    finish_reason: Literal["length", "stop"]
    seed: int  # gives this output again, when passed to `generate`
    usage: Usage
    timing: Timing
    handed_off: bool  # a prefill worker read the prompt
    model: Model
    candidates: list[tuple[Candidate, ...]] | None = None  # of each token, with `top_logprobs`
    speculation: Speculation | None = None  # if a worker that made a part of it has a drafter


@dataclass(frozen=True, eq=False)
class Score:
    score: float
    logprobs: Floats | None  # with `per_base` or `per_token`: of each token but the first, or of each after a BOS
    base_probs: Floats | None  # with `base_probs`: [position, (A, C, G, T)], at the same positions
    entropy: Floats | None  # likewise [position], in nats
    usage: Usage
    model: Model
    token_ids: list[int] | None = None  # with `per_token`: one more than `logprobs`, since the first has none


@dataclass(frozen=True, eq=False)
class Embedding:
    embeddings: dict[str, Floats]  # by layer: [width] if pooled, else [token, width]
    usage: Usage
    model: Model


@dataclass(frozen=True, eq=False)
class Rows:
    """Consecutive rows of one layer's output."""

    layer: str
    first_row: int
    values: Floats  # [row, width]


@dataclass(frozen=True)
class VariantScore:
    chrom: str
    pos: int
    ref: str
    alt: str
    ref_score: float
    alt_score: float
    delta: float
    skipped: bool  # the allele is symbolic or adds a code such as N, and its three scores are NaN


@dataclass(frozen=True)
class Description:
    model: Model
    context: int  # in tokens
    vocabulary: int
    layers: dict[str, int]  # each one's width, in the order of the pass
    layer_formats: tuple[str, ...] = ()  # as for a Worker
    prompt_start: int = 0  # how many tokens, such as a BOS, go before those of a prompt's text
    drafter: str = ""  # as for a Worker


@dataclass(frozen=True)
class Worker:
    role: Literal["prefill", "decode"]
    address: str
    model: Model
    healthy: bool
    running: int
    waiting: int
    pages_in_use: int
    pages: int
    slots_in_use: int
    slots: int
    page_bytes: int
    slot_bytes: int
    preemptions: int
    handoffs: int
    handoff_bytes: int
    draining: bool = False  # it takes no new work, and exits when it has none
    layer_formats: tuple[str, ...] = ()  # what each block's products run in; empty if an old peer does not tell
    drafter: str = ""  # such as "ngram" or "mtp demo-head"; empty if it has none
    drafter_fingerprint: str = ""  # empty unless the drafter has state, which only a like drafter can use
