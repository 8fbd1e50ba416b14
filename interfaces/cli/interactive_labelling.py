"""Prompts for labels in the terminal. Each round's labels are learned before the next round's texts are selected."""

import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import get_label_key
from ontolore.errors import InputError, OntoloreError
from ontolore.formatting import format_count
from ontolore.interfaces.cli.console import print_notice
from ontolore.interfaces.cli.signals import use_default_interrupt_handler
from ontolore.supervisor.gate.tags import format_tag_options
from ontolore.supervisor.lore import Lore
from ontolore.supervisor.open_world.labelling_csv import format_labelling_csv
from ontolore.supervisor.open_world.suggest import Suggestion, Suggestions, validate_owner_tag
from ontolore.supervisor.results import TaskLearnResult
from ontolore.supervisor.training.input_checks import describe_suspect_labels, find_suspect_labels

type SuggestFunction = Callable[[Sequence[str], int], Suggestions]

_ROUND_SIZE = 25
_HELP_TEXT = "Type a label, its number, or = for the guess. Enter skips a text, and Ctrl-D ends."


def label_interactively(
    lore: Lore,
    task: str,
    tags: Mapping[str, str] | None,
    texts: Sequence[str],
    max_text_count: int,
    suggest: SuggestFunction,
) -> TaskLearnResult | None:
    """Prompt for the labels of texts on stdin, and learn them after each round.

    Args:
        lore: The knowledge base.
        task: Name of a new or existing task.
        tags: The tags to pass to `learn`.
        texts: The candidate texts.
        max_text_count: The maximum number of texts to show.
        suggest: Called with the remaining candidates and a count; returns the texts of the next round.

    Returns:
        The result of the last `learn`, or None if no text was labelled.

    Raises:
        InputError: If `tags` lack the task's owner, or a round fails. Labels that were entered but not learned are
            saved to a CSV file, which the message names.
    """
    validate_owner_tag(lore.folder, task, tags)
    session = _LabellingSession(lore, task, tags, max_text_count)
    try:
        session.run_rounds(texts, suggest)
    except OntoloreError as error:
        notice = _save_unlearned_labels(session.pending_labels, task, tags)
        raise InputError(f"{error} {notice}" if notice else str(error)) from error
    except KeyboardInterrupt:
        print_notice(_save_unlearned_labels(session.pending_labels, task, tags))
        raise
    return session.last_result


class _LabellingSession:
    """The state of one `suggest --ask` command.

    Attributes:
        pending_labels: The label of each text that was labelled but is not learned yet.
        last_result: The result of the last `learn`.
    """

    def __init__(self, lore: Lore, task: str, tags: Mapping[str, str] | None, max_text_count: int) -> None:
        self.pending_labels: dict[str, Any] = {}
        self.last_result: TaskLearnResult | None = None
        self._lore = lore
        self._task = task
        self._tags = tags
        self._max_text_count = max_text_count
        self._shown_count = 0
        self._confirmed_labels: list[str] = []
        self._is_stopped = False

    def run_rounds(self, texts: Sequence[str], suggest: SuggestFunction) -> None:
        """Alternate prompting and learning until the user stops, the limit is reached or no candidate remains."""
        candidates = list(texts)
        suggestions = suggest(candidates, self._get_round_size())
        print_notice(f"{suggestions.summary}\n{_HELP_TEXT}")
        while suggestions:
            self._prompt_for_round(suggestions)
            min_label_count = 2 if suggestions.new else 1  # with a single label, a new task may lose its sources
            if len(set(self.pending_labels.values())) >= min_label_count:
                self._learn_pending_labels()
            if self._is_stopped or self._shown_count >= self._max_text_count:
                break
            shown_texts = {candidates[row_index] for row_index in suggestions.rows}
            candidates = [text for text in candidates if text not in shown_texts]
            suggestions = suggest(candidates, self._get_round_size())
        if self.pending_labels:
            self._learn_pending_labels()

    def _get_round_size(self) -> int:
        return min(self._max_text_count - self._shown_count, _ROUND_SIZE)

    def _prompt_for_round(self, suggestions: Suggestions) -> None:
        try:
            with use_default_interrupt_handler():
                for suggestion in suggestions:
                    self._shown_count += 1
                    known_labels = list(dict.fromkeys([*suggestions.classes, *self.pending_labels.values()]))
                    label = _prompt_for_label(suggestion, known_labels, f"{self._shown_count}/{self._max_text_count}")
                    if label is not None:
                        self.pending_labels[suggestion.text] = label
                        self._resolve_suspect_labels(suggestions.classes)
        except EOFError, KeyboardInterrupt:
            self._is_stopped = True

    def _resolve_suspect_labels(self, task_labels: Sequence[Any]) -> None:
        """Prompt for each pending label that looks like a typo or a placeholder, and replace or confirm it."""
        labels_by_key = _index_labels_by_key(task_labels)
        while True:
            examples = Examples(tuple(self.pending_labels), tuple(map(str, self.pending_labels.values())))
            nearest_by_suspect = find_suspect_labels(examples, set(map(str, task_labels)))
            suspect = next((label for label in nearest_by_suspect if label not in self._confirmed_labels), None)
            if suspect is None:
                return
            replacement = _prompt_for_replacement(examples, suspect, nearest_by_suspect[suspect])
            affected_texts = [text for text, label in self.pending_labels.items() if str(label) == suspect]
            if replacement is None:
                for text in affected_texts:
                    del self.pending_labels[text]
            elif get_label_key(replacement) == get_label_key(suspect):
                self._confirmed_labels.append(suspect)
            else:
                for text in affected_texts:
                    self.pending_labels[text] = labels_by_key.get(get_label_key(replacement), replacement)

    def _learn_pending_labels(self) -> None:
        self.last_result = self._lore.learn(
            self._task,
            list(self.pending_labels),
            list(self.pending_labels.values()),
            tags=self._tags,
            new_labels=self._confirmed_labels,
        )
        self.pending_labels = {}


