"""A student's output for a batch of texts, and the check of its input."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from ontolore.errors import InputError


@dataclass(frozen=True, eq=False)
class StudentPredictions:
    """One row for each text. The predicted label need not have the highest probability.

    Attributes:
        scores: Calibrated probabilities, texts x classes.
        label_indices: The column of each predicted label.
        evidence: False if the model knows no term of the text.
        is_memorised: True if the label is that of a memorised training text.
    """

    scores: NDArray[np.float64]
    label_indices: NDArray[np.int64]
    evidence: NDArray[np.bool_]
    is_memorised: NDArray[np.bool_]

    @classmethod
    def from_scores(cls, scores: NDArray[np.float64], evidence: NDArray[np.bool_]) -> StudentPredictions:
        """Return predictions whose labels are the argmax of `scores`."""
        return cls(scores, scores.argmax(axis=1), evidence, np.zeros(len(scores), np.bool_))

    @classmethod
    def concatenate(cls, batches: Sequence[StudentPredictions]) -> StudentPredictions:
        """Join the predictions for one or more consecutive batches."""
        if len(batches) == 1:
            return batches[0]
        return cls(*(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(cls)))

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """The probability of each predicted label."""
        return self.scores[np.arange(len(self.scores)), self.label_indices]


def reject_bare_string(texts: Sequence[str]) -> None:
    """Raise InputError if `texts` is one string, which a model would score character by character."""
    if isinstance(texts, str):
        raise InputError("Expected a list of texts, but got one string. Put it in a list.")
