"""Trains students outside the write lock, and commits each one whose inputs have not changed meanwhile."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import batched

from ontolore.errors import NoModelError, OntoloreError
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import ModelAssignment, ModelRecord
from ontolore.kb.store import Store, compute_weights_checksum
from ontolore.learners.registry import LEARNERS
from ontolore.learners.spec import abbreviate_spec
from ontolore.supervisor.executor import get_job_runner, run_jobs_in_order
from ontolore.supervisor.gate.catalogue import get_timestamp
from ontolore.supervisor.mining.task_cache import TaskDataCache
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.training.student_inputs import StudentInputLoader, StudentInputs
from ontolore.supervisor.transactions.change import compute_student_key, open_transaction

logger = logging.getLogger(__name__)

_JOBS_PER_READ_TRANSACTION = 8
_STUDENTS_PER_COMMIT = 24


@dataclass(frozen=True)
class _TrainedStudent:
    record: ModelRecord  # without an id, which depends on the commit
    weights: bytes


type _JobId = tuple[str, str]  # the task, and the result of `compute_student_key` when the job was built
type _JobResult = _TrainedStudent | OntoloreError


@dataclass(frozen=True)
class _StudentJob:
    """Trains one student. It has no reference to the store, so it can run on another machine."""

    learner: str  # the full spec
    record: ModelRecord  # without the fields that training determines
    inputs: StudentInputs

    def __call__(self) -> _JobResult:
        examples = self.inputs.examples[self.record.task]
        counts = self.inputs.mined_data[self.record.task].counts
        grant = self.inputs.build_grant()
        start_time = time.perf_counter()
        try:
            trained = LEARNERS[self.learner](examples, grant, counts=counts, seed=self.record.seed)
        except OntoloreError as error:  # a missing learner or encoder must not prevent the training of other tasks
            return error
        weights = trained.model.to_bytes()
        record = replace(
            self.record,
            seconds=round(time.perf_counter() - start_time, 3),
            ended_at=get_timestamp(),
            checksum=compute_weights_checksum(weights),
            score=trained.score,
            score_alone=trained.score_alone,
        )
        return _TrainedStudent(record, weights)


@dataclass
class _TrainingOutcome:
    """The accumulated results of `train_students`."""

    trained_tasks: list[str] = field(default_factory=list)
    errors: dict[str, OntoloreError] = field(default_factory=dict)  # by task


@contextmanager
def open_current_view(kb: KnowledgeBase, tasks: Sequence[str], progress: Progress) -> Iterator[Store]:
    """Open a read transaction in which the decisions for `tasks` reflect their sources' current examples.

    If a granted source has changed since, the gate is first evaluated again, and the new decision committed.

    Args:
        kb: The knowledge base.
        tasks: The names of the targets.
        progress: Receives the progress of the gate.

    Yields:
        The store.
    """
    while True:
        with kb.begin_read() as store:
            stale_tasks = {name for name in tasks if _has_changed_source(store, name)}
            if not stale_tasks:
                yield store
                return
        with open_transaction(kb, progress) as change:
            change.targets |= stale_tasks


def train_students(kb: KnowledgeBase, tasks: Iterable[str], progress: Progress) -> list[str]:
    """Train and commit the students that are missing or out of date.

    A student whose inputs another writer changes during its training is discarded, and trained again.

    Args:
        kb: The knowledge base.
        tasks: The names of the tasks to check.
        progress: Receives the progress of training, and of the gate.

    Returns:
        The tasks that have a new student.

    Raises:
        NoModelError: If a task's learner fails. The students of the other tasks are committed first.
    """
    outcome = _TrainingOutcome()
    pending_tasks = list(tasks)
    while pending_tasks:
        retry_tasks = _train_and_commit(kb, pending_tasks, progress, outcome)
        pending_tasks = [name for name in dict.fromkeys(retry_tasks) if name not in outcome.errors]
    if outcome.errors:
        first_error = next(iter(outcome.errors.values()))
        raise NoModelError(
            f"The change is committed, but no student could be trained for {', '.join(outcome.errors)}. {first_error} "
            "Then run refresh."
        ) from first_error
    return outcome.trained_tasks


def _has_changed_source(store: Store, task: str) -> bool:
    decision = store.get_decision(task)
    if decision is None:
        return False
    return any(store.tasks[source].revision != decision.revisions[source] for source in decision.granted)


def _train_and_commit(kb: KnowledgeBase, tasks: list[str], progress: Progress, outcome: _TrainingOutcome) -> list[str]:
    """Make one pass over `tasks`, and return the tasks that need another. Later jobs keep running during a commit."""
    positions = {name: position for position, name in enumerate(tasks, 1)}
    completed_count = 0
    results: dict[_JobId, _JobResult] = {}
    retry_tasks = []
    for (name, student_key), result in run_jobs_in_order(_iter_jobs(kb, tasks, progress)):
        results[name, student_key] = result
        completed_count = positions[name]
        progress("Students", completed_count, len(tasks))
        if len(results) == _STUDENTS_PER_COMMIT:
            retry_tasks += _commit_students(kb, progress, results, outcome)
            results.clear()
    if 0 < completed_count < len(tasks):  # the last tasks needed no job
        progress("Students", len(tasks), len(tasks))
    if results:
        retry_tasks += _commit_students(kb, progress, results, outcome)
    return retry_tasks


def _commit_students(
    kb: KnowledgeBase, progress: Progress, results: dict[_JobId, _JobResult], outcome: _TrainingOutcome
) -> list[str]:
    """Store and assign each student whose key is still current. Return the tasks that need another student."""
    outdated_tasks = []
    with open_transaction(kb, progress) as change:
        store = change.store
        for (name, student_key), result in results.items():
            if isinstance(result, OntoloreError):
                logger.info("Cannot train the student of %s: %s", name, result)
                outcome.errors[name] = result
            elif name in store.tasks and compute_student_key(store, name) == student_key:
                record = replace(result.record, id=f"{name}:student-{store.commit_number}")
                logger.info("Trained %s in %.3f s", record.id, record.seconds)
                change.add_model(record, result.weights)
                change.assign_model(name, "student", ModelAssignment(record.id, student_key))
                outcome.trained_tasks.append(name)
            else:
                logger.info("Discarding the new student of %s: another writer changed its inputs", name)
                outdated_tasks.append(name)
    return [*outdated_tasks, *change.tasks_to_train]


def _iter_jobs(
    kb: KnowledgeBase, tasks: Sequence[str], progress: Progress
) -> Iterator[tuple[_JobId, Callable[[], _JobResult]]]:
    """Yield a job for each student that is out of date. No transaction is open while the generator is suspended."""
    loader = StudentInputLoader()
    for batch_index, batch in enumerate(batched(tasks, _JOBS_PER_READ_TRANSACTION, strict=False)):
        with open_current_view(kb, batch, progress) as store:
            task_cache = TaskDataCache(store)
            jobs = list(filter(None, (_build_job(task_cache, loader, name) for name in batch)))
        if jobs and batch_index == 0:
            progress("Students", 0, len(tasks))
        for job_id, job in jobs:
            yield job_id, get_job_runner().attach_dependencies(job, learner=job.learner)


def _build_job(task_cache: TaskDataCache, loader: StudentInputLoader, name: str) -> tuple[_JobId, _StudentJob] | None:
    """Return the job for the task `name`, or None if its student is up to date, or it cannot have one."""
    store = task_cache.store
    student_key = compute_student_key(store, name) if name in store.tasks else None
    decision = store.get_decision(name)
    if student_key is None or decision is None or student_key == store.get_assignment(name, "student").key:
        return None
    task = store.tasks[name]
    teacher = store.get_assignment(name, "teacher")
    inputs = loader.load_inputs(task_cache, name, decision, teacher)
    teacher_id = teacher.model if inputs.soft_labels else None
    teacher_lineage = store.get_model(teacher_id).lineage if teacher_id else []
    record = ModelRecord(
        id="",
        role="student",
        task=name,
        lineage=sorted({name, *decision.granted, *teacher_lineage}),
        labels=decision.labels,
        learner=abbreviate_spec(task.learner),
        seed=task.seed,
        seconds=0,
        ended_at="",
        checksum="",
        teacher=teacher_id,
    )
    return (name, student_key), _StudentJob(task.learner, record, inputs)
