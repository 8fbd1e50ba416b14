"""Normalizes text, and classifies characters for the tokenizer.

Stored models depend on both, so both follow Unicode 15.0 on every Python version. Categories come from a bundled table.
Unicode guarantees that normalisation and case folding are stable for assigned characters, so `fold_text` only has to
hide the unassigned ones from Python's newer tables.
"""

import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from itertools import chain, pairwise
from unicodedata import is_normalized, normalize

import numpy as np
from numpy.typing import NDArray

# The kinds of character. A SEPARATOR ends a word, adjacent LETTERs form a word, a STANDALONE character is a word by
# itself, and a MARK extends the preceding word.
SEPARATOR, LETTER, STANDALONE, MARK = range(4)
MAX_CODE_POINT = 0x1FFFF  # represents all higher code points, nearly all of which are ideographs

_KIND_OF_CLASS = {"letter": LETTER, "symbol": STANDALONE, "mark": MARK}
_GRAPHEME_JOINER = "\u034f"
_PLACEHOLDER = "\uffff"  # a noncharacter, which no Unicode version will assign
# Thai and Lao, Myanmar, Khmer, ideographic iteration marks, kana, ideographs
_UNSPACED_SCRIPT_RANGES = [(0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3005, 0x312F), (0x31F0, 0x9FFF)]
# Soft hyphens, joiners, direction marks, variation selectors, skin tones and tags never change a word.
_INVISIBLE_SET = (
    "\xad\u0640\u200c-\u200f\u202a-\u202e\u2060-\u2069\u20e3\ufe00-\ufe0f\ufeff"
    "\U0001f3fb-\U0001f3ff\U000e0000-\U000e01ef"
)
_INVISIBLE = re.compile(f"[{_INVISIBLE_SET}]")
# Apostrophes are unified. The rest are separators anyway, but replacing them puts most English on the ASCII fast path.
_PUNCTUATION = [("’", "'"), ("´", "'"), *((separator, " ") for separator in "‘“”–—…\xa0")]
# A chunk ends before a space or an ideograph, because those never compose with the preceding character.
_NORMALIZATION_CHUNK = re.compile(".{1,256}[^ \u4e00-\u9fff]*", re.DOTALL)
_MAX_MARK_RUN = 500  # marks on one letter. Normalization sorts them, in quadratic time.
_LONG_MARK_RUN = re.compile(rf"(?<![\W\u0640\uff9e\uff9f])[\W\u0640\uff9e\uff9f]{{{_MAX_MARK_RUN},}}")


def fold_text(text: str) -> str:
    """Return the canonical form of `text`, which ignores case, width, composition and the type of apostrophe.

    >>> fold_text("ＤＯＮ’T Straße")
    "don't strasse"
    """
    for typographic, plain in _PUNCTUATION:
        if typographic in text:  # faster than a `replace` that finds nothing
            text = text.replace(typographic, plain)
    if text.isascii():
        return text.lower()
    special_characters = "".join(_compile_special_pattern().findall(text))
    if not special_characters:
        return _fold_assigned(text, invisible_characters=())
    invisible_characters = set(_INVISIBLE.findall(special_characters))
    unassigned_characters = _compile_unassigned_pattern().findall(special_characters)
    if not unassigned_characters:
        return _fold_assigned(text, invisible_characters=invisible_characters)
    folded = _fold_assigned(mask_unassigned(text), invisible_characters=invisible_characters)
    parts = zip(folded.split(_PLACEHOLDER), [*unassigned_characters, ""], strict=True)
    return "".join(chain.from_iterable(parts))


def mask_unassigned(text: str) -> str:
    """Replace the characters that Unicode 15.0 does not assign with U+FFFF, except emoji and invisible ones.

    Args:
        text: Any string.

    Returns:
        A string of the same length, for which `str.lower` and `str.isalpha` do not depend on the Python version.

    >>> mask_unassigned("a\\u1c89").isalpha()
    False
    """
    return text if text.isascii() else _compile_unassigned_pattern().sub(_PLACEHOLDER, text)


def _fold_assigned(text: str, *, invisible_characters: Iterable[str]) -> str:
    if len(text) > _MAX_MARK_RUN:
        text = _LONG_MARK_RUN.sub(_insert_grapheme_joiners, text)
    normalised = _normalize_text(text.replace("İ", "i"))
    folded = normalised.casefold().replace("\u0640", "")  # the only invisible character that normalisation produces
    for character in invisible_characters:
        folded = folded.replace(character, "")
    if folded != normalised:
        folded = _normalize_text(folded)
    return folded.replace("ʼ", "'")


