"""The result of `predict`. An exported student returns it too, so this module must not import the knowledge base."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontolore.display import TableDisplayable
from ontolore.learners.predictions import StudentPredictions


@dataclass(frozen=True, eq=False)
class PredictResult(TableDisplayable):
    """One prediction for each text, in input order.

    Iteration yields a dictionary for each text, with the keys `label`, `scores`, `model` and `evidence`.

    Attributes:
        labels: The predicted labels, in the type that the task was given: strings, integers or Booleans. A label
            follows the model's decision rule, so it need not have the highest score.
        classes: The task's labels, sorted. They name the columns of `scores`.
        scores: Calibrated probabilities, of shape (texts, classes). Each row sums to 1.
        models: What labelled each text: "student", "teacher", or "memory" for a memorised training text.
        evidence: False for a text in which the student knows no term.
    """

    labels: list[Any]
    classes: list[Any]
    scores: NDArray[np.float64]
    models: list[str]
    evidence: list[bool]

    @property
    def label_indices(self) -> list[int]:
        """The column of `scores` for each predicted label."""
        columns = {label: column for column, label in enumerate(self.classes)}
        return [columns[label] for label in self.labels]

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """The probability of each predicted label."""
        return self.scores[np.arange(len(self)), self.label_indices]

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for label, scores, model, evidence in zip(
            self.labels, self.scores.tolist(), self.models, self.evidence, strict=True
        ):
            yield {
                "label": label,
                "scores": dict(zip(self.classes, scores, strict=True)),
                "model": model,
                "evidence": evidence,
            }


def build_predict_result(
    predictions: StudentPredictions, labels: Sequence[Any], teacher_rows: Iterable[int] = ()
) -> PredictResult:
    """Convert a model's predictions to the public result.

    Args:
        predictions: The scores and the selected columns.
        labels: The typed label of each column of `predictions`.
        teacher_rows: The rows that the teacher scored.

    Returns:
        The result, with its classes and score columns sorted by label.
    """
    column_order = sorted(range(len(labels)), key=labels.__getitem__)
    models = ["memory" if is_memorised else "student" for is_memorised in predictions.is_memorised.tolist()]
    for row in teacher_rows:
        models[row] = "teacher"
    return PredictResult(
        labels=[labels[index] for index in predictions.label_indices.tolist()],
        classes=[labels[column] for column in column_order],
        scores=predictions.scores[:, column_order],
        models=models,
        evidence=predictions.evidence.tolist(),
    )
