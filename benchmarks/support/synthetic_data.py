"""Generates any number of distinct tasks or reviews from the training splits of the public data sets."""

import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ontolore import Lore
from ontolore.corpus.examples import Examples
from support.data import DATA_SETS, load_tasks

_OWNER_COUNT = 40
_SUFFIXED_WORD_FRACTION = 0.1  # of the long words, which get a suffix that is specific to the task
_LONG_WORD = re.compile(r"[A-Za-z]{5,}")
_LABEL_NAMES = [("POS", "NEG"), ("positive", "negative"), ("Positive", "Negative"), ("good", "bad"), ("1", "0")]

_SENTENCE_END = re.compile(r"(?<=[.!?]) +")
_TYPO_FRACTION = 0.02  # of a review's words, in which one letter is deleted or replaced


@dataclass(frozen=True)
class SyntheticTask:
    """A generated task, with the tags "owner" and "origin"."""

    name: str
    examples: Examples
    tags: dict[str, str]


def generate_tasks(data_directory: Path, count: int, seed: int = 0) -> list[SyntheticTask]:
    """Generate tasks of 60 to 240 texts, each with some vocabulary of its own.

    Args:
        data_directory: The directory that contains the data sets.
        count: The number of tasks. A larger count only appends tasks.
        seed: The random seed, which is part of each task's name.

    Returns:
        The tasks. About half have the owner "public", and the others one of 40 owners.
    """
    origins = [
        (f"{data_set} {name}", examples)
        for data_set in DATA_SETS
        for name, examples in load_tasks(data_directory, data_set, "train").items()
        if len(examples.classes) > 1
    ]
    return [_generate_task(f"task {seed}-{index}", origins, random.Random(f"{seed} {index}")) for index in range(count)]


def _generate_task(name: str, origins: list[tuple[str, Examples]], rng: random.Random) -> SyntheticTask:
    origin, origin_examples = rng.choice(origins)
    example_count = min(rng.randint(60, 240), len(origin_examples))
    sample = origin_examples.take(rng.sample(range(len(origin_examples)), example_count))
    suffix = "".join(rng.choices("bcdfghjklmnpqrstvwxz", k=3))
    texts = tuple(_add_suffixes(text, suffix) for text in sample.texts)
    label_names = dict(zip(("pos", "neg"), rng.choice(_LABEL_NAMES), strict=True))
    labels = tuple(label and label_names.get(label[:3].lower(), label) for label in sample.labels)
    owner = "public" if rng.random() < 0.5 else f"owner {rng.randrange(_OWNER_COUNT)}"
    return SyntheticTask(name, Examples(texts, labels), {"owner": owner, "origin": origin})


def _add_suffixes(text: str, suffix: str) -> str:
    """Append `suffix` to some long words. A hash selects them, so that a word is the same in all of a task's texts."""

    def replace_word(match: re.Match[str]) -> str:
        word = match[0]
        is_selected = zlib.crc32(f"{suffix}{word.lower()}".encode()) < _SUFFIXED_WORD_FRACTION * 2**32
        return word + suffix if is_selected else word

    return _LONG_WORD.sub(replace_word, text)


def build_frame(tasks: Iterable[SyntheticTask]) -> pd.DataFrame:
    """Return a row for each example of `tasks`, with the columns task, text, label, owner and origin."""
    return pd.DataFrame(
        {"task": task.name, "text": text, "label": label, **task.tags}
        for task in tasks
        for text, label in zip(task.examples.texts, task.examples.labels, strict=True)
    )


def learn_synthetic_tasks(lore: Lore, tasks: Iterable[SyntheticTask]) -> None:
    """Learn `tasks` and their tags in one call."""
    lore.learn_from(build_frame(tasks), task_column="task", tag_columns=["owner", "origin"])


def generate_reviews(data_directory: Path, count: int, seed: int = 0) -> Examples:
    """Generate reviews of about 120 words from the sentences of amazon20 and imdb.

    Typos and random names make the vocabulary grow with `count`.

    Args:
        data_directory: The directory that contains the data sets.
        count: The number of reviews.
        seed: The random seed.

    Returns:
        The reviews. About three quarters are "positive", and the others "negative".
    """
    sentences_by_label = defaultdict(list)
    for data_set in ("amazon20", "imdb"):
        for task in load_tasks(data_directory, data_set, "train").values():
            for text, label in zip(task.texts, task.labels, strict=True):
                sentiment = "positive" if str(label)[0] in "pP" else "negative"
                sentences_by_label[sentiment] += _SENTENCE_END.split(text)
    rng = random.Random(seed)
    labels = tuple(rng.choices(["positive", "negative"], [3, 1], k=count))
    texts = tuple(_generate_review(sentences_by_label[label], rng) for label in labels)
    return Examples(texts, labels)


def _generate_review(sentences: list[str], rng: random.Random) -> str:
    words = " ".join(rng.choices(sentences, k=rng.randint(2, 10))).split()
    for word_index in rng.sample(range(len(words)), round(_TYPO_FRACTION * len(words))):
        word = words[word_index]
        letter_index = rng.randrange(len(word))
        words[word_index] = word[:letter_index] + rng.choice(["", *"aeinst"]) + word[letter_index + 1 :]
    name_index = rng.randint(0, len(words))
    random_name = "".join(rng.choices("bdklmnrstaeiou", k=7)).title()
    words.insert(name_index, random_name)
    return " ".join(words)
