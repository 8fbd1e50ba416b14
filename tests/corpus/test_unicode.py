"""Terms follow Unicode 15.0 on every Python version. The digests come from release 0.3.0 on Python 3.12."""

import hashlib
import re
import unicodedata

import pytest

from ontolore.corpus.terms import scan, spell
from ontolore.corpus.unicode import _INVISIBLE, fold_text, get_character_kinds, mask_unassigned


def compute_digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def test_get_character_kinds_matches_release():
    assert compute_digest(get_character_kinds().tobytes()) == "8144a2af5e18c8c5"


def test_fold_text_matches_release():
    codes = [*range(0x20000), *range(0x2EBF0, 0x30000), *range(0xE0000, 0xE0200)]  # the rest is ideographs or unused
    text = "".join(f"A{chr(code)}\u0307\u0316" for code in codes)
    assert compute_digest(fold_text(text).encode(errors="surrogatepass")) == "ad53ddf0e14c41e0"


def test_fold_text_ignores_newer_letters_in_long_runs():
    text = "a" + "\U0002ebf0\u0301" * 600 + "\u1c89\u0301" * 600
    assert compute_digest(fold_text(text).encode()) == "8637ea8de0bd65e6"


def test_fold_text_deletes_decomposed_invisible_characters():
    decomposable = [character for character in map(chr, range(0x30000)) if unicodedata.decomposition(character)]
    assert [character for character in decomposable if _INVISIBLE.search(fold_text(character))] == []
    assert fold_text("\ufe71") == "\u064b"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ua7cbX", ["x"]),  # a capital letter in Unicode 16.0
        ("a\U0001ccd6b", ["a", "b"]),  # decomposes to A in 16.0
        ("\ua7f1z", ["z"]),  # decomposes to S in 17.0
        ("e\u0897\u0301", ["e"]),  # a combining mark in 16.0
        ("\U0001fae9\uffff\U0002ebf0", ["\U0001fae9", "\U0002ebf0"]),  # newer emoji and ideographs are words
    ],
)
def test_scan_ignores_properties_of_newer_characters(text, expected):
    assert [term for term in spell([text], scan([text]).ids) if " " not in term] == expected


def test_mask_unassigned_keeps_unicode_15_letters():
    masked = mask_unassigned("".join(map(chr, range(0x34000))))
    assert len(masked) == 0x34000
    assert len(re.findall(r"\w", masked)) == 137_936
