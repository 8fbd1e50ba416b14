"""Reads a table's `owner` and `pool` columns, so that rows are never learned under another owner than theirs."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ontolore.corpus.readers.columns import get_column_key
from ontolore.corpus.readers.placeholders import is_placeholder_name
from ontolore.corpus.readers.table import to_cell, truncate_for_message
from ontolore.errors import InputError

OWNER = "owner"
POOL = "pool"
POLICY_KEYS = (OWNER, POOL)
_OWNER_LIKE_KEYS = ("owners", "ownerid", "ownername", "dataowner", "ownedby", "onwer", "ower", "ownr")


@dataclass(frozen=True)
class PolicyColumn:
    """A column named `owner` or `pool` that no option names.

    Attributes:
        source_name: The table's name in messages.
        name: The column's name, as the table spells it.
        value: The single value of all its rows, or "" if every cell is empty or a placeholder.
    """

    source_name: str
    name: str
    value: str


def find_policy_columns(columns: Sequence[str], excluded_indices: Collection[int]) -> list[int]:
    """Return the indices of the columns named `owner` or `pool`, other than `excluded_indices`."""
    return [
        index
        for index, column in enumerate(columns)
        if index not in excluded_indices and get_column_key(column) in POLICY_KEYS
    ]


def read_policy_column(cells: Iterable[str], name: str, source_name: str) -> PolicyColumn:
    """Read the single value of an `owner` or `pool` column.

    Args:
        cells: The column's cells.
        name: The column's name.
        source_name: The table's name in messages.

    Returns:
        The column and its value.

    Raises:
        InputError: If the cells have several values.
    """
    distinct_values = {_fold_name(value): value for value in get_distinct_names(cells)}
    values = list(distinct_values.values())
    if len(values) > 1:
        key = get_column_key(name)
        raise InputError(
            f"{source_name}: the column {name} holds both {truncate_for_message(values[0])} and"
            f" {truncate_for_message(values[1])}, so the rows may belong to several {key}s. If it says who may use"
            f" them, put each {key} in its own file, or learn separate tasks with --task-column and --tag-column"
            f" {name}. {get_ignore_advice(name)}"
        )
    return PolicyColumn(source_name, name, values[0] if values else "")


def get_distinct_names(cells: Iterable[str]) -> list[str]:
    """Return the distinct owners or pools in `cells`, in order, with "" for every placeholder.

    >>> get_distinct_names(["acme", "N/A", " acme", "", "-"])
    ['acme', '']
    """
    names: dict[str, str] = {}
    for cell in dict.fromkeys(cells):
        name = "" if is_placeholder_name(cell) else cell.strip()
        names.setdefault(unicodedata.normalize("NFC", name), name)
    return list(names.values())


def infer_owner_tag(policy_columns: Iterable[PolicyColumn], *tag_sets: Mapping[str, object] | None) -> dict[str, str]:
    """Infer a task's owner from its columns. A pool is never inferred, because it grants sources.

    Args:
        policy_columns: The table's `owner` and `pool` columns.
        *tag_sets: The tags that the task already gets from options or tag columns.

    Returns:
        The tag `owner` if a column states it and `tag_sets` do not, else no tags.

    Raises:
        InputError: If a column contradicts a tag.
    """
    tags = {
        get_column_key(str(key)): to_cell(value).strip()
        for tag_set in tag_sets
        if isinstance(tag_set, Mapping)
        for key, value in tag_set.items()
    }
    inferred_tags = {}
    for column in policy_columns:
        key = get_column_key(column.name)
        if not column.value:
            continue
        if key == OWNER and key not in tags:
            tags[key] = column.value
            inferred_tags[key] = column.value
        if _fold_name(tags.get(key, column.value)) != _fold_name(column.value):
            raise InputError(
                f"{column.source_name}: the column {column.name} holds {truncate_for_message(column.value)}, which"
                f" contradicts the tag {key}={tags[key]}. Check whose rows these are. {get_ignore_advice(column.name)}"
            )
    return inferred_tags


def describe_inferred_owner(policy_columns: Iterable[PolicyColumn], inferred_tags: Mapping[str, str]) -> list[str]:
    """Report an owner tag that was inferred from a column.

    Args:
        policy_columns: The table's `owner` and `pool` columns.
        inferred_tags: The result of `infer_owner_tag`.

    Returns:
        A warning for the column from which the tag was inferred, if any.
    """
    return [
        f"{column.source_name}: the tag owner={column.value} was taken from the column {column.name}."
        f" {get_ignore_advice(column.name)}"
        for column in policy_columns
        if get_column_key(column.name) == OWNER and column.value == inferred_tags.get(OWNER)
    ]


def describe_owner_like_columns(
    columns: Iterable[str], source_name: str, *tag_sets: Mapping[str, object] | None
) -> list[str]:
    """Report the columns with a name such as `owner_id`, which suggests an owner but sets none.

    Args:
        columns: The names of the columns that were not read.
        source_name: The table's name in messages.
        *tag_sets: The task's tags.

    Returns:
        A warning for each such column, or none if the task has an owner.
    """
    tag_keys = {get_column_key(str(key)) for tags in tag_sets if isinstance(tags, Mapping) for key in tags}
    if OWNER in tag_keys:
        return []
    return [
        f"{source_name}: the column {column} sets no owner, so every task may learn from these rows. To keep owners"
        f" apart, rename it to owner and add --tag-column owner. {get_ignore_advice(column)}"
        for column in columns
        if get_column_key(column) in _OWNER_LIKE_KEYS
    ]


def describe_pool_placeholders(cells: Iterable[str], column: str, source_name: str) -> list[str]:
    """Report a placeholder such as `NA` in the tag column `pool`.

    Args:
        cells: The cells of a tag column.
        column: The column's name.
        source_name: The table's name in messages.

    Returns:
        One warning, or none if the column is not `pool` or has no placeholder.
    """
    if get_column_key(column) != POOL:
        return []
    placeholders = [cell.strip() for cell in dict.fromkeys(cells) if cell.strip() and is_placeholder_name(cell)]
    if not placeholders:
        return []
    return [
        f"{source_name}: {truncate_for_message(placeholders[0])} in the column {column} is a placeholder, and sets"
        " no pool."
    ]


def get_ignore_advice(column: str) -> str:
    """Return the sentence that names the option for a policy column with another meaning."""
    return (
        f"If the column means something else, such as an assignee, add --ignore-column {column}"
        f" (in Python, ignore_columns=[{column!r}])."
    )


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
