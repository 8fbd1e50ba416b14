"""Attributes a student's prediction to terms, and each term to the tasks that it was learned from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ontolore.corpus.counts import Counts
from ontolore.corpus.terms import compute_term_ids, contains_terms
from ontolore.corpus.tokenizer import Int64Array
from ontolore.errors import InputError
from ontolore.formatting import format_table
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.records import Decision
from ontolore.learners.base import Explainable, predict_labels
from ontolore.learners.bayes.paper_features import count_features
from ontolore.learners.bayes.paper_model import PaperModel
from ontolore.learners.registry import BUILT_IN_LEARNERS, get_learner_definition
from ontolore.learners.spec import parse_spec
from ontolore.supervisor.inference.predictor import Predictor
from ontolore.supervisor.mining.task_cache import TaskDataCache
from ontolore.supervisor.results import Report

_MAX_DISPLAYED_TERMS = 12
_MAX_DISPLAYED_TASKS = 3

type _TermOrigins = dict[str, dict[str, int]]  # task -> label -> the number of texts that contain the term


@dataclass(frozen=True)
class TermContribution:
    """One term's effect on a prediction.

    Attributes:
        term: A word or a bigram.
        weight: What it adds to the log-odds of the predicted label against the runner-up.
        favours: The label for which it has the highest weight.
        learned_in: For each task and each of its labels, the number of texts that contain the term.
        note: The gate's finding on the term: "stated", "blocked", "general", "domain-dependent" or "".
    """

    term: str
    weight: float
    favours: str
    learned_in: Mapping[str, Mapping[str, int]]
    note: str


@dataclass(frozen=True, repr=False)
class Explanation(Report):
    """The student's prediction for one text, and the terms that decided it.

    Attributes:
        task: The task's name.
        label: The predicted label.
        scores: The probability of each label.
        evidence: False if the student knows no term of the text.
        terms: The terms, by decreasing absolute weight.
        teacher: The id of the teacher that the student was distilled from, or None.
        handed_over: True if the cascade would send this text to the teacher.
        remembered: True if this exact text is memorised, with a label that its terms alone would not give.
    """

    task: str
    label: Any
    scores: Mapping[Any, float]
    evidence: bool
    terms: list[TermContribution]
    teacher: str | None
    handed_over: bool
    remembered: bool

    def __str__(self) -> str:
        lines = [f"{self.task}: {self.label} ({self.scores[self.label]:.0%}), by the student"]
        rows = [
            [contribution.term, f"{contribution.weight:+.2f}", contribution.favours, _format_origin(contribution)]
            for contribution in self.terms[:_MAX_DISPLAYED_TERMS]
        ]
        if rows:
            lines.append(format_table(["term", "weight", "favours", "learned in"], rows))
        else:
            lines.append("No term of the text is known.")
        most_probable = max(self.scores, key=self.scores.__getitem__)
        if self.remembered:
            lines.append("This exact text is memorised with that label, which overrides its terms.")
        elif self.scores[most_probable] > self.scores[self.label]:
            lines.append(
                f"{most_probable} is more probable ({self.scores[most_probable]:.0%}), but the decision rule"
                " favours rarer labels."
            )
        if self.handed_over:
            lines.append("The student's confidence is low, so the cascade sends this text to the teacher.")
        return "\n".join(lines)


def explain_prediction(kb: KnowledgeBase, predictor: Predictor, task: str, text: str) -> Explanation:
    """Explain the student's prediction for one text.

    Args:
        kb: The knowledge base.
        predictor: The predictor of `kb`.
        task: The task's name.
        text: The text.

    Returns:
        The prediction, and the contribution of each known term of `text`.

    Raises:
        InputError: If `task` does not exist, or its learner has no term weights.
        NoModelError: If the task has no student that may be served.
    """
    models, student = predictor.load_active_student(task)
    learner, _ = parse_spec(models.student.learner)
    if not isinstance(student, Explainable):
        raise InputError(
            f"The student of {task} was made by {learner}, which gives terms no weights, so it has none to show. "
            f"`ontolore why {task}` shows what it learned from. For terms, learn the task with --learner student."
        )
    (prediction,) = predictor.predict(task, [text], "student")
    scores = prediction["scores"]
    runner_up = max((label for label in scores if label != prediction["label"]), key=scores.__getitem__)
    predicted_index = student.classes.index(str(prediction["label"]))
    runner_up_index = student.classes.index(str(runner_up))
    class_weights_by_term = list(student.compute_contributions(text))
    class_weights_by_term.sort(key=lambda pair: -abs(pair[1][predicted_index] - pair[1][runner_up_index]))
    term_ids = compute_term_ids(term for term, _ in class_weights_by_term)

    with kb.begin_read() as store:
        decision = store.get_decision(task)
        assert decision is not None
        blocked_mask = contains_terms(term_ids, compute_term_ids(decision.blocked)).tolist()
        task_cache = TaskDataCache(store)
        read_counts = (
            partial(_get_paper_counts, task_cache) if isinstance(student, PaperModel) else task_cache.get_counts
        )
        task_counts = ((name, read_counts(name)) for name in _get_training_tasks(learner, task, decision.granted))
        origins = _find_term_origins(term_ids, blocked_mask, task_counts, task, decision)

    contributions = [
        TermContribution(
            term=term,
            weight=float(class_weights[predicted_index] - class_weights[runner_up_index]),
            favours=student.classes[int(class_weights.argmax())],
            learned_in=_sort_origins(term_origins, task),
            note=_get_term_note(term, decision, is_blocked=is_blocked),
        )
        for (term, class_weights), term_origins, is_blocked in zip(
            class_weights_by_term, origins, blocked_mask, strict=True
        )
    ]
    return Explanation(
        task=task,
        label=prediction["label"],
        scores=scores,
        evidence=prediction["evidence"],
        terms=contributions,
        teacher=models.student.teacher,
        handed_over=bool(models.select_teacher_rows([text], predict_labels(student, [text]))),
        remembered=prediction["model"] == "memory",
    )


def _find_term_origins(
    term_ids: Int64Array,
    blocked_mask: Sequence[bool],
    task_counts: Iterable[tuple[str, Counts]],
    target: str,
    decision: Decision,
) -> list[_TermOrigins]:
    """Return the origins of each term. A source counts only with its paired labels, and not for a blocked term."""
    origins: list[_TermOrigins] = [{} for _ in term_ids]
    for task, counts in task_counts:
        usable_labels = decision.pairings.get(task, counts.labels)
        for index, text_counts in enumerate(counts.lookup_terms(term_ids).tolist()):
            pairs = zip(counts.labels, text_counts, strict=True)
            counts_by_label = {label: count for label, count in pairs if count and label in usable_labels}
            if counts_by_label and (task == target or not blocked_mask[index]):
                origins[index][task] = counts_by_label
    return origins


def _sort_origins(origins: _TermOrigins, target: str) -> _TermOrigins:
    """Return `origins` with the target first, then the sources by decreasing text count."""
    tasks = sorted(origins, key=lambda task: (task != target, -sum(origins[task].values())))
    return {task: origins[task] for task in tasks}


def _get_term_note(term: str, decision: Decision, *, is_blocked: bool) -> str:
    if term in decision.stated:
        return "stated"
    if is_blocked:
        return "blocked"
    if term in decision.general:
        return "general"
    return "domain-dependent" if term in decision.domain_dependent else ""


def _get_training_tasks(learner: str, target: str, granted: list[str]) -> list[str]:
    """Return the tasks whose data `learner` reads. A plugin is assumed to read all."""
    if learner not in BUILT_IN_LEARNERS:
        return [target, *granted]
    definition = get_learner_definition(learner)
    tasks = [target] if definition.reads_target else []
    if definition.reads_sources:
        tasks += granted
    return tasks


def _get_paper_counts(task_cache: TaskDataCache, task: str) -> Counts:
    """Return a task's counts of the features that a `PaperModel` uses, or its stored counts if it has no texts."""
    record = task_cache.store.get_task(task)
    if record.compacted or record.lexicon:
        return task_cache.get_counts(task)
    return count_features(task_cache.get_examples(task), repeats=False)


def _format_origin(contribution: TermContribution) -> str:
    tasks = []
    for task, counts_by_label in contribution.learned_in.items():
        counts = ", ".join(f"{count} {label}" for label, count in counts_by_label.items())
        tasks.append(f"{task} ({counts})")
    origin = ", ".join(tasks[:_MAX_DISPLAYED_TASKS])
    if len(tasks) > _MAX_DISPLAYED_TASKS:
        origin += f" and {len(tasks) - _MAX_DISPLAYED_TASKS} more"
    if not tasks:
        origin = "a user's fact" if contribution.note == "stated" else "the teacher's labels"
    return f"{origin} [{contribution.note}]" if contribution.note else origin
