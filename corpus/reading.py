"""Reads a file or a data frame as one or more tasks."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from ontolore.corpus.examples import Examples
from ontolore.corpus.frames import (
    FRAME_SOURCE_NAME,
    build_examples,
    get_frame_column,
    get_frame_columns,
    infer_label_type,
    to_cells,
    to_examples,
    to_list,
    to_texts,
)
from ontolore.corpus.readers.columns import (
    find_ignored_columns,
    find_label_column,
    find_named_column,
    find_text_column,
    get_column_key,
)
from ontolore.corpus.readers.formats import STDIN, open_table
from ontolore.corpus.readers.invalid_rows import clear_invalid_texts, describe_error_labels
from ontolore.corpus.readers.ownership import (
    OWNER,
    POLICY_KEYS,
    PolicyColumn,
    describe_inferred_owner,
    describe_owner_like_columns,
    describe_pool_placeholders,
    find_policy_columns,
    get_distinct_names,
    infer_owner_tag,
    read_policy_column,
)
from ontolore.corpus.readers.placeholders import is_spreadsheet_error
from ontolore.corpus.readers.table import InputTable, normalize_texts, replace_surrogates, to_cell, truncate_for_message
from ontolore.errors import InputError

logger = logging.getLogger(__name__)

# `predict` writes these columns, and an apostrophe before a cell that a spreadsheet would evaluate as a formula.
_PREDICTION_COLUMNS = {"probability", "model", "evidence"}
_FORMULA_ESCAPE = re.compile(r"^'(?=[=+@\t\r-])")


@dataclass(frozen=True)
class TaskFile:
    """One task's data, as read from a file or from memory.

    Attributes:
        name: The task's name.
        examples: Its texts and labels.
        tags: The tags from the source's columns.
        skipped: The number of its rows that had no text.
        label_type: "integer" or "boolean" if the labels had that Python type, else "text".
        columns: The name of the column that was read for each of `text`, `label`, `task` and `tag:KEY`.
        warnings: Messages for the user. Those about the whole file are in its first task only.
    """

    name: str
    examples: Examples
    tags: dict[str, str]
    skipped: int
    label_type: str = "text"
    columns: dict[str, str] = field(default_factory=dict, compare=False)
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class TextRows:
    """The texts of a table, with one entry for every row.

    Attributes:
        texts: The text of each row.
        tags: The owner tag, if it was inferred from the `owner` column.
        warnings: Messages for the user.
        columns: As in `TaskFile`. It is set for a data frame only.
    """

    texts: list[str]
    tags: dict[str, str]
    warnings: list[str]
    columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _ColumnSelection:
    """The indices of the columns to read. `policy_indices` are the columns `owner` and `pool` that no option names."""

    text_index: int
    label_index: int | None
    task_index: int | None
    tag_indices: dict[str, int]
    policy_indices: list[int]

    @property
    def indices_by_role(self) -> dict[str, int]:
        indices = {"text": self.text_index, "label": self.label_index, "task": self.task_index}
        indices |= {f"tag:{key}": index for key, index in self.tag_indices.items()}
        return {role: index for role, index in indices.items() if index is not None}


@dataclass(frozen=True)
class _OpenSource:
    """A file (`table`) or a data frame (`frame`) whose header has been read."""

    name: str
    columns: Sequence[str]
    default_task_name: str | None = None
    table: InputTable | None = None
    frame: Any = None


@dataclass(frozen=True)
class _Content:
    """The selected columns of a source, before its rows are split into tasks. A row to skip has the text ""."""

    source_name: str
    texts: list[str]
    label_cells: list[str]
    label_type: str
    task_cells: list[str] | None
    tag_cells: dict[str, list[str]]
    policy_columns: list[PolicyColumn]
    column_names: dict[str, str]
    warnings: list[str]


def select_text_column(table: InputTable, name: str | None = None) -> int:
    """Find a table's text column, and make the table check the length of its cells as they are read.

    Args:
        table: The table.
        name: The column's name. Default: the only column, or the one with a conventional name.

    Returns:
        The column's index.

    Raises:
        InputError: If the column is missing, ambiguous or nested.
    """
    index = find_text_column(table.columns, name, table.name)
    table.validate_value_columns([index])
    return index


def read_tasks(
    source: Any,
    *,
    task: str | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    task_column: str | None = None,
    tag_columns: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    encoding: str | None = None,
    tags: Mapping[str, object] | None = None,
    check_ownership: bool = True,
    labelled: bool = True,
) -> list[TaskFile]:
    """Read the tasks in a file or a data frame.

    Args:
        source: A file's path, `-` for stdin, or a data frame.
        task: The task's name. Default: the file's name.
        text_column: The column of texts. Default: the one with a conventional name.
        label_column: The column of labels. Default: the one with a conventional name that `predict` did not write.
        task_column: The column that names each row's task.
        tag_columns: The columns that hold tags.
        ignore_columns: The columns that are not chosen by their name as texts, labels, an owner or a pool.
        encoding: The encoding of a text file that has no byte order mark. Default: UTF-8.
        tags: The caller's tags for the tasks, which the columns `owner` and `pool` must agree with.
        check_ownership: False skips those columns, for callers that learn nothing from the rows.
        labelled: If False, a table with no unambiguous label column produces unlabelled texts instead of an error.

    Returns:
        One task, or one for each value of `task_column`. Their tags do not include `tags`.

    Raises:
        InputError: If the source is unreadable, a column is missing or ambiguous, or the rows' owner is ambiguous.
    """
    if task is not None and task_column is not None:
        raise InputError("Pass --task or --task-column, not both.")
    tag_columns = [tag_columns] if isinstance(tag_columns, str) else tag_columns
    data_source = _open_source(source, (text_column, label_column, task_column, *tag_columns), encoding)
    task_name = data_source.default_task_name if task is None else task
    if task_name is None and task_column is None and labelled:
        raise InputError(
            f"{data_source.name} has no name to use for its task. Name the task with --task, or use --task-column."
        )

    selection = _select_columns(
        data_source.columns,
        data_source.name,
        text_column=text_column,
        label_column=label_column,
        task_column=task_column,
        tag_columns=tag_columns,
        ignore_columns=ignore_columns,
        labelled=labelled,
    )
    if not check_ownership:
        selection = replace(selection, policy_indices=[])
    content = _read_content(data_source, selection)

    rows_by_task: Mapping[str, Sequence[int]]
    if content.task_cells is None:
        rows_by_task = {data_source.name if task_name is None else task_name: range(len(content.texts))}
    else:
        rows_by_task = _group_rows_by_task(content.task_cells, content.texts, data_source.name)
    unread_columns = _get_unread_columns(data_source.columns, selection, ignore_columns) if check_ownership else []
    logger.debug("Read %d rows for %d tasks from %s.", len(content.texts), len(rows_by_task), data_source.name)
    return _build_tasks(content, rows_by_task, tags, unread_columns)


def read_task_in_memory(
    task: str,
    texts: Any,
    labels: Any = None,
    *,
    tags: Mapping[str, object] | None = None,
    ignore_columns: Sequence[str] = (),
    check_ownership: bool = True,
) -> TaskFile:
    """Read one task from lists, arrays, columns or a data frame. The options are those of `read_tasks`.

    Args:
        task: The task's name.
        texts: The texts, or a data frame.
        labels: The label of each text. Default: the data frame's label column, if any.
        tags: The caller's tags for the task.
        ignore_columns: The data frame's columns that are not chosen by their name.
        check_ownership: False skips the data frame's columns `owner` and `pool`.

    Returns:
        The task.

    Raises:
        InputError: If the values are not valid texts and labels, or the rows' owner is ambiguous.
    """
    columns = get_frame_columns(texts)
    if columns and labels is None:
        tasks = read_tasks(texts, task=task, tags=tags, ignore_columns=ignore_columns, check_ownership=check_ownership)
        return tasks[0]
    if labels is not None and not hasattr(labels, "__len__"):
        labels = list(labels)
    rows = TextRows([], {}, [])
    if columns:
        rows = read_frame_rows(texts, tags=tags, ignore_columns=ignore_columns, check_ownership=check_ownership)
        texts = rows.texts
    examples, skipped = to_examples(texts, labels)
    return TaskFile(task, examples, rows.tags, skipped, infer_label_type(labels), rows.columns, tuple(rows.warnings))


def read_frame_rows(
    frame: Any,
    *,
    tags: Mapping[str, object] | None = None,
    ignore_columns: Sequence[str] = (),
    check_ownership: bool = True,
) -> TextRows:
    """Read the text of every row of a data frame.

    Args:
        frame: The data frame.
        tags: The caller's tags, which the columns `owner` and `pool` must agree with.
        ignore_columns: The columns that are not chosen by their name.
        check_ownership: False skips the columns `owner` and `pool`.

    Returns:
        The texts, with "" for a missing one, and the inferred owner.

    Raises:
        InputError: If the text column is missing or ambiguous, or the rows' owner is ambiguous.
    """
    columns = get_frame_columns(frame) or []
    ignored_indices = find_ignored_columns(columns, ignore_columns)
    text_index = find_text_column(columns, None, FRAME_SOURCE_NAME, ignored_indices)
    policy_indices = find_policy_columns(columns, {text_index, *ignored_indices}) if check_ownership else []
    texts = normalize_texts(to_cells(get_frame_column(frame, text_index), "texts"), "texts")
    policy_columns = [
        _read_policy_cells(_read_frame_cells(frame, index), texts, columns[index], FRAME_SOURCE_NAME)
        for index in policy_indices
    ]
    inferred_tags = infer_owner_tag(policy_columns, tags)
    column_names = {"text": columns[text_index]} | _get_inferred_columns(policy_columns, inferred_tags)
    return TextRows(texts, inferred_tags, describe_inferred_owner(policy_columns, inferred_tags), column_names)


def read_texts(source: Any, **options: Any) -> list[str]:
    """Read unlabelled texts.

    Args:
        source: A Path, a data frame, or any value that `to_texts` accepts. A string is a text, not a path.
        **options: The options of `read_tasks`, which apply to a file or a data frame.

    Returns:
        The texts. The rows of a file or a data frame that have no text are skipped.

    Raises:
        InputError: As for `read_tasks`.
    """
    if not isinstance(source, PathLike) and get_frame_columns(source) is None:
        return to_texts(source)
    (task,) = read_tasks(source, labelled=False, **options)
    return list(task.examples.texts)


def read_text_rows(
    path: str | PathLike[str],
    *,
    text_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    encoding: str | None = None,
    tags: Mapping[str, object] | None = None,
) -> TextRows:
    """Read the text of every row of a file, so that the row indices match the output of `predict`.

    Args:
        path: The file, or `-` for stdin.
        text_column: The column of texts. Default: the one with a conventional name.
        ignore_columns: The columns that are not chosen by their name.
        encoding: The encoding of a text file that has no byte order mark. Default: UTF-8.
        tags: The caller's tags, which the columns `owner` and `pool` must agree with.

    Returns:
        The texts, with "" for a row that `read_tasks` would skip, and the inferred owner.

    Raises:
        InputError: As for `read_tasks`.
    """
    table = open_table(path, text_column, encoding=encoding)
    ignored_indices = find_ignored_columns(table.columns, ignore_columns)
    text_index = find_text_column(table.columns, text_column, table.name, ignored_indices)
    policy_indices = find_policy_columns(table.columns, {text_index, *ignored_indices})
    cells = _read_table_cells(table, {text_index}, policy_indices)
    texts = cells[text_index]
    header = [table.columns[text_index]] if table.has_header else []
    warnings = clear_invalid_texts(texts, None, header, table.name)
    policy_columns = [
        _read_policy_cells(cells[index], texts, table.columns[index], table.name) for index in policy_indices
    ]
    inferred_tags = infer_owner_tag(policy_columns, tags)
    return TextRows(texts, inferred_tags, warnings + describe_inferred_owner(policy_columns, inferred_tags))


def _open_source(source: Any, named_columns: Sequence[str | None], encoding: str | None) -> _OpenSource:
    if isinstance(source, str | PathLike):
        table = open_table(source, *named_columns, encoding=encoding)
        default_task_name = None if fspath(source) == STDIN else replace_surrogates(Path(source).stem)
        return _OpenSource(table.name, table.columns, default_task_name, table=table)
    columns = get_frame_columns(source)
    if columns is None:
        raise InputError(f"Cannot read tasks from a {type(source).__name__}. Pass a file's path or a data frame.")
    return _OpenSource(FRAME_SOURCE_NAME, columns, frame=source)


def _select_columns(
    columns: Sequence[str],
    source_name: str,
    *,
    text_column: str | None,
    label_column: str | None,
    task_column: str | None,
    tag_columns: Sequence[str],
    ignore_columns: Sequence[str],
    labelled: bool,
) -> _ColumnSelection:
    ignored_indices = find_ignored_columns(columns, ignore_columns)
    tag_indices = {key.strip(): find_named_column(columns, key, source_name) for key in tag_columns}
    conflicts = ignored_indices.intersection(tag_indices.values())
    if conflicts:
        column = columns[min(conflicts)]
        raise InputError(f"{source_name}: --tag-column and --ignore-column both name {column}. Remove one.")
    task_index = None if task_column is None else find_named_column(columns, task_column, source_name)
    named_indices = {*tag_indices.values(), *ignored_indices}
    unavailable_indices = named_indices if task_index is None else {*named_indices, task_index}
    text_index = find_text_column(columns, text_column, source_name, unavailable_indices)
    label_index = find_label_column(
        columns, label_column, source_name, {*unavailable_indices, text_index}, required=labelled
    )
    if label_index == text_index:
        raise InputError(f"{source_name}: the column {columns[text_index]} cannot hold both the texts and the labels.")
    # A task column named `owner` separates the owners' rows, but sets no tag that would keep their tasks apart.
    policy_indices = [
        index for index in find_policy_columns(columns, named_indices) if index not in (text_index, label_index)
    ]
    return _ColumnSelection(text_index, label_index, task_index, tag_indices, policy_indices)


def _get_unread_columns(
    columns: Sequence[str], selection: _ColumnSelection, ignore_columns: Sequence[str]
) -> list[str]:
    """Return the columns that hold no text, label or tag, and that `ignore_columns` does not name."""
    excluded_indices = {index for role, index in selection.indices_by_role.items() if role != "task"}
    excluded_indices |= find_ignored_columns(columns, ignore_columns)
    return [column for index, column in enumerate(columns) if index not in excluded_indices]


def _read_content(data_source: _OpenSource, selection: _ColumnSelection) -> _Content:
    """Read and validate the selected columns."""
    cells = _read_cells(data_source, selection)
    column_names = {}
    if data_source.table is None or data_source.table.has_header:
        column_names = {role: data_source.columns[index] for role, index in selection.indices_by_role.items()}

    texts = normalize_texts(cells[selection.text_index], data_source.name)
    labels = None if selection.label_index is None else cells[selection.label_index]
    header = [column_names[role] for role in ("text", "label") if role in column_names]
    warnings = clear_invalid_texts(texts, labels, header, data_source.name)
    if not any(texts):
        raise InputError(f"{data_source.name} has no texts in its column {data_source.columns[selection.text_index]}.")
    warnings += describe_error_labels(labels or (), data_source.name)
    for index in selection.tag_indices.values():
        warnings += describe_pool_placeholders(cells[index], data_source.columns[index], data_source.name)
    policy_columns = [
        _read_policy_cells(cells[index], texts, data_source.columns[index], data_source.name)
        for index in selection.policy_indices
    ]

    label_type = "text"
    if data_source.table is None and selection.label_index is not None:
        label_type = infer_label_type(get_frame_column(data_source.frame, selection.label_index))
    return _Content(
        source_name=data_source.name,
        texts=texts,
        label_cells=labels or [""] * len(texts),
        label_type=label_type,
        task_cells=None if selection.task_index is None else cells[selection.task_index],
        tag_cells={key: cells[index] for key, index in selection.tag_indices.items()},
        policy_columns=policy_columns,
        column_names=column_names,
        warnings=warnings,
    )


def _build_tasks(
    content: _Content,
    rows_by_task: Mapping[str, Sequence[int]],
    tags: Mapping[str, object] | None,
    unread_columns: Sequence[str],
) -> list[TaskFile]:
    """Build each task from its rows. The warnings about the whole source go to the first task."""
    tasks: list[TaskFile] = []
    for task_name, rows in rows_by_task.items():
        texts = [content.texts[row] for row in rows]
        label_cells = [content.label_cells[row] for row in rows]
        examples, skipped_count = build_examples(texts, label_cells)
        column_tags = _read_column_tags(content, task_name, rows)
        inferred_tags = infer_owner_tag(content.policy_columns, tags, column_tags)
        warnings = []
        if not tasks:
            warnings += content.warnings
            warnings += describe_inferred_owner(content.policy_columns, inferred_tags)
            warnings += describe_owner_like_columns(
                unread_columns, content.source_name, tags, column_tags, inferred_tags
            )
        tasks.append(
            TaskFile(
                name=task_name,
                examples=examples,
                tags=column_tags | inferred_tags,
                skipped=skipped_count,
                label_type=content.label_type,
                columns=content.column_names | _get_inferred_columns(content.policy_columns, inferred_tags),
                warnings=tuple(warnings),
            )
        )
    return tasks


def _read_column_tags(content: _Content, task_name: str, rows: Sequence[int]) -> dict[str, str]:
    """Return the tags that the tag columns set for one task."""
    location = f"{content.source_name}, task {task_name}"
    tags = {}
    for key, cells in content.tag_cells.items():
        value = _read_tag_value((cells[row] for row in rows if content.texts[row]), key, location)
        if value:
            tags[key] = value
    return tags


def _read_cells(data_source: _OpenSource, selection: _ColumnSelection) -> dict[int, list[str]]:
    """Return the cells of each selected column, by the column's index."""
    value_indices = set(selection.indices_by_role.values())
    if data_source.table is not None:
        cells = _read_table_cells(data_source.table, value_indices, selection.policy_indices)
    else:
        cells = {index: _read_frame_cells(data_source.frame, index) for index in selection.policy_indices}
        for index in value_indices:
            column = get_frame_column(data_source.frame, index)
            cells[index] = to_cells(column, f"{data_source.name}, column {data_source.columns[index]}")
    if _PREDICTION_COLUMNS.issubset(data_source.columns):
        return {index: [_FORMULA_ESCAPE.sub("", cell) for cell in column] for index, column in cells.items()}
    return cells


