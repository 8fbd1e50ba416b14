"""Reads a directory of tasks, and splits it into training and test examples that share no near-duplicate."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import normalize_labels
from ontolore.corpus.near_duplicates import group_near_duplicates
from ontolore.errors import InputError, UnknownNameError, format_suggestion
from ontolore.formatting import format_list
from ontolore.kb.records import hash_json
from ontolore.supervisor.experiments.data_directory import find_data_files
from ontolore.supervisor.experiments.settings import ExperimentSettings
from ontolore.supervisor.training.task_input import TaskInput, read_task_inputs

_DEFAULT_FOLD_COUNT = 5  # for a directory without test/


@dataclass(frozen=True)
class Split:
    """One cross-validation fold, or the fixed split into train/ and test/.

    Attributes:
        task_inputs: The training data of each task.
        tests: The test examples of each target.
        unlabelled: Additional texts for teachers to label.
        overlap_count: The number of training rows that are near-duplicates of a test text. They are excluded, unless
            `keep_repeats` is set.
    """

    task_inputs: Mapping[str, TaskInput]
    tests: Mapping[str, Examples]
    unlabelled: tuple[str, ...]
    overlap_count: int

    def compute_digest(self) -> str:
        """Return a hash of all examples, tags and unlabelled texts."""
        training_data = [
            (name, vars(task_input.examples), task_input.tags) for name, task_input in self.task_inputs.items()
        ]
        test_data = {name: vars(test) for name, test in self.tests.items()}
        return hash_json(training_data, test_data, self.unlabelled)

    def sample_task_input(self, task: str, max_labelled: int | None, seed: int) -> TaskInput:
        """Subsample a task's training data, with the labels as balanced as possible.

        Args:
            task: The task's name.
            max_labelled: The maximum number of labelled examples, or None for no sampling.
            seed: The seed that selects them.

        Returns:
            The sample, and all unlabelled examples. A sample has no duplicate texts.
        """
        task_input = self.task_inputs[task]
        if max_labelled is None:
            return task_input
        examples = _deduplicate_examples(task_input.examples)
        rows_by_label = _shuffle_rows_by_label(examples, seed)
        unlabelled_rows = rows_by_label.pop(None)
        interleaved_rows = [row for row in chain(*zip_longest(*rows_by_label.values())) if row is not None]
        return replace(task_input, examples=examples.take([*interleaved_rows[:max_labelled], *unlabelled_rows]))


class _Partition(NamedTuple):
    """The training and test data of each task, before their overlap is removed."""

    task_inputs: Mapping[str, TaskInput]
    tests: Mapping[str, Examples]


def read_splits(data_directory: Path, settings: ExperimentSettings, unlabelled: Sequence[str]) -> list[Split]:
    """Read and split an experiment's data.

    Args:
        data_directory: A directory with a file for each task, or with train/ and test/.
        settings: The experiment's options.
        unlabelled: Additional texts for teachers to label.

    Returns:
        One split if the directory has test/ and `settings.folds` is None, else one for each fold.

    Raises:
        UnknownNameError: If one of `settings.tasks` or `settings.targets` is not in the data.
        InputError: If a file is invalid, or there is no data to train or to test on.
    """
    fixed_partition = _read_partition(data_directory, settings)
    if fixed_partition.tests and settings.folds is None:
        partitions = [fixed_partition]
    else:
        partitions = _build_folds(fixed_partition, settings.folds or _DEFAULT_FOLD_COUNT, settings.seed)
    testable_tasks = dict.fromkeys(
        name for partition in partitions for name, test in partition.tests.items() if test.texts
    )
    _validate_task_names(settings.targets, testable_tasks, "with labelled texts to test on")
    if not testable_tasks:
        raise InputError(f"No task in {data_directory} has labelled texts to test on. Add some.")
    return [_build_split(partition, settings, unlabelled) for partition in partitions]


def find_rare_labels(splits: Sequence[Split]) -> dict[str, str]:
    """Return, for each target in sorted order, the test label that has the fewest training and test examples."""
    label_counts: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    test_labels: defaultdict[str, set[str]] = defaultdict(set)
    for split in splits:
        for name, test in split.tests.items():
            label_counts[name].update(split.task_inputs[name].examples.labels + test.labels)
            test_labels[name].update(test.classes)
    return {name: min(sorted(test_labels[name]), key=label_counts[name].__getitem__) for name in sorted(test_labels)}


def _read_partition(data_directory: Path, settings: ExperimentSettings) -> _Partition:
    """Read the selected tasks as the directory partitions them."""
    files = find_data_files(data_directory)
    train_inputs = _read_task_files(files.train, settings)
    test_inputs = _read_task_files(files.test, settings)
    if not train_inputs:
        raise InputError(
            f"{data_directory} holds no tasks. Put one labelled file for each in it, or in its train/ and test/."
        )
    _validate_task_names(settings.tasks, train_inputs, f"in {data_directory}")
    train_inputs = _select_tasks(train_inputs, settings.tasks)
    test_inputs = _select_tasks(test_inputs, settings.tasks)
    unmatched_tasks = sorted(test_inputs.keys() - train_inputs.keys())
    if unmatched_tasks:
        raise InputError(
            f"{data_directory / 'test'} has {format_list(unmatched_tasks)}, which train/ lacks. Use the same name for"
            " a task's two files."
        )
    tests = {
        name: normalize_labels(test_input.examples, train_inputs[name].examples.classes).select_labelled()
        for name, test_input in test_inputs.items()
    }
    return _Partition(train_inputs, tests)


def _read_task_files(paths: Sequence[Path], settings: ExperimentSettings) -> dict[str, TaskInput]:
    """Read one task from each file, and apply the label map."""
    task_inputs = read_task_inputs(
        paths,
        None,
        settings.label_map,
        text_column=settings.text_column,
        label_column=settings.label_column,
        tag_columns=settings.tag_columns,
        ignore_columns=settings.ignore_columns,
        encoding=settings.encoding,
    )
    inputs_by_task: dict[str, TaskInput] = {}
    for task_input in task_inputs:
        name = task_input.task
        if name in inputs_by_task:
            raise InputError(f"{inputs_by_task[name].location} and {task_input.location} are both {name}. Rename one.")
        examples = normalize_labels(task_input.examples, label_map=task_input.label_map)
        inputs_by_task[name] = replace(task_input, examples=examples, label_map={})
    return inputs_by_task


def _select_tasks(task_inputs: Mapping[str, TaskInput], names: Sequence[str]) -> dict[str, TaskInput]:
    """Return the tasks in `names`, or all tasks if it is empty, sorted by name."""
    return {name: task_inputs[name] for name in sorted(names or task_inputs) if name in task_inputs}


def _validate_task_names(names: Iterable[str], known_names: Collection[str], qualifier: str) -> None:
    for name in names:
        if name not in known_names:
            hint = format_suggestion(name, list(known_names)) or f" There are {format_list(known_names) or 'none'}."
            raise UnknownNameError(f"There is no task {name} {qualifier}.{hint}")


def _build_folds(partition: _Partition, fold_count: int, seed: int) -> list[_Partition]:
    """Pool each task's training and test examples, and partition them for cross-validation."""
    task_inputs_by_fold: list[dict[str, TaskInput]] = [{} for _ in range(fold_count)]
    tests_by_fold: list[dict[str, Examples]] = [{} for _ in range(fold_count)]
    for name, task_input in partition.task_inputs.items():
        test_input = replace(task_input, examples=partition.tests.get(name, Examples()))
        examples = task_input.concatenate(test_input).examples
        for fold, test_rows in enumerate(_assign_rows_to_folds(examples, fold_count, seed)):
            task_inputs_by_fold[fold][name] = replace(task_input, examples=_exclude_rows(examples, test_rows))
            tests_by_fold[fold][name] = examples.take(test_rows)
    return list(map(_Partition, task_inputs_by_fold, tests_by_fold, strict=True))


