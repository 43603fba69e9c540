import secrets
import time
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from . import _wire
from ._connection import Call, Connection
from ._inputs import Text, as_bytes, check_keywords, each, integer
from ._request import GenerateRequest, Part
from ._terms import Batch, Terms
from ._types import Candidate, Generation, Model, Speculation, Timing, Token, Usage

SEED_LIMIT = 1 << 53  # any JSON reader keeps these exact


class GenerateOptions(Terms, total=False):
    """The flags of `replisome generate`."""

    max_new_tokens: int  # 100
    temperature: float  # 1
    top_k: int | None  # the model's default, which is 4 for Evo 2 and else 0
    top_p: float
    min_p: float
    seed: int | None  # one is drawn
    stop: str | Iterable[str]
    ignore_eos: bool
    dna_only: bool
    keep_case: bool
    return_logits: bool
    top_logprobs: int  # how many of the likeliest candidates each token names, at most 20


def request_of(options: GenerateOptions) -> dict[str, Any]:
    """All but the prompt."""
    check_keywords(options, GenerateOptions)
    top_k, seed = options.get("top_k"), options.get("seed")
    return {
        "maxNewTokens": integer("max_new_tokens", options.get("max_new_tokens", 100), 1),
        "temperature": float(options.get("temperature", 1)),
        "topK": {"modelDefault": None} if top_k is None else {"value": integer("top_k", top_k, 0)},
        "topP": float(options.get("top_p", 0)),
        "minP": float(options.get("min_p", 0)),
        "seed": secrets.randbelow(SEED_LIMIT) if seed is None else integer("seed", seed, 0, bits=64),
        "stop": [as_bytes(stop) for stop in each(options.get("stop", ()))],
        "ignoreEos": bool(options.get("ignore_eos")),
        "dnaOnly": bool(options.get("dna_only")),
        "keepCase": bool(options.get("keep_case")),
        "returnLogits": bool(options.get("return_logits")),
        "topLogprobs": integer("top_logprobs", options.get("top_logprobs", 0), 0),
    }


def derive_seed(seed: int, index: int) -> int:
    """The seed of a run's output, as `replisome generate` has it: XXH64 of the two words."""
    p1, p2, p3, p4, p5 = (
        0x9E3779B185EBCA87,
        0xC2B2AE3D27D4EB4F,
        0x165667B19E3779F9,
        0x85EBCA77C2B2AE63,
        0x27D4EB2F165667C5,
    )
    mask = (1 << 64) - 1

    def rotated(word: int, bits: int) -> int:
        return ((word & mask) << bits | (word & mask) >> (64 - bits)) & mask

    state = p5 + 16
    for word in (seed, index):
        state = (rotated(state ^ (rotated(word * p2, 31) * p1), 27) * p1 + p4) & mask
    state = ((state ^ state >> 33) * p2) & mask
    state = ((state ^ state >> 29) * p3) & mask
    return (state ^ state >> 32) % SEED_LIMIT


def _speculation_of(tokens: list[Token]) -> Speculation | None:
    shares = [token.speculation for token in tokens if token.speculation is not None]
    if not shares:
        return None
    return Speculation(sum(s.drafted for s in shares), sum(s.accepted for s in shares), any(s.relaxed for s in shares))


class Stream:
    """Iterates over one generation's tokens, which gather in the background. One thread reads it; any may cancel it."""

    def __init__(
        self, connection: Connection, prompt: Text, request: dict[str, Any], batch: Batch, window: int = 0
    ) -> None:
        text = as_bytes(prompt)
        _wire.check_size("the request has", len(request["stop"]), _wire.MOST_LIST_ITEMS, "stop strings")
        size = len(text) + sum(map(len, request["stop"]))
        _wire.check_size("the prompt and stop strings have", size, _wire.MOST_REQUEST_BYTES)
        self.seed: int = request["seed"]
        self._wants_logits = request["returnLogits"]
        self._wants_candidates = request["topLogprobs"] > 0
        self._tokens: list[Token] = []
        self._tokens_read = 0
        self._finished: Part | None = None
        self._start = self._first_arrival = time.monotonic()
        self._window = window
        self._tokens_credited = 0
        generation = GenerateRequest(request | {"prompt": text}, batch, window)
        self.request_id = generation.trace
        self._call = Call(connection, generation)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Token:
        with self._call.cancelled_on_exception():
            while self._tokens_read == len(self._tokens) and self._finished is None:
                self._receive()
        if self._tokens_read == len(self._tokens):
            raise StopIteration
        self._tokens_read += 1
        return self._tokens[self._tokens_read - 1]

    def result(self) -> Generation:
        """Waits for the end, and gives the whole answer, whatever has been read of it."""
        with self._call.cancelled_on_exception():
            while self._finished is None:
                self._receive()
        _, finished, arrival = self._finished
        logits = [token.logits for token in self._tokens if token.logits is not None]
        return Generation(
            completion="".join(token.text for token in self._tokens),
            token_ids=[token.id for token in self._tokens],
            logprobs=np.array([token.logprob for token in self._tokens], np.float32),
            logits=np.array(logits, np.float32) if self._wants_logits else None,
            finish_reason=finished["reason"],
            seed=self.seed,
            usage=_wire.record_of(Usage, finished),
            timing=Timing(1000 * (self._first_arrival - self._start), 1000 * (arrival - self._start)),
            handed_off=finished["handedOff"],
            model=_wire.record_of(Model, finished["model"]),
            candidates=[token.candidates for token in self._tokens] if self._wants_candidates else None,
            speculation=_speculation_of(self._tokens),
        )

    def cancel(self) -> None:
        """Ends the request, unless it has ended. Leaving a `with` block or dropping the stream does so too."""
        self._call.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def _receive(self) -> None:
        """A token is received only when the reader wants it, so it counts as taken."""
        kind, body, arrival = part = self._call.next()
        if kind == "finished":
            self._finished = part
            return
        if not self._tokens:
            self._first_arrival = arrival
        logits = _wire.floats(body["logits"]) if self._wants_logits else None
        candidates = tuple(_wire.record_of(Candidate, candidate) for candidate in body["candidates"])
        text = body["text"].decode()
        share = body["speculation"].get("share")
        speculation = None if share is None else Speculation(share["drafted"], share["accepted"], share["relaxed"])
        self._tokens.append(Token(body["position"], body["id"], body["logprob"], text, logits, candidates, speculation))
        if self._window and len(self._tokens) - self._tokens_credited >= self._window / 4:
            self._tokens_credited = len(self._tokens)
            self._call.credit(self._tokens_credited)
