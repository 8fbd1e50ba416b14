"""Scores a new teacher, the stored teachers and each task's student on held-out training examples.

`selection.select_winner` compares their predictions.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ontolore.corpus.count_updates import update_counts
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.corpus.near_duplicates import find_near_duplicates
from ontolore.learners.array_types import Float32Array
from ontolore.learners.base import predict_labels
from ontolore.learners.metrics import compute_macro_f1
from ontolore.learners.predictions import StudentPredictions
from ontolore.learners.registry import LEARNERS
from ontolore.supervisor.executor import get_job_runner, run_jobs_in_order, run_teacher_job
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.teachers.selection import TeacherCandidate, ValidationResult, select_winner
from ontolore.supervisor.teachers.training_data import SharingTask, TeacherTrainingData

if TYPE_CHECKING:
    from ontolore.learners.teacher.model import Teacher

_MIN_OWN_VALIDATION_EXAMPLES = 300  # a task with fewer is also validated on its sources' held-out examples
_PROGRESS_STAGE = "Validation"


@dataclass(frozen=True)
class _StudentCacheKey:
    task_key: str
    held_out: frozenset[str]
    validation_texts: tuple[str, ...]


type StudentScoreCache = dict[_StudentCacheKey, StudentPredictions]


@dataclass(frozen=True)
class _StudentData:
    """The examples and term counts of one task."""

    examples: Examples
    counts: Counts


class TeacherValidation:
    """The validation of one teacher. Construction scores the held-out texts with every teacher, and calibrates it.

    Args:
        data: The plan, with its held-out texts and stored teachers.
        teacher: The new, uncalibrated teacher, or None to validate only the stored teachers.
        unconditional: Let each task's best teacher win, whatever its student scores.

    Attributes:
        teacher: The new teacher, calibrated if there are validation examples.
        teacher_scores: Its probabilities for each held-out text that was scored.
        score: Its macro-F1 on the held-out examples of the primary task and its sources, if there are any.
    """

    def __init__(self, data: TeacherTrainingData, teacher: Teacher | None, *, unconditional: bool = False) -> None:
        self.teacher = teacher
        self.teacher_scores: dict[str, Float32Array] = {}
        self.score: float | None = None
        self._data = data
        self._unconditional = unconditional
        self._max_examples = _get_example_limits(data) if teacher else {}
        texts = sorted({text for name in data.examples for text in self._get_held_out_examples(name).texts})
        self._score_stored_teachers(texts)
        if teacher:
            self._calibrate_new_teacher(teacher, texts)

    def validate_tasks(
        self, progress: Progress, student_cache: StudentScoreCache | None = None
    ) -> dict[str, ValidationResult]:
        """Train each sharing task's student without the held-out texts, and compare it with the teachers.

        Args:
            progress: Receives the number of students that have been trained.
            student_cache: The students' predictions from earlier validations, to which new ones are added.

        Returns:
            The decision for each sharing task, by name. A task with no validation examples keeps its current teacher.
        """
        tasks = self._data.sharing_tasks
        student_cache = {} if student_cache is None else student_cache
        validation_sets = {name: self._select_validation_set(task) for name, task in tasks.items()}
        candidates = {name: self._list_candidates(task, validation_sets[name]) for name, task in tasks.items()}
        cache_keys = {
            name: _StudentCacheKey(task.key, self._data.held_out, validation_sets[name].texts)
            for name, task in tasks.items()
        }
        uncached_names = [name for name in tasks if candidates[name] and cache_keys[name] not in student_cache]
        jobs = ((name, self._build_student_job(tasks[name], validation_sets[name])) for name in uncached_names)
        for done_count, (name, predictions) in enumerate(run_jobs_in_order(jobs)):
            student_cache[cache_keys[name]] = predictions
            progress(_PROGRESS_STAGE, done_count, len(tasks))
        progress(_PROGRESS_STAGE, len(tasks), len(tasks))

        results = {}
        for name, task in tasks.items():
            if not candidates[name]:
                results[name] = ValidationResult(stored_winner=task.current_teacher)
                continue
            results[name] = select_winner(
                [task.grant.labels.index(str(label)) for label in validation_sets[name].labels],
                candidates[name],
                student_cache[cache_keys[name]],
                own_example_count=len(self._build_validation_set(task.grant, with_sources=False)),
                current_teacher=task.current_teacher,
                unconditional=self._unconditional,
            )
        return results

    def _score_stored_teachers(self, texts: list[str]) -> None:
        """Add the scores for `texts` to the cache of each stored teacher."""
        teachers = {mapped.teacher for task in self._data.sharing_tasks.values() for mapped in task.stored_teachers}
        for teacher in teachers:
            unscored_texts = [text for text in texts if text not in teacher.cached_scores]
            if unscored_texts:
                scores = run_teacher_job(teacher.load_teacher().score, unscored_texts)
                teacher.cached_scores.update(zip(unscored_texts, scores, strict=True))

    def _calibrate_new_teacher(self, teacher: Teacher, texts: list[str]) -> None:
        """Set the attributes `teacher`, `teacher_scores` and `score`, encoding each of `texts` once."""
        examples = self._build_validation_set(self._data.grant, with_sources=True)
        if not examples.texts:
            return
        logits = dict(zip(texts, run_teacher_job(teacher.logits, texts), strict=True))
        self.teacher = teacher.calibrate_scores(examples, np.array([logits[text] for text in examples.texts]))
        probabilities = self.teacher.compute_probabilities(np.array(list(logits.values())))
        self.teacher_scores = dict(zip(texts, probabilities, strict=True))
        y_true = [teacher.classes.index(str(label)) for label in examples.labels]
        self.score = compute_macro_f1(y_true, [self.teacher_scores[text].argmax() for text in examples.texts])

    def _list_candidates(self, task: SharingTask, validation_set: Examples) -> list[TeacherCandidate]:
        """Return each teacher's predictions, in the order that breaks ties: parent, current teacher, new teacher."""
        if not validation_set.texts:
            return []
        candidates = []
        for mapped in task.stored_teachers:
            column_labels = [mapped.labels[label] for label in mapped.record.labels]
            label_indices = _predict_label_indices(mapped.teacher.cached_scores, column_labels, validation_set.texts)
            candidates.append(TeacherCandidate(mapped, label_indices))
        if not (self.teacher and self.teacher_scores):
            return candidates
        column_labels = [task.labels[label] for label in self.teacher.classes]
        label_indices = _predict_label_indices(self.teacher_scores, column_labels, validation_set.texts)
        new_candidate = TeacherCandidate(None, label_indices)
        # A parent that was trained on the task's earlier labels, and no longer serves it, must not return on a tie.
        parent = task.parent_teacher
        if parent and not task.current_teacher and task.task.name in parent.record.revisions:
            return [new_candidate, *candidates]
        return [*candidates, new_candidate]

    def _select_validation_set(self, task: SharingTask) -> Examples:
        own_examples = self._build_validation_set(task.grant, with_sources=False)
        if len(own_examples) >= _MIN_OWN_VALIDATION_EXAMPLES:
            return own_examples
        return self._build_validation_set(task.grant, with_sources=True)

    def _build_validation_set(self, grant: Grant, *, with_sources: bool) -> Examples:
        """Return one held-out example of each near-duplicate group, under the target's labels; the target's first."""
        pairings: dict[str, Mapping[str, str]] = {grant.target: {label: label for label in grant.labels}}
        if with_sources:
            pairings |= {source.name: source.pairing for source in grant.sources}
        rows_by_group: dict[int, tuple[str, str]] = {}
        for name, pairing in pairings.items():
            if name not in self._data.examples:
                continue
            examples = self._get_held_out_examples(name)
            for text, label in zip(examples.texts, examples.labels, strict=True):
                if label in pairing:
                    rows_by_group.setdefault(self._data.groups[text], (text, pairing[str(label)]))
        rows = rows_by_group.values()
        return Examples(tuple(text for text, _ in rows), tuple(label for _, label in rows))

    def _get_held_out_examples(self, task_name: str) -> Examples:
        examples = self._data.examples[task_name].select_labelled()
        validation_texts = self._data.validation_texts
        rows = [row for row, text in enumerate(examples.texts) if text in validation_texts]
        return examples.take(rows[: self._max_examples.get(task_name)])

    def _build_student_job(self, task: SharingTask, validation_set: Examples) -> Callable[[], StudentPredictions]:
        """Return a job that trains the task's student without the held-out texts, and predicts `validation_set`."""
        sources = []
        for source in task.grant.sources:
            source_data = self._student_data[source.name]
            sources.append(replace(source, examples=source_data.examples.select_labelled(), counts=source_data.counts))
        grant = replace(task.grant, sources=tuple(sources))
        record = task.task
        data = self._student_data[record.name]
        job = partial(
            _train_and_predict, record.learner, data.examples, data.counts, grant, record.seed, validation_set.texts
        )
        return get_job_runner().attach_dependencies(job, learner=record.learner)

    @cached_property
    def _student_data(self) -> dict[str, _StudentData]:
        """The data of each sharing task and each of their sources, without the held-out texts."""
        data_by_task = {
            source.name: _StudentData(source.examples, source.counts)
            for task in self._data.sharing_tasks.values()
            for source in task.grant.sources
        }
        for name, task in self._data.sharing_tasks.items():
            data_by_task[name] = _StudentData(self._data.examples[name], task.counts)
        return {name: self._remove_held_out_texts(data) for name, data in data_by_task.items()}

    def _remove_held_out_texts(self, data: _StudentData) -> _StudentData:
        """Return `data` without the held-out texts and their near-duplicates."""
        examples = data.examples
        is_held_out = np.array([text in self._data.held_out for text in examples.texts], np.bool_)
        if not self._data.groups.keys() >= set(examples.texts):  # a source that is not in the teacher's lineage
            is_held_out |= find_near_duplicates(examples.texts, sorted(self._data.held_out))
        removed = examples.take(np.flatnonzero(is_held_out).tolist())
        remaining = examples.take(np.flatnonzero(~is_held_out).tolist())
        return _StudentData(remaining, update_counts(data.counts, Examples(), removed))


def _get_example_limits(data: TeacherTrainingData) -> dict[str, int]:
    """Limit the validation examples of the sources that the parent has learned, to bound the cost of a new teacher."""
    unchanged_sources = data.examples.keys() - {*data.changed_tasks, *data.sharing_tasks}
    return dict.fromkeys(unchanged_sources, _MIN_OWN_VALIDATION_EXAMPLES // max(len(unchanged_sources), 1) + 1)


def _predict_label_indices(
    scores: Mapping[str, Float32Array], column_labels: list[str], texts: Sequence[str]
) -> NDArray[np.intp]:
    """Return a teacher's prediction for each text, as an index in the sorted `column_labels`."""
    column_order = sorted(range(len(column_labels)), key=column_labels.__getitem__)
    return np.asarray(np.array([scores[text] for text in texts])[:, column_order].argmax(axis=1))


def _train_and_predict(
    learner: str, examples: Examples, counts: Counts, grant: Grant, seed: int, texts: Sequence[str]
) -> StudentPredictions:
    return predict_labels(LEARNERS[learner](examples, grant, counts=counts, seed=seed).model, texts)
