"""The adoption rule: decides from held-out predictions whether a task is served by a teacher, and by which.

`validation` computes the predictions, and `adoption` commits the decision.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ontolore.learners.metrics import compute_macro_f1, compute_paired_p_value
from ontolore.learners.predictions import StudentPredictions
from ontolore.supervisor.teachers.training_data import MappedTeacher

_SIGNIFICANCE = 0.05  # the largest p-value at which a teacher counts as better than the student
# The largest p-value at which the student counts as better than a teacher on the task's own examples.
_OWN_EXAMPLES_SIGNIFICANCE = 0.01
_SMALL_VALIDATION_SIZE = 50
_MIN_CORRECT_MARGIN = 3  # on a small validation set, the extra correct predictions needed to replace a teacher
_CASCADE_TOLERANCE = 0.003  # the macro-F1 that the cascade may lose in exchange for fewer teacher calls
_CASCADE_THRESHOLDS = (0.6, 0.7, 0.8, 0.85, 0.9, 0.92, 0.94, 0.96, 0.98, 0.99)


@dataclass(frozen=True, eq=False)
class TeacherCandidate:
    """A teacher's predictions for one task's validation set.

    Attributes:
        stored_teacher: The stored teacher that made them, or None for the new teacher.
        label_indices: The index of each predicted label among the task's labels.
    """

    stored_teacher: MappedTeacher | None
    label_indices: NDArray[np.intp]


@dataclass(frozen=True, kw_only=True)
class ValidationResult:
    """The decision for one task. If neither the new teacher nor a stored one wins, the student does.

    Attributes:
        new_teacher_wins: Whether the task should adopt the new teacher.
        stored_winner: The stored teacher that the task should keep or adopt instead.
        score: The macro-F1 of the winning teacher, or of the best one if the student wins.
        student_score: The student's macro-F1.
        validation_size: The number of validation examples.
        threshold: The cascade threshold: the teacher classifies texts for which the student's confidence is lower.
        p_value: The p-value of the paired test that the best teacher is better than the student.
    """

    new_teacher_wins: bool = False
    stored_winner: MappedTeacher | None = None
    score: float | None = None
    student_score: float | None = None
    validation_size: int = 0
    threshold: float = 1.0
    p_value: float = 1.0

    @property
    def is_inconclusive(self) -> bool:
        """Whether the best teacher scored higher than the student, but not significantly."""
        return (self.score or 0) > (self.student_score or 0) and self.p_value > _SIGNIFICANCE


def select_winner(
    y_true: list[int],
    candidates: Sequence[TeacherCandidate],
    student: StudentPredictions,
    *,
    own_example_count: int,
    current_teacher: MappedTeacher | None,
    unconditional: bool,
) -> ValidationResult:
    """Decide which teacher, if any, a task adopts.

    The teacher with the highest macro-F1 wins if it is significantly better than the student on the whole validation
    set, and not significantly worse on the task's own examples. The current teacher needs less evidence to stay:

    - On a small validation set, it stays unless the winner has `_MIN_CORRECT_MARGIN` more correct predictions, or is a
      stored teacher with at least as many, so that tasks converge on a shared teacher.
    - Otherwise, if no teacher wins, it stays as long as its macro-F1 is higher than the student's, and the student is
      not significantly better than the best teacher on the task's own examples.

    Args:
        y_true: The index of each validation example's true label. The task's own examples precede its sources'.
        candidates: One or more teachers' predictions. The first wins a tie.
        student: The predictions of a student that was trained without the validation examples.
        own_example_count: The number of the task's own examples in `y_true`.
        current_teacher: The teacher that serves the task now, which must be among `candidates`.
        unconditional: Let the best teacher win, whatever the student scores.

    Returns:
        The winner, the scores and the cascade threshold.
    """
    best = max(candidates, key=lambda candidate: compute_macro_f1(y_true, candidate.label_indices))
    student_score = compute_macro_f1(y_true, student.label_indices)
    p_value = compute_paired_p_value(y_true, best.label_indices, student.label_indices)
    own_rows = slice(own_example_count)
    own_examples_p_value = compute_paired_p_value(
        y_true[own_rows], student.label_indices[own_rows], best.label_indices[own_rows]
    )
    is_worse_on_own_examples = own_examples_p_value <= _OWN_EXAMPLES_SIGNIFICANCE
    teacher_wins = unconditional or (p_value <= _SIGNIFICANCE and not is_worse_on_own_examples)

    if current_teacher and not unconditional:
        current = next(candidate for candidate in candidates if candidate.stored_teacher is current_teacher)
        if len(y_true) < _SMALL_VALIDATION_SIZE:
            winner_indices = best.label_indices if teacher_wins else student.label_indices
            margin = np.equal(winner_indices, y_true).sum() - np.equal(current.label_indices, y_true).sum()
            can_share_winner = teacher_wins and best.stored_teacher is not None and margin >= 0
            keeps_current = margin < _MIN_CORRECT_MARGIN and not can_share_winner
        else:
            outperforms_student = compute_macro_f1(y_true, current.label_indices) > student_score
            keeps_current = not teacher_wins and not is_worse_on_own_examples and outperforms_student
        if keeps_current:
            best = current
            teacher_wins = True

    return ValidationResult(
        new_teacher_wins=teacher_wins and best.stored_teacher is None,
        stored_winner=best.stored_teacher if teacher_wins else None,
        score=compute_macro_f1(y_true, best.label_indices),
        student_score=student_score,
        validation_size=len(y_true),
        threshold=select_cascade_threshold(y_true, student, best.label_indices),
        p_value=p_value,
    )


def select_cascade_threshold(
    y_true: list[int], student: StudentPredictions, teacher_indices: NDArray[np.intp]
) -> float:
    """Lower the cascade threshold in steps, while the cascade's macro-F1 stays within a tolerance of the teacher's.

    Args:
        y_true: The index of each validation example's true label.
        student: The student's predictions.
        teacher_indices: The index of each label that the teacher predicts.

    Returns:
        The minimum confidence at which the student's prediction is used.

    >>> scores = np.array([[0.75, 0.25], [0.08, 0.92], [0.999, 0.001]])
    >>> student = StudentPredictions.from_scores(scores, np.ones(3, bool))
    >>> select_cascade_threshold([1, 1, 0], student, np.array([1, 1, 0]))
    0.8
    """
    min_score = compute_macro_f1(y_true, teacher_indices) - _CASCADE_TOLERANCE
    threshold = 1.0
    for lower_threshold in reversed(_CASCADE_THRESHOLDS):
        cascade_indices = np.where(student.probabilities < lower_threshold, teacher_indices, student.label_indices)
        if compute_macro_f1(y_true, cascade_indices) < min_score:
            break
        threshold = lower_threshold
    return threshold
