"""Checks of the input to `learn` for ordinary mistakes: wrong labels, wrong task names, and a wrong `--replace`."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import get_label_key, strip_zero_fraction
from ontolore.corpus.readers.placeholders import is_placeholder
from ontolore.errors import InputError, NewLabelError
from ontolore.formatting import format_count
from ontolore.kb.records import TaskRecord
from ontolore.ontology.names import Node
from ontolore.supervisor.training.typo_detection import find_label_typos, find_name_typos

_MAX_REPORTED_LABELS = 10
_MIN_REPLACEMENT_RATIO = 0.1  # of the stored labelled examples, below which `--replace` requires `--force`


@dataclass(frozen=True)
class Overrides:
    """The options with which a user confirms input that the checks would reject."""

    new_labels: tuple[str, ...] = ()
    force: bool = False


def find_suspect_labels(examples: Examples, known_labels: Collection[str] = ()) -> dict[str, str | None]:
    """Find the new labels that are probably mistakes.

    Args:
        examples: The input examples.
        known_labels: The label set of the task. These labels are never reported.

    Returns:
        Each probable typo with its nearest label, and each placeholder with None.
    """
    example_counts = Counter(label for label in examples.labels if label is not None)
    suspects: dict[str, str | None] = dict(find_label_typos(example_counts, known_labels))
    has_plus_sign = "+" in example_counts or "+" in known_labels
    for label in example_counts:
        is_minus_sign = label == "-" and has_plus_sign
        if label not in known_labels and is_placeholder(label) and not is_minus_sign:
            suspects[label] = None
    return suspects


def describe_suspect_labels(examples: Examples, suspects: Mapping[str, str | None]) -> list[str]:
    """Return a sentence for each of the first ten suspect labels, and one that counts the rest.

    Args:
        examples: The input examples, for the number of rows with each label.
        suspects: The result of `find_suspect_labels`.
    """
    sentences = []
    for label, nearest in list(suspects.items())[:_MAX_REPORTED_LABELS]:
        subject = f"The label {label!r} ({format_count(examples.labels.count(label), 'row')})"
        if nearest is None:
            sentences.append(f"{subject} is a placeholder for a missing value.")
        else:
            sentences.append(f"{subject} is probably a typo. Did you mean {nearest!r}?")
    if len(suspects) > _MAX_REPORTED_LABELS:
        sentences.append(f"{len(suspects) - _MAX_REPORTED_LABELS:,} more labels are typos or placeholders.")
    return sentences


def check_new_labels(examples: Examples, known_labels: Collection[str], overrides: Overrides, location: str) -> None:
    """Reject labels that would become classes by mistake.

    Args:
        examples: The input, after the label map and with one spelling for each label.
        known_labels: The label set of the task.
        overrides: The labels in `overrides.new_labels` are accepted.
        location: The name of the input, for the error message.

    Raises:
        NewLabelError: If a label is a probable typo or a placeholder, and is not confirmed.
    """
    confirmed_keys = set(map(get_label_key, overrides.new_labels))
    suspects = {
        label: nearest
        for label, nearest in find_suspect_labels(examples, known_labels).items()
        if get_label_key(label) not in confirmed_keys
    }
    if not suspects:
        return
    label, nearest = next(iter(suspects.items()))
    mapping = shlex.quote(f"{label}={nearest or ''}")
    raise NewLabelError(
        f"{location}: {' '.join(describe_suspect_labels(examples, suspects))} Correct the input, or pass --label-map"
        f" {mapping}. To add a label as it is spelled, pass --new-label {shlex.quote(label)} (new_labels in Python and"
        " HTTP).",
        suspects,
    )


def check_replacement(task: TaskRecord, labels: Iterable[str | None], location: str) -> None:
    """Reject a replacement of the examples of `task` by input that has far fewer labels.

    Args:
        task: The stored task.
        labels: The label of each distinct input text, or None if it has none.
        location: The name of the input, for the error message.

    Raises:
        InputError: If the input has under a tenth of the task's labelled examples, or one label instead of several.
    """
    example_counts = Counter(label for label in labels if label is not None)
    stored_count = sum(task.labels.values())
    if example_counts.total() < _MIN_REPLACEMENT_RATIO * stored_count:
        content = format_count(example_counts.total(), "labelled example")
    elif len(example_counts) == 1 and len(task.labels) > 1:
        content = f"only the label {next(iter(example_counts))!r}"
    else:
        return
    raise InputError(
        f"--replace would delete the {format_count(stored_count, 'labelled example')} of {task.name} and the models"
        f" trained on them, but {location} has {content}. Omit --replace to add to the task, or pass --force to replace"
        " it."
    )


def describe_duplicate_numbers(labels: Collection[str], known_labels: Collection[str]) -> list[str]:
    """Return a warning for each new label such as `1.0` that remains distinct from a known label such as `1`."""
    known_by_number = {strip_zero_fraction(label): label for label in known_labels}
    return [
        f"The labels {label!r} and {known_by_number[strip_zero_fraction(label)]!r} are distinct, because not all"
        " labels are whole numbers. To merge them, use --label-map."
        for label in labels
        if label not in known_labels and strip_zero_fraction(label) in known_by_number
    ]


def describe_task_typos(tasks: Mapping[str, TaskRecord], owners: Mapping[str, Node | None]) -> list[str]:
    """Return a warning for each new task whose name is probably a typo.

    Args:
        tasks: The stored tasks, by name.
        owners: The owner tag of each task in the input. Only stored tasks with that owner are suggested.
    """
    warnings = []
    new_owners = {name: owner for name, owner in owners.items() if name not in tasks}
    for owner in dict.fromkeys(new_owners.values()):
        new_names = [name for name in new_owners if new_owners[name] == owner]
        known_names = [name for name, task in tasks.items() if task.tags.get("owner") == owner]
        for name, nearest in find_name_typos(new_names, known_names).items():
            warnings.append(f"There was no task {name}, so it is created. Did you mean {nearest}?")
        first_spellings: dict[str, str] = {}
        for name in new_names:
            first_spelling = first_spellings.setdefault(get_label_key(name), name)
            if is_placeholder(name):
                warnings.append(f"The task name {name!r} is a placeholder. Check which task its rows belong to.")
            elif first_spelling != name:
                warnings.append(f"{first_spelling} and {name} are separate tasks. To join them, spell them alike.")
    return warnings
