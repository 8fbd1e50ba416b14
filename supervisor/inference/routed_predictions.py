"""The result of `predict` when texts are routed among tasks, or may be out of scope."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontolore.display import TableDisplayable
from ontolore.supervisor.predictions import PredictResult


class RoutedPredictResult(TableDisplayable):
    """One prediction for each text, in input order. A text that fits no task has None as its task, label and model.

    Iteration yields the dictionaries of `PredictResult`, with the additional keys `task` and `fit`.

    Args:
        tasks: The task of each text.
        fits: The scope score of each text.
        task_results: For each task that predicted, the rows of its texts and its predictions for them.
        withheld: The reason for each task whose texts were routed to it, but got no label.

    Attributes:
        tasks: The task of each text.
        fits: How well each text fits the named task, or else its best task, from 0 to 1.
        withheld: The reason for each task whose texts were routed to it, but got no label.
        labels: The predicted labels.
        models: What labelled each text: "student", "teacher" or "memory".
        evidence: False for a text that has no label, or in which the student knows no term.
        probabilities: The probability of each predicted label, or 0.
    """

    def __init__(
        self,
        tasks: list[str | None],
        fits: NDArray[np.float64],
        task_results: list[tuple[list[int], PredictResult]],
        withheld: Mapping[str, str],
    ) -> None:
        self.tasks = tasks
        self.fits = fits
        self.withheld = withheld
        self._task_results = task_results
        self.labels: list[Any] = [None] * len(tasks)
        self.models: list[str | None] = [None] * len(tasks)
        self.evidence = [False] * len(tasks)
        self.probabilities = np.zeros(len(tasks))
        for rows, result in task_results:
            self.probabilities[rows] = result.probabilities
            for row, label, model, evidence in zip(rows, result.labels, result.models, result.evidence, strict=True):
                self.labels[row] = label
                self.models[row] = model
                self.evidence[row] = evidence

    @cached_property
    def classes(self) -> list[Any]:
        """The labels of all tasks that predicted. They name the columns of `scores`."""
        return list(dict.fromkeys(label for _, result in self._task_results for label in result.classes))

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        """Probabilities, of shape (texts, classes). A row sums to 1 over the labels of its task, or is all zeros."""
        columns = {label: column for column, label in enumerate(self.classes)}
        scores = np.zeros((len(self), len(columns)))
        for rows, result in self._task_results:
            scores[np.ix_(rows, [columns[label] for label in result.classes])] = result.scores
        return scores

    def __len__(self) -> int:
        return len(self.tasks)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        predictions_by_row: dict[int, dict[str, Any]] = {}
        for rows, result in self._task_results:
            predictions_by_row.update(zip(rows, result, strict=True))
        for row, (task, fit) in enumerate(zip(self.tasks, self.fits.tolist(), strict=True)):
            prediction = predictions_by_row.get(row) or {"label": None, "scores": {}, "model": None, "evidence": False}
            yield {**prediction, "task": task, "fit": fit}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(tasks={self.tasks!r}, labels={self.labels!r})"