def _assign_rows_to_folds(examples: Examples, fold_count: int, seed: int) -> list[list[int]]:
    """Return the labelled rows of each fold, stratified by label, with near-duplicates in the same fold."""
    rows_by_label = _shuffle_rows_by_label(examples, seed)
    del rows_by_label[None]
    groups = group_near_duplicates(examples.texts).tolist()
    fold_by_group: dict[int, int] = {}
    rows_by_fold: list[list[int]] = [[] for _ in range(fold_count)]
    for row in chain(*rows_by_label.values()):
        fold = fold_by_group.setdefault(groups[row], len(fold_by_group) % fold_count)
        rows_by_fold[fold].append(row)
    return rows_by_fold


def _build_split(partition: _Partition, settings: ExperimentSettings, unlabelled: Sequence[str]) -> Split:
    """Remove the test texts of all tasks, and their near-duplicates, from all training data."""
    test_texts = {text for test in partition.tests.values() for text in test.texts}
    training_texts = (task_input.examples.texts for task_input in partition.task_inputs.values())
    texts = list(test_texts.union(unlabelled, *training_texts))
    group_by_text = dict(zip(texts, group_near_duplicates(texts).tolist(), strict=True))
    test_groups = {group_by_text[text] for text in test_texts}

    remaining_unlabelled = tuple(text for text in unlabelled if group_by_text[text] not in test_groups)
    overlap_count = len(unlabelled) - len(remaining_unlabelled)
    task_inputs = {}
    for name, task_input in partition.task_inputs.items():
        examples = task_input.examples
        overlapping_rows = [row for row, text in enumerate(examples.texts) if group_by_text[text] in test_groups]
        overlap_count += len(overlapping_rows)
        if not settings.keep_repeats:
            examples = _exclude_rows(examples, overlapping_rows)
        if not examples.texts:
            raise InputError(f"{task_input.location}: every text is also a test text, so {name} has no training data.")
        task_inputs[name] = replace(task_input, examples=examples)

    targets = sorted(settings.targets or partition.tests)
    tests = {name: partition.tests[name] for name in targets if partition.tests[name].texts}
    return Split(task_inputs, tests, remaining_unlabelled, overlap_count)


def _shuffle_rows_by_label(examples: Examples, seed: int) -> dict[str | None, list[int]]:
    """Return the rows of each label and of None, in an order that depends only on the texts and `seed`."""
    rows_by_label: dict[str | None, list[int]] = {label: [] for label in (*examples.classes, None)}
    for row in sorted(range(len(examples)), key=lambda row: hash_json(seed, examples.texts[row])):
        rows_by_label[examples.labels[row]].append(row)
    return rows_by_label


def _deduplicate_examples(examples: Examples) -> Examples:
    """Keep the last example with each text."""
    last_row_by_text = {text: row for row, text in enumerate(examples.texts)}
    return examples.take(last_row_by_text.values())


def _exclude_rows(examples: Examples, rows: Iterable[int]) -> Examples:
    excluded_rows = set(rows)
    return examples.take(row for row in range(len(examples)) if row not in excluded_rows)
