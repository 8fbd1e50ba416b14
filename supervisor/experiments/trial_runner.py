"""Runs the trials that are not in the result cache."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ontolore.kb.records import Role, RuleRecord, hash_json
from ontolore.supervisor.executor import get_job_runner, run_jobs_in_order
from ontolore.supervisor.experiments.grants import iter_trial_inputs
from ontolore.supervisor.experiments.learner_trials import LearnerTrial, TrialResult, run_learner_trial
from ontolore.supervisor.experiments.plan import TrialKey
from ontolore.supervisor.experiments.result_cache import TEACHER_KB_PREFIX, ResultCache
from ontolore.supervisor.experiments.settings import ExperimentSettings
from ontolore.supervisor.experiments.splits import Split
from ontolore.supervisor.progress import Progress, ThreadBoundProgress
from ontolore.supervisor.training.task_input import TaskInput

logger = logging.getLogger(__name__)

type _PendingMethods = Mapping[TrialKey, Sequence[str]]


@dataclass(frozen=True)
class _LearnerJobTag:
    """The values that are needed to store a learner job's result."""

    method: str
    fold: int
    trial_key: TrialKey
    similarity: dict[str, float]


@dataclass(frozen=True)
class _TeacherJobTag:
    """The values that are needed to store a teacher job's results, and to delete its knowledge base."""

    fold: int
    trial_keys_by_task: Mapping[str, TrialKey]
    kb_directory: Path


def get_recipe_methods(recipe: str) -> dict[Role, str]:
    """Return the method name under which each of a recipe's models is reported."""
    if recipe == "nb-student":
        return {"student": "nb-student (taught)"}
    return {"teacher": recipe, "student": f"{recipe} (student)"}


