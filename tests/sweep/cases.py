"""The features that may meet in one cluster, and a few cases in which every two of their values do."""

import itertools
import random
from typing import NamedTuple

FEATURES = {
    "model": ("evo2", "wide_evo2", "llama"),
    "precision": ("bf16", "fp32", "fp8", "mxfp8", "nvfp4", "mixed"),
    "kv": ("wide_kv", "fp8_kv"),
    "ranks": (1, 2, 3, 4),
    "handoff": ("local", "same_split", "other_split"),
    "prefixes": ("uncached", "cached"),
    "drafter": ("no_drafter", "ngram", "model", "mtp", "eagle3"),
    "drafts": ("no_drafts", "fixed", "adaptive"),
    "room": ("ample", "tight"),
    "kill": ("no_kill", "kill_worker", "kill_rank"),
}
# No two features have a value in common, so a pair is a set of two values.
IMPOSSIBLE = {
    frozenset((one, other))
    for one, others in [
        ("evo2", (3, 4)),  # it has two heads
        ("wide_evo2", ("mtp", "eagle3")),  # no head is of its width
        ("other_split", ("bf16", "fp8_kv")),  # whose rounding makes more than 1e-4 of a difference in the last bit
        ("no_drafter", ("fixed", "adaptive")),
        ("no_drafts", ("ngram", "model", "mtp", "eagle3")),
        ("kill_rank", (1,)),
    ]
    for other in others
}
CANDIDATES = 20  # for each case


class Case(NamedTuple):
    model: str
    precision: str
    kv: str
    ranks: int  # of the decode workers
    handoff: str
    prefixes: str
    drafter: str
    drafts: str
    room: str
    kill: str

    def __str__(self):
        return "-".join(map(str, self))


def pairs_in(values):
    return set(map(frozenset, itertools.combinations(values, 2)))


def _grown_from(pair, unmet, chance):
    """Each further feature takes a value that meets the most of `unmet`. None if one has no possible value."""
    chosen = {name: value for name, values in FEATURES.items() for value in values if value in pair}
    for name in chance.sample(list(FEATURES), len(FEATURES)):
        if name in chosen:
            continue
        gains = {}
        for value in chance.sample(FEATURES[name], len(FEATURES[name])):
            pairs = {frozenset((value, other)) for other in chosen.values()}
            if not pairs & IMPOSSIBLE:
                gains[value] = len(pairs & unmet)
        if not gains:
            return None
        chosen[name] = max(gains, key=gains.get)
    return Case(**chosen)


def pairwise(seed):
    chance = random.Random(seed)
    wanted = [
        frozenset(pair) for two in itertools.combinations(FEATURES.values(), 2) for pair in itertools.product(*two)
    ]
    unmet, cases = set(wanted) - IMPOSSIBLE, []
    while unmet:
        starts = chance.choices([pair for pair in wanted if pair in unmet], k=CANDIDATES)  # a set's order is not seeded
        candidates = filter(None, (_grown_from(pair, unmet, chance) for pair in starts))
        cases.append(max(candidates, key=lambda case: len(pairs_in(case) & unmet)))
        unmet -= pairs_in(cases[-1])
    return cases
