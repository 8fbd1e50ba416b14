"""Stores the soft labels that a teacher gives for its students. They are committed in batches, so the work resumes."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import NamedTuple

from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import hash_json
from ontolore.kb.store import Store
from ontolore.learners.array_types import Float32Array
from ontolore.supervisor.executor import run_jobs_in_order
from ontolore.supervisor.gate.grants import SCORE_DTYPE
from ontolore.supervisor.inference.predictor import load_stored_model
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.transactions.change import Change, open_transaction

logger = logging.getLogger(__name__)

_TEXTS_PER_COMMIT = 2_000
_MAX_LABELLED_TEXTS = 2_000  # a soft label adds little to a true label, so only a sample of labelled texts is scored
_PROGRESS_STAGE = "Soft labels"


class _UnscoredText(NamedTuple):
    task_name: str | None  # None for an extra text, which several tasks may share
    text: str


@dataclass(frozen=True)
class _SoftLabelBatch:
    """The texts of one commit."""

    model_id: str
    text_hashes: dict[str, str]  # for each task that the teacher serves, a hash of all its texts
    texts: Sequence[_UnscoredText] = ()
    done_count: int = 0  # the teacher's texts up to the end of this batch
    total_count: int = 0


def store_soft_labels(kb: KnowledgeBase, progress: Progress, tasks: Sequence[str]) -> None:
    """Score and store the missing soft labels of the tasks' examples, extra texts and granted sources' examples.

    Args:
        kb: The knowledge base.
        progress: Receives the number of texts scored by each teacher.
        tasks: The names of the tasks. Those without a teacher are skipped.
    """
    tasks_by_teacher = defaultdict[str, list[str]](list)
    with kb.begin_read() as store:
        for name in tasks:
            if model_id := store.get_assignment(name, "teacher").model:
                tasks_by_teacher[model_id].append(name)
    withdrawn_teachers = set[str]()
    jobs = (
        (batch, job)
        for model_id, task_names in tasks_by_teacher.items()
        for batch, job in _iter_scoring_jobs(kb, progress, model_id, task_names)
        if model_id not in withdrawn_teachers
    )
    for batch, scores in run_jobs_in_order(jobs, "teacher"):
        if not _commit_batch(kb, progress, batch, scores):
            withdrawn_teachers.add(batch.model_id)
        progress(_PROGRESS_STAGE, batch.done_count, batch.total_count)


def delete_corrupt_soft_labels(change: Change) -> list[str]:
    """Delete all soft labels of each teacher that has a corrupt one.

    Args:
        change: The open transaction.

    Returns:
        The names of the tasks that those teachers serve, whose soft labels must be stored again.
    """
    store = change.store
    assignments = {name: store.get_assignment(name, "teacher") for name in store.tasks}
    teachers = {assignment.model for assignment in assignments.values() if assignment.model}
    corrupt_teachers = {teacher for teacher in teachers if not store.has_intact_soft_labels(teacher)}
    for teacher in corrupt_teachers:
        logger.info("Deleting the corrupt soft labels of teacher %s", teacher)
        store.delete_soft_labels(teacher)
    affected_tasks = [name for name, assignment in assignments.items() if assignment.model in corrupt_teachers]
    for name in affected_tasks:
        change.assign_model(name, "teacher", replace(assignments[name], distilled=""))
    return affected_tasks


def _iter_scoring_jobs(
    kb: KnowledgeBase, progress: Progress, model_id: str, task_names: list[str]
) -> Iterator[tuple[_SoftLabelBatch, Callable[[], Float32Array]]]:
    """Yield each batch of one teacher with its job. If no text needs scores, mark the tasks as distilled at once."""
    with kb.begin_read() as store:
        task_names = _filter_served_tasks(store, model_id, task_names)
        unscored_texts = _find_unscored_texts(store, model_id, task_names) if task_names else []
        teacher = load_stored_model(store, model_id) if unscored_texts else None
        text_hashes = {name: _hash_texts(store, name) for name in task_names}
    if teacher is None:
        _commit_batch(kb, progress, _SoftLabelBatch(model_id, text_hashes), ())
        return
    logger.info("Scoring %d texts with teacher %s for soft labels", len(unscored_texts), model_id)
    progress(_PROGRESS_STAGE, 0, len(unscored_texts))
    done_count = 0
    for texts in batched(unscored_texts, _TEXTS_PER_COMMIT, strict=False):
        done_count += len(texts)
        batch = _SoftLabelBatch(model_id, text_hashes, texts, done_count, len(unscored_texts))
        yield batch, partial(teacher.score, [item.text for item in texts], approximate=True)


def _commit_batch(
    kb: KnowledgeBase, progress: Progress, batch: _SoftLabelBatch, scores: Iterable[Float32Array]
) -> bool:
    """Store a batch's scores, and mark its tasks as distilled if it is the last. Return False if it serves none."""
    extra_scores: dict[str, bytes] = {}
    scores_by_task = defaultdict[str, dict[str, bytes]](dict)
    for (task_name, text), row in zip(batch.texts, scores, strict=True):
        destination = extra_scores if task_name is None else scores_by_task[task_name]
        destination[text] = row.astype(SCORE_DTYPE).tobytes()
    with open_transaction(kb, progress) as change:
        served_tasks = _filter_served_tasks(change.store, batch.model_id, list(batch.text_hashes))
        if not served_tasks:
            return False
        change.store.put_extra_scores(batch.model_id, served_tasks, extra_scores)
        for name, task_scores in scores_by_task.items():
            change.store.put_pseudo_labels(batch.model_id, name, task_scores)
        if batch.done_count == batch.total_count:
            for name in served_tasks:
                _mark_distilled(change, name, hash_json(batch.model_id, batch.text_hashes[name]))
    return True