@dataclass(frozen=True)
class TrialRunner:
    """Runs an experiment's trials, and caches each result as soon as it is complete.

    Attributes:
        splits: The folds, or the fixed split.
        rules: The rules in force.
        settings: The experiment's options.
        result_cache: The completed trials.
        output_directory: The parent of the teacher trials' knowledge bases.
        progress: Called as trials complete.
    """

    splits: Sequence[Split]
    rules: Sequence[RuleRecord]
    settings: ExperimentSettings
    result_cache: ResultCache
    output_directory: Path
    progress: Progress

    def load_results(self, method: str, trial_key: TrialKey) -> dict[int, TrialResult]:
        """Return the cached results of `method` for `trial_key`, by fold."""
        results = {fold: self.result_cache.get_result(method, fold, trial_key) for fold in range(len(self.splits))}
        return {fold: result for fold, result in results.items() if result is not None}

    def has_cached_results(self, method: str, trial_keys: Sequence[TrialKey]) -> bool:
        """Return whether the cache has a result of `method` for any of `trial_keys`."""
        return any(self.load_results(method, trial_key) for trial_key in trial_keys)

    def run_learners(self, specs: Mapping[str, str], trial_keys: Sequence[TrialKey]) -> None:
        """Evaluate the gate once for each fold and trial key, and train every learner on that grant.

        Args:
            specs: The spec of each learner, with all its settings, by its method name.
            trial_keys: The targets and their past tasks.
        """
        pending_by_fold = [
            self._find_pending_methods(list(specs), fold, trial_keys) for fold in range(len(self.splits))
        ]
        total_count = sum(len(methods) for pending in pending_by_fold for methods in pending.values())
        logger.info("Running %d learner trials that are not cached.", total_count)
        with closing(self._iter_learner_jobs(specs, pending_by_fold)) as jobs:
            for done_count, (tag, result) in enumerate(run_jobs_in_order(jobs, "timed student"), 1):
                result = replace(result, similarity=tag.similarity)
                self.result_cache.put_results({tag.method: result}, tag.fold, tag.trial_key)
                self.progress("Trials", done_count, total_count)

    def run_recipe(self, recipe: str, student_spec: str | None, trial_keys: Sequence[TrialKey]) -> None:
        """Run a teacher recipe. Trials with the same training data share one knowledge base.

        Args:
            recipe: The recipe's name.
            student_spec: The students' learner, or None for the default.
            trial_keys: The targets and their past tasks.
        """
        method_by_role = get_recipe_methods(recipe)
        jobs = self._iter_teacher_jobs(recipe, student_spec, trial_keys)
        for tag, results_by_task in run_jobs_in_order(jobs, "teacher coordinator"):
            for task, results_by_role in results_by_task.items():
                results = {method: results_by_role[role] for role, method in method_by_role.items()}
                self.result_cache.put_results(results, tag.fold, tag.trial_keys_by_task[task])
            shutil.rmtree(tag.kb_directory, ignore_errors=True)
            logger.info("Finished the recipe %s for %d tasks of fold %d.", recipe, len(results_by_task), tag.fold + 1)

    def _iter_learner_jobs(
        self, specs: Mapping[str, str], pending_by_fold: Sequence[_PendingMethods]
    ) -> Generator[tuple[_LearnerJobTag, Callable[[], TrialResult]]]:
        for fold, (split, pending) in enumerate(zip(self.splits, pending_by_fold, strict=True)):
            if not pending:
                continue
            for trial_key, inputs in iter_trial_inputs(split, list(pending), self.rules, self.settings):
                for method in pending[trial_key]:
                    trial = LearnerTrial(
                        learner=specs[method],
                        examples=inputs.examples,
                        counts=inputs.counts,
                        grant=inputs.grant,
                        test=split.tests[trial_key.task],
                        seed=self.settings.seed,
                    )
                    job = get_job_runner().attach_dependencies(partial(run_learner_trial, trial), learner=trial.learner)
                    yield _LearnerJobTag(method, fold, trial_key, inputs.similarity), job

    def _iter_teacher_jobs(
        self, recipe: str, student_spec: str | None, trial_keys: Sequence[TrialKey]
    ) -> Iterator[tuple[_TeacherJobTag, Callable[[], dict[str, dict[Role, TrialResult]]]]]:
        from ontolore.supervisor.experiments.teacher_trials import TeacherTrial, build_teach_options, run_teacher_trial

        methods = list(get_recipe_methods(recipe).values())
        progress = ThreadBoundProgress(self.progress)
        for fold, split in enumerate(self.splits):
            pending = self._find_pending_methods(methods, fold, trial_keys)
            for group_id, group in self._group_by_training_data(recipe, fold, trial_keys).items():
                kb_directory = self.output_directory / f"{TEACHER_KB_PREFIX}{group_id}"
                if not any(trial_key in pending for trial_key in group.values()):
                    shutil.rmtree(kb_directory, ignore_errors=True)  # an interrupted run may have left it
                    continue
                trial = TeacherTrial(
                    options=build_teach_options(recipe, self.settings, split.unlabelled),
                    student_spec=student_spec,
                    task_inputs=self._sample_task_inputs(split, next(iter(group.values()))),
                    tests={task: split.tests[task] for task in group},
                    rules=self.rules,
                    seed=self.settings.seed,
                )
                job = partial(run_teacher_trial, trial, kb_directory, progress)
                yield _TeacherJobTag(fold, group, kb_directory), job

    def _group_by_training_data(
        self, recipe: str, fold: int, trial_keys: Sequence[TrialKey]
    ) -> dict[str, dict[str, TrialKey]]:
        """Return the fold's trial keys, by a hash of their training data and then by target."""
        groups: defaultdict[str, dict[str, TrialKey]] = defaultdict(dict)
        for trial_key in trial_keys:
            if trial_key.task not in self.splits[fold].tests:
                continue
            tasks = sorted([trial_key.task, *trial_key.past])
            # If the target has another number of labels than past tasks, its data is specific to that target.
            target_marker = False if self.settings.labels == self.settings.past_labels else trial_key.task
            groups[hash_json(recipe, fold, tasks, target_marker)][trial_key.task] = trial_key
        return groups

    def _sample_task_inputs(self, split: Split, trial_key: TrialKey) -> list[TaskInput]:
        """Return the training data of the target and its past tasks, sorted by name."""
        max_labelled: dict[str, int | None] = dict.fromkeys(trial_key.past, self.settings.past_labels)
        max_labelled[trial_key.task] = self.settings.labels
        return [split.sample_task_input(task, max_labelled[task], self.settings.seed) for task in sorted(max_labelled)]

    def _find_pending_methods(
        self, methods: Sequence[str], fold: int, trial_keys: Sequence[TrialKey]
    ) -> _PendingMethods:
        """Return the methods without a cached result, for each trial key whose target is tested in this fold."""
        pending = {}
        for trial_key in trial_keys:
            if trial_key.task not in self.splits[fold].tests:
                continue
            missing_methods = [
                method for method in methods if self.result_cache.get_result(method, fold, trial_key) is None
            ]
            if missing_methods:
                pending[trial_key] = missing_methods
        return pending
