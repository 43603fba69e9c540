"""Random prompts from a FASTA or text file of any size, which is read once."""

import gzip
import io
import random
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import DistilError

STRETCH = 8192  # characters
MOST_STRETCHES = 8192
_NOT_IUPAC = re.compile("[^ACGTRYSWKMBDHVNacgtryswkmbdhvn]")
_AMBIGUOUS = re.compile("[^ACGT]+")


def _lines(path: Path, errors: str) -> Iterator[str]:
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        with io.TextIOWrapper(stream, "utf-8-sig", errors) as text:
            yield from text


def _bases(lines: Iterable[str]) -> Iterator[str | None]:
    """Pieces of ACGT, and None where the next does not follow on: at a header, or a code such as N."""
    in_record = in_tag = False
    for number, raw in enumerate(lines, 1):
        line = "".join(raw.lstrip("\ufeff").split())  # files that were joined have a BOM each
        if not line or line[0] == ";":
            continue
        if line[0] == ">":
            if in_tag:
                raise DistilError(f"a species tag before line {number} has no closing |")
            in_record = True
            yield None
            continue
        if not in_record:
            raise DistilError(f"line {number} is no header, as FASTA in UTF-8 begins with: {line[:20]!r}")
        parts = line.split("|")
        sequence = "".join(parts[in_tag::2])
        in_tag ^= len(parts) % 2 == 0
        if wrong := _NOT_IUPAC.search(sequence):
            raise DistilError(f"line {number} has {wrong[0]!r}, which is none of IUPAC's codes for DNA")
        first, *others = _AMBIGUOUS.split(sequence.upper())
        yield first
        for piece in others:
            yield None
            yield piece
    if in_tag:
        raise DistilError("the last species tag has no closing |")


def _stretches(pieces: Iterable[str | None]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        if piece is None:
            yield rest
            rest = ""
            continue
        rest += piece
        whole = len(rest) - len(rest) % STRETCH
        yield from (rest[start : start + STRETCH] for start in range(0, whole, STRETCH))
        rest = rest[whole:]
    yield rest


class Prompts:
    """Keeps an even sample of the file's stretches that have at least `length` characters."""

    def __init__(self, path: Path, *, fasta: bool, length: int, seed: int) -> None:
        if length > STRETCH:
            raise DistilError(f"a prompt has at most {STRETCH} characters, not {length}")
        self._length = length
        self._random = random.Random(seed)
        self._kept: list[str] = []
        # A header may be in any encoding, since nothing of it is used.
        pieces = _bases(_lines(path, "replace")) if fasta else _lines(path, "strict")
        try:
            for seen, stretch in enumerate(text for text in _stretches(pieces) if len(text) >= length):
                if seen < MOST_STRETCHES:
                    self._kept.append(stretch)
                elif (place := self._random.randrange(seen + 1)) < MOST_STRETCHES:
                    self._kept[place] = stretch
        except UnicodeDecodeError:
            raise DistilError(f"{path} is not UTF-8 text") from None
        except (DistilError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DistilError(f"{path}: {error}") from None
        if not self._kept:
            wanted = "of A, C, G and T in a row" if fasta else "characters"
            raise DistilError(f"{path} does not have the {length} {wanted} that a prompt needs")

    def draw(self, count: int) -> list[str]:
        places = [len(stretch) - self._length + 1 for stretch in self._kept]
        chosen = self._random.choices(range(len(places)), places, k=count)
        starts = [self._random.randrange(places[index]) for index in chosen]
        return [self._kept[index][start : start + self._length] for index, start in zip(chosen, starts, strict=True)]

    def draw_long(self, length: int) -> str:
        """Stretches end to end."""
        text = ""
        while len(text) < length:
            text += self._random.choice(self._kept)
        return text[:length]
