"""A case's requests, which are the same for its cluster and for the plain server."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

from tests.faults.load import dna
from tests.support.program import PATIENCE_SECONDS

PAGE_TOKENS = 64
STREAMS = 4
WINDOW = 12
SAMPLINGS = [
    {"temperature": 0},
    {"top_k": 4},
    {"temperature": 0.7, "top_k": 0, "top_p": 0.9},
    {"temperature": 1.5, "top_k": 0, "min_p": 0.2},
]


def _score(client, sequence):
    """With the tokens that it would have as a prompt, so that the two can share a prefix."""
    bos = client.describe().prompt_start > 0
    return client.score(sequence, prepend_bos=bos, per_token=True, timeout=PATIENCE_SECONDS)


class Workload:
    """With `pages`, the streams' prompts leave one page of such a cache free, and each stream needs two more. So none
    can end until another is preempted."""

    def __init__(self, seed, pages=None):
        self._seed, self._pages = seed, pages

    def run(self, client, in_mid_stream=lambda: None):
        """Gives the answers by name."""
        chance = random.Random(self._seed)
        genome = dna(chance.random(), 4096)
        answers = self._one_by_one(client, chance, genome)
        streams = self._begin_streams(client, chance, genome)
        in_mid_stream()
        for stream in streams:  # past what a killed worker can have sent, so that all hold room on its heir
            list(itertools.islice(stream, WINDOW + 1))
        with ThreadPoolExecutor(2 * STREAMS) as pool:
            rest = {f"stream {index}": pool.submit(stream.result) for index, stream in enumerate(streams)}
            for length in chance.sample(range(2, 300), 2):
                rest[f"score of {length} among streams"] = pool.submit(_score, client, genome[:length])
        return answers | {name: future.result() for name, future in rest.items()}

    @staticmethod
    def _one_by_one(client, chance, genome):
        """Each but the first two can start from what an earlier one has left in a prefix cache."""

        def generate(prompt, tokens, **options):
            sampling = {"seed": chance.getrandbits(32), "dna_only": True} | chance.choice(SAMPLINGS) | options
            return client.generate(prompt, max_new_tokens=tokens, timeout=PATIENCE_SECONDS, **sampling)

        scored = chance.randint(33, 70)
        prompt = genome[: scored + chance.randint(110, 130)]
        answers = {"short prompt": generate(genome[-chance.randint(1, 20) :], 30, return_logits=True, ignore_eos=True)}
        answers["score"] = _score(client, genome[:scored])
        answers["longer score"] = _score(client, genome[: scored + 35])
        answers["long prompt"] = first = generate(prompt, chance.randint(33, 50), top_logprobs=3, ignore_eos=True)
        answers["sequel"] = generate(prompt + first.completion + "ACG", 20, ignore_eos=True)
        answers["repeat with a stop"] = generate(prompt, 40, stop=["GA", "TTT"])
        return answers

    def _begin_streams(self, client, chance, genome):
        """Their windows keep them from ending. The first begins as the earlier prompts did."""
        streams = []
        for index, sampling in enumerate(chance.sample(SAMPLINGS, STREAMS)):
            if self._pages:
                pages = (self._pages - 1 + index) // STREAMS
                spare = chance.randint(44, 62)  # for what is read of each in turn, the window and a draft
            else:
                pages, spare = chance.randint(2, 5), chance.choice((0, 1, 5, 63))
            length = pages * PAGE_TOKENS - spare
            stream = client.stream(
                dna(chance.random(), length) if index else genome[:length],
                max_new_tokens=spare + PAGE_TOKENS + chance.randint(2, 10),
                seed=chance.getrandbits(32),
                ignore_eos=True,
                dna_only=chance.random() < 0.7,
                window=WINDOW,
                timeout=PATIENCE_SECONDS,
                **sampling,
            )
            list(itertools.islice(stream, chance.randint(1, 8)))
            streams.append(stream)
        return streams
