"""The protocols and the training result that all learners share."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ontolore.learners.linear_model import TermModel
from ontolore.learners.predictions import StudentPredictions

# The header of a serialized model stores one of these values, which selects its class in `load_student`.
PAPER_MODEL_KIND = "model on the papers' features"
VECTOR_MODEL_KIND = "model on vectors"
PLUGIN_MODEL_KIND = "plugged-in model"


class Student(Protocol):
    """A trained model. It is immutable, so threads may share it."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The grant's labels, in the grant's order."""

    def score(self, texts: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Compute class probabilities.

        Args:
            texts: The texts to classify.

        Returns:
            The probabilities (texts x classes), and for each text whether it provided any evidence.
        """

    def to_bytes(self) -> bytes:
        """Serialize the model for `load_student`."""


class TrainingResult(NamedTuple):
    """A trained student and its validation scores.

    Attributes:
        model: The student.
        score: Cross-validated macro-F1 on the target, or None if the learner could not estimate it.
        score_alone: The same score without the grant's knowledge.
    """

    model: TermModel
    score: float | None
    score_alone: float | None


@runtime_checkable
class Explainable(Protocol):
    """A student whose predictions can be attributed to terms."""

    def compute_contributions(self, text: str) -> list[tuple[str, NDArray[np.float64]]]:
        """Return each known term of `text` with its contribution to each class's logit."""


@runtime_checkable
class _HasDecisionRule(Protocol):
    def predict(self, texts: Sequence[str]) -> StudentPredictions: ...


def predict_labels(student: Student, texts: Sequence[str]) -> StudentPredictions:
    """Return a student's probabilities and labels. Take labels from here, never from the highest score.

    Args:
        student: A model of any learner. One without a decision rule of its own predicts its most probable class.
        texts: The texts to classify.

    Returns:
        One row for each text, with label indices into `student.classes`.
    """
    if isinstance(student, _HasDecisionRule):
        return student.predict(texts)
    return StudentPredictions.from_scores(*student.score(texts))
