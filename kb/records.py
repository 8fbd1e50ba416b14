"""The records of tasks, rules, decisions and models.

Each record is stored as a JSON object whose keys are its field names, so renaming a field changes the stored format.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ontolore.ontology.names import Node

type Role = Literal["student", "teacher"]
ROLES: tuple[Role, ...] = ("teacher", "student")
ENTITY_LEMMA = ""  # the value that replaces a lemma to mark a term as a named entity


def hash_json(*values: Any) -> str:
    """Return a 24-digit hexadecimal hash of JSON-serializable `values`, independent of the order of their keys."""
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class TaskRecord:
    """A task's settings and statistics.

    Attributes:
        name: The task's name.
        labels: The number of examples of each label, which may be 0.
        unlabelled: The number of texts without a label.
        tags: The value of each tag, as a node.
        tag_files: For each imported tag, the name of its file.
        label_map: The new name of each input label, or None to drop its rows.
        label_type: "text", or "integer" or "boolean" if the labels had that type in Python.
        lexicon: Whether the task is an imported lexicon, which has no model.
        compacted: Whether its counts cover texts that are no longer stored.
        learner: The specification of its student's learner.
        seed: The learner's random seed.
        learned_at: When it was learned, in ISO 8601.
        revision: A hash of its examples.
        epoch: The number of the last commit that made it forget texts.
        arrival: The number of the commit that created it.
        horizon: A commit number. Only the tasks that were created up to that commit can be its sources.
        concepts: For each label, the concept that its polarities vote for.
        pipeline: The spaCy pipeline that finds its entities and lemmas, or "" for the default method.
        kin: The sources that link it to a family.
        family: The name of the alphabetically first task of its family.
        inherited_labels: For each inherited label, the source task that supplied it.
        granted_sources: A copy of `Decision.granted`, for finding a source's dependents.
    """

    name: str
    labels: dict[str, int] = field(default_factory=dict)
    unlabelled: int = 0
    tags: dict[str, Node] = field(default_factory=dict)
    tag_files: dict[str, str] = field(default_factory=dict)
    label_map: dict[str, str | None] = field(default_factory=dict)
    label_type: str = "text"
    lexicon: bool = False
    compacted: bool = False
    learner: str = "student"
    seed: int = 0
    learned_at: str = ""
    revision: str = ""
    epoch: int = 0
    arrival: int = 0
    horizon: int = 0
    concepts: dict[str, Node] = field(default_factory=dict)
    pipeline: str = ""
    kin: list[str] = field(default_factory=list)
    family: str = ""
    # These two are None until the gate has run in format 3. Read them through supervisor/gate/dependencies.py.
    inherited_labels: dict[str, str] | None = None
    granted_sources: list[str] | None = None


@dataclass(frozen=True)
class LexicalRecord:
    """The named entities and lemmas of a task's labelled texts.

    Attributes:
        names: The document frequency of each term that is a named entity.
        lemmas: The lemma of each word that is not its own lemma.
        answers: For each term, how often the pipeline returned each lemma or `ENTITY_LEMMA`. With it, the pipeline
            need process only new texts.
        shown: The [term, lemma or `ENTITY_LEMMA`] pairs that are in the graph.
    """

    names: dict[str, int] = field(default_factory=dict)
    lemmas: dict[str, str] = field(default_factory=dict)
    answers: dict[str, dict[str, int]] = field(default_factory=dict)
    shown: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True)
class RuleRecord:
    """A stored rule: its SPARQL `text`, and its test `cases` in TOML."""

    name: str
    text: str
    cases: str = ""
    built_in: bool = False
    enabled: bool = True


@dataclass(frozen=True)
class Decision:
    """The gate's last decision for one target.

    Attributes:
        labels: The target's labels, including inherited ones.
        pairings: For each shortlisted source, the target's label for each of the source's labels.
        evidence: For each shortlisted source, the value of each assessment property, by the property's name.
        revisions: The `TaskRecord.revision` of the target and of each shortlisted source.
        concepts: For each label, the node that represents it in votes.
        granted: The sources that the target may use.
        unsuitable: For each unsuitable source, the rules that conclude so.
        general: For each term whose polarity transfers between tasks, the label that it signals.
        domain_dependent: The terms whose polarity differs between tasks.
        blocked: The terms that must not transfer to the target.
        stated: For each term whose polarity a user stated, the label that it signals.
        blocks_by_rule: The number of terms that each rule blocks.
        basis: A hash of all inputs of the gate's last two steps.
        similar: The sources whose texts are similar to the target's.
        known: The tasks that triage identifies with the target, the most similar first.
        related: The tasks that triage finds related to the target, in the same order.
        helpful: The tasks that triage finds helpful to the target, in the same order.
        inherited_labels: For each inherited label, the source task that supplies it.
        label_candidates: For each source, the labels that the target would inherit from it, in order of preference.
            The list is empty if the target rejected them.
    """

    labels: list[str]
    pairings: dict[str, dict[str, str]]
    evidence: dict[str, dict[str, float]]
    revisions: dict[str, str]
    concepts: dict[str, Node]
    granted: list[str] = field(default_factory=list)
    unsuitable: dict[str, list[str]] = field(default_factory=dict)
    general: dict[str, str] = field(default_factory=dict)
    domain_dependent: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    stated: dict[str, str] = field(default_factory=dict)
    blocks_by_rule: dict[str, int] = field(default_factory=dict)
    basis: str = ""
    similar: list[str] = field(default_factory=list)
    known: list[str] = field(default_factory=list)
    related: list[str] = field(default_factory=list)
    helpful: list[str] = field(default_factory=list)
    inherited_labels: dict[str, str] = field(default_factory=dict)
    label_candidates: dict[str, list[str]] = field(default_factory=dict)

    @property
    def verdict(self) -> Literal["known", "related", "novel"]:
        """The target's triage verdict."""
        if self.known:
            return "known"
        return "related" if self.related else "novel"

    def compute_grant_key(self, target: str) -> str:
        """Return a hash of everything that the learner of the task `target` receives."""
        sources = [
            (name, self.revisions[name], self.pairings[name], self.evidence[name]["similarity"])
            for name in self.granted
        ]
        terms = (self.general, self.domain_dependent, self.blocked, self.stated)
        return hash_json(self.revisions[target], self.labels, sources, terms)


