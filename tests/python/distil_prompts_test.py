"""The prompts that tools/distil_head.py takes from a user's file. They need no torch."""

import gzip
import random
import textwrap

import pytest

from tools.distil import DistilError, prompts

GENES = ["".join(random.Random(length).choices("ACGT", k=length)) for length in (9000, 70)]


def fasta(width=60, first=GENES[0]):
    return "".join(f">gene\n{textwrap.fill(gene, width)}\n" for gene in (first, GENES[1]))


@pytest.fixture
def draw(tmp_path):
    def from_file(content, *, fasta=True, length=32, count=200, seed=1):
        (tmp_path / "in").write_bytes(content if isinstance(content, bytes) else content.encode())
        return prompts.Prompts(tmp_path / "in", fasta=fasta, length=length, seed=seed).draw(count)

    return from_file


def test_prompts_are_seeded_pieces_of_one_record(draw):
    drawn = draw(fasta())
    assert all(len(prompt) == 32 and any(prompt in gene for gene in GENES) for prompt in drawn)
    assert len(set(drawn)) > 190
    assert drawn == draw(fasta()) != draw(fasta(), seed=2)


SAVED = {
    "gzip": gzip.compress(fasta().encode()),
    "joined gzip": gzip.compress(fasta()[:999].encode()) + gzip.compress(fasta()[999:].encode()),
    "crlf": fasta().replace("\n", "\r\n"),
    "cr": fasta().replace("\n", "\r"),
    "a BOM for each record": fasta().replace(">", "\ufeff>"),
    "lower case": fasta().lower(),
    "one line": fasta(10_000).rstrip(),
    "blanks and comments": "\n;note\n" + fasta().replace("\n", " \t\n\n").replace("AC", "A C"),
    "latin-1 header": fasta().replace("gene", "gène").encode("latin-1"),
    "ambiguous ends": fasta(first="NNnR" + GENES[0] + "N" * 200),
    "wrapped species tag": fasta(20, "|D__BACTERIA;S__ESCHERICHIA COLI|" + GENES[0]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_users_save_it_gives_the_clean_files_prompts(draw, form):
    assert draw(SAVED[form]) == draw(fasta())


def test_no_prompt_spans_an_n_or_a_header(draw):
    assert set(draw(">a\nAAAANCCCC\n>b\nGGGG\nYTTT", length=4)) == {"AAAA", "CCCC", "GGGG"}


def test_a_large_file_is_sampled_to_its_end_in_bounded_memory(draw, monkeypatch):
    monkeypatch.setattr(prompts, "MOST_STRETCHES", 100)
    drawn = set(draw("".join(f">\n{'AC'[i // 500]}{GENES[0][i:][:31]}\n" for i in range(1000)), count=2000))
    assert len(drawn) == 100
    assert 35 < sum(prompt[0] == "C" for prompt in drawn) < 65


def test_text_keeps_its_case_and_has_plain_line_ends(draw):
    assert draw("\ufeff> Héllo,\r\nN", fasta=False, length=10, count=1) == ["> Héllo,\nN"]


@pytest.mark.parametrize(
    ("content", "is_fasta", "cause"),
    [
        ("", True, "does not have the 32 of A, C, G and T in a row"),
        (">a\n" + "N" * 99, True, "does not have the 32 of A, C, G and T in a row"),
        ("@read\nACGT", True, "line 1 is no header"),
        (fasta().encode("utf-16"), True, "FASTA in UTF-8"),
        (">a\nACGT\nMKVLE", True, "line 3 has 'L'"),
        (">a\nAC-GT", True, "line 2 has '-'"),
        (">a\n|D__BACTERIA\n>b\nACGT", True, "tag before line 3 has no closing"),
        (SAVED["gzip"][:-20], True, "ended before"),
        ("é".encode("latin-1") * 99, False, "is not UTF-8"),
        ("short", False, "does not have the 32 characters"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_with_its_cause(draw, content, is_fasta, cause):
    with pytest.raises(DistilError, match=cause):
        draw(content, fasta=is_fasta)
