"""Loads and samples the public data sets, and builds knowledge bases from them."""

import random
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ontolore import Lore
from ontolore.corpus.examples import Examples
from ontolore.corpus.reading import read_tasks

type Tasks = dict[str, Examples]

DATA_SETS = ("amazon20", "airlines", "chinese", "clinc150", "imdb")
OPPOSITE_LABELS = {"POS": "NEG", "NEG": "POS"}  # of amazon20

# Isolates trials in one knowledge base: a trial is never a source, and cannot use the task that it was sampled from.
_TRIAL_RULE = """# A trial simulates a new task.
CONSTRUCT { ?source lore:forbiddenFor ?target }
WHERE {
  { ?source tag:trial ?any . ?target a lore:Task } UNION { ?target tag:trial ?name . ?source lore:name ?name }
}"""


def load_tasks(data_directory: Path, data_set: str, split: str) -> Tasks:
    """Read one split of a data set.

    Args:
        data_directory: The directory that contains the data sets.
        data_set: The data set's name, such as "amazon20".
        split: "train" or "test".

    Returns:
        The examples of each task, in order of task name.
    """
    paths = sorted((data_directory / data_set / split).iterdir())
    return {path.stem: read_tasks(path)[0].examples for path in paths}


def concatenate_examples(parts: Iterable[Examples]) -> Examples:
    """Return all examples of `parts`, in order."""
    texts = []
    labels = []
    for part in parts:
        texts.extend(part.texts)
        labels.extend(part.labels)
    return Examples(tuple(texts), tuple(labels))


def load_pooled_examples(data_directory: Path, data_set: str, split: str) -> Examples:
    """Return the examples of all tasks that `load_tasks` reads, concatenated."""
    return concatenate_examples(load_tasks(data_directory, data_set, split).values())


def sample_per_class(examples: Examples, count: int, seed: int) -> Examples:
    """Return at most `count` random examples of each class, grouped by class."""
    shuffled_indices = random.Random(seed).sample(range(len(examples)), len(examples))
    selected_indices = []
    for label in examples.classes:
        class_indices = [index for index in shuffled_indices if examples.labels[index] == label]
        selected_indices.extend(class_indices[:count])
    return examples.take(selected_indices)


def sample_trials(tasks: Tasks, count_per_class: int, seed_count: int) -> tuple[Tasks, dict[str, str]]:
    """Sample few-shot tasks, called trials.

    Args:
        tasks: The tasks to sample from.
        count_per_class: The number of examples of each class in a trial.
        seed_count: The number of trials for each task.

    Returns:
        The trials, and the name of the task that each was sampled from, as `learn_tasks` takes them.
    """
    trials = {}
    trial_origins = {}
    for name, examples in tasks.items():
        for seed in range(seed_count):
            trials[f"{name} {seed}"] = sample_per_class(examples, count_per_class, seed)
            trial_origins[f"{name} {seed}"] = name
    return trials, trial_origins


def flip_labels(examples: Examples) -> Examples:
    """Return amazon20 examples with POS and NEG swapped."""
    return replace(examples, labels=tuple(OPPOSITE_LABELS[str(label)] for label in examples.labels))


def learn_tasks(lore: Lore, tasks: Tasks, trial_origins: Mapping[str, str] | None = None, **options: Any) -> Lore:
    """Learn several tasks in one call.

    Args:
        lore: The knowledge base.
        tasks: The tasks to learn.
        trial_origins: If the tasks are trials, the known task that each was sampled from. A trial cannot use that
            task, and is the source of no other task.
        **options: Options for `Lore.learn_from`.

    Returns:
        `lore`.
    """
    rows = [
        (name, text, label)
        for name, examples in tasks.items()
        for text, label in zip(examples.texts, examples.labels, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=["task", "text", "label"])
    tag_columns = []
    if trial_origins:
        lore.rules.add(_TRIAL_RULE, name="trials")
        frame["trial"] = frame["task"].map(trial_origins)
        tag_columns.append("trial")
    lore.learn_from(frame, task_column="task", tag_columns=tag_columns, **options)
    return lore


def open_trained_lore(data_directory: Path, scratch_directory: Path, data_set: str = "amazon20") -> Lore:
    """Open a knowledge base that contains only one data set's training tasks. Parts share it, so never modify it.

    Args:
        data_directory: The directory that contains the data sets.
        scratch_directory: The parent directory of the knowledge base, which is built on first use.
        data_set: The data set's name.

    Returns:
        The knowledge base.
    """
    lore = Lore(scratch_directory / data_set)
    if not lore.folder.exists():
        learn_tasks(lore, load_tasks(data_directory, data_set, "train"))
    return lore


def copy_lore(lore: Lore, destination: Path) -> Lore:
    """Close `lore`, replace the directory `destination` with a copy of it, and open the copy."""
    lore.close()
    shutil.rmtree(destination, ignore_errors=True)
    return Lore(shutil.copytree(lore.folder, destination))
