"""Runs a teacher recipe as `teach` does, in a separate knowledge base from which an interrupted trial can resume."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from ontolore.corpus.examples import Examples
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import Role, RuleRecord
from ontolore.supervisor.experiments.grants import get_similarities, put_rules
from ontolore.supervisor.experiments.learner_trials import TrialResult, count_confusion
from ontolore.supervisor.experiments.settings import ExperimentSettings
from ontolore.supervisor.inference.predictor import Predictor
from ontolore.supervisor.operations import learn
from ontolore.supervisor.progress import Progress
from ontolore.supervisor.teachers import teach
from ontolore.supervisor.teachers.recipes import TeachOptions
from ontolore.supervisor.training.task_input import TaskInput

_NO_TEACHER_NOTE = "too few examples for a teacher, so the student is scored"


@dataclass(frozen=True)
class TeacherTrial:
    """The input of `run_teacher_trial`.

    Attributes:
        options: The options for `teach`.
        student_spec: The students' learner, or None for the default.
        task_inputs: The tasks to learn.
        tests: The test examples of each task to teach and score.
        rules: The rules to store in the trial's knowledge base.
        seed: The random seed.
    """

    options: TeachOptions
    student_spec: str | None
    task_inputs: Sequence[TaskInput]
    tests: Mapping[str, Examples]
    rules: Sequence[RuleRecord]
    seed: int


def build_teach_options(recipe: str, settings: ExperimentSettings, unlabelled: Sequence[str] = ()) -> TeachOptions:
    """Build options that adopt a teacher even if its student scores higher, so that the teacher can be measured.

    Args:
        recipe: The recipe's name.
        settings: The experiment's options.
        unlabelled: The texts for the teacher to label.

    Returns:
        The options.

    Raises:
        InputError: If `recipe` is unknown, or `settings.effort` is out of range.
    """
    texts = tuple(sorted(set(unlabelled)))
    effort = 1 if settings.effort is None else settings.effort
    return TeachOptions(settings.encoder, recipe, texts, force=False, effort=effort, unconditional=True)


def run_teacher_trial(
    trial: TeacherTrial, kb_directory: Path, progress: Progress
) -> dict[str, dict[Role, TrialResult]]:
    """Learn the trial's tasks, teach those in `trial.tests`, and evaluate their teachers and students.

    Args:
        trial: The data and the options.
        kb_directory: The trial's knowledge base. If it exists, the trial resumes from it.
        progress: Receives the progress of learning, teaching and scoring.

    Returns:
        For each task name, a dict with the keys "teacher" and "student". If a task has no teacher, "teacher" is a copy
        of the student's result, with a note.
    """
    kb = KnowledgeBase(kb_directory.absolute())
    with closing(kb.database):
        put_rules(kb, trial.rules)
        learn.learn_tasks(kb, progress, trial.task_inputs, learner=trial.student_spec, seed=trial.seed)
        teach.teach_tasks(kb, progress, list(trial.tests), trial.options)
        with kb.begin_read() as store:
            total_teacher_seconds = sum(model.seconds for model in store.list_models() if model.role == "teacher")
        teacher_seconds = total_teacher_seconds / len(trial.tests)  # tasks may share a teacher

        predictor = Predictor(kb)
        results: dict[str, dict[Role, TrialResult]] = {}
        for done_count, (task, test) in enumerate(trial.tests.items(), 1):
            student_result = _score_model(kb, predictor, task, "student", test, teacher_seconds)
            teacher_result = _score_model(kb, predictor, task, "teacher", test, teacher_seconds)
            assert student_result is not None
            if teacher_result is None:
                teacher_result = replace(student_result, note=_NO_TEACHER_NOTE)
            results[task] = {"teacher": teacher_result, "student": student_result}
            progress(f"Scoring {trial.options.recipe}", done_count, len(trial.tests))
    return results


def _score_model(
    kb: KnowledgeBase, predictor: Predictor, task: str, role: Role, test: Examples, teacher_seconds: float
) -> TrialResult | None:
    """Test the task's model with this role, if it has one. A student's training time includes `teacher_seconds`."""
    with kb.begin_read() as store:
        decision = store.get_decision(task)
        model_id = store.get_assignment(task, role).model
        if decision is None or model_id is None:
            return None
        model = store.get_model(model_id)
        model_bytes = len(store.get_weights(model))
    start_time = time.perf_counter()
    predicted_labels = predictor.predict(task, test.texts, role).labels
    predict_seconds = time.perf_counter() - start_time
    return TrialResult(
        confusion=count_confusion(test, predicted_labels),
        sources=len(decision.granted),
        train_seconds=teacher_seconds + model.seconds if role == "student" else teacher_seconds,
        predict_seconds=predict_seconds,
        model_bytes=model_bytes,
        similarity=get_similarities(decision),
    )
