"""Predicts with the models that may be served at the latest commit and on the current date."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from cachetools import LRUCache

from ontolore.corpus.readers.ownership import POLICY_KEYS
from ontolore.corpus.readers.placeholders import is_placeholder_name
from ontolore.corpus.sampling import hash_text
from ontolore.errors import InputError, NoModelError
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import ModelAssignment, ModelRecord, Role, TaskRecord
from ontolore.kb.store import Store
from ontolore.learners.base import Student, predict_labels
from ontolore.learners.loading import load_student
from ontolore.learners.predictions import StudentPredictions
from ontolore.ontology.names import parse_value
from ontolore.supervisor.executor import JobKind, get_job_runner, run_jobs_in_order
from ontolore.supervisor.predictions import PredictResult, build_predict_result
from ontolore.supervisor.queries.task_list import describe_next_step

if TYPE_CHECKING:
    from ontolore.learners.teacher.model import Teacher

logger = logging.getLogger(__name__)

type ModelChoice = Literal["cascade", "student", "teacher"]

_MODEL_CHOICES: tuple[str, ...] = get_args(ModelChoice.__value__)
_MODEL_CACHE_SIZES: dict[Role, int] = {"student": 64, "teacher": 2}
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class ActiveModels:
    """The records of the models that serve one task at one commit.

    Attributes:
        task: The task.
        student: Its student.
        teacher: Its teacher assignment, whose `model` is None if it has no teacher.
        label_type: The type in which labels are returned: "text", "integer" or "boolean".
        valid_on: If a rule reads the date, the day since the Unix epoch on which the models were validated.
    """

    task: TaskRecord
    student: ModelRecord
    teacher: ModelAssignment
    label_type: str
    valid_on: int | None

    def select_teacher_rows(self, texts: Sequence[str], predictions: StudentPredictions) -> list[int]:
        """Select the texts that the cascade sends to the teacher.

        Args:
            texts: The texts.
            predictions: The student's predictions for them.

        Returns:
            The rows with no known term or a probability below the teacher's threshold, except blank, memorised and
            corrected texts.
        """
        if not self.teacher.model:
            return []
        is_uncertain = ~predictions.evidence | (predictions.probabilities < self.teacher.threshold)
        uncertain_rows = np.flatnonzero(is_uncertain & ~predictions.is_memorised).tolist()
        corrected_digests = set(self.teacher.corrected)
        return [
            row for row in uncertain_rows if texts[row].strip() and hash_text(texts[row]).hex() not in corrected_digests
        ]


class Predictor:
    """Predicts with cached models, and detects every commit, from any process. Threads may share it.

    Args:
        kb: The knowledge base that stores the models.
    """

    def __init__(self, kb: KnowledgeBase) -> None:
        self._kb = kb
        # A commit id, and each task's models at that commit. A tuple, so that both change atomically.
        self._active_models: tuple[str | None, dict[str, ActiveModels]] = (None, {})
        self._model_caches: dict[Role, LRUCache[str, Any]] = {
            role: LRUCache(size) for role, size in _MODEL_CACHE_SIZES.items()
        }
        self._lock = threading.Lock()

    def predict(self, task: str, texts: Sequence[str], choice: ModelChoice) -> PredictResult:
        """Predict a label for each text with a task's current models.

        Args:
            task: The task's name.
            texts: The texts.
            choice: The model to use.

        Returns:
            The predictions, in the order of `texts`.

        Raises:
            InputError: If `choice` is invalid, or `task` does not exist.
            NoModelError: If the task has no such model that may be served.
        """
        check_model_choice(choice)
        models, student = self.load_active_student(task)
        return self.predict_with_models(models, student, texts, choice)

    def predict_with_models(
        self, models: ActiveModels, student: Student, texts: Sequence[str], choice: ModelChoice
    ) -> PredictResult:
        """Score all texts with the student, then rescore with the teacher those that `choice` sends to it.

        Args:
            models: The records that `load_active_student` returned.
            student: The student that it returned.
            texts: The texts.
            choice: The model to use.

        Returns:
            The predictions, in the order of `texts`.

        Raises:
            NoModelError: If the teacher is needed, but is missing or has just been replaced.
        """
        runner = get_job_runner()
        predict = runner.attach_dependencies(partial(predict_labels, student), learner=models.task.learner)
        predictions = StudentPredictions.concatenate(runner.map_text_batches(predict, texts, "student"))
        teacher_rows: list[int] = []
        if choice == "teacher":
            teacher_rows = list(range(len(texts)))
        elif choice == "cascade":
            teacher_rows = models.select_teacher_rows(texts, predictions)
        if teacher_rows or choice == "teacher":
            teacher = self._load_teacher(models)
            batches = runner.map_text_batches(teacher.score, [texts[row] for row in teacher_rows], "teacher")
            columns = models.teacher.get_label_columns(teacher.classes, student.classes)
            scores = np.concatenate(batches)[:, columns]
            predictions.scores[teacher_rows] = scores / scores.sum(axis=1, keepdims=True, dtype=np.float64)
            predictions.label_indices[teacher_rows] = scores.argmax(axis=1)
        return build_predict_result(predictions, restore_label_types(student.classes, models.label_type), teacher_rows)

    def predict_batches[Result](
        self,
        task: str | None,
        choice: ModelChoice,
        predict_batch: Callable[[list[str]], Result],
        batches: Iterable[list[str]],
    ) -> Iterator[Result]:
        """Predict batches concurrently. A batch is predicted again if the models changed while it was pending.

        Args:
            task: The task that `predict_batch` uses, or None if it routes.
            choice: The model that `predict_batch` uses.
            predict_batch: Returns the predictions for one batch.
            batches: The batches of texts. An error from reading one is raised after the earlier results.

        Yields:
            The result of `predict_batch` for each batch, in order.
        """
        input_errors: list[Exception] = []

        def get_models_version() -> object:
            if task is None:
                return self.get_cache_version()
            models, _ = self.load_active_student(task)
            return models

        def iter_jobs() -> Iterator[tuple[tuple[list[str], object], Callable[[], Result]]]:
            try:
                for batch in batches:
                    yield (batch, get_models_version()), partial(predict_batch, batch)
            except Exception as error:
                input_errors.append(error)

        may_use_teacher = choice != "student" and (task is None or self.load_active_student(task)[0].teacher.model)
        job_kind: JobKind = "teacher coordinator" if may_use_teacher else "student coordinator"
        for (batch, submitted_version), result in run_jobs_in_order(iter_jobs(), job_kind):
            yield result if submitted_version == get_models_version() else predict_batch(batch)
        if input_errors:
            raise input_errors[0]

    def get_cache_version(self) -> tuple[str | None, int]:
        """Return a value that changes with every commit and every day, which is when a model can become invalid."""
        return self._kb.database.read_commit_id(), _get_day_number()

    def load_active_student(self, task: str) -> tuple[ActiveModels, Student]:
        """Load the student that serves a task now. If it is cached and nothing was committed, no transaction opens.

        Args:
            task: The task's name.

        Returns:
            The records of the task's models, and the student.

        Raises:
            UnknownNameError: If `task` does not exist.
            NoModelError: If the task has no student, or one of its models violates the current rules.
        """
        cached_commit_id, models_by_task = self._active_models
        if isinstance(task, str) and cached_commit_id and cached_commit_id == self._kb.database.read_commit_id():
            models = models_by_task.get(task)
            student = self._get_cached_model(models.student) if models else None
            if models and student and models.valid_on in (None, _get_day_number()):
                return models, student
        with self._kb.begin_read() as store:
            models = _read_active_models(store, task)
            commit_id = store.get_setting("stamp")
            if commit_id != cached_commit_id:
                self._active_models = (commit_id, {})
            student = self._load_cached_model(store, models.student)
            cached_commit_id, models_by_task = self._active_models  # another thread may have replaced them
            if cached_commit_id == commit_id:
                models_by_task[task] = models
            return models, student

    def _load_teacher(self, models: ActiveModels) -> Teacher:
        task = models.task.name
        if models.teacher.model is None:
            reason = f": {models.teacher.withdrawn}" if models.teacher.withdrawn else ""
            raise NoModelError(f"{task} has no teacher{reason}. Run teach, or use the student.")
        with self._kb.begin_read() as store:
            teacher: Teacher = self._load_cached_model(store, get_active_teacher_record(store, models))
            return teacher

    def _get_cached_model(self, record: ModelRecord) -> Any:
        """Return a model from the LRU cache, or None."""
        with self._lock:
            return self._model_caches[record.role].get(record.checksum)

    def _load_cached_model(self, store: Store, record: ModelRecord) -> Any:
        model = self._get_cached_model(record)
        if model is None:
            logger.debug("Loading the %s %s", record.role, record.id)
            model = load_stored_model(store, record.id)
            with self._lock:
                self._model_caches[record.role][record.checksum] = model
        return model


def check_model_choice(choice: ModelChoice) -> None:
    """Raise `InputError` unless `choice` is "cascade", "student" or "teacher"."""
    if choice not in _MODEL_CHOICES:
        raise InputError(f"There is no model {choice!r}. Choose from: {', '.join(_MODEL_CHOICES)}.")


def restore_label_types(classes: Sequence[str], label_type: str) -> list[Any]:
    """Convert a model's labels back to the type that the task was given.

    Args:
        classes: The labels as strings.
        label_type: "text", "integer" or "boolean".

    Returns:
        The labels in the same order. They stay strings unless all can be converted.

    >>> restore_label_types(["-1", "10"], "integer"), restore_label_types(["False", "True"], "boolean")
    ([-1, 10], [False, True])
    """
    labels = list(classes)
    if label_type == "integer" and all(label.removeprefix("-").isdecimal() for label in labels):
        return list(map(int, labels))
    if label_type == "boolean" and labels == ["False", "True"]:
        return [False, True]
    return labels


def get_active_teacher_record(store: Store, models: ActiveModels) -> ModelRecord:
    """Return the record of the teacher in `models`.

    Args:
        store: A transaction, which may be later than the one that `models` were read in.
        models: A task's models.

    Raises:
        NoModelError: If that teacher does not serve the task in `store`.
    """
    model_id = store.get_assignment(models.task.name, "teacher").model
    if model_id is None or model_id != models.teacher.model:
        raise NoModelError(f"The teacher of {models.task.name} has just been replaced or withdrawn. Try again.")
    return store.get_model(model_id)


def load_stored_model(store: Store, model_id: str) -> Any:
    """Deserialise a model, without caching it.

    Args:
        store: An open transaction.
        model_id: The id of a model that has stored weights.

    Returns:
        A `Student` or a `Teacher`, according to the model's role.

    Raises:
        StoreError: If the weights are corrupt or have a newer format.
    """
    record = store.get_model(model_id)
    if record.role == "student":
        return load_student(store.get_weights(record))
    from ontolore.learners.teacher.model import Teacher

    return Teacher.from_bytes(store.get_weights(record))


def _get_day_number() -> int:
    return int(time.time() // _SECONDS_PER_DAY)


def _read_active_models(store: Store, name: str) -> ActiveModels:
    task = store.get_task(name)
    if task.lexicon:
        raise NoModelError(f"{name} is a lexicon, which only serves as a source. Name a task.")
    assignment = store.get_assignment(name, "student")
    if assignment.model is None:
        reason = f"was withdrawn: {assignment.withdrawn}" if assignment.withdrawn else "has not been trained"
        raise NoModelError(f"The student of {name} {reason}. {describe_next_step(store, name).capitalize()}.")
    valid_on = None
    if checked_on := store.get_setting("checked_on"):
        valid_on = _get_day_number()
        _check_date_rules(store, name, checked_on)
    student = store.get_model(assignment.model)
    teacher = store.get_assignment(name, "teacher")
    _check_placeholder_grants(store, task, [student.id, teacher.model] if teacher.model else [student.id])
    if teacher.model and sorted(teacher.labels.values()) != student.labels:
        teacher = ModelAssignment(None, withdrawn="its student is being trained again")
    return ActiveModels(task, student, teacher, _get_label_type(store, task), valid_on)


def _get_label_type(store: Store, task: TaskRecord) -> str:
    """Return the task's label type, or that of its first granted source if it has no labelled examples."""
    decision = None if task.labels else store.get_decision(task.name)
    if decision and decision.granted:
        return store.get_task(decision.granted[0]).label_type
    return task.label_type


