"""Computes scores, transfer, forgetting and their confidence intervals from trial results."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from ontolore.learners.metrics import compute_accuracy, compute_class_scores, compute_macro_f1
from ontolore.supervisor.experiments.learner_trials import Confusion, TrialResult
from ontolore.supervisor.experiments.plan import Measurement


@dataclass(frozen=True)
class Estimate:
    """A mean over tasks.

    Attributes:
        mean: The mean.
        margin: The half-width of its 95% confidence interval, or None if there is only one task.
    """

    mean: float
    margin: float | None

    def __str__(self) -> str:
        text = f"{100 * self.mean:+.1f}"
        return text if self.margin is None else f"{text} ±{100 * self.margin:.1f}"


@dataclass(frozen=True)
class TaskScore:
    """One method on one target. The final score is that after all the other tasks.

    The fields from `alone` to `forgetting` are in the experiment's metric, and None if they were not measured.

    Attributes:
        method: The learner or recipe.
        task: The target.
        rare_label: The target's least frequent label.
        accuracy: The final accuracy.
        macro_f1: The final macro-F1.
        rare_f1: The final F1 of `rare_label`.
        alone: The score with no past tasks.
        gain: The final score minus `alone`.
        forward_transfer: The score on arrival minus `alone`, averaged over the task orders.
        backward_transfer: The final score minus the score on arrival, averaged over the task orders.
        forgetting: The best score since arrival minus the final score, averaged over the task orders.
        sources: The number of granted sources, averaged over the folds.
        train_seconds: The training time, averaged over the folds.
        predict_seconds: The prediction time, averaged over the folds.
        model_bytes: The model's size, averaged over the folds.
    """

    method: str
    task: str
    rare_label: str
    accuracy: float
    macro_f1: float
    rare_f1: float
    alone: float | None
    gain: float | None
    forward_transfer: float | None
    backward_transfer: float | None
    forgetting: float | None
    sources: float
    train_seconds: float
    predict_seconds: float
    model_bytes: int


@dataclass(frozen=True)
class Summary:
    """One method's `TaskScore` fields, averaged over the targets. Estimates are paired by task.

    Attributes:
        published: The rare-class F1 that the preset's paper reports.
        against_first: The final score minus that of the first method, in the experiment's metric.
    """

    method: str
    accuracy: float
    macro_f1: float
    rare_f1: float
    published: float | None
    alone: float | None
    gain: Estimate | None
    against_first: Estimate | None
    forward_transfer: Estimate | None
    backward_transfer: Estimate | None
    forgetting: Estimate | None
    train_seconds: float
    predict_seconds: float
    model_bytes: int


@dataclass(frozen=True)
class CurvePoint:
    """A point on a learning curve.

    Attributes:
        method: The learner or recipe.
        kind: "all tasks" for the scores with exactly `past_tasks` past tasks, or "arrivals" for the scores on arrival
            with at most that many.
        past_tasks: The number of past tasks.
        score: The mean score of the targets.
        gain: The mean of their scores minus their scores alone.
        gain_margin: The half-width of the 95% confidence interval of `gain`.
    """

    method: str
    kind: str
    past_tasks: int
    score: float
    gain: float | None
    gain_margin: float | None


def estimate_mean(values: Iterable[float | None]) -> Estimate | None:
    """Estimate a mean, with Student's t interval.

    Args:
        values: The sample. None is skipped. For a paired interval, pass the differences.

    Returns:
        The estimate, or None if the sample is empty.

    >>> print(estimate_mean([0.01, 0.02, 0.03, None]))
    +2.0 ±2.5
    """
    sample = [value for value in values if value is not None]
    if not sample:
        return None
    if len(sample) == 1:
        return Estimate(sample[0], None)
    critical_value = stdtrit(len(sample) - 1, 0.975)
    margin = critical_value * np.std(sample, ddof=1) / np.sqrt(len(sample))
    return Estimate(fmean(sample), float(margin))


def compute_metrics(confusion: Confusion, rare_label: str) -> dict[str, float]:
    """Compute all metrics of a confusion matrix.

    Args:
        confusion: The counts of true and predicted labels. A pair may occur several times.
        rare_label: The label whose F1 is "rare-f1".

    Returns:
        The value of each key of `METRICS`.

    >>> compute_metrics([("no", "no", 1), ("no", "yes", 1), ("yes", "yes", 6)], "no")["rare-f1"] == 2 / 3
    True
    """
    true_labels = [true_label for true_label, _, _ in confusion]
    predicted_labels = [str(predicted_label) for _, predicted_label, _ in confusion]
    counts = [count for _, _, count in confusion]
    labels = sorted({rare_label, *true_labels, *predicted_labels})
    y_true = np.repeat([labels.index(label) for label in true_labels], counts)
    y_pred = np.repeat([labels.index(label) for label in predicted_labels], counts)
    rare_f1 = compute_class_scores(y_true, y_pred, len(labels)).f1[labels.index(rare_label)]
    return {
        "accuracy": compute_accuracy(y_true, y_pred),
        "macro-f1": compute_macro_f1(y_true, y_pred),
        "rare-f1": float(rare_f1),
    }


class TaskResults:
    """All measurements of one method on one target.

    The predictions of all folds are pooled before they are scored, because a small fold may lack the rare label.

    Args:
        results: The result of every fold, for each measurement. One measurement must have the stage "final".
        rare_label: The target's least frequent label.
        metric: A key of `METRICS`.

    Attributes:
        final_score: The score after all the other tasks.
        alone_score: The score with no past tasks, if it was measured.
    """

    def __init__(self, results: Mapping[Measurement, Sequence[TrialResult]], rare_label: str, metric: str) -> None:
        self._rare_label = rare_label
        self._final_measurement = next(measurement for measurement in results if measurement.stage == "final")
        self._final_results = results[self._final_measurement]
        metrics_by_measurement = {
            measurement: compute_metrics([entry for result in fold_results for entry in result.confusion], rare_label)
            for measurement, fold_results in results.items()
        }
        self._final_metrics = metrics_by_measurement[self._final_measurement]
        self._scores = {measurement: metrics[metric] for measurement, metrics in metrics_by_measurement.items()}
        self._arrivals = [measurement for measurement in results if measurement.stage == "arrival"]
        self.final_score = self._scores[self._final_measurement]
        alone_scores = (score for measurement, score in self._scores.items() if measurement.stage == "alone")
        self.alone_score = next(alone_scores, None)

    def get_scores_by_past_count(self) -> dict[int, float]:
        """Return the score for each number of past tasks on the learning curve, averaged over the task orders."""
        scores_by_past_count = defaultdict(list)
        for measurement, score in self._scores.items():
            if measurement.stage != "arrival":
                scores_by_past_count[_count_past_tasks(measurement)].append(score)
        return {past_count: fmean(scores) for past_count, scores in scores_by_past_count.items()}

    def get_arrival_scores(self) -> dict[int, float]:
        """Return, for each n, the mean score on arrival in the orders where the target has at most n past tasks."""
        if not self._arrivals:
            return {}
        min_past_count = min(map(_count_past_tasks, self._arrivals))
        max_past_count = _count_past_tasks(self._final_measurement)
        return {
            limit: fmean(self._scores[arrival] for arrival in self._arrivals if _count_past_tasks(arrival) <= limit)
            for limit in range(min_past_count, max_past_count + 1)
        }

    def build_task_score(self, method: str) -> TaskScore:
        """Return the report's row for this target, with `method` as the method's name."""
        gain = None
        forward_transfers = []
        if self.alone_score is not None:
            gain = self.final_score - self.alone_score
            forward_transfers = [
                self._scores[arrival] - self.alone_score for arrival in self._arrivals if arrival.trial_key.past
            ]
        # In an order where the target is last, no later task can help or harm it.
        final_key = self._final_measurement.trial_key
        early_arrivals = [arrival for arrival in self._arrivals if arrival.trial_key != final_key]
        backward_transfers = [self.final_score - self._scores[arrival] for arrival in early_arrivals]
        score_drops = [self._get_best_score_since(arrival) - self.final_score for arrival in early_arrivals]
        return TaskScore(
            method=method,
            task=final_key.task,
            rare_label=self._rare_label,
            accuracy=self._final_metrics["accuracy"],
            macro_f1=self._final_metrics["macro-f1"],
            rare_f1=self._final_metrics["rare-f1"],
            alone=self.alone_score,
            gain=gain,
            forward_transfer=_compute_mean(forward_transfers),
            backward_transfer=_compute_mean(backward_transfers),
            forgetting=_compute_mean(score_drops),
            sources=fmean(result.sources for result in self._final_results),
            train_seconds=fmean(result.train_seconds for result in self._final_results),
            predict_seconds=fmean(result.predict_seconds for result in self._final_results),
            model_bytes=round(fmean(result.model_bytes for result in self._final_results)),
        )

    def _get_best_score_since(self, arrival: Measurement) -> float:
        later_scores = (
            score
            for measurement, score in self._scores.items()
            if measurement.order == arrival.order and _count_past_tasks(measurement) >= _count_past_tasks(arrival)
        )
        return max(self.final_score, *later_scores)


def compute_curves(method: str, task_results: Sequence[TaskResults]) -> list[CurvePoint]:
    """Compute a method's learning curves.

    Args:
        method: The method's name.
        task_results: Its results on each target.

    Returns:
        The points of the kind "all tasks", and then those of the kind "arrivals", by increasing number of past tasks.
    """
    task_curves_by_kind = {
        "all tasks": [results.get_scores_by_past_count() for results in task_results],
        "arrivals": [results.get_arrival_scores() for results in task_results],
    }
    points = []
    for kind, task_curves in task_curves_by_kind.items():
        for past_count in sorted(set[int]().union(*task_curves)):
            scores = []
            gains = []
            for curve, results in zip(task_curves, task_results, strict=True):
                if past_count in curve:
                    scores.append(curve[past_count])
                    if results.alone_score is not None:
                        gains.append(curve[past_count] - results.alone_score)
            gain = estimate_mean(gains)
            points.append(
                CurvePoint(
                    method=method,
                    kind=kind,
                    past_tasks=past_count,
                    score=fmean(scores),
                    gain=gain.mean if gain else None,
                    gain_margin=gain.margin if gain else None,
                )
            )
    return points


def _count_past_tasks(measurement: Measurement) -> int:
    return len(measurement.trial_key.past)


def _compute_mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