def _read_table_cells(
    table: InputTable, value_indices: set[int], policy_indices: Collection[int]
) -> dict[int, list[str]]:
    table.validate_value_columns(value_indices)
    cells: dict[int, list[str]] = {index: [] for index in (*value_indices, *policy_indices)}
    interned: dict[str, str] = {}  # equal cells share one string, which saves memory
    for row in table:
        for index, column in cells.items():
            cell = row[index]
            column.append(interned.setdefault(cell, cell))
    return cells


def _read_frame_cells(frame: Any, index: int) -> list[str]:
    """Return a data frame's column as strings, with lists and objects as JSON."""
    return [to_cell(value) for value in to_list(get_frame_column(frame, index), FRAME_SOURCE_NAME)]


def _read_policy_cells(cells: Sequence[str], texts: Sequence[str], column: str, source_name: str) -> PolicyColumn:
    """Read a policy column from the rows that have a text."""
    return read_policy_column((cell for cell, text in zip(cells, texts, strict=True) if text), column, source_name)


def _get_inferred_columns(policy_columns: Iterable[PolicyColumn], inferred_tags: Collection[str]) -> dict[str, str]:
    keys = {get_column_key(column.name): column.name for column in policy_columns if column.value}
    return {f"tag:{key}": keys[key] for key in inferred_tags}


