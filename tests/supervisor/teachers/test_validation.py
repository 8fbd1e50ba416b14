"""The held-out set and the adoption rule, with stub teachers and students."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, Source
from ontolore.kb.records import TaskRecord
from ontolore.learners.predictions import StudentPredictions
from ontolore.supervisor.teachers import validation
from ontolore.supervisor.teachers.training_data import MappedTeacher, SharingTask, StoredTeacher, TeacherTrainingData

LABELS = {"a": "a", "b": "b"}


def build_examples(prefix, count, template="{}"):
    texts = tuple(template.format(f"{prefix} {index} is {'ab'[index % 2]}") for index in range(count))
    return Examples(texts, tuple("ab"[index % 2] for index in range(count)))


def build_training_data(target_examples, source_examples=None, *, parent=None):
    examples = {"target": target_examples}
    sources = ()
    if source_examples:
        examples["source"] = source_examples
        sources = (Source("source", source_examples, Counts.from_examples(source_examples), LABELS, 1),)
    task = SharingTask(
        task=TaskRecord("target"),
        decision=None,
        grant=Grant("target", ("a", "b"), sources),
        counts=Counts.from_examples(target_examples),
        key="",
        labels=LABELS,
        current_teacher=None,
        parent_teacher=parent,
    )
    return TeacherTrainingData(
        grant=task.grant,
        examples=examples,
        tasks={name: TaskRecord(name) for name in examples},
        sharing_tasks={"target": task},
        parent=parent,
    )


def score_texts(texts, errors):
    """Return scores for the label that ends each text, or for the other label if the text is in `errors`."""
    return np.array([[0.1, 0.9] if text.endswith("b") != (text in errors) else [0.9, 0.1] for text in texts])


def build_stub_teacher(texts=(), errors=()):
    """Return a teacher that has cached scores for `texts`, so that its weights are never loaded."""
    cached_scores = dict(zip(texts, score_texts(texts, errors), strict=True))
    return MappedTeacher(StoredTeacher(SimpleNamespace(labels=["a", "b"], revisions={}), b"", cached_scores), LABELS)


@pytest.fixture
def validate_teacher(monkeypatch):
    def validate(target_count, source_count, *, student_errors, teacher_errors):
        """The errors are slices of the validation texts, in which the target's come first."""
        examples = build_examples("own", target_count), build_examples("source", source_count)
        texts = sorted(build_training_data(*examples, parent=build_stub_teacher()).validation_texts)

        def predict_with_student(*args):
            scores = score_texts(args[-1], texts[student_errors])
            return StudentPredictions.from_scores(scores, np.ones(len(scores), np.bool_))

        monkeypatch.setattr(validation, "_train_and_predict", predict_with_student)
        data = build_training_data(*examples, parent=build_stub_teacher(texts, texts[teacher_errors]))
        return validation.TeacherValidation(data, None).validate_tasks(lambda *_: None)["target"]

    return validate


def test_validation_rejects_insignificant_gain(validate_teacher):
    result = validate_teacher(190, 0, student_errors=slice(0, 4), teacher_errors=slice(4, 6))
    assert result.score > result.student_score
    assert result.stored_winner is None
    assert result.is_inconclusive


def test_validation_accepts_clear_gain_on_small_task(validate_teacher):
    result = validate_teacher(190, 0, student_errors=slice(0, 6), teacher_errors=slice(0))
    assert result.validation_size < 30
    assert result.stored_winner


def test_validation_counts_source_examples(validate_teacher):
    assert validate_teacher(20, 1000, student_errors=slice(-20, None), teacher_errors=slice(-5, None)).stored_winner


def test_validation_rejects_gain_only_on_source(validate_teacher):
    result = validate_teacher(200, 1000, student_errors=slice(-50, None), teacher_errors=slice(0, 10))
    assert result.p_value < 0.05
    assert result.stored_winner is None


def test_held_out_includes_near_duplicates():
    originals = build_examples("own", 300)
    retweets = build_examples("own", 300, "RT @ann: {}")
    held_out = build_training_data(originals).held_out
    assert 40 < len(held_out) < 80
    assert build_training_data(originals, retweets).held_out == held_out | {f"RT @ann: {text}" for text in held_out}


@pytest.mark.parametrize("is_source_loaded", [True, False])
def test_validation_texts_exclude_stored_teacher_training_texts(is_source_loaded):
    retweets = build_examples("own", 500, "RT @ann: {}")
    training_texts = set(retweets.texts) - build_training_data(retweets, parent=build_stub_teacher()).held_out
    data = build_training_data(build_examples("own", 500), retweets, parent=build_stub_teacher())
    if not is_source_loaded:
        data = replace(data, examples={"target": data.examples["target"]})
    assert data.validation_texts
    assert training_texts.isdisjoint(f"RT @ann: {text}" for text in data.validation_texts)
