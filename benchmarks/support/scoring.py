"""Scores predictions on test sets. F1 is in percentage points."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from ontolore import Lore
from ontolore.corpus.examples import Examples
from ontolore.learners.metrics import compute_calibration_error
from support.data import Tasks


def compute_f1(test: Examples, predicted_labels: Iterable[Any], label: str | None = None) -> float:
    """Return the F1 of `label`, or the macro-F1 if `label` is None."""
    scored_labels = [label] if label else test.classes
    return 100 * float(f1_score(test.labels, list(predicted_labels), labels=scored_labels, average="macro"))


def compute_student_f1(lore: Lore, tests: Tasks, label: str | None = None) -> float:
    """Return the mean of `compute_f1` over the students of the tasks in `tests`."""
    return fmean(
        compute_f1(test, lore.predict(name, test.texts, model="student").labels, label) for name, test in tests.items()
    )


def compute_pipeline_f1(pipeline: Any, tests: Tasks, label: str | None = None) -> float:
    """Return the mean of `compute_f1` over `tests` for one scikit-learn pipeline."""
    return fmean(compute_f1(test, pipeline.predict(test.texts), label) for test in tests.values())


def summarize_model(lore: Lore, tests: Tasks, model: Any, label: str | None = None) -> str:
    """Score one kind of model on several tasks.

    Args:
        lore: The knowledge base.
        tests: The test examples of each task. All tasks must have the same number of classes.
        model: "student", "teacher" or "cascade". A task without a teacher is scored with its student.
        label: The label whose F1 to report, or None for the macro-F1.

    Returns:
        The mean F1, the calibration error of all predictions, and the fraction of them that a teacher made.
    """
    tasks_with_teacher = {task.name for task in lore.tasks() if task.teacher}
    f1_scores = []
    y_true = []
    score_matrices = []
    models_used = []
    for name, test in tests.items():
        predictions = lore.predict(name, test.texts, model=model if name in tasks_with_teacher else "student")
        f1_scores.append(compute_f1(test, predictions.labels, label))
        y_true.extend(predictions.classes.index(true_label) for true_label in test.labels)
        score_matrices.append(predictions.scores)
        models_used.extend(predictions.models)
    calibration_error = compute_calibration_error(y_true, np.vstack(score_matrices))
    teacher_fraction = models_used.count("teacher") / len(models_used)
    return f"{fmean(f1_scores):.1f}; ECE {calibration_error:.3f}; {teacher_fraction:.0%} by a teacher"
