"""Result types that several operations share. `str` gives the readable form, and `dataclasses.asdict` the JSON."""

from __future__ import annotations  # `inspect.signature` would evaluate the TYPE_CHECKING names

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from ontolore.corpus.readers.columns import describe_columns
from ontolore.display import Displayable, TableDisplayable
from ontolore.formatting import format_count, format_list, format_percent, format_table
from ontolore.ontology.names import Value

if TYPE_CHECKING:
    from ontolore.reasoner.proofs import Proof


type Finding = Literal["known", "related", "contradicts", "other labels", "unrelated"]

_MAX_EVIDENCE_ROWS = 5
_ROW_COUNT_DESCRIPTIONS = {
    "skipped": "skipped for having no text",
    "dropped": "dropped by the label map",
    "known": "repeated or known already",
}


class Report(Displayable):
    """A result whose `repr` is its readable form, as the command line prints it."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class DecisionDiff(Report):
    """How a change alters the gate's decision for one task.

    Attributes:
        task: The target task.
        gained: The sources that are now granted.
        lost: The sources that are no longer granted.
        blocked: The terms that are now blocked.
        unblocked: The terms that are no longer blocked.
        stated: The terms whose stated polarity changed.
        withdrawn: The reason for each withdrawn model, by role: "student" or "teacher".
    """

    task: str
    gained: list[str]
    lost: list[str]
    blocked: list[str]
    unblocked: list[str]
    stated: list[str]
    withdrawn: Mapping[str, str]

    def __str__(self) -> str:
        names_by_verb = {
            "gains": self.gained,
            "loses": self.lost,
            "blocks": self.blocked,
            "unblocks": self.unblocked,
            "restates": self.stated,
        }
        parts = [f"{verb} {format_list(names)}" for verb, names in names_by_verb.items() if names]
        parts += [f"{role} withdrawn: {reason}" for role, reason in self.withdrawn.items()]
        return f"{self.task}: {'; '.join(parts)}"


@dataclass(frozen=True, repr=False)
class Removal(Report):
    """How much a destructive command deletes.

    Attributes:
        examples: The number of labelled examples.
        unlabelled: The number of unlabelled texts.
        models: The number of deleted or withdrawn models, including superseded ones.
    """

    examples: int = 0
    unlabelled: int = 0
    models: int = 0

    def __str__(self) -> str:
        unlabelled = f", {format_count(self.unlabelled, 'unlabelled text')}" if self.unlabelled else ""
        return f"Removed {format_count(self.examples, 'example')}{unlabelled} and {format_count(self.models, 'model')}."


@dataclass(frozen=True)
class StaleModel:
    """A served model that was trained on an earlier version of its sources' examples.

    Attributes:
        task: The task that it serves.
        role: "student" or "teacher".
        sources: The sources whose examples have changed.
    """

    task: str
    role: str
    sources: list[str]

    @property
    def command(self) -> str:
        """The command that retrains the model."""
        return "refresh" if self.role == "student" else "teach"


def describe_stale_models(models: Iterable[StaleModel]) -> list[str]:
    """Return one line for the stale students among `models` and one for the stale teachers, if there are any."""
    models_by_role: dict[str, list[StaleModel]] = {}
    for model in models:
        models_by_role.setdefault(model.role, []).append(model)
    lines = []
    for role, group in sorted(models_by_role.items()):
        sources = sorted({source for model in group for source in model.sources})
        subject = f"{role} of {group[0].task} is"
        if len(group) > 1:
            subject = f"{role}s of {format_list(model.task for model in group)} are"
        lines.append(f"The {subject} stale: the examples of {format_list(sources)} changed. Run {group[0].command}.")
    return lines


@dataclass(frozen=True, repr=False)
class ChangeResult(Report):
    """What a change did or, in a dry run, would do.

    Attributes:
        summary: A one-line description of the change.
        shifts: The change in the gate's decision for each affected task.
        retrained: The tasks whose students were retrained.
        warnings: Messages about possible mistakes.
        dry_run: True if nothing was stored.
        removed: What a destructive command deleted. None for other commands.
        stale: The models of other tasks that the change makes stale.
    """

    summary: str = ""
    shifts: list[DecisionDiff] = field(default_factory=list)
    retrained: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dry_run: bool = False
    removed: Removal | None = None
    stale: list[StaleModel] = field(default_factory=list)

    def __str__(self) -> str:
        lines = []
        if self.dry_run:
            lines.append("Dry run: nothing was stored. Run for real, it would report:")
        if self.summary:
            lines.append(self.summary)
        if self.removed:
            lines.append(str(self.removed))
        lines += [f"Warning: {warning}" for warning in self.warnings]
        lines += map(str, self.shifts)
        if self.dry_run and self.summary and not self.shifts:
            lines.append("No decision changes.")
        if self.retrained:
            lines.append(f"Retrained {format_list(self.retrained)}.")
        lines += describe_stale_models(self.stale)
        return "\n".join(lines)


@dataclass(frozen=True)
class TeacherReuse:
    """The attempt to reuse, for a new task, the teacher of the task that it is known as.

    Attributes:
        source: The task whose teacher was considered.
        teacher: The teacher's id if it now serves the new task, and otherwise None.
        note: Whether it was reused, and why.
    """

    source: str
    teacher: str | None
    note: str


@dataclass(frozen=True)
class Evidence:
    """The comparison of triaged texts with one permitted task. A metric is None if it cannot be measured.

    Attributes:
        task: The compared task.
        finding: The relation of the texts to that task.
        resemblance: The similarity of the word frequencies, ignoring labels: 0 for no common word, and about 1 for
            two samples of one kind of text.
        similarity: The cosine between the two sides' per-term z-scores over their paired labels, from -1 to 1.
        significance: `similarity` in standard deviations of its distribution under chance.
        transfer_f1: The macro-F1, from 0 to 1, with which that task's term counts alone label the texts.
    """

    task: str
    finding: Finding
    resemblance: float | None
    similarity: float | None
    significance: float | None
    transfer_f1: float | None

    def format_cells(self) -> list[str]:
        """Return this row of the triage table."""
        metrics = (self.resemblance, self.similarity, self.significance)
        metric_cells = ["-" if value is None else f"{value:.2f}" for value in metrics]
        return [self.task, self.finding, *metric_cells, format_percent(self.transfer_f1)]


@dataclass(frozen=True, repr=False)
class Triage(Report):
    """Whether texts belong to a known task, are related to some tasks, or are novel.

    Attributes:
        verdict: "known", "related" or "novel".
        provisional: True if the texts had fewer than two labels to test the verdict on.
        task: The known task, if there is one.
        related: The related tasks, by decreasing resemblance.
        gain_expected: True if the sources are expected to improve on learning alone.
        advice: The suggested next step.
        evidence: The known and related tasks, then the other compared tasks, each by decreasing resemblance.
        score: The macro-F1 of the known task's student on the given labels.
        reason: The proof of the finding on the first task in `evidence`.
    """

    verdict: Literal["known", "related", "novel"]
    provisional: bool
    task: str | None
    related: list[str]
    gain_expected: bool
    advice: str
    evidence: list[Evidence]
    score: float | None = None
    reason: Proof | None = None

    @property
    def headline(self) -> str:
        """The verdict and its tasks, in one phrase."""
        phrases = {
            "known": f"known as {self.task}",
            "related": f"related to {format_list(self.related)}",
            "novel": "novel",
        }
        suffix = " (provisional, for lack of labels)" if self.provisional else ""
        return phrases[self.verdict] + suffix

    @property
    def needs_review(self) -> bool:
        """True if the texts may duplicate an existing task, or their labels may be wrong."""
        return self.verdict == "known"

    def __str__(self) -> str:
        lines = [f"Verdict: {self.headline}"]
        if self.evidence:
            header = ["task", "finding", "resemblance", "similarity", "significance", "transfer F1"]
            lines.append(format_table(header, (row.format_cells() for row in self.evidence[:_MAX_EVIDENCE_ROWS])))
        if self.reason:
            lines.append(str(self.reason))
        if self.score is not None:
            lines.append(f"The student of {self.task} has macro-F1 {format_percent(self.score)} on them.")
        lines.append(f"Next: {self.advice}")
        return "\n".join(lines)


class LabelMismatchTriage(Triage):
    """A triage of texts that match the first task in `evidence`, while their labels do not.

    It is a subclass because a field would become a key of the JSON output.
    """

    @property
    def needs_review(self) -> bool:
        """Always True."""
        return True


@dataclass(frozen=True, repr=False)
class TaskLearnResult(Report):
    """The result of learning one task.

    Attributes:
        task: The task's name.
        labels: The number of stored examples of each label.
        rows: The number of input rows that were `added`, `corrected`, `known`, `unlabelled`, `skipped` and `dropped`.
        granted: The sources that the gate granted.
        refused: The reason for each source that the gate rejected.
        blocked: The terms that may not transfer from the sources.
        score: The student's cross-validated macro-F1, from 0 to 1. None if there are too few examples.
        score_alone: The same score without sources.
        trained: True if this call trained the student.
        effects: The warnings and the changes to other tasks. None inside a `LearnResult`, which has them in `others`.
        triage: For a new task, how it relates to the existing ones.
        reuse: For a new task that is known as another, the attempt to reuse that task's teacher.
        columns: The input column that was read for each of `text`, `label`, `task` and `tag:KEY`.
    """

    task: str
    labels: Mapping[str, int]
    rows: Mapping[str, int]
    granted: list[str]
    refused: Mapping[str, str]
    blocked: list[str]
    score: float | None
    score_alone: float | None
    trained: bool
    effects: ChangeResult | None = None
    triage: Triage | None = None
    reuse: TeacherReuse | None = None
    columns: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [self._format_counts(), *self._format_details()]
        if self.effects and str(self.effects):
            position = 0 if self.effects.dry_run else len(lines)  # the dry-run notice comes first
            lines.insert(position, str(self.effects))
        return "\n".join(lines)

    def _format_counts(self) -> str:
        example_count = format_count(sum(self.labels.values()), "example")
        label_counts = format_list(f"{label} {count:,}" for label, count in self.labels.items())
        row_counts = ", ".join(
            f"{count:,} {_ROW_COUNT_DESCRIPTIONS.get(key, key)}" for key, count in self.rows.items() if count
        )
        return f"{self.task}: {example_count} ({label_counts}); rows: {row_counts}"

    def _format_details(self) -> Iterator[str]:
        if self.columns:
            yield f"  columns  {describe_columns(self.columns)}"
        if self.triage:
            yield f"  triage   {self.triage.headline}"
            if self.triage.needs_review:
                yield f"           {self.triage.advice}"
        if self.reuse:
            yield f"  teacher  of {self.reuse.source} {self.reuse.note}"
        yield f"  granted  {format_list(self.granted) or 'no source'}"
        sources_by_reason: dict[str, list[str]] = {}
        for source, reason in self.refused.items():
            sources_by_reason.setdefault(reason, []).append(source)
        for reason, sources in sources_by_reason.items():
            yield f"  refused  {format_list(sources)} ({reason})"
        if self.blocked:
            yield f"  blocked  {format_list(f'“{term}”' for term in self.blocked)}"
        if self.score is not None:
            yield f"  macro-F1 {format_percent(self.score)}, alone {format_percent(self.score_alone)} (cross-validated)"
        elif self.granted and self.trained:
            yield "  no held-out score measures what the sources add: they are trusted"


@dataclass(frozen=True, repr=False)
class LearnResult(Report):
    """The result of learning several tasks at once. Iteration yields the items of `tasks`.

    Attributes:
        tasks: The result for each learned task.
        others: The warnings and the changes to other tasks.
    """

    tasks: list[TaskLearnResult]
    others: ChangeResult

    def __iter__(self) -> Iterator[TaskLearnResult]:
        return iter(self.tasks)

    def get_single_result(self) -> TaskLearnResult:
        """Return the result of the only task, with `others` as its `effects`.

        Raises:
            ValueError: If there is not exactly one task.
        """
        (result,) = self.tasks
        return replace(result, effects=self.others)

    def __str__(self) -> str:
        parts = [self.others, *self.tasks] if self.others.dry_run else [*self.tasks, self.others]
        return "\n".join(filter(None, map(str, parts)))


@dataclass(frozen=True, repr=False)
class TaskInfo(Report):
    """A task and the state of its models.

    Attributes:
        name: The task's name.
        examples: The number of labelled examples.
        unlabelled: The number of unlabelled texts.
        labels: The number of examples of each label.
        tags: The task's tags.
        sources: The other tasks in the student's lineage.
        score: The student's cross-validated macro-F1, from 0 to 1, or None.
        score_alone: The same score without sources.
        student: The id of the served student, or None.
        teacher: The id of the served teacher, or None.
        status: Which models serve the task, or why none does.
        family: The name of the task's family, which is that of its alphabetically first task.
        awaits_refresh: True if the task has no student now, but will have one after `refresh`.
        inherited_labels: The source that supplied each inherited label.
        stale: The served models that are stale.
    """

    name: str
    examples: int
    unlabelled: int
    labels: Mapping[str, int]
    tags: Mapping[str, Value]
    sources: list[str]
    score: float | None
    score_alone: float | None
    student: str | None
    teacher: str | None
    status: str
    family: str | None = None
    awaits_refresh: bool = False
    inherited_labels: Mapping[str, str] = field(default_factory=dict)
    stale: list[StaleModel] = field(default_factory=list)

    def format_cells(self) -> list[Any]:
        """Return this row of the task table, without the family."""
        stale_notes = [
            f"{model.role} stale ({format_list(model.sources)} changed): run {model.command}" for model in self.stale
        ]
        return [
            self.name,
            f"{self.examples:,}",
            format_list(self.labels) or "-",
            len(self.sources),
            format_percent(self.score),
            format_percent(self.score_alone),
            " ".join(f"{key}={value}" for key, value in self.tags.items()) or "-",
            "; ".join([self.status, *stale_notes]),
        ]

    def __str__(self) -> str:
        return str(TaskList([self]))


class TaskList(TableDisplayable, list[TaskInfo]):
    """A list of tasks that prints as a table."""

    def __repr__(self) -> str:
        header = ["task", "examples", "labels", "sources", "macro-F1", "alone", "tags", "served by"]
        if not any(task.family for task in self):
            return format_table(header, (task.format_cells() for task in self))
        return format_table([*header, "family"], ([*task.format_cells(), task.family or "-"] for task in self))