def _check_placeholder_grants(store: Store, task: TaskRecord, model_ids: Sequence[str]) -> None:
    """Reject a model that release 0.3.0 trained across owners. The first write withdraws it."""
    if not any(is_placeholder_name(str(parse_value(task.tags[key]))) for key in POLICY_KEYS if key in task.tags):
        return
    from ontolore.supervisor.gate.builtin_upgrade import describe_placeholder_grant

    for record in map(store.get_model, model_ids):
        if reason := describe_placeholder_grant(store, task, record.lineage):
            raise NoModelError(f"The {record.role} of {task.name} may not be served: {reason}. Run refresh.")


def _check_date_rules(store: Store, task: str, checked_on: str) -> None:
    """Re-evaluate the gate if the date is no longer `checked_on`, and reject models that then violate a rule."""
    from ontolore.supervisor.gate.catalogue import get_current_date, open_catalogue

    if checked_on == str(get_current_date()):
        return
    from ontolore.supervisor.gate.compliance import find_violations
    from ontolore.supervisor.gate.evaluator import GateEvaluator

    with open_catalogue(store) as catalogue:
        gate_result = GateEvaluator(catalogue).evaluate_gate(task)
        violations = find_violations(store, task, gate_result, rules_changed=True)
    if violations:
        role, reason = next(iter(violations.items()))
        raise NoModelError(f"The {role} of {task} breaks today's rules: {reason}. Run refresh.")
