"""The data for training and validating one teacher, with no reference to the store."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant
from ontolore.corpus.masking import remove_terms
from ontolore.corpus.near_duplicates import find_near_duplicates, group_near_duplicates
from ontolore.corpus.sampling import hash_text
from ontolore.corpus.terms import compute_term_ids
from ontolore.kb.records import Decision, ModelRecord, TaskRecord
from ontolore.learners.array_types import Float32Array

if TYPE_CHECKING:
    from ontolore.learners.teacher.model import Teacher

_TARGET_HELD_OUT_COUNT = 150  # near-duplicate groups
_MIN_HELD_OUT_FRACTION = 0.1
_MAX_HELD_OUT_FRACTION = 0.2

type LabelMapping = dict[str, str]


@dataclass(frozen=True, eq=False)
class StoredTeacher:
    """A teacher from the store. It stays serialised until it is needed, so that many do not fill a GPU's memory.

    Attributes:
        record: Its model record.
        weights: Its serialised form.
        cached_scores: Its probabilities for each text scored so far, so that no text is encoded twice.
    """

    record: ModelRecord
    weights: bytes = field(repr=False)
    cached_scores: dict[str, Float32Array]

    def load_teacher(self) -> Teacher:
        """Deserialise the teacher onto the best available device."""
        from ontolore.learners.teacher.model import Teacher

        return Teacher.from_bytes(self.weights)


@dataclass(frozen=True, eq=False)
class MappedTeacher:
    """A stored teacher as one task would use it.

    Attributes:
        teacher: The stored teacher.
        labels: The task's label for each of the teacher's labels.
    """

    teacher: StoredTeacher
    labels: LabelMapping

    @property
    def record(self) -> ModelRecord:
        """The teacher's model record."""
        return self.teacher.record


@dataclass(frozen=True, kw_only=True)
class SharingTask:
    """A task that the new teacher may serve.

    Attributes:
        task: The task's record.
        decision: The gate's decision for the task when the training was planned.
        grant: The task's own grant, on which its student is trained for the comparison.
        counts: The task's term counts.
        key: A hash of the task's grant, seed and teach options. While it is unchanged, the task is up to date.
        labels: This task's label for each of the primary task's labels.
        current_teacher: The teacher that serves the task now.
        parent_teacher: The new teacher's parent, if it is another candidate for this task.
    """

    task: TaskRecord
    decision: Decision
    grant: Grant
    counts: Counts
    key: str
    labels: LabelMapping
    current_teacher: MappedTeacher | None
    parent_teacher: MappedTeacher | None

    @property
    def stored_teachers(self) -> list[MappedTeacher]:
        """The stored teachers that compete with the new one: the parent, then the current teacher."""
        return [teacher for teacher in (self.parent_teacher, self.current_teacher) if teacher]


