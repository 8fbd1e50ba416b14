"""Routes each text to a task, and abstains on texts that are out of a task's scope. It writes nothing."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from ontolore.corpus.count_updates import update_counts
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.errors import NoModelError
from ontolore.formatting import format_list
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import TaskRecord
from ontolore.kb.store import Store
from ontolore.learners.array_types import Float64Array
from ontolore.learners.open_world.router import LanguageModelRouter, TaskLanguageModel
from ontolore.learners.open_world.scope import MAX_REFERENCE_TEXTS, ScopeFeatureExtractor, ScopeModel
from ontolore.supervisor.gate.catalogue import get_current_date
from ontolore.supervisor.gate.routing_policy import RoutingPolicy, build_routing_policy
from ontolore.supervisor.gate.tags import TagChanges, Tags, parse_tags
from ontolore.supervisor.inference.predictor import ActiveModels, ModelChoice, Predictor, check_model_choice
from ontolore.supervisor.inference.routed_predictions import RoutedPredictResult
from ontolore.supervisor.mining.task_cache import read_examples

_UNLABELLED = ""  # the label under which a task's unlabelled texts are counted


@dataclass(frozen=True, eq=False)
class TaskMatches:
    """The best task for each of some texts, before any threshold is applied.

    Attributes:
        best_tasks: The most probable task of each text. All are None if `policy` permits no task.
        fits: How well each text fits its best task, from 0 to 1.
        policy: The permitted tasks and their thresholds.
    """

    best_tasks: list[str | None]
    fits: Float64Array
    policy: RoutingPolicy

    def select_tasks(self, *, abstain: bool) -> list[str | None]:
        """Apply the policy's thresholds.

        Args:
            abstain: Use the thresholds for abstention instead of those for plain routing.

        Returns:
            Each text's best task, or None if its fit is below that task's threshold.
        """
        thresholds = {task: self.policy.get_threshold(task, abstain=abstain) for task in set(self.best_tasks) if task}
        pairs = zip(self.best_tasks, self.fits.tolist(), strict=True)
        return [task if task and fit >= thresholds[task] else None for task, fit in pairs]


class TaskRouter:
    """Routes texts to tasks. It caches a task's routing models until its examples change. Threads may share it.

    Args:
        kb: The knowledge base.
        predictor: Labels the texts once they are routed.
    """

    def __init__(self, kb: KnowledgeBase, predictor: Predictor) -> None:
        self._kb = kb
        self._predictor = predictor
        self._policies: LRUCache[Hashable, RoutingPolicy] = LRUCache(64)
        self._routers: LRUCache[Hashable, LanguageModelRouter] = LRUCache(8)
        self._language_models: LRUCache[Hashable, TaskLanguageModel] = LRUCache(4_096)
        self._scope_models: LRUCache[Hashable, ScopeModel] = LRUCache(4_096)
        self._feature_extractors: LRUCache[Hashable, ScopeFeatureExtractor] = LRUCache(64)
        self._lock = threading.Lock()

    def route_texts(
        self, texts: Sequence[str], choice: ModelChoice, tags: Tags | None, *, abstain: bool
    ) -> RoutedPredictResult:
        """Predict each text with the task that it fits best.

        Args:
            texts: The texts.
            choice: The model of each task to use.
            tags: Restricts routing to the tasks that a new task with these tags may learn from.
            abstain: Give no task to a text that is out of the scope of its best task.

        Returns:
            The predictions. A task is withheld if its model's lineage is forbidden for `tags`.

        Raises:
            InputError: If `choice` or `tags` is invalid.
            NoModelError: If no task is permitted, or a selected task has no model that may be served.
        """
        check_model_choice(choice)
        matches = self.match_tasks(texts, tags)
        if not matches.policy.tasks:
            raise NoModelError(f"There is no task to route to. {_get_routing_advice(matches.policy)}")
        tasks = matches.select_tasks(abstain=abstain)
        task_results = []
        withheld = {}
        for task, rows in _group_rows_by_task(tasks).items():
            models, student = self._predictor.load_active_student(task)
            if forbidden := self._find_forbidden_lineage(models, choice, matches.policy):
                names = format_list(forbidden)
                withheld[task] = f"its model has learned from {names}, which the rules forbid for these tags"
                continue
            result = self._predictor.predict_with_models(models, student, [texts[row] for row in rows], choice)
            task_results.append((rows, result))
        return RoutedPredictResult(tasks, matches.fits, task_results, withheld)

    def predict_in_scope(self, task: str, texts: Sequence[str], choice: ModelChoice) -> RoutedPredictResult:
        """Predict with one task, and abstain on the texts that are out of its scope.

        Args:
            task: The task's name.
            texts: The texts.
            choice: The model to use.

        Returns:
            The predictions, with None as the task and label of each out-of-scope text.

        Raises:
            InputError: If `choice` is invalid, or `task` does not exist.
            NoModelError: If the task has no such model that may be served.
        """
        check_model_choice(choice)
        models, student = self._predictor.load_active_student(task)
        with self._kb.begin_read() as store:
            fits = self._compute_fits(store, store.get_task(task), texts)
            scope_mask = fits >= self._get_policy(store, {}).min_fit.get(task, 0)
        rows = np.flatnonzero(scope_mask).tolist()
        result = self._predictor.predict_with_models(models, student, [texts[row] for row in rows], choice)
        tasks = [task if is_in_scope else None for is_in_scope in scope_mask.tolist()]
        return RoutedPredictResult(tasks, fits, [(rows, result)], withheld={})

    def match_tasks(self, texts: Sequence[str], tags: Tags | None) -> TaskMatches:
        """Find each text's most probable task.

        Args:
            texts: The texts.
            tags: Restricts the search to the tasks that a new task with these tags may learn from.

        Returns:
            Each text's best task, and its fit to that task.

        Raises:
            InputError: If `tags` is invalid.
        """
        fits = np.zeros(len(texts))
        with self._kb.begin_read() as store:
            policy = self._get_policy(store, parse_tags(tags))
            tasks = list(policy.tasks.values())
            if not tasks or not texts:
                return TaskMatches([None] * len(texts), fits, policy)
            task_indices = self._get_router(store, tasks).predict_task_indices(texts)
            best_tasks: list[str | None] = [tasks[index].name for index in task_indices.tolist()]
            for name, rows in _group_rows_by_task(best_tasks).items():
                fits[rows] = self._compute_fits(store, policy.tasks[name], [texts[row] for row in rows])
        return TaskMatches(best_tasks, fits, policy)

    def _get_policy(self, store: Store, tags: TagChanges) -> RoutingPolicy:
        key = (store.get_setting("stamp"), get_current_date(), *sorted(tags.items()))
        return self._get_or_build(self._policies, key, lambda: build_routing_policy(store, tags))

    def _get_router(self, store: Store, tasks: Sequence[TaskRecord]) -> LanguageModelRouter:
        def build_router() -> LanguageModelRouter:
            return LanguageModelRouter([self._get_language_model(store, task) for task in tasks])

        return self._get_or_build(self._routers, tuple(map(_get_cache_key, tasks)), build_router)

    def _get_language_model(self, store: Store, task: TaskRecord) -> TaskLanguageModel:
        def build_language_model() -> TaskLanguageModel:
            return TaskLanguageModel.from_counts(_read_scope_counts(store, task))

        return self._get_or_build(self._language_models, _get_cache_key(task), build_language_model)

    def _compute_fits(self, store: Store, task: TaskRecord, texts: Sequence[str]) -> Float64Array:
        task_has_texts = task.labels or task.unlabelled
        if not texts or not task_has_texts:
            return np.zeros(len(texts))
        key = _get_cache_key(task)
        extractor = self._get_or_build(
            self._feature_extractors, key, lambda: ScopeFeatureExtractor(_read_scope_counts(store, task))
        )
        scope_model = self._get_or_build(
            self._scope_models, key, lambda: ScopeModel(extractor, _sample_task_texts(store, task))
        )
        return scope_model.compute_fits(extractor, texts)

    def _find_forbidden_lineage(self, models: ActiveModels, choice: ModelChoice, policy: RoutingPolicy) -> list[str]:
        """Return the tasks that `policy` forbids in the lineage of the models that `choice` uses."""
        lineage = set(models.student.lineage)
        if policy.forbidden and models.teacher.model and choice != "student":
            with self._kb.begin_read() as store:
                lineage.update(store.get_model(models.teacher.model).lineage)
        return sorted(lineage & policy.forbidden.keys())

    def _get_or_build[Value](
        self, cache: LRUCache[Hashable, Value], key: Hashable, build: Callable[[], Value]
    ) -> Value:
        """Return `cache[key]`, calling `build` on a miss. Builds are slow and nest, so they run without the lock."""
        with self._lock:
            value = cache.get(key)
        if value is None:
            value = build()
            with self._lock:
                cache[key] = value
        return value


def _get_routing_advice(policy: RoutingPolicy) -> str:
    rule_names = sorted({name for names in policy.forbidden.values() for name in names})
    if not rule_names:
        return "Run learn first."
    return f"They are forbidden by {format_list(rule_names)}: specify the texts' owner, as with --tag owner=NAME."


def _get_cache_key(task: TaskRecord) -> Hashable:
    return task.name, task.revision, task.compacted


def _read_scope_counts(store: Store, task: TaskRecord) -> Counts:
    """Return a task's term counts, including a sample of its unlabelled texts, which also define its scope."""
    counts = Counts.from_bytes(store.get_counts(task.name))
    if not task.unlabelled:
        return counts
    unlabelled = _sample_unlabelled(read_examples(store, task.name))
    return update_counts(counts, unlabelled, Examples())


def _sample_unlabelled(examples: Examples) -> Examples:
    texts = [text for text, label in zip(examples.texts, examples.labels, strict=True) if label is None]
    sample = tuple(texts[:MAX_REFERENCE_TEXTS])
    return Examples(sample, (_UNLABELLED,) * len(sample))


def _sample_task_texts(store: Store, task: TaskRecord) -> Examples:
    """Return a sample of the texts in `_read_scope_counts`. They are stored in hash order, so a prefix is unbiased."""
    if task.compacted:
        return Examples()
    examples = read_examples(store, task.name)
    labelled = examples.select_labelled()
    unlabelled = _sample_unlabelled(examples)
    texts = labelled.texts + unlabelled.texts
    labels = labelled.labels + unlabelled.labels
    return Examples(texts[:MAX_REFERENCE_TEXTS], labels[:MAX_REFERENCE_TEXTS])


def _group_rows_by_task(tasks: Sequence[str | None]) -> dict[str, list[int]]:
    rows_by_task = defaultdict(list)
    for row, task in enumerate(tasks):
        if task is not None:
            rows_by_task[task].append(row)
    return rows_by_task
