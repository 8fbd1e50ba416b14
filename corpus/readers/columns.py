"""Finds a table's header row, and its text and label columns."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from ontolore.errors import InputError, format_suggestion

# The conventional column names, in tiers of decreasing priority: `label` is preferred to `category`.
# Two columns in one tier are ambiguous.
TEXT_NAMES = (
    {"text"},
    {"review", "content", "message", "sentence", "body", "comment", "tweet", "utterance", "document"}
    | {"texts", "reviews", "reviewtext", "reviewbody", "commenttext", "tweettext", "messagetext"},
    {"term", "word"},
)
LABEL_NAMES = ({"label"}, {"class", "category", "sentiment", "polarity", "intent", "labels"})
HEADER_SEARCH_ROWS = 30

_ALL_TEXT_NAMES = set[str]().union(*TEXT_NAMES)
_HEADER_NAME_GROUPS = (_ALL_TEXT_NAMES, set[str]().union(*LABEL_NAMES), {"id", "index"})
_NAME_LENGTH_LIMIT = 200  # a cell of this length or more is not a column name
_MAX_MESSAGE_COLUMNS = 50
_MAX_MESSAGE_NAME_LENGTH = 40


def get_column_key(name: str) -> str:
    """Return the key by which column names are compared. It ignores case, Unicode form and word separators.

    >>> get_column_key(" Review_Text ") == get_column_key("reviewText")
    True
    """
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def score_header(row: Sequence[str], named_columns: Collection[str]) -> int:
    """Score the evidence that a row is a header.

    Args:
        row: The cells.
        named_columns: The column names in the user's options.

    Returns:
        One point for each of `named_columns` in the row, and one each for a conventional text, label and id name.

    >>> score_header(["ID", "Review", "Stars"], ["stars"]), score_header(["good", "positive"], [])
    (3, 0)
    """
    keys = {get_column_key(cell) for cell in row if len(cell) < _NAME_LENGTH_LIMIT}
    named_keys = set(map(get_column_key, named_columns))
    conventional_count = sum(not keys.isdisjoint(names - named_keys) for names in _HEADER_NAME_GROUPS)
    return len(keys & named_keys) + conventional_count


def is_text_column_name(name: str, named_columns: Collection[str]) -> bool:
    """Return whether `name` is a conventional name for a text column, or one of `named_columns`."""
    return get_column_key(name) in {*_ALL_TEXT_NAMES, *map(get_column_key, named_columns)}


def find_header(rows: Sequence[Sequence[str]], named_columns: Collection[str]) -> int | None:
    """Find the header among a table's first rows, which may also contain a title.

    Args:
        rows: The first rows.
        named_columns: The column names in the user's options.

    Returns:
        The index of the first row with the highest score, or None if no row is a plausible header.

    >>> find_header([["Reviews, March"], [], ["text", "label"], ["good", "positive"]], [])
    2
    """
    best_index = None
    best_score = 0
    max_previous_width = 0
    for index, row in enumerate(rows):
        score = score_header(row, named_columns)
        width = sum(bool(cell.strip()) for cell in row)
        # A single conventional name below rows of the same width is a value, such as the label `review`.
        if score > best_score and (score > 1 or width > max_previous_width):
            best_index = index
            best_score = score
        max_previous_width = max(max_previous_width, width)
    return best_index


def find_named_column(columns: Sequence[str], name: str, source_name: str) -> int:
    """Find the column that the user named.

    Args:
        columns: The table's column names.
        name: The name to find. An exact match is preferred to a match by `get_column_key`.
        source_name: The table's name in error messages.

    Returns:
        The column's index.

    Raises:
        InputError: If no column or several columns match.
    """
    indices = _match_column_name(columns, name)
    if not indices:
        raise InputError(
            f"{source_name}: no column {name!r} among {_format_columns(columns)}.{format_suggestion(name, columns)}"
        )
    if len(indices) > 1:
        raise InputError(f"{source_name}: {len(indices)} columns are named {name!r}. Rename all but one.")
    return indices[0]


def find_ignored_columns(columns: Sequence[str], ignore_columns: Iterable[str]) -> set[int]:
    """Return the indices of the columns that `ignore_columns` names. A table need not have all of them."""
    names = [ignore_columns] if isinstance(ignore_columns, str) else ignore_columns or ()
    return {index for name in names for index in _match_column_name(columns, str(name))}


def find_predicted_columns(columns: Sequence[str]) -> list[int]:
    """Find the label columns that `predict` wrote, by the other columns that it writes with them.

    `predict` prefixes `predicted_` to a name that the table already has.

    Args:
        columns: The table's column names.

    Returns:
        The index of the label column of each run of `predict`.

    >>> find_predicted_columns(["text", "sentiment", "label", "probability", "model", "evidence"])
    [2]
    >>> find_predicted_columns(["text", "label", "predicted_label", "probability", "model", "evidence"])
    [2]
    >>> find_predicted_columns(["text", "label", "model", "evidence"])
    []
    """
    keys = [get_column_key(column) for column in columns]
    base_keys = [re.sub("^(predicted)+", "", key) for key in keys]
    score_indices = [index for index, key in enumerate(base_keys) if key == "probability"]
    run_count = min(len(score_indices), max(base_keys.count("model"), base_keys.count("evidence")))
    if not run_count and {"model", "evidence"} <= set(keys):  # from JSON or `to_pandas`, which have `scores`
        score_indices = [index for index, key in enumerate(keys) if key.partition(".")[0] == "scores"][:1]
        run_count = len(score_indices)
    # A prediction comes directly before its scores. If it was renamed there, `label` is some other column.
    previous_indices = [index - 1 for index in score_indices[-run_count:] if index and base_keys[index - 1] != "label"]
    run_count -= sum(bool(re.search("pred|guess|label", keys[index])) for index in previous_indices)
    label_indices = [index for index, key in enumerate(base_keys) if key == "label"]
    label_indices.sort(key=lambda index: len(keys[index]))
    return label_indices[-run_count:] if run_count > 0 else []


def join_columns(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """Merge the column names that were read from two files of one task.

    Args:
        first: The column name for each role, such as "text", in the first file.
        second: The same for the second file.

    Returns:
        The distinct names for each role, joined with " / ".

    >>> join_columns({"text": "text", "label": "label"}, {"text": "review"})
    {'text': 'text / review', 'label': 'label'}
    """
    joined = dict(first)
    for role, column in second.items():
        if role not in joined:
            joined[role] = column
        if column not in joined[role].split(" / "):
            joined[role] += f" / {column}"
    return joined


def describe_columns(columns: Mapping[str, str]) -> str:
    """Return the column that was read for each role, as a phrase for a report.

    >>> describe_columns({"text": "Review", "label": "sentiment"})
    'text from “Review”, label from “sentiment”'
    """
    return ", ".join(f"{role} from “{column}”" for role, column in columns.items())


def find_text_column(
    columns: Sequence[str], name: str | None, source_name: str, excluded_indices: Collection[int] = ()
) -> int:
    """Find the text column: the named one, else the only one, else the one with a conventional name.

    Args:
        columns: The table's column names.
        name: The name in the user's options, if any.
        source_name: The table's name in error messages.
        excluded_indices: The columns that are not chosen unless `name` names them.

    Returns:
        The column's index.

    Raises:
        InputError: If the column is missing or ambiguous.
    """
    if name is not None:
        return find_named_column(columns, name, source_name)
    if len(columns) == 1 and not excluded_indices:
        return 0
    candidates = _find_candidate_columns(columns, TEXT_NAMES, excluded_indices)
    return _require_single_column(candidates, columns, "text", source_name)


def find_label_column(
    columns: Sequence[str],
    name: str | None,
    source_name: str,
    excluded_indices: Collection[int],
    *,
    required: bool = True,
) -> int | None:
    """Find the label column: the named one, else the one with a conventional name that `predict` did not write.

    Args:
        columns: The table's column names.
        name: The name in the user's options, if any.
        source_name: The table's name in error messages.
        excluded_indices: The columns that are not chosen unless `name` names them.
        required: Whether a missing or ambiguous column is an error. It never is if all columns are excluded.

    Returns:
        The column's index, or None if there is no label column.

    Raises:
        InputError: If a named or required column is missing or ambiguous.
    """
    if name is not None:
        return find_named_column(columns, name, source_name)
    predicted_indices = [index for index in find_predicted_columns(columns) if index not in excluded_indices]
    candidates = _find_candidate_columns(columns, LABEL_NAMES, {*excluded_indices, *predicted_indices})
    if len(candidates) == 1 and not predicted_indices and _precedes_probability(columns, candidates[0]):
        # This may be the output of `predict` with some columns deleted, so the next tier is a candidate too.
        candidates += _find_candidate_columns(columns, LABEL_NAMES, {*excluded_indices, *candidates})
    if required and predicted_indices and not candidates:
        predicted_column = columns[predicted_indices[0]]
        raise InputError(
            f"{source_name}: the column {predicted_column} holds the output of predict, not true labels. Name the"
            f" column of true labels among {_format_columns(columns)} with --label-column. If you have checked and"
            f" corrected every prediction, that is --label-column {predicted_column} (in Python, pass the column as"
            " labels)."
        )
    has_other_columns = any(column for index, column in enumerate(columns) if index not in excluded_indices)
    if len(candidates) == 1 or (required and has_other_columns):
        return _require_single_column(candidates, columns, "label", source_name)
    return None


def _precedes_probability(columns: Sequence[str], index: int) -> bool:
    return [get_column_key(column) for column in columns[index : index + 2]] == ["label", "probability"]


def _match_column_name(columns: Sequence[str], name: str) -> list[int]:
    """Return the indices of the columns that equal `name`, or if there are none, of those with the same key."""
    exact_indices = [index for index, column in enumerate(columns) if column == name]
    return exact_indices or [
        index for index, column in enumerate(columns) if get_column_key(column) == get_column_key(name)
    ]


def _find_candidate_columns(
    columns: Sequence[str], tiers: Sequence[set[str]], excluded_indices: Collection[int]
) -> list[int]:
    """Return the indices of the columns whose names are in the first tier that has any match."""
    keys = {index: get_column_key(column) for index, column in enumerate(columns) if index not in excluded_indices}
    for names in tiers:
        indices = [index for index, key in keys.items() if key in names]
        if indices:
            return indices
    return []


def _require_single_column(candidates: Sequence[int], columns: Sequence[str], role: str, source_name: str) -> int:
    if len(candidates) == 1:
        return candidates[0]
    advice = f"Name it with --{role}-column"
    if candidates:
        alternatives = " or ".join(columns[index] for index in candidates)
        raise InputError(
            f"{source_name}: the {role} column could be {alternatives}, among {_format_columns(columns)}. {advice}."
        )
    if role == "text":
        advice += ", or add a header row if there is none"
    raise InputError(f"{source_name}: no {role} column among {_format_columns(columns)}. {advice}.")


def _format_columns(columns: Sequence[str]) -> str:
    text = ", ".join(column[:_MAX_MESSAGE_NAME_LENGTH] or "(unnamed)" for column in columns[:_MAX_MESSAGE_COLUMNS])
    if len(columns) > _MAX_MESSAGE_COLUMNS:
        text += f" and {len(columns) - _MAX_MESSAGE_COLUMNS:,} more"
    return text
