"""Active learning: selects the texts that are most useful to label. It writes nothing to the knowledge base."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.sampling import parse_seed
from ontolore.corpus.tokenizer import Int64Array
from ontolore.errors import InputError
from ontolore.formatting import format_count, format_list, format_table
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.overlay import OverlayStore
from ontolore.kb.records import TaskRecord
from ontolore.kb.store import Store
from ontolore.learners.base import Student, predict_labels
from ontolore.learners.open_world import active_learning
from ontolore.learners.student.train import train_student
from ontolore.paths import to_path
from ontolore.supervisor.gate.evaluator import GateEvaluator
from ontolore.supervisor.gate.grants import build_grant
from ontolore.supervisor.gate.shortlist import build_summary
from ontolore.supervisor.gate.tags import TagChanges, Tags, apply_tag_changes, parse_tags, validate_owners
from ontolore.supervisor.gate.temporary_task import create_temporary_task, open_catalogue_with_task, sample_past_texts
from ontolore.supervisor.inference.predictor import Predictor, restore_label_types
from ontolore.supervisor.mining.task_cache import read_examples
from ontolore.supervisor.open_world.labelling_csv import format_labelling_csv, write_labelling_csv
from ontolore.supervisor.open_world.text_pool import TextPool
from ontolore.supervisor.predictions import build_predict_result
from ontolore.supervisor.results import Report
from ontolore.supervisor.training.task_input import parse_task_name
from ontolore.supervisor.training.typo_detection import describe_unknown_task

type Strategy = Literal["informative", "outlier", "random"]

_STRATEGIES: tuple[str, ...] = get_args(Strategy.__value__)
_MAX_GATE_TEXTS = 1_000  # on which the gate evaluates a task that does not exist yet
_MAX_SOURCE_TEXTS = 2_000  # of the granted tasks, among which `outlier` clusters the new ones
_MAX_DISPLAYED_LENGTH = 80


@dataclass(frozen=True)
class Suggestion:
    """One text to label.

    Attributes:
        row: Its row in the input, from 0.
        text: The text.
        guess: The student's predicted label, or None if there is no student yet.
        probability: The probability of `guess`, or None.
    """

    row: int
    text: str
    guess: Any
    probability: float | None


@dataclass(frozen=True, repr=False)
class Suggestions(Report):
    """The texts to label. Indexing and iteration give the items of `suggestions`.

    Attributes:
        task: The task's name.
        strategy: The selection strategy.
        suggestions: The selected texts, most useful first.
        classes: The labels that are known so far.
        sources: The granted tasks.
        candidates: The number of distinct input texts that the task has no label for.
        new: True if the task does not exist yet.
        warnings: Messages about possible mistakes, such as a typo in the task's name.
    """

    task: str
    strategy: Strategy
    suggestions: list[Suggestion]
    classes: list[Any]
    sources: list[str]
    candidates: int
    new: bool
    warnings: list[str]

    def __iter__(self) -> Iterator[Suggestion]:
        return iter(self.suggestions)

    def __len__(self) -> int:
        return len(self.suggestions)

    def __getitem__(self, index: int) -> Suggestion:
        return self.suggestions[index]

    @property
    def texts(self) -> list[str]:
        """The selected texts."""
        return [suggestion.text for suggestion in self]

    @property
    def rows(self) -> list[int]:
        """The input row of each selected text."""
        return [suggestion.row for suggestion in self]

    @property
    def summary(self) -> str:
        """A line that says how many texts were selected and on what basis, followed by the warnings."""
        if not self.classes:
            basis = "with no labels and no granted source"
        elif self.sources:
            basis = f"using the sources {format_list(self.sources)}"
        else:
            basis = "using its own labels"
        task = f"{self.task} (a new task)" if self.new else self.task
        headline = f"{task}: picked {len(self):,} of {format_count(self.candidates, 'unlabelled text')}, {basis}."
        return "\n".join([headline, *(f"Warning: {warning}" for warning in self.warnings)])

    def __str__(self) -> str:
        rows = (
            [item.row, "-" if item.guess is None else item.guess, item.text[:_MAX_DISPLAYED_LENGTH]] for item in self
        )
        return f"{self.summary}\n{format_table(['row', 'guess', 'text'], rows)}"

    def to_csv(self) -> str:
        """Return CSV with the columns `row`, `text`, `label` and `guess`. Fill in `label`, and pass it to `learn`."""
        rows = ((item.row, item.text, "", item.guess) for item in self)
        return format_labelling_csv(("row", "text", "label", "guess"), rows)

    def write(self, file: str | os.PathLike[str]) -> Path:
        """Write the result of `to_csv`.

        Args:
            file: The path of a new file.

        Returns:
            The path, with a leading `~` expanded.

        Raises:
            InputError: If `file` exists, cannot be written, or has the suffix of another format.
        """
        return write_labelling_csv(to_path(file, "a new CSV file"), self.to_csv())


@dataclass(frozen=True)
class _SelectionContext:
    """The candidate texts, and everything that is known about the task."""

    pool: TextPool
    labelled_texts: Sequence[str] = ()
    student: Student | None = None
    classes: Sequence[Any] = ()  # the student's labels, sorted and in the task's label type
    sources: Sequence[str] = ()
    source_texts: Sequence[str] = ()


def suggest_texts(
    kb: KnowledgeBase,
    predictor: Predictor,
    task: str,
    texts: Sequence[str],
    *,
    count: int,
    strategy: Strategy,
    tags: Tags | None,
    seed: int,
) -> Suggestions:
    """Select texts to label for a task.

    Args:
        kb: The knowledge base, which need not exist.
        predictor: The predictor of `kb`.
        task: The name of an existing or a future task.
        texts: The candidate texts.
        count: The maximum number of texts to select.
        strategy: The selection strategy.
        tags: The tags of a future task. For an existing one, they must agree with its own.
        seed: Random seed.

    Returns:
        The selected texts, each with the student's prediction if there is a student.

    Raises:
        InputError: If an argument is invalid, `task` is a lexicon, or `tags` contradict the task's own.
        NoModelError: If the task's student was withdrawn and awaits `refresh`.
    """
    _validate_options(count, strategy, seed)
    name = parse_task_name(task)
    tag_changes = parse_tags(tags)
    is_new = True
    warnings = []
    if kb.database.exists():
        with kb.begin_read() as store:
            is_new = name not in store.tasks
            warnings = describe_unknown_task(store, name)
            if is_new:
                context = _build_new_task_context(store, name, tag_changes, texts)
            else:
                context = _build_existing_task_context(store, store.tasks[name], tag_changes, texts)
    else:
        context = _SelectionContext(TextPool.from_texts(texts))
    if not is_new and _has_student(kb, name):
        models, student = predictor.load_active_student(name)
        classes = sorted(restore_label_types(student.classes, models.label_type))
        context = replace(context, student=student, classes=classes)
    indices = _select_indices(context, count, strategy, seed)
    return Suggestions(
        task=name,
        strategy=strategy,
        suggestions=_build_suggestions(context, indices),
        classes=list(context.classes),
        sources=list(context.sources),
        candidates=len(context.pool),
        new=is_new,
        warnings=warnings,
    )


def validate_owner_tag(kb_directory: Path, task: str, tags: Tags | None) -> None:
    """Check a task's owner as `learn` will, before the user spends time on labelling.

    Args:
        kb_directory: The directory of the knowledge base, which need not exist.
        task: The task's name.
        tags: The tags that it will be learned with.

    Raises:
        InputError: If `learn` would reject the name, the tags or the owner.
    """
    kb = KnowledgeBase(kb_directory)
    if kb.database.exists():
        with closing(kb.database), kb.begin_read() as store:
            validate_owners(store, {parse_task_name(task): parse_tags(tags)})


def _validate_options(count: int, strategy: Strategy, seed: int) -> None:
    if strategy not in _STRATEGIES:
        raise InputError(f"There is no strategy {strategy!r}. Choose from: {', '.join(_STRATEGIES)}.")
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"Cannot select {count!r} texts. Specify a whole number of 1 or more.")
    parse_seed(seed)


def _select_indices(context: _SelectionContext, count: int, strategy: Strategy, seed: int) -> Int64Array:
    """Return the pool indices of the texts to label, most useful first."""
    texts = context.pool.texts
    generator = np.random.default_rng(seed)
    if strategy == "random":
        return generator.permutation(len(texts))[:count]
    if strategy == "outlier":
        return active_learning.select_outliers(texts, context.source_texts, count, generator)
    weights = np.ones(len(texts))
    if context.student:
        weights = active_learning.compute_uncertainty(context.student.score(texts)[0])
    if context.sources:
        # A student weights its sources by validation on its own labels, which must therefore stay representative.
        weights += 1
    return active_learning.select_informative_texts(texts, context.labelled_texts, weights, count, generator)


def _build_suggestions(context: _SelectionContext, indices: Int64Array) -> list[Suggestion]:
    rows = context.pool.rows[indices].tolist()
    texts = context.pool.get_texts(indices)
    if not context.student:
        return [Suggestion(row, text, guess=None, probability=None) for row, text in zip(rows, texts, strict=True)]
    typed_labels = {str(label): label for label in context.classes}
    labels = [typed_labels.get(label, label) for label in context.student.classes]
    result = build_predict_result(predict_labels(context.student, texts), labels)
    return list(map(Suggestion, rows, texts, result.labels, result.probabilities.tolist(), strict=True))


def _has_student(kb: KnowledgeBase, task: str) -> bool:
    """Return True if the task has a student, or will have one again after `refresh`."""
    with kb.begin_read() as store:
        decision = store.get_decision(task)
    return decision is not None and len(decision.labels) > 1


def _build_existing_task_context(
    store: Store, task: TaskRecord, tags: TagChanges, texts: Sequence[str]
) -> _SelectionContext:
    """Return the context without the student, which the caller loads through the predictor."""
    if task.lexicon:
        raise InputError(f"{task.name} is a lexicon, which only serves as a source. Name a task.")
    if apply_tag_changes(task, tags).tags != task.tags:
        raise InputError(
            f"{task.name} has other tags, and is gated by its own. Texts with these tags need another task name."
        )
    labelled_texts = read_examples(store, task.name).select_labelled().texts
    labelled_digests = {digest for digest, label in store.get_labels_by_digest(task.name).items() if label is not None}
    decision = store.get_decision(task.name)
    sources = decision.granted if decision else []
    return _SelectionContext(
        pool=TextPool.from_texts(texts, labelled_digests, labelled_texts),
        labelled_texts=labelled_texts,
        sources=sources,
        source_texts=sample_past_texts(store, sources, _MAX_SOURCE_TEXTS),
    )


def _build_new_task_context(store: Store, name: str, tags: TagChanges, texts: Sequence[str]) -> _SelectionContext:
    """Evaluate the gate for the texts as a temporary task without labels, and train a student on its grant."""
    pool = TextPool.from_texts(texts)
    if not pool.texts:
        return _SelectionContext(pool)
    sample = tuple(pool.texts[:_MAX_GATE_TEXTS])
    examples = Examples(sample, (None,) * len(sample))
    counts = Counts.from_examples(examples)
    task = create_temporary_task(store, tags, name)
    rows = [(text, None) for text in sample]
    overlay = OverlayStore(store, task, rows, build_summary(examples, counts), counts.to_bytes())
    with open_catalogue_with_task(overlay, task) as catalogue:
        evaluator = GateEvaluator(catalogue)
        decision = evaluator.evaluate_gate(name).decision
    if len(decision.labels) < 2:
        return _SelectionContext(pool)
    student = train_student(Examples(), build_grant(evaluator.task_cache, name, decision)).model
    return _SelectionContext(
        pool=pool,
        student=student,
        classes=student.classes,
        sources=decision.granted,
        source_texts=sample_past_texts(store, decision.granted, _MAX_SOURCE_TEXTS),
    )
