"""Chooses the default encoder, by the language of the texts and the device."""

import re
from collections.abc import Sequence

from ontolore.corpus.sampling import sample_by_stride

DEFAULT_ENCODERS = {
    ("english", "cpu"): "intfloat/e5-small-v2",
    ("english", "gpu"): "intfloat/e5-base-v2",
    ("multilingual", "cpu"): "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ("multilingual", "gpu"): "FacebookAI/xlm-roberta-base",
}

# Words that are common in English and rare in related languages, which excludes "a", "in", "is", "no", "to" and "was".
_ENGLISH_WORDS = frozenset(
    re.findall(
        r"\w+",
        "the and you your it its this that these with not have has had are be been what how when where why which who "
        "can could would should does did my our they their there she but from about after very too please thanks good "
        "great get if or up out than just",
    )
)
_MAX_SAMPLE_TEXTS = 2_000
_MAX_SAMPLE_CHARACTERS = 1_000  # of each text
_MAX_NON_ASCII_FRACTION = 0.03  # of the letters, counting every letter of a word that is not ASCII
_MIN_ENGLISH_WORD_FRACTION = 0.1
_MIN_FOREIGN_TEXT_WORDS = 8  # a text of this length with none of _ENGLISH_WORDS counts as foreign
_MAX_FOREIGN_TEXT_FRACTION = 0.15


def is_english(texts: Sequence[str]) -> bool:
    """Return True if `texts` are clearly English. A false negative is safe: a multilingual encoder reads English too.

    >>> is_english(["The strap broke after a week."]), is_english(["La correa se rompe en una semana."])
    (True, False)
    """
    sample = sample_by_stride(texts, _MAX_SAMPLE_TEXTS)
    word_lists = [re.findall(r"[^\W\d_]+", text[:_MAX_SAMPLE_CHARACTERS].lower()) for text in sample]
    words = [word for word_list in word_lists for word in word_list]
    non_ascii_letter_count = sum(len(word) for word in words if not word.isascii())
    english_word_count = sum(word in _ENGLISH_WORDS for word in words)
    foreign_text_count = sum(
        len(word_list) >= _MIN_FOREIGN_TEXT_WORDS and _ENGLISH_WORDS.isdisjoint(word_list) for word_list in word_lists
    )
    return (
        non_ascii_letter_count <= _MAX_NON_ASCII_FRACTION * sum(map(len, words))
        and english_word_count >= _MIN_ENGLISH_WORD_FRACTION * len(words)
        and foreign_text_count <= _MAX_FOREIGN_TEXT_FRACTION * len(sample)
    )


def choose_encoder(texts: Sequence[str], device: str | None = None) -> str:
    """Choose the default encoder.

    Args:
        texts: The training texts, whose language is detected.
        device: "cpu", "cuda" or "mps". The default is the best device of this machine.

    Returns:
        The encoder's name on the Hugging Face hub.
    """
    from ontolore.learners.teacher.devices import select_device

    language = "english" if is_english(texts) else "multilingual"
    device_kind = "cpu" if (device or select_device()) == "cpu" else "gpu"
    return DEFAULT_ENCODERS[language, device_kind]
