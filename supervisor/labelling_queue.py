"""The web page's labelling queue: reads candidate texts, selects those to label, and ranks the labels of each."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ontolore.corpus.reading import read_texts
from ontolore.errors import InputError, NoModelError, UnknownNameError
from ontolore.supervisor.gate.tags import Tags, get_owner_tag
from ontolore.supervisor.open_world.suggest import Suggestions
from ontolore.supervisor.server_lore import ServerLore

_MAX_RANKED_LABELS = 9  # the page binds them to the keys 1 to 9


@dataclass(frozen=True)
class LabellingItem:
    """A text to label. `likeliest` ranks its labels, and `probability` is that of the first."""

    text: str
    likeliest: list[str]
    probability: float | None


@dataclass(frozen=True)
class LabellingQueue:
    """The texts to label, and all labels of the task. `new` is true if the task does not exist yet."""

    labels: list[str]
    suggestions: list[LabellingItem]
    new: bool
    warnings: list[str]


def build_labelling_queue(
    lore: ServerLore, task: str, texts: Sequence[str] | None, text_count: int, tags: Tags | None
) -> LabellingQueue:
    """Select the most useful texts to label.

    Args:
        lore: The knowledge base.
        task: Name of a new or existing task.
        texts: The candidates, or None for the task's stored texts that have no label.
        text_count: The maximum number of texts to select.
        tags: The tags with which a new task is gated.

    Returns:
        The selected texts, each with its ranked labels.

    Raises:
        UnknownNameError: If `texts` is None and the task does not exist.
        InputError: If `texts` is None and the task has no unlabelled texts.
    """
    if texts is None:
        texts = _read_unlabelled_texts(lore, task)
    suggestions = lore.suggest(task, texts, text_count, tags=tags)
    rankings = _rank_labels(lore, task, suggestions)
    items = [
        LabellingItem(suggestion.text, ranking, suggestion.probability)
        for suggestion, ranking in zip(suggestions, rankings, strict=True)
    ]
    labels = [str(label) for label in suggestions.classes]
    return LabellingQueue(labels, items, new=suggestions.new, warnings=suggestions.warnings)


def read_owner_tag(lore: ServerLore, task: str) -> Tags:
    """Return the owner tag that the `owner` column of a file for `task` must agree with."""
    with lore.kb.begin_read() as store:
        return get_owner_tag(store, [task])


def read_uploaded_texts(
    content: bytes,
    extension: str,
    *,
    encoding: str | None = None,
    ignore_columns: Sequence[str] = (),
    tags: Tags | None = None,
) -> list[str]:
    """Read the texts of an uploaded file.

    Args:
        content: The file's bytes.
        extension: The file name extension, without the dot, which selects the format.
        encoding: The encoding of a text format. Default: UTF-8.
        ignore_columns: Columns to ignore, such as an `owner` that is not the data's owner.
        tags: Tags that the file's `owner` column must agree with.

    Returns:
        The texts, in the file's order.

    Raises:
        InputError: If the file cannot be parsed, or contradicts `tags`. The message contains no server path.
    """
    with tempfile.TemporaryDirectory(prefix="ontolore-") as directory:
        path = Path(directory, f"texts.{extension}")
        path.write_bytes(content)
        try:
            return read_texts(path, encoding=encoding, ignore_columns=ignore_columns, tags=tags)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the file")) from None


def _read_unlabelled_texts(lore: ServerLore, task: str) -> list[str]:
    with lore.kb.begin_read() as store:
        examples = store.get_examples(store.get_task(task).name)
        texts = [text for text, label in examples if label is None]
        example_digests = store.get_labels_by_digest(task)
        texts += [text for digest, text in store.get_extra_texts(task).items() if digest not in example_digests]
    if not texts:
        raise InputError(f"{task} has no unlabelled texts. Provide candidate texts.")
    return texts


def _rank_labels(lore: ServerLore, task: str, suggestions: Suggestions) -> list[list[str]]:
    """Return each text's labels: the predicted one, even if it is not the most probable, then the rest by score."""
    try:
        predictions = lore.predict(task, suggestions.texts, model="student")
    except UnknownNameError, NoModelError:  # without a stored student, only the guess is known
        return [[] if suggestion.guess is None else [str(suggestion.guess)] for suggestion in suggestions]
    rankings = []
    for predicted_label, scores in zip(predictions.labels, predictions.scores, strict=True):
        labels_by_score = [str(predictions.classes[index]) for index in (-scores).argsort()]
        ranking = list(dict.fromkeys([str(predicted_label), *labels_by_score]))
        rankings.append(ranking[:_MAX_RANKED_LABELS])
    return rankings
