"""Checks and conversions of what users pass."""

import numbers
import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any, SupportsBytes, TypeVar

from ._errors import InvalidRequestError

Text = str | bytes | SupportsBytes  # such as Biopython's Seq
Item = TypeVar("Item")

BASES = b"ACGTRYSWKMBDHVNacgtryswkmbdhvn"
# Not repeated as a possessive group, which Debian 12's Python 3.11.2 ends in the wrong place.
_BASES_OR_TAG = re.compile(b"[" + BASES + rb"]+|\|[^|]*\|")


def as_bytes(text: Text) -> bytes:
    if isinstance(text, str):
        return text.encode()
    if isinstance(text, bytearray | SupportsBytes):
        return bytes(text)
    advice = "; pass its .seq" if hasattr(text, "seq") else ""
    raise TypeError(f"expected one string, not a {type(text).__name__}{advice}")


def is_text(value: object) -> bool:
    return isinstance(value, str | bytearray | SupportsBytes)


def each(items: Iterable[Item]) -> Iterable[Item]:
    """One sequence or name, where several may be given, stands for a list of one."""
    given: Any = items
    if isinstance(given, Mapping):
        raise TypeError("expected a list, not a mapping; pass its .values()")
    # A FASTA library's record, which has a .seq, would yield its letters too.
    return [given] if is_text(given) or hasattr(given, "seq") else iter(given)


def as_dna(text: Text) -> bytes:
    """IUPAC's codes and |species tags|, as the commands take. Anything else would get a score that means nothing."""
    sequence = as_bytes(text)
    valid = 0
    while match := _BASES_OR_TAG.match(sequence, valid):
        valid = match.end()
    if valid == len(sequence):
        return sequence
    rest = sequence[valid:].partition(b"|")[0]
    if not rest:
        cause = "a species tag has no closing |"
    elif rest[:1].isalpha() and re.search(b"[EFILPQ]", rest.upper()):
        cause = "this looks like protein, and the model reads DNA"
    elif rest[:1] in b"Uu":
        cause = "this looks like RNA, and the model reads DNA; write T for U"
    elif rest[:1].isspace():
        cause = "remove blanks and line ends"
    else:
        cause = "only IUPAC's codes for DNA and |species tags| are read"
    raise InvalidRequestError(f"position {valid + 1} has {repr(sequence[valid : valid + 1])[1:]}: {cause}")


def integer(name: str, value: Any, least: int, bits: int = 63) -> int:  # noqa: ANN401
    """Takes NumPy's integers too, which Cap'n Proto would not."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if not least <= number < 1 << bits:
        raise InvalidRequestError(f"{name} must be at least {least} and below 2^{bits}, not {number}")
    return number


def seconds(name: str, value: object, *, may_be_zero: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number of seconds, not {value!r:.80}")
    number = float(value)
    if not (number > 0 or (may_be_zero and number == 0)):
        raise InvalidRequestError(f"{name} must be {'at least' if may_be_zero else 'more than'} 0 s, not {number:g}")
    return number


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidRequestError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_keywords(given: Mapping[str, object], known: type) -> None:
    for name in given:
        if name not in known.__annotations__:
            raise TypeError(f"there is no option {name!r}; the options are {', '.join(known.__annotations__)}")