def _prompt_for_label(suggestion: Suggestion, known_labels: Sequence[Any], position: str) -> Any:
    """Return the entered label, in the spelling and type of `known_labels` if it is one. None skips the text."""
    labels_by_key = _index_labels_by_key(known_labels)
    if any(map(str.isdecimal, labels_by_key)):  # menu numbers would be ambiguous
        labels_by_number = {}
        menu = [str(label) for label in known_labels]
    else:
        labels_by_number = {str(number): label for number, label in enumerate(known_labels, 1)}
        menu = [f"{number} {label}" for number, label in labels_by_number.items()]
    guess = "" if suggestion.guess is None else f"   (guess: {suggestion.guess})"
    print_notice(f"\n[{position}] {suggestion.text}\n{' | '.join(menu)}{guess}".rstrip())

    choices = {"": None, "=": suggestion.guess} | labels_by_number | labels_by_key
    while True:
        entry = _read_label()
        key = get_label_key(entry)
        if key in choices:
            return choices[key]
        if not (labels_by_number and key.isdecimal()):
            return entry
        print_notice(f"No label has the number {entry}. Type one from 1 to {len(labels_by_number)}, or a name.")


def _prompt_for_replacement(examples: Examples, suspect: str, nearest_label: str | None) -> str | None:
    """Return the label to use instead of `suspect`, or None to skip its texts."""
    (problem,) = describe_suspect_labels(examples, {suspect: nearest_label})
    default = "skips the text" if nearest_label is None else f"uses {nearest_label}"
    print_notice(f"{problem} Enter {default}. Type {suspect} again to add it as a new label, or type another name.")
    return _read_label() or nearest_label


def _read_label() -> str:
    print("label> ", end="", file=sys.stderr, flush=True)
    return input().strip()


def _index_labels_by_key(labels: Sequence[Any]) -> dict[str, Any]:
    return {get_label_key(str(label)): label for label in labels}


def _save_unlearned_labels(labels_by_text: Mapping[str, Any], task: str, tags: Mapping[str, str] | None) -> str:
    """Write the labels to a CSV file. Return a message that names it, or "" if no file was written."""
    if not labels_by_text:
        return ""
    for directory in (os.curdir, None):  # None is the temporary directory
        with suppress(OSError):
            descriptor, path = tempfile.mkstemp(prefix="answers-", suffix=".csv", dir=directory)
            with os.fdopen(descriptor, "w", encoding="utf-8", newline="") as stream:
                stream.write(format_labelling_csv(("text", "label"), labels_by_text.items()))
            options = f"--task {shlex.quote(task)}{format_tag_options(tags)}"
            return f"Kept {format_count(len(labels_by_text), 'answer')} in {path}: pass it to learn with {options}."
    return ""
