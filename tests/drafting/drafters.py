"""The demo model's drafters, as a worker's arguments."""

from pathlib import Path

from tests.support.program import FIXTURES

DRAFTERS: dict[str, str | Path] = {
    "ngram": "ngram",
    "model": FIXTURES / "tiny-ecoli-draft",
    "demo-head": "demo-head",
    "mtp": FIXTURES / "heads/evo2-mtp",
    "eagle3": FIXTURES / "heads/evo2-eagle3",
}


def drafting(name: str | None, tokens: int = 3) -> tuple[object, ...]:
    """Drafts are fixed, so that what is checked does not depend on the machine's speed."""
    return () if name is None else ("--draft", DRAFTERS[name], "--draft-tokens", tokens, "--fixed-draft")
