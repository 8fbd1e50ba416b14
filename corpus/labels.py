"""Normalizes and validates labels, and parses label maps."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from ontolore import limits
from ontolore.corpus.examples import Examples
from ontolore.corpus.readers.placeholders import is_placeholder
from ontolore.corpus.readers.table import truncate_for_message
from ontolore.errors import InputError

# The strings that programs write for a missing value. `NA` and `None` are valid labels.
_MISSING_VALUE_KEYS = {"", "nan", "<na>"}
_INVISIBLE = re.compile("[\0\u200b\u200e\u200f\ufe0f\ufeff]")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)(\.0+)?")
_NUMBERED_CLASS = re.compile(r"(?i)(class|label|intent|category|cat|topic|cluster)[\s_-]?[0-9]+")
# A digit, an e-mail address, a URL, or four words or more.
_IDENTIFIER_OR_SENTENCE = re.compile(r"\d|@|://|(?:\s+\S+){3}")
# The maximum number of labels with one example each, by the form of the labels.
_MAX_ONE_SHOT_IDENTIFIERS = 5
_MAX_ONE_SHOT_CODES = 20
_MAX_ONE_SHOT_NAMES = 300
_MAX_DISTINCT_FRACTION = 0.9  # of new labels to labelled examples; above it, the one-shot limits apply


def get_label_key(label: str) -> str:
    """Return the key by which labels are compared. It ignores case, spacing and Unicode form, but no digit.

    >>> [get_label_key(label) for label in ("Positive", "positive ", "007", "2.10", "NA")]
    ['positive', 'positive', '007', '2.10', 'na']
    """
    folded = unicodedata.normalize("NFKC", _INVISIBLE.sub("", label)).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def parse_label(cell: str) -> str | None:
    """Return a cell as a label, or None if it is a missing value.

    >>> parse_label(" NA "), parse_label("NaN"), parse_label(" ")
    ('NA', None, None)
    """
    return None if get_label_key(cell) in _MISSING_VALUE_KEYS else cell.strip()


def parse_label_map(entries: Iterable[str]) -> dict[str, str | None]:
    """Parse the values of `--label-map`.

    Args:
        entries: Strings of the form `OLD,OLD=NEW`, or one such string.

    Returns:
        The new label for each old label's key. None drops the label's rows.

    Raises:
        InputError: If an entry is malformed, or two entries map one label differently.

    >>> parse_label_map(["1,2=negative", "3="])
    {'1': 'negative', '2': 'negative', '3': None}
    """
    label_map: dict[str, str | None] = {}
    for entry in [entries] if isinstance(entries, str) else entries:
        old_labels, _, new_cell = entry.rpartition("=")
        keys = [get_label_key(old_label) for old_label in old_labels.split(",")]
        new_label = parse_label(new_cell)
        has_several_mappings = re.search("=.*,.*=", entry)
        maps_to_missing_value = new_label is None and new_cell.strip()
        if not all(keys) or has_several_mappings or maps_to_missing_value:
            raise InputError(
                f"Cannot read the label map {entry!r}. Write 1,2=negative to rename labels, or 3= to drop one,"
                " and pass --label-map once for each new label."
            )
        for key in keys:
            first_label = label_map.setdefault(key, new_label) or ""
            if get_label_key(first_label) != get_label_key(new_label or ""):
                raise InputError(f"The label map has both {key}={first_label} and {key}={new_label or ''}. Keep one.")
    return label_map


def strip_zero_fraction(label: str) -> str:
    """Return a whole number without its fraction, and any other label unchanged.

    >>> [strip_zero_fraction(label) for label in ("1.0", "-2.00", "007", "2.10")]
    ['1', '-2', '007', '2.10']
    """
    match = _WHOLE_NUMBER.fullmatch(label)
    return match[1] if match else label


def normalize_labels(
    examples: Examples,
    known: Sequence[str] = (),
    label_map: Mapping[str, str | None] | None = None,
    *,
    verbatim: Collection[str] = (),
) -> Examples:
    """Apply a label map, and unify the spellings of each label: to the known one, or else to the first.

    If all labels are whole numbers, `1.0` and `1` are one label, which is spelled `1` unless it is known as `1.0`.

    Args:
        examples: The input.
        known: The labels that the task already has.
        label_map: The new label for each label's key, or None to drop the label's rows.
        verbatim: Labels that keep a fraction such as `.0`.

    Returns:
        The examples that the label map keeps.

    >>> examples = Examples(("a", "b", "c", "d"), ("POSITIVE", "1", "3", "Negative "))
    >>> normalize_labels(examples, ["positive"], {"1": "negative", "3": None})
    Examples(texts=('a', 'b', 'd'), labels=('positive', 'negative', 'negative'))
    """
    labels = [label for label in dict.fromkeys(examples.labels) if label is not None]
    mapped_labels = _apply_label_map(labels, label_map or {})
    spelling_by_key = {get_label_key(label): label for label in known}
    if _are_whole_numbers([*known, *mapped_labels.values()]):
        known_by_number = {strip_zero_fraction(label): label for label in sorted(known, reverse=True)}
        for label in mapped_labels.values():
            if label not in verbatim:
                number = strip_zero_fraction(label)
                spelling_by_key.setdefault(get_label_key(label), known_by_number.get(number, number))
    normalized_labels: dict[str | None, str | None] = {None: None}
    for label, mapped_label in mapped_labels.items():
        normalized_labels[label] = spelling_by_key.setdefault(get_label_key(mapped_label), mapped_label)
    selected = examples.take(row for row, label in enumerate(examples.labels) if label in normalized_labels)
    return Examples(selected.texts, tuple(normalized_labels[label] for label in selected.labels))


def _apply_label_map(labels: Collection[str], label_map: Mapping[str, str | None]) -> dict[str, str]:
    """Return the new label for each of `labels`, omitting those that `label_map` drops."""
    map_keys = match_label_map(labels, label_map)
    new_labels = {label: label_map[map_keys[label]] if label in map_keys else label for label in labels}
    return {label: new_label.strip() for label, new_label in new_labels.items() if new_label is not None}


def match_label_map(labels: Collection[str], label_map: Mapping[str, str | None]) -> dict[str, str]:
    """Find the entries of a label map that apply to some labels.

    If all labels without an entry of their own are whole numbers, `1.0` and `1` match each other.

    Args:
        labels: The labels of the input.
        label_map: The result of `parse_label_map`.

    Returns:
        The key in `label_map` of each label that has one.

    >>> match_label_map(["1.0", "2.0"], {"1": "negative"})
    {'1.0': '1'}
    """
    keys = {label: get_label_key(label) for label in labels}
    matches = {label: key for label, key in keys.items() if key in label_map}
    if not _are_whole_numbers(label for label in labels if label not in matches):
        return matches
    keys_by_number = {strip_zero_fraction(key): key for key in label_map}
    numbers = {label: strip_zero_fraction(key) for label, key in keys.items()}
    return {label: keys_by_number[number] for label, number in numbers.items() if number in keys_by_number} | matches


def _are_whole_numbers(labels: Iterable[str]) -> bool:
    return all(_WHOLE_NUMBER.fullmatch(label) or is_placeholder(label) for label in labels)


def _get_one_shot_limit(labels: Sequence[str]) -> int:
    """Return how many labels like these may have one example each before they count as an identifier column."""
    identifier_count = sum(
        bool(_IDENTIFIER_OR_SENTENCE.search(label)) and not _NUMBERED_CLASS.fullmatch(label) for label in labels
    )
    if identifier_count == len(labels):
        return _MAX_ONE_SHOT_IDENTIFIERS
    code_count = sum(label.isascii() and len(label) <= 2 for label in labels)
    return _MAX_ONE_SHOT_CODES if 2 * (identifier_count + code_count) > len(labels) else _MAX_ONE_SHOT_NAMES


def validate_labels(examples: Examples, source_name: str, known: Collection[str] = (), *, force: bool = False) -> None:
    """Reject labels that probably come from the wrong column, or that exceed the limits.

    Args:
        examples: The input.
        source_name: The name of the input, for the error message.
        known: The labels that the task already has. They count towards the limit, and are never identifiers.
        force: Accept labels that look like identifiers.

    Raises:
        InputError: If nearly every example has a different label and these do not look like class names, or if the
            number or length of the labels exceeds a limit.
    """
    classes = examples.classes
    labelled_count = len(examples) - examples.labels.count(None)
    advice = "Is that the right column? Name the label column with --label-column."

    new_labels = sorted(set(classes).difference(known))
    is_nearly_unique = len(new_labels) > _MAX_DISTINCT_FRACTION * labelled_count
    if not force and is_nearly_unique and len(new_labels) > _get_one_shot_limit(new_labels):
        raise InputError(
            f"{source_name}: {labelled_count:,} examples have {len(classes):,} different labels, such as "
            f"{truncate_for_message(new_labels[0])} and {truncate_for_message(new_labels[1])}. {advice} If they are"
            " labels with one example each, use learn --force."
        )

    label_count = len({*classes, *known})
    if label_count > limits.MAX_LABELS:
        raise InputError(
            f"{source_name}: that makes {label_count:,} labels, and a task may have {limits.MAX_LABELS:,}. {advice}"
        )

    longest_label = max(classes, key=len, default="")
    if len(longest_label) > limits.MAX_LABEL_LENGTH:
        raise InputError(
            f"{source_name}, example {examples.labels.index(longest_label) + 1:,}: the label"
            f" {truncate_for_message(longest_label)} has over {limits.MAX_LABEL_LENGTH:,} characters. {advice}"
        )
