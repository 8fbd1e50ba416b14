"""Converts the user's examples, in memory or in files, to `TaskInput` objects."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

from ontolore import limits
from ontolore.corpus.examples import Examples
from ontolore.corpus.frames import to_cells
from ontolore.corpus.labels import get_label_key, parse_label, parse_label_map
from ontolore.corpus.readers.columns import join_columns
from ontolore.corpus.readers.table import scalar_to_string
from ontolore.corpus.reading import TaskFile, read_task_in_memory, read_tasks
from ontolore.errors import InputError
from ontolore.supervisor.gate.tags import TagChanges, Tags, parse_tags
from ontolore.supervisor.training.input_checks import Overrides

type LabelMap = Mapping[Any, Any] | Iterable[str]  # old label or labels -> new label, or `OLD=NEW` strings


@dataclass(frozen=True)
class TaskInput:
    """The user's examples for one task, before the label map and deduplication."""

    task: str
    examples: Examples
    location: str  # the name of the input, for messages
    tags: TagChanges = field(default_factory=dict)
    label_map: dict[str, str | None] = field(default_factory=dict)  # label key -> new label, or None to drop the rows
    skipped_count: int = 0  # rows without a text
    label_type: str = "text"  # as in `TaskRecord`
    lexicon: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)  # as in `TaskFile`
    warnings: tuple[str, ...] = ()  # from reading

    def concatenate(self, other: TaskInput) -> TaskInput:
        """Return this input followed by the rows of `other`, which must have the same task and tags."""
        examples = Examples(self.examples.texts + other.examples.texts, self.examples.labels + other.examples.labels)
        return replace(
            self,
            examples=examples,
            location=f"{self.location}, {other.location}",
            skipped_count=self.skipped_count + other.skipped_count,
            columns=join_columns(self.columns, other.columns),
            warnings=self.warnings + other.warnings,
        )


def parse_task_name(name: object, location: str = "") -> str:
    """Validate the name of a new task.

    Args:
        name: The value that the user passed.
        location: The input that contains the name, for the error message.

    Returns:
        The name without surrounding whitespace.

    Raises:
        InputError: If `name` is not a string, is empty or too long, or contains a control character.
    """
    if not isinstance(name, str) or not 0 < len(name.strip()) <= limits.MAX_TASK_NAME_LENGTH:
        prefix = f"{location}: " if location else ""
        raise InputError(
            f"{prefix}A task's name is a string of 1 to {limits.MAX_TASK_NAME_LENGTH} characters,"
            f" which {name!r:.60} is not."
        )
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InputError(f"The task's name {name!r} contains a control character. Choose another name.")
    return name.strip()


def build_task_input(
    task: str, texts: Any, labels: Any, tags: Tags | None, label_map: LabelMap, ignore_columns: Sequence[str] = ()
) -> TaskInput:
    """Convert examples in memory to a task's input.

    Args:
        task: The name of the task.
        texts: Strings, or a data frame with a text column and a label column.
        labels: The label of each text, or None.
        tags: The task's tags.
        label_map: The labels to rename or drop.
        ignore_columns: The columns of a data frame to ignore.

    Raises:
        InputError: If any argument is invalid, or `texts` and `labels` differ in length.
    """
    task_file = read_task_in_memory(parse_task_name(task), texts, labels, tags=tags, ignore_columns=ignore_columns)
    return _create_task_input(task_file, task, tags, label_map, lexicon=False)


def read_task_inputs(
    sources: Iterable[Any], tags: Tags | None, label_map: LabelMap = (), *, lexicon: bool = False, **options: Any
) -> list[TaskInput]:
    """Read the inputs of one or more tasks.

    Args:
        sources: Paths or data frames.
        tags: Tags for every task, in addition to those from tag columns.
        label_map: The labels to rename or drop.
        lexicon: Whether the sources are lexicons.
        **options: Keyword arguments of `read_tasks`. With `task` or `task_column`, the inputs that have the same task
            name and tags are concatenated.

    Returns:
        The inputs, in order of first occurrence.

    Raises:
        InputError: If a source cannot be read, or a task name, a tag or the label map is invalid.
    """
    task_inputs: dict[object, TaskInput] = {}
    is_task_explicit = bool(options.get("task") or options.get("task_column"))
    for source in sources:
        location = str(source) if isinstance(source, str | PathLike) else "the data frame"
        for task_file in read_tasks(source, tags=tags, **options):
            task_input = _create_task_input(task_file, location, tags, label_map, lexicon=lexicon)
            key = (task_input.task, frozenset(task_input.tags.items())) if is_task_explicit else len(task_inputs)
            task_inputs[key] = task_inputs[key].concatenate(task_input) if key in task_inputs else task_input
    return list(task_inputs.values())


def parse_overrides(new_labels: Any, *, force: bool) -> Overrides:
    """Convert the arguments of `learn` that confirm suspect input.

    Args:
        new_labels: One label, or a collection of labels, to accept as they are spelled.
        force: Whether to skip the checks that `--force` overrides.
    """
    labels = list(new_labels) if isinstance(new_labels, set | frozenset) else new_labels
    return Overrides(tuple(label.strip() for label in to_cells(labels, "new_labels")), force=force)


def _create_task_input(
    task_file: TaskFile, location: str, tags: Tags | None, label_map: LabelMap, *, lexicon: bool
) -> TaskInput:
    return TaskInput(
        task=parse_task_name(task_file.name, location),
        examples=task_file.examples,
        location=location,
        tags=parse_tags(task_file.tags, tags),
        label_map=_normalize_label_map(label_map),
        skipped_count=task_file.skipped,
        label_type=task_file.label_type,
        lexicon=lexicon,
        columns=task_file.columns,
        warnings=task_file.warnings,
    )


def _normalize_label_map(label_map: LabelMap) -> dict[str, str | None]:
    try:
        if not isinstance(label_map, Mapping):
            return parse_label_map(label_map)
        normalized = {}
        for old, new in label_map.items():
            for label in old if isinstance(old, tuple) else (old,):
                key = get_label_key(scalar_to_string(label))
                normalized[key] = parse_label(scalar_to_string(new))
    except TypeError, AttributeError:
        raise InputError(
            'Pass label_map as a mapping, such as {1: "negative", 3: None}, or as OLD=NEW strings.'
        ) from None
    return normalized
