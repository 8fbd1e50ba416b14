"""Trains one learner on one grant, and tests it. The input and the result are plain data, so it can run anywhere."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.corpus.labels import get_label_key
from ontolore.learners.base import predict_labels
from ontolore.learners.registry import LEARNERS

# A sparse confusion matrix: the true label, the predicted label, and the number of texts.
type Confusion = list[tuple[str, str, int]]


@dataclass(frozen=True)
class LearnerTrial:
    """The input of `run_learner_trial`.

    Attributes:
        learner: The learner's spec, including its settings.
        examples: The target's training examples.
        counts: Their term counts.
        grant: The past knowledge that the target may use.
        test: The target's test examples.
        seed: The learner's random seed.
    """

    learner: str
    examples: Examples
    counts: Counts
    grant: Grant
    test: Examples
    seed: int


@dataclass(frozen=True)
class TrialResult:
    """The result of one model on one test set. The field names are JSON keys in the cache, and columns of trials.csv.

    Attributes:
        confusion: The predictions on the test set.
        sources: The number of granted sources.
        train_seconds: The training time.
        predict_seconds: The time to predict the test set.
        model_bytes: The size of the serialized model.
        note: The reason why the result is not that of the requested model, if it is not.
        similarity: The similarity of each past task that the gate assessed.
    """

    confusion: Confusion
    sources: int
    train_seconds: float = 0.0
    predict_seconds: float = 0.0
    model_bytes: int = 0
    note: str = ""
    similarity: Mapping[str, float] = field(default_factory=dict)


def run_learner_trial(trial: LearnerTrial) -> TrialResult:
    """Train and test the trial's learner. The learner receives no test text before its model is complete."""
    grant = trial.grant
    if len(grant.labels) < 2:
        constant_label = grant.labels[0] if grant.labels else ""
        confusion = count_confusion(trial.test, [constant_label] * len(trial.test))
        return TrialResult(confusion, len(grant.sources), note="too few labels for a model")

    start_time = time.perf_counter()
    model = LEARNERS[trial.learner](trial.examples, grant, counts=trial.counts, seed=trial.seed).model
    trained_time = time.perf_counter()
    predicted_labels = [model.classes[index] for index in predict_labels(model, trial.test.texts).label_indices]
    predicted_time = time.perf_counter()
    return TrialResult(
        confusion=count_confusion(trial.test, predicted_labels),
        sources=len(grant.sources),
        train_seconds=trained_time - start_time,
        predict_seconds=predicted_time - trained_time,
        model_bytes=len(model.to_bytes()),
    )


def count_confusion(test: Examples, predicted_labels: Iterable[str]) -> Confusion:
    """Count each pair of a true and a predicted label.

    Args:
        test: The test examples.
        predicted_labels: The prediction for each. It is respelled as the test label with the same key, if there is one.

    Returns:
        The pairs that occur, sorted, with their counts.

    >>> count_confusion(Examples(("a", "b", "c"), ("yes", "yes", "no")), ["YES", "YES", "maybe"])
    [('no', 'maybe', 1), ('yes', 'yes', 2)]
    """
    test_label_by_key = {get_label_key(label): label for label in test.classes}
    pair_counts = Counter(zip(test.labels, predicted_labels, strict=True))
    return sorted(
        (str(true_label), test_label_by_key.get(get_label_key(predicted_label), predicted_label), count)
        for (true_label, predicted_label), count in pair_counts.items()
    )
