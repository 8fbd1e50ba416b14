import os
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.terms import NO_TERM, compute_term_ids, contains_terms, normalise_term, scan, spell
from ontolore.errors import InputError

EDGE_CASE_CHARACTERS = "aB1 '’ʼ:;-()!?.\n\0\ud800\u200d\u0301\u0307İßŉ好ｶﾞกิำहि👍🏽\ufe0f\U00020000"
TEXTS = st.text(st.characters() | st.sampled_from(EDGE_CASE_CHARACTERS), max_size=40)


def extract_terms(text):
    return spell([text], scan([text]).ids)


def extract_words(text):
    return [term for term in extract_terms(text) if " " not in term]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Works well, 10/10.", ["works", "well", "10"]),
        ("'quoted' don't dogs'", ["quoted", "don't", "dogs"]),
        ("质量很好iPhone", ["质", "量", "很", "好", "iphone"]),
        ("すごいカメラ", ["す", "ご", "い", "カ", "メ", "ラ"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก"]),
        ("यह किताब अच्छी है।", ["यह", "किताब", "अच्छी", "है"]),
        ("정말 좋아요", ["정말", "좋아요"]),
        ("nice👍🏽❤️", ["nice", "👍", "❤"]),
        ("why?! :) :-( a:b", ["why", "?", "!", ":)", ":-(", "a", "b"]),
        ("bad\ud800ly\0made", ["bad", "ly", "made"]),
        (" \n…", []),
    ],
)
def test_scan_tokenizes_every_script(text, expected):
    assert extract_words(text) == expected


@pytest.mark.parametrize(
    "spellings",
    [
        ("don't", "don’t", "DON'T", "donʼt", "ｄｏｎ＇ｔ"),
        ("café", unicodedata.normalize("NFD", "CAFÉ")),
        ("straße", "STRASSE", "stra\xadsse"),
        ("İyi", "iyi"),
        ("ｶﾞ", "ガ"),
        ("well made", "well-made", "well\xa0made\r\n"),
    ],
)
def test_compute_term_ids_ignores_spelling_variants(spellings):
    assert len(set(compute_term_ids(spellings))) == 1
    assert len(set(map(normalise_term, spellings))) == 1


def test_scan_deduplicates_terms():
    assert extract_terms("so so so good") == ["so", "so so", "good", "so good"]


def test_scan_keeps_all_terms_of_long_text():
    assert len(scan([" ".join(f"w{number}" for number in range(5000))]).ids) == 5000 + 4999


@given(st.lists(TEXTS, max_size=6))
def test_scan_is_independent_of_batch(batch):
    rows = scan(batch)
    assert len(rows) == len(batch)
    for row, text in enumerate(batch):
        assert rows.ids[rows.row_indices == row].tolist() == scan([text + "\n"]).ids.tolist()


@given(st.lists(TEXTS, max_size=4))
def test_spell_inverts_compute_term_ids(batch):
    ids = scan(batch).ids
    spellings = spell(batch, ids)
    assert compute_term_ids(spellings).tolist() == ids.tolist()
    assert list(map(normalise_term, spellings)) == spellings


def test_scan_and_spell_keep_order_across_batches():
    batch = [f"w{number}" for number in range(4500)]
    rows = scan(batch)
    assert rows.offsets.tolist() == list(range(4501))
    assert spell(batch, rows.ids) == batch


@pytest.mark.parametrize("text", ["", "...", "one two three"])
def test_normalise_term_requires_one_or_two_words(text):
    assert compute_term_ids(["a", text, "b"])[1] == NO_TERM
    with pytest.raises(InputError, match="one word or two"):
        normalise_term(text)


def test_contains_terms_matches_words_in_bigrams():
    ids = compute_term_ids(["acme", "acme rocks", "buy acme", "rocks", "not bad", "bad not", "bad"])
    assert np.flatnonzero(contains_terms(ids, compute_term_ids(["acme", "not bad"]))).tolist() == [0, 1, 2, 4]


def test_compute_term_ids_works_without_numba_cache(tmp_path):
    (tmp_path / "file").touch()
    unwritable_cache = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": f"{tmp_path}/file/cache",
    }
    code = "from ontolore.corpus.terms import compute_term_ids; print(compute_term_ids(['very good'])[0])"
    process = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | unwritable_cache, capture_output=True, check=True
    )
    assert int(process.stdout) == compute_term_ids(["very good"])[0]