def _group_rows_by_task(task_cells: Sequence[str], texts: Sequence[str], source_name: str) -> dict[str, list[int]]:
    """Return each task's row indices. A row without a text goes to the first task unless its own task has texts."""
    name_by_cell = {cell: "" if is_spreadsheet_error(cell) else cell.strip() for cell in set(task_cells)}
    names = [name_by_cell[cell] for cell in task_cells]
    rows_by_task: dict[str, list[int]] = defaultdict(list)
    empty_rows = []
    for row, (name, text) in enumerate(zip(names, texts, strict=True)):
        if not text:
            empty_rows.append(row)
        elif name:
            rows_by_task[name].append(row)
        else:
            raise InputError(
                f"{source_name}: the row with the text {truncate_for_message(text)} names no task. Fill in its task"
                " column."
            )
    first_task = next(iter(rows_by_task))
    for row in empty_rows:
        name = names[row] if names[row] in rows_by_task else first_task
        rows_by_task[name].append(row)
    return rows_by_task


def _read_tag_value(cells: Iterable[str], key: str, location: str) -> str:
    """Return the one value of a task's tag column, or "" if it has none."""
    distinct_cells = list(dict.fromkeys(map(str.strip, cells)))
    if get_column_key(key) in POLICY_KEYS:
        values = get_distinct_names(distinct_cells)
    else:
        values = list(dict.fromkeys("" if is_spreadsheet_error(cell) else cell for cell in distinct_cells))
    if len(values) > 1:
        raise InputError(
            f"{location}: the tag column {key} holds both {truncate_for_message(values[0])} and"
            f" {truncate_for_message(values[1])}. A task has one value for a tag. If the rows belong to different"
            " tasks, split them with --task-column."
        )
    if get_column_key(key) == OWNER and not values[0]:
        raise InputError(
            f"{location}: the tag column {key} holds {truncate_for_message(distinct_cells[0])}, which names no owner."
            " A task without an owner is a source for every task. Enter the owner's name in each row."
        )
    return values[0]
