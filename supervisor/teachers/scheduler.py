"""The loop of `teach`: plans, trains, validates and adopts one teacher after another."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ontolore.kb import record_triples
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.supervisor.executor import WAIT, run_jobs_in_order
from ontolore.supervisor.gate.catalogue import open_catalogue
from ontolore.supervisor.gate.evaluator import GateEvaluator
from ontolore.supervisor.progress import Progress, ThreadBoundProgress
from ontolore.supervisor.teachers.adoption import validate_and_adopt_teacher
from ontolore.supervisor.teachers.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from ontolore.supervisor.teachers.planning import TeacherPlanner, open_teacher_planner
from ontolore.supervisor.teachers.recipes import RecipeContext, TeachOptions
from ontolore.supervisor.teachers.results import TaskTeachResult, TeacherRun
from ontolore.supervisor.teachers.training_data import StoredTeacher, TeacherTrainingData
from ontolore.supervisor.teachers.training_queue import TrainingQueue
from ontolore.supervisor.teachers.validation import StudentScoreCache

if TYPE_CHECKING:
    from ontolore.learners.teacher.model import Teacher

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _TrainingResult:
    teacher: Teacher | None  # None if the recipe found no training necessary
    seconds: float
    is_from_checkpoint: bool = False


type _TrainingJob = tuple[RecipeContext, Callable[[], _TrainingResult]]


class TeacherScheduler:
    """Runs the teachers of one `teach` call. On a cluster, teachers that are independent train concurrently.

    Args:
        kb: The knowledge base.
        progress: Receives the progress of each stage.
        options: The options of the call.

    Attributes:
        task_results: The outcome so far for each task, by name. It may include sources that adopted a teacher.
    """

    def __init__(self, kb: KnowledgeBase, progress: Progress, options: TeachOptions) -> None:
        self.task_results: dict[str, TaskTeachResult] = {}
        self._kb = kb
        self._progress = ThreadBoundProgress(progress)
        self._options = options
        self._teacher_cache: dict[str, StoredTeacher] = {}
        self._tasks_in_training: set[str] = set()  # the sharing tasks of teachers that have not been validated yet

    def train_teachers(self, tasks: Sequence[str]) -> list[TeacherRun]:
        """Train and validate teachers until each task has been skipped or validated, and fill `task_results`.

        Args:
            tasks: The names of the tasks to teach.

        Returns:
            The teachers that were trained and recorded, in order.
        """
        with self._open_planner(tasks) as planner:
            queue = TrainingQueue(planner, [name for name in tasks if not self._record_skip(planner, name)])
        # If each task trains its own teacher, a source's student is compared with several, on the same texts.
        student_cache: StudentScoreCache | None = {} if self._options.recipe_spec.trains_per_task else None
        total_count = len(queue.pending)
        done_count = 0
        runs = []
        for context, training in run_jobs_in_order(self._iter_training_jobs(queue), "teacher coordinator"):
            if training.teacher and not training.is_from_checkpoint:
                save_checkpoint(self._kb, context, training.teacher, training.seconds)
            adoption = validate_and_adopt_teacher(self._kb, context, training.teacher, training.seconds, student_cache)
            if adoption.run:
                runs.append(adoption.run)
            completed_tasks = self._get_completed_tasks(context.training_data)
            for name, result in adoption.task_results.items():
                if result.adopted or name in completed_tasks or name not in self.task_results:
                    self.task_results[name] = result
            self._tasks_in_training -= adoption.task_results.keys()
            done_count += len(completed_tasks)
            self._progress("Tasks taught", done_count, total_count)
        return runs

    def _iter_training_jobs(self, queue: TrainingQueue) -> Iterator[_TrainingJob | None]:
        """Yield a job for each primary task, or WAIT while its parent could be a teacher that is still in training."""
        for primary_name in queue.iter_primary_tasks():
            while primary_name in queue.pending:
                job = None
                with self._open_planner([primary_name]) as planner:
                    if self._record_skip(planner, primary_name):  # another writer has changed the task
                        queue.pending.remove(primary_name)
                        break
                    if self._tasks_in_training.isdisjoint(planner.get_training_tasks(primary_name)):
                        job = self._plan_training_job(planner, primary_name, queue)
                yield job or WAIT  # outside the planner's view, because the caller commits before resuming

    def _plan_training_job(self, planner: TeacherPlanner, primary_name: str, queue: TrainingQueue) -> _TrainingJob:
        """Return the job for a primary task, and remove the tasks that it completes from `queue.pending`."""
        data = planner.build_training_data(primary_name, queue.pending)
        checkpoint = load_checkpoint(planner.store, data)
        logger.debug(
            "Planned a teacher for %s: lineage %s, sharing tasks %s, parent %s",
            primary_name,
            list(data.tasks),
            list(data.sharing_tasks),
            data.parent.record.id if data.parent else None,
        )
        queue.pending -= self._get_completed_tasks(data)
        self._tasks_in_training |= data.sharing_tasks.keys()
        context = RecipeContext(data, self._options, self._progress, partial(_find_rejected_sources, self._kb, data))
        return context, partial(_run_recipe, context, checkpoint)

    def _open_planner(self, tasks: Sequence[str]) -> AbstractContextManager[TeacherPlanner]:
        return open_teacher_planner(self._kb, self._progress, self._options, tasks, self._teacher_cache)

    def _get_completed_tasks(self, data: TeacherTrainingData) -> set[str]:
        """Return the tasks that need no further teacher after this one, whether or not they adopt it."""
        return {data.grant.target} if self._options.recipe_spec.trains_per_task else set(data.sharing_tasks)

    def _record_skip(self, planner: TeacherPlanner, task_name: str) -> bool:
        """If the task needs no teacher or can have none, record the reason as its result and return True."""
        reason = planner.get_skip_reason(task_name)
        if reason is None:
            return False
        logger.debug("Teacher for task %s: %s", task_name, reason)
        current_model = planner.store.get_assignment(task_name, "teacher").model
        self.task_results.setdefault(task_name, TaskTeachResult(task_name, reason, current_model))
        return True


def _run_recipe(context: RecipeContext, checkpoint: Checkpoint | None) -> _TrainingResult:
    if checkpoint:
        return _TrainingResult(checkpoint.teacher, checkpoint.seconds, is_from_checkpoint=True)
    start_time = time.perf_counter()
    teacher = context.options.recipe_spec.train(context)
    return _TrainingResult(teacher, time.perf_counter() - start_time - context.queue_seconds)


def _find_rejected_sources(kb: KnowledgeBase, data: TeacherTrainingData, scores: Mapping[str, float]) -> dict[str, str]:
    """Run the gate's applicability step with a model's F1 on each source. Return the reason for each rejection."""
    target = data.grant.target
    planned_decision = data.primary_task.decision
    with kb.begin_read() as store, open_catalogue(store) as catalogue:
        if not planned_decision.revisions.keys() <= store.tasks.keys():
            return dict.fromkeys(scores, "a task was forgotten during training")
        measured = record_triples.describe_transfer_scores(target, f"{target}:teacher", scores)
        with GateEvaluator(catalogue).open_evaluation(target, planned_decision, measured=measured) as (_, decision):
            return {
                name: f"F1 {score:.2f}, {', '.join(decision.unsuitable.get(name, ['no longer applies']))}"
                for name, score in scores.items()
                if name not in decision.granted
            }