def _mark_distilled(change: Change, task_name: str, distillation_key: str) -> None:
    assignment = change.store.get_assignment(task_name, "teacher")
    if assignment.distilled != distillation_key:
        change.assign_model(task_name, "teacher", replace(assignment, distilled=distillation_key))


def _filter_served_tasks(store: Store, model_id: str, task_names: Sequence[str]) -> list[str]:
    return [name for name in task_names if store.get_assignment(name, "teacher").model == model_id]


def _hash_texts(store: Store, task_name: str) -> str:
    return hash_json(store.tasks[task_name].revision, b"".join(store.get_extra_texts(task_name)).hex())


def _find_unscored_texts(store: Store, model_id: str, served_tasks: Sequence[str]) -> list[_UnscoredText]:
    extra_texts = _find_unscored_extra_texts(store, model_id, served_tasks)
    return extra_texts + _find_unscored_examples(store, model_id, served_tasks)


def _find_unscored_extra_texts(store: Store, model_id: str, served_tasks: Sequence[str]) -> list[_UnscoredText]:
    # Tasks with the same batches have the same extra texts, so only one of them is read.
    task_by_batches = {tuple(store.get_extra_batches(name)): name for name in served_tasks}
    texts: set[str] = set()
    for name in task_by_batches.values():
        texts |= set(store.get_extra_texts(name).values()) - store.get_extra_scores(model_id, name).keys()
    return [_UnscoredText(None, text) for text in sorted(texts)]


def _find_unscored_examples(store: Store, model_id: str, served_tasks: Sequence[str]) -> list[_UnscoredText]:
    """Return the served tasks' unlabelled texts, and a sample of their and their granted sources' labelled texts."""
    granted_sources: set[str] = set()
    for name in served_tasks:
        if decision := store.get_decision(name):
            granted_sources.update(decision.granted)
    task_names = sorted(set(served_tasks) | (granted_sources & set(store.get_model(model_id).studied)))
    labelled_count = sum(sum(store.tasks[name].labels.values()) for name in task_names)
    sample_fraction = _MAX_LABELLED_TEXTS / max(labelled_count, 1)
    unscored_texts = []
    for name in task_names:
        stored_scores = store.get_pseudo_labels(model_id, name)
        examples = store.get_examples(name)
        labelled_texts = [text for text, label in examples if label]  # sorted by hash, so a prefix is a random sample
        texts = labelled_texts[: math.ceil(sample_fraction * len(labelled_texts))]
        if name in served_tasks:
            texts += [text for text, label in examples if not label]
        unscored_texts += [_UnscoredText(name, text) for text in texts if text not in stored_scores]
    return unscored_texts
