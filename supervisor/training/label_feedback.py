"""Applies newly labelled examples to a task's existing models: scores the student, and overrides the teacher."""

import logging
from dataclasses import replace

from ontolore.corpus.examples import Examples
from ontolore.corpus.sampling import sample_by_stride
from ontolore.errors import OntoloreError
from ontolore.kb import record_triples
from ontolore.kb.documents import DocumentKind
from ontolore.learners.base import predict_labels
from ontolore.learners.loading import load_student
from ontolore.learners.metrics import compute_macro_f1
from ontolore.supervisor.transactions.change import Change

logger = logging.getLogger(__name__)

_MIN_EXAMPLES_FOR_F1 = 10
_MAX_SCORED_EXAMPLES = 5_000
_MAX_ADDED_TEXTS = 1_000  # the most recent new texts that override the teacher; corrections have no limit


def record_score_on_new_examples(change: Change, task: str, examples: Examples) -> None:
    """Score the served student on examples that it has not been trained on, and store the result in its record.

    Args:
        change: The write in progress.
        task: The name of the task. Nothing is recorded if it has no student that can be loaded.
        examples: The new or corrected labelled examples.
    """
    if not examples.texts:
        return
    store = change.store
    model_id = store.get_assignment(task, "student").model
    if model_id is None:
        return
    record = store.get_model(model_id)
    sample = examples.take(sample_by_stride(range(len(examples)), _MAX_SCORED_EXAMPLES))
    try:
        student = load_student(store.get_weights(record))
        y_pred = predict_labels(student, sample.texts).label_indices
    except OntoloreError as error:  # the student is about to be replaced anyway
        logger.debug("Cannot score %s on the new examples: %s", model_id, error)
        return
    label_indices = {label: index for index, label in enumerate(dict.fromkeys([*student.classes, *sample.classes]))}
    y_true = [label_indices[str(label)] for label in sample.labels]
    scores = {"laterExamples": len(examples), "laterAccuracy": float((y_pred == y_true).mean())}
    if len(sample) >= _MIN_EXAMPLES_FOR_F1 and len(sample.classes) > 1:
        scores["laterScore"] = compute_macro_f1(y_true, y_pred)
    record = replace(record, later=scores)
    store.update_model(record)
    store.documents.put_triples(DocumentKind.MODEL, model_id, record_triples.describe_model(record))


def record_teacher_overrides(
    change: Change, task: str, labelled_digests: list[bytes], corrected_digests: list[bytes]
) -> None:
    """Make the cascade use the student for newly labelled texts, as it learns them at once and the teacher does not.

    Args:
        change: The write in progress.
        task: The name of the task.
        labelled_digests: The digests of all newly labelled texts.
        corrected_digests: Those of them that previously had another label.
    """
    teacher = change.store.get_assignment(task, "teacher")
    if not labelled_digests or not (teacher.model or teacher.corrected):
        return
    relabelled = set(teacher.corrected) - set(teacher.added)
    relabelled.update(digest.hex() for digest in corrected_digests)
    labelled = dict.fromkeys([*teacher.added, *(digest.hex() for digest in labelled_digests)])
    added = [digest for digest in labelled if digest not in relabelled][-_MAX_ADDED_TEXTS:]
    change.assign_model(task, "teacher", replace(teacher, corrected=sorted({*relabelled, *added}), added=added))
