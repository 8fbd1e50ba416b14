"""Learner specs: a learner's name and settings as one string, such as `lnb:features=paper,smoothing=0.1`."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ontolore.errors import InputError

# For each setting, the function that converts its text to its value, or raises ValueError.
SettingParsers = Mapping[str, Callable[[str], Any]]

_SETTING_SEPARATOR = re.compile(r",(?=\s*[\w-]+=)")  # a comma that precedes KEY=; others are part of a value
_MAX_DISPLAYED_LENGTH = 200


def learner_spec(learner: str, **settings: object) -> str:
    """Build the string that selects a learner and its settings.

    Args:
        learner: A learner's name, or a spec to extend.
        **settings: Settings to add or replace. None leaves a setting unchanged, and a list becomes its sorted,
            distinct items, separated by spaces.

    Returns:
        A value for `learner=` or `--learner`, with the settings sorted by name.

    Raises:
        InputError: If `learner` is malformed, or a value contains `,KEY=`.

    >>> learner_spec("lnb:smoothing=1", features="paper", stop_words=["the", "a"], smoothing=None)
    'lnb:features=paper,smoothing=1,stop-words=a the'
    """
    name, setting_texts = parse_spec(learner)
    for key, value in settings.items():
        if value is None:
            continue
        if isinstance(value, Iterable) and not isinstance(value, str):
            text = " ".join(sorted(set(map(str, value))))
        else:
            text = str(value)
        if _SETTING_SEPARATOR.search(text):
            raise InputError(
                f"The setting {key} of {name} contains ',KEY=', which would start another setting. Remove that part."
            )
        setting_texts[key] = text
    return _format_spec(name, setting_texts)


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """Split a spec into its parts, without validating their values.

    Args:
        spec: `NAME` or `NAME:KEY=VALUE,KEY=VALUE`.

    Returns:
        The learner's name, and the text of each setting under its Python name.

    Raises:
        InputError: If `spec` is not a string, or a setting has no value or is repeated.

    >>> parse_spec("nb-t:stop-words=a, the,smoothing=1")
    ('nb-t', {'stop_words': 'a, the', 'smoothing': '1'})
    """
    if not isinstance(spec, str):
        raise InputError(f"Expected a learner's name, but got {spec!r}. Use register_learner to name a function.")
    name, _, settings_text = spec.partition(":")
    assignments = _SETTING_SEPARATOR.split(settings_text) if settings_text else []
    settings = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        key = key.strip().replace("-", "_")
        if not separator or key in settings:
            raise InputError(
                f"Learner {name}: cannot parse {assignment[:40]!r}. Write each setting once, as {name}:KEY=VALUE."
            )
        settings[key] = value.strip()
    return name, settings


def abbreviate_spec(spec: str) -> str:
    """Return `spec` for display, with each long value replaced by its word count and hash.

    >>> abbreviate_spec("lnb:stop-words=" + "word " * 99)[:26]
    'lnb:stop-words=(99 words, '
    """
    name, settings = parse_spec(spec)
    for key, value in settings.items():
        if len(value) > _MAX_DISPLAYED_LENGTH:
            words = value.split()
            digest = hashlib.sha256(" ".join(words).encode(errors="replace")).hexdigest()
            settings[key] = f"({len(words)} words, {digest[:8]})"
    return _format_spec(name, settings)


def make_choice_parser(*choices: str) -> Callable[[str], str]:
    """Return a setting parser that raises ValueError for any text that is not in `choices`."""

    def parse_choice(text: str) -> str:
        if text not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return text

    return parse_choice


def parse_smoothing(text: str) -> float:
    """Parse the setting `smoothing`, or raise ValueError if it is not a number from 1e-6 to 1e6."""
    value = float(text)
    if not 1e-6 <= value <= 1e6:
        raise ValueError("expected a number from 0.000001 to 1000000")
    return value


def parse_stop_words(text: str) -> frozenset[str]:
    """Parse the setting `stop-words`, or raise ValueError if it looks like a file path."""
    if re.fullmatch(r"\S*[/\\]\S*|\S+\.(txt|csv)", text):
        raise ValueError('expected words separated by spaces, not a path; in a shell, use "stop-words=$(cat FILE)"')
    return parse_word_list(text)


def parse_word_list(text: str) -> frozenset[str]:
    r"""Parse a list of words.

    Args:
        text: Words separated by whitespace, commas or semicolons. Lines that start with "# " are comments.

    Returns:
        The words in lower case.

    >>> sorted(parse_word_list("# Bad ones\nThe, a;of\n"))
    ['a', 'of', 'the']
    """
    without_comments = re.sub(r"(?m)^# .*\n", "", text.lstrip("\ufeff"))
    return frozenset(re.findall(r'[^\s,;"]+', without_comments.lower()))


def parse_encoder(text: str) -> str:
    """Parse the setting `encoder`, or raise ValueError if it is a relative path to a directory."""
    if os.path.isdir(text) and not Path(text).is_absolute():  # noqa: PTH112 - Path raises on a long name
        raise ValueError(f"the task stores this setting, so use the absolute path {Path(text).resolve()}")
    return text


def _format_spec(name: str, settings: Mapping[str, str]) -> str:
    settings_text = ",".join(f"{key.replace('_', '-')}={value}" for key, value in sorted(settings.items()))
    return f"{name}:{settings_text}" if settings_text else name