@dataclass(frozen=True, kw_only=True)
class TeacherTrainingData:
    """The inputs of one teacher, and their split into training and validation texts.

    Attributes:
        grant: The primary task's grant, which the teacher is trained on.
        examples: The examples of the primary task and of each source, by task name.
        tasks: The record of each task in the new teacher's lineage, which includes its parent's.
        sharing_tasks: The tasks that the teacher may serve, including the primary task.
        parent: The teacher that training continues from, mapped to the primary task's labels.
    """

    grant: Grant
    examples: Mapping[str, Examples]
    tasks: Mapping[str, TaskRecord]
    sharing_tasks: Mapping[str, SharingTask]
    parent: MappedTeacher | None

    @property
    def primary_task(self) -> SharingTask:
        """The target of `grant`."""
        return self.sharing_tasks[self.grant.target]

    @cached_property
    def changed_tasks(self) -> list[str]:
        """The tasks in `examples` whose current revision the parent was not trained on; all, if there is no parent."""
        parent_revisions = self.parent.record.revisions if self.parent else {}
        return [name for name in self.examples if parent_revisions.get(name) != self.tasks[name].revision]

    @cached_property
    def groups(self) -> dict[str, int]:
        """The near-duplicate group of each text in `examples`."""
        texts = list(dict.fromkeys(text for examples in self.examples.values() for text in examples.texts))
        return dict(zip(texts, group_near_duplicates(texts).tolist(), strict=True))

    @cached_property
    def held_out(self) -> frozenset[str]:
        """The texts that neither the teacher nor the compared students train on.

        They are whole near-duplicate groups, each selected by the hash of its shortest labelled text.
        """
        labelled_examples = [examples.select_labelled() for examples in self.examples.values()]
        labelled_texts = {text for examples in labelled_examples for text in examples.texts}
        shortest_texts: dict[int, str] = {}
        for text in sorted(labelled_texts, key=lambda text: (len(text), text)):
            shortest_texts.setdefault(self.groups[text], text)
        fraction = self._get_held_out_fraction(len(shortest_texts))
        selected_groups = {group for group, text in shortest_texts.items() if _is_sampled(text, fraction)}
        required_groups = set()  # every label of every task keeps a training example
        for examples in labelled_examples:
            pairs = [(self.groups[text], label) for text, label in zip(examples.texts, examples.labels, strict=True)]
            trained_labels = {label for group, label in pairs if group not in selected_groups}
            required_groups |= {group for group, label in pairs if label not in trained_labels}
        selected_groups -= required_groups
        return frozenset(text for text, group in self.groups.items() if group in selected_groups)

    @cached_property
    def validation_texts(self) -> frozenset[str]:
        """The held-out texts that may be scored.

        A stored teacher may have been trained when a group had other members. It is certain to have held the group
        out only if the hash of each member selects it.
        """
        if not self._has_stored_teacher:
            return self.held_out
        leaked_groups = {self.groups[text] for text in self.held_out if not _is_sampled(text, _MIN_HELD_OUT_FRACTION)}
        texts = sorted(text for text in self.held_out if self.groups[text] not in leaked_groups)
        # The parent may also have been trained on granted texts that are not in `examples`.
        sources = {source.name: source for task in self.sharing_tasks.values() for source in task.grant.sources}
        granted_texts = {text for name in sources.keys() & self.tasks.keys() for text in sources[name].examples.texts}
        other_texts = granted_texts - self.groups.keys()
        trained_texts = sorted(text for text in other_texts if not _is_sampled(text, _MIN_HELD_OUT_FRACTION))
        return frozenset(compress(texts, ~find_near_duplicates(texts, trained_texts)))

    @cached_property
    def training_examples(self) -> tuple[Examples, Grant]:
        """The primary task's examples and its grant, reduced to what the teacher may train on.

        Held-out texts are omitted. A term that is blocked for a sharing task is removed from all other tasks' texts.
        """
        sources = tuple(
            replace(source, examples=self._build_training_examples(source.name)) for source in self.grant.sources
        )
        return self._build_training_examples(self.grant.target), replace(self.grant, sources=sources)

    @property
    def _has_stored_teacher(self) -> bool:
        return any(task.stored_teachers for task in self.sharing_tasks.values())

    def _get_held_out_fraction(self, group_count: int) -> float:
        if self._has_stored_teacher:  # it may have been trained on everything beyond the minimum fraction
            return _MIN_HELD_OUT_FRACTION
        fraction = _TARGET_HELD_OUT_COUNT / max(group_count, 1)
        return min(max(fraction, _MIN_HELD_OUT_FRACTION), _MAX_HELD_OUT_FRACTION)

    def _build_training_examples(self, task_name: str) -> Examples:
        labelled = self.examples[task_name].select_labelled()
        examples = labelled.take(row for row, text in enumerate(labelled.texts) if text not in self.held_out)
        blocked_terms = {
            term for name, task in self.sharing_tasks.items() if name != task_name for term in task.grant.blocked
        }
        return replace(examples, texts=tuple(remove_terms(examples.texts, compute_term_ids(sorted(blocked_terms)))))


def _is_sampled(text: str, fraction: float) -> bool:
    """Return True if `text` is in a deterministic sample of this `fraction` of all texts. Samples are nested."""
    return hash_text(text)[-1] < 256 * fraction
