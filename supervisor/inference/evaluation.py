"""Scores a task's models on labelled texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import normalize_labels
from ontolore.corpus.near_duplicates import find_near_duplicates
from ontolore.corpus.readers.columns import describe_columns
from ontolore.corpus.sampling import hash_text
from ontolore.errors import InputError
from ontolore.formatting import format_list, format_percent, format_table
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import ROLES, Role
from ontolore.learners.metrics import (
    compute_accuracy,
    compute_calibration_error,
    compute_class_scores,
    compute_macro_f1,
)
from ontolore.supervisor.inference.predictor import ModelChoice, Predictor
from ontolore.supervisor.results import Report
from ontolore.supervisor.training.input_checks import describe_suspect_labels, find_suspect_labels

_MAX_LABEL_COLUMNS = 5


@dataclass(frozen=True)
class LabelScore:
    """The metrics of one label, from 0 to 1, and the number of evaluated `examples` that have it."""

    precision: float
    recall: float
    f1: float
    examples: int


@dataclass(frozen=True, repr=False)
class Evaluation(Report):
    """A model's scores on labelled texts. Metrics are from 0 to 1.

    Attributes:
        task: The task's name.
        model: "student", "teacher" or "cascade".
        examples: The number of evaluated examples.
        accuracy: The fraction of correct predictions.
        macro_f1: The mean F1 of the labels that the examples have.
        calibration_error: The expected calibration error (ECE).
        labels: The metrics of each label.
        teacher_share: The fraction of the texts that the teacher labelled.
        seen_in_training: The number of texts that are training texts of this task or a source, or near-duplicates.
        warnings: Reasons why the scores may mislead.
        columns: The input column that was read for each of `text`, `label` and `task`.
    """

    task: str
    model: str
    examples: int
    accuracy: float
    macro_f1: float
    calibration_error: float
    labels: Mapping[str, LabelScore]
    teacher_share: float
    seen_in_training: int
    warnings: list[str]
    columns: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return format_evaluation_table([self])


def evaluate_model(
    kb: KnowledgeBase, predictor: Predictor, task: str, input_examples: Examples, choice: ModelChoice
) -> Evaluation:
    """Score a task's model.

    Args:
        kb: The knowledge base.
        predictor: The predictor of `kb`.
        task: The task's name.
        input_examples: The examples, before the task's label map is applied. Unlabelled ones are skipped.
        choice: The model to score.

    Returns:
        The metrics, with warnings about skipped rows, unknown labels and overlap with the training data.

    Raises:
        InputError: If the examples have none of the task's labels.
        NoModelError: If the task has no such model that may be served.
    """
    models, student = predictor.load_active_student(task)
    examples = normalize_labels(input_examples, student.classes, models.task.label_map).select_labelled()
    if set(examples.classes).isdisjoint(student.classes):
        labels = f"the labels {format_list(examples.classes)}" if examples.classes else "no labels"
        task_labels = format_list(student.classes)
        raise InputError(f"The texts have {labels}, and {task} has {task_labels}. Is it the right task?")
    skipped_count = len(input_examples) - len(examples)
    examples, suspect_label_warnings = _drop_suspect_labels(examples, student.classes)

    result = predictor.predict(task, examples.texts, choice)
    unknown_labels = [label for label in examples.classes if label not in student.classes]
    label_indices = {label: index for index, label in enumerate([*map(str, result.classes), *unknown_labels])}
    y_true = np.array([label_indices[str(label)] for label in examples.labels])
    y_pred = result.label_indices
    overlap_count = _count_seen_texts(kb, task, examples.texts, choice)

    warnings = []
    if overlap_count:
        warnings.append(
            f"{overlap_count:,} of {len(examples):,} texts were in the training data or are near-duplicates of"
            " training texts, so the scores are overestimated."
        )
    if unknown_labels:
        warnings.append(f"the task has no label {format_list(unknown_labels)}, so those texts count as wrong.")
    warnings += suspect_label_warnings
    if skipped_count:
        warnings.append(
            f"{skipped_count:,} of the rows had no label, or one that the label map drops, and were left out."
        )
    return Evaluation(
        task=task,
        model=choice,
        examples=len(examples),
        accuracy=compute_accuracy(y_true, y_pred),
        macro_f1=compute_macro_f1(y_true, y_pred),
        calibration_error=compute_calibration_error(y_true, result.scores, y_pred),
        labels=_compute_label_scores(y_true, y_pred, label_indices),
        teacher_share=result.models.count("teacher") / len(examples),
        seen_in_training=overlap_count,
        warnings=warnings,
    )


def format_evaluation_table(evaluations: Sequence[Evaluation]) -> str:
    """Format evaluations as text.

    Args:
        evaluations: One for each row. If there are several, a last row has their means.

    Returns:
        A table, with an F1 column for each label if there are at most five, followed by the warnings.
    """
    labels = list(dict.fromkeys(label for evaluation in evaluations for label in evaluation.labels))
    if len(labels) > _MAX_LABEL_COLUMNS:
        labels = []
    metric_rows = [_get_table_metrics(evaluation, labels) for evaluation in evaluations]
    rows = [
        [evaluation.task, f"{evaluation.examples:,}", *map(format_percent, metrics)]
        for evaluation, metrics in zip(evaluations, metric_rows, strict=True)
    ]
    if len(rows) > 1:
        means = (fmean(value for value in column if value is not None) for column in zip(*metric_rows, strict=True))
        rows.append(["mean", "", *map(format_percent, means)])
    header = ["task", "texts", "accuracy", "macro-F1", *(f"F1 {label}" for label in labels), "% by teacher"]
    column_notes = dict.fromkeys(
        f"Columns: {describe_columns(evaluation.columns)}." for evaluation in evaluations if evaluation.columns
    )
    warnings = [
        f"Warning: {evaluation.task}: {warning}" for evaluation in evaluations for warning in evaluation.warnings
    ]
    return "\n".join([format_table(header, rows), *column_notes, *warnings])


def _get_table_metrics(evaluation: Evaluation, labels: Sequence[str]) -> list[float | None]:
    label_f1s = [evaluation.labels[label].f1 if label in evaluation.labels else None for label in labels]
    return [evaluation.accuracy, evaluation.macro_f1, *label_f1s, evaluation.teacher_share]


def _compute_label_scores(
    y_true: NDArray[np.int64], y_pred: Sequence[int], label_indices: Mapping[str, int]
) -> dict[str, LabelScore]:
    scores = compute_class_scores(y_true, y_pred, len(label_indices))
    example_counts = np.bincount(y_true, minlength=len(label_indices))
    return {
        label: LabelScore(
            precision=float(scores.precision[index]),
            recall=float(scores.recall[index]),
            f1=float(scores.f1[index]),
            examples=int(example_counts[index]),
        )
        for label, index in label_indices.items()
    }


def _drop_suspect_labels(examples: Examples, task_labels: Sequence[str]) -> tuple[Examples, list[str]]:
    """Drop the examples whose label is a placeholder, or a typo of one in `task_labels`. Also return a warning.

    Each such label would count as a class with an F1 of 0.
    """
    suspects = {
        label: nearest
        for label, nearest in find_suspect_labels(examples, task_labels).items()
        if nearest is None or nearest in task_labels
    }
    if not suspects:
        return examples, []
    valid_examples = examples.take(row for row, label in enumerate(examples.labels) if label not in suspects)
    warning = " ".join([*describe_suspect_labels(examples, suspects), "Those rows were left out."])
    return valid_examples, [warning]


def _count_seen_texts(kb: KnowledgeBase, task: str, texts: Sequence[str], choice: ModelChoice) -> int:
    """Count the `texts` that are labelled examples in the lineage of the chosen models, or near-duplicates of those."""
    roles: Sequence[Role] = ("student",) if choice == "student" else ROLES
    with kb.begin_read() as store:
        model_ids = filter(None, (store.get_assignment(task, role).model for role in roles))
        lineage = sorted({name for model_id in model_ids for name in store.get_model(model_id).lineage})
        training_texts = (text for name in lineage for text, label in store.get_examples(name) if label is not None)
        is_seen = find_near_duplicates(texts, training_texts)
        compacted_labels = (store.get_labels_by_digest(name) for name in lineage if store.tasks[name].compacted)
        digests = {digest for labels in compacted_labels for digest, label in labels.items() if label is not None}
    if digests:  # compacted texts are stored only as digests
        is_seen |= np.array([hash_text(text) in digests for text in texts])
    return int(is_seen.sum())