@dataclass(frozen=True)
class ModelRecord:
    """A model, and the training run that produced it.

    Attributes:
        id: The name of its task, a colon, and a version.
        role: "student" or "teacher".
        task: The task on whose grant it was trained.
        lineage: Every task that had any influence on it.
        labels: Its labels, in the order of its scores.
        learner: The learner or recipe that trained it.
        seed: The run's random seed.
        seconds: The run's duration.
        ended_at: When the run ended, in ISO 8601.
        checksum: The SHA-256 of its weights.
        score: Its validation score.
        score_alone: Its validation score without sources.
        teacher: The id of the model that it was distilled from, or whose weights it started from.
        examples: The number of labelled examples that its task had.
        later: Its metrics on examples that were added later, by property name.
        encoder: A teacher's pretrained encoder.
        device: The device on which a teacher was trained.
        revisions: The revision of each task that a teacher has learned.
        studied: The tasks that a teacher's run trained on in full.
        blocked: For each of a teacher's tasks, the terms that were removed from all other tasks' texts.
        measured_by: The id of the model that was scored on a teacher's sources.
        transfer: The F1 of `measured_by` on each source.
    """

    id: str
    role: Role
    task: str
    lineage: list[str]
    labels: list[str]
    learner: str
    seed: int
    seconds: float
    ended_at: str
    checksum: str
    score: float | None = None
    score_alone: float | None = None
    teacher: str | None = None
    examples: int | None = None
    later: dict[str, float] = field(default_factory=dict)
    encoder: str | None = None
    device: str | None = None
    revisions: dict[str, str] = field(default_factory=dict)
    studied: list[str] = field(default_factory=list)
    blocked: dict[str, list[str]] = field(default_factory=dict)
    measured_by: str | None = None
    transfer: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelAssignment:
    """The model that serves a task in one role, or the reason why none does.

    Attributes:
        model: The model's id, or None.
        key: A hash of its training inputs, for detecting that they have changed.
        labels: The task's label for each of a teacher's labels.
        threshold: The cascade sends a text to the teacher if the student's confidence is below this.
        batch: In formats 1 and 2, the batch of extra texts. Only migrations.py reads it.
        distilled: A token that changes whenever the teacher has finished labelling texts for its student.
        corrected: The digests of the texts that were labelled since the teacher's adoption.
        added: Those of `corrected` that were new texts, oldest first.
        withdrawn: The reason why the last model was withdrawn, or "".
    """

    model: str | None
    key: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    threshold: float = 1.0
    batch: str = ""
    distilled: str = ""
    corrected: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    withdrawn: str = ""

    def get_label_columns(self, teacher_labels: Sequence[str], task_labels: Sequence[str]) -> list[int]:
        """Map a task's labels to the columns of its teacher's scores.

        Args:
            teacher_labels: The teacher's labels, in the order of its columns.
            task_labels: The task's labels.

        Returns:
            The column index of each of `task_labels`.
        """
        columns = {self.labels[label]: column for column, label in enumerate(teacher_labels)}
        return [columns[label] for label in task_labels]