@cache
def _load_class_ranges() -> dict[str, list[range]]:
    """Return the code point ranges of each character class in Unicode 15.0."""
    lines = files("ontolore.corpus").joinpath("unicode-15.0.txt").read_text("ascii").splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    boundaries = [int(start, 16) for start, _ in rows] + [sys.maxunicode + 1]
    class_ranges: dict[str, list[range]] = {}
    for (_, class_name), (start, stop) in zip(rows, pairwise(boundaries), strict=True):
        class_ranges.setdefault(class_name, []).append(range(start, stop))
    return class_ranges


@cache
def _compile_special_pattern() -> re.Pattern[str]:
    """Return a fast pattern that matches every invisible or unassigned character, and some rare others.

    The set is negated, so that one bitmap lookup rules out an ordinary character.
    """
    code_points = np.arange(MAX_CODE_POINT, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    ordinary_runs = re.finditer(f"[^{_format_unassigned_candidates()}{_INVISIBLE_SET}]+", code_points)
    return re.compile(f"[^{_format_ranges([range(*run.span()) for run in ordinary_runs])}]")


@cache
def _compile_unassigned_pattern() -> re.Pattern[str]:
    """Return a pattern for one character that Unicode 15.0 does not assign, except emoji and invisible ones."""
    unassigned_set = _format_ranges(_load_class_ranges()["unassigned"])
    return re.compile(f"[{_format_unassigned_candidates()}](?<=[{unassigned_set}])(?<![{_INVISIBLE_SET}])")


def _format_unassigned_candidates() -> str:
    """Return a character set's contents: unassigned characters up to U+FFFF, and all higher ones except emoji.

    `re` tests characters up to U+FFFF with a bitmap, but higher ranges one by one, and hundreds of those are
    unassigned. Emoji have no case or decomposition in any Unicode version.
    """
    bmp_ranges = [codes for codes in _load_class_ranges()["unassigned"] if codes.stop <= 0x10000]
    return _format_ranges([*bmp_ranges, range(0x10000, 0x1F300), range(0x1FB00, sys.maxunicode + 1)])


def _format_ranges(code_ranges: list[range]) -> str:
    return "".join(f"{chr(codes[0])}-{chr(codes[-1])}" for codes in code_ranges)


def _normalize_text(text: str) -> str:
    """Return the NFKC form. Composition is slow, especially for Chinese, so chunks that do not need it skip it."""
    if len(text) <= _MAX_MARK_RUN:
        return _normalize_chunk(text)
    return "".join(map(_normalize_chunk, _NORMALIZATION_CHUNK.findall(text)))


def _normalize_chunk(chunk: str) -> str:
    return chunk if is_normalized("NFKC", chunk) else normalize("NFC", normalize("NFKD", chunk))


def _insert_grapheme_joiners(run: re.Match[str]) -> str:
    """Append a grapheme joiner to each segment that contains marks, as Unicode's stream-safe format does."""
    text = run[0]
    segments = []
    for start in range(0, len(text), _MAX_MARK_RUN):
        segment = text[start : start + _MAX_MARK_RUN]
        has_marks = any(map(unicodedata.combining, normalize("NFKD", segment)))
        segments.append(segment + _GRAPHEME_JOINER if has_marks else segment)
    return "".join(segments)


@cache
def get_character_kinds() -> NDArray[np.uint8]:
    """Return the kind of each character, indexed by code point, up to MAX_CODE_POINT."""
    kinds = np.full(MAX_CODE_POINT + 1, SEPARATOR, np.uint8)
    for class_name, kind in _KIND_OF_CLASS.items():
        for codes in _load_class_ranges()[class_name]:
            kinds[codes.start : codes.stop] = kind
    for first, last in _UNSPACED_SCRIPT_RANGES:
        script = kinds[first : last + 1]
        script[script == LETTER] = STANDALONE
    kinds[0xFA0E:0xFA2A] = STANDALONE  # the compatibility ideographs that normalization leaves unchanged
    kinds[0x1F000:0x1FB00] = STANDALONE  # emoji, including those newer than Unicode 15.0
    kinds[[ord("!"), ord("?"), MAX_CODE_POINT]] = STANDALONE
    kinds[0xFFFD] = SEPARATOR  # the replacement character for an invalid byte
    return kinds
