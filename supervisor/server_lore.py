"""The `Lore` of the HTTP server, whose clients must not name local files or block each other."""

from __future__ import annotations  # or inspect.signature would evaluate the deferred imports

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, override
from weakref import WeakValueDictionary

from ontolore.errors import OntoloreError, RuleError, UnknownNameError
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.supervisor.lore import Lore
from ontolore.supervisor.results import ChangeResult, TaskLearnResult

if TYPE_CHECKING:
    from ontolore.supervisor.gate.tags import Tags
    from ontolore.supervisor.inference.predictor import Predictor

_MAX_INTEGER_LABEL_LENGTH = 19


class TeacherRequiredError(Exception):
    """A prediction needs a teacher, and this `ServerLore` was created with `allow_teachers=False`."""


class ReadOnlyError(OntoloreError):
    """A change was requested from a read-only `ServerLore`."""


class ServerLore(Lore):
    """A `Lore` with the additional methods that the HTTP server needs. They never treat an argument as a path.

    Args:
        folder: As for `Lore`.
        allow_teachers: If False, a call that needs a teacher raises `TeacherRequiredError` instead of loading it.
        read_only: Make the methods of this class raise `ReadOnlyError` instead of committing a change.
    """

    def __init__(self, folder: Path | None, *, allow_teachers: bool = True, read_only: bool = False) -> None:
        super().__init__(folder)
        self.read_only = read_only
        self._allow_teachers = allow_teachers
        # The cache version, and the students that were loaded at it. A tuple, so that both change atomically.
        self._loaded_students: tuple[object, WeakValueDictionary[str, Any]] = (None, WeakValueDictionary())

    @property
    def kb(self) -> KnowledgeBase:
        """The underlying knowledge base."""
        return self._kb

    def get_commit_number(self) -> int:
        """Return the number of the latest commit."""
        with self._kb.begin_read() as store:
            return int(store.get_setting("commit", 0))

    def has_fast_student(self, task: str) -> bool | None:
        """Check, without loading anything, whether a task's student scores a text in microseconds.

        Args:
            task: The task's name.

        Returns:
            None if `preload_student` has not loaded the student since the latest commit or change of date.
        """
        version, students = self._loaded_students
        student = students.get(task)
        if student is None or version != self._predictor.get_cache_version():
            return None
        return _is_fast_student(student)

    def preload_student(self, task: str) -> bool:
        """Validate a task's student against the latest commit and the date, and load it if it is not cached.

        Args:
            task: The task's name.

        Returns:
            True if the student scores a text in microseconds.

        Raises:
            UnknownNameError: If `task` does not exist.
            NoModelError: If the task has no student that may be served.
        """
        version = self._predictor.get_cache_version()
        if version != self._loaded_students[0]:
            self._loaded_students = (version, WeakValueDictionary())
        _, students = self._loaded_students
        _, student = self._predictor.load_active_student(task)
        is_fast = _is_fast_student(student)
        if is_fast:
            student.score([task])  # the process's first call loads the JIT-compiled tokenizer
        students[task] = student
        return is_fast

    def add_corrections(
        self, task: str, texts: Sequence[str], labels: Sequence[Any], tags: Tags, *, new_labels: Sequence[Any] = ()
    ) -> TaskLearnResult:
        """Add examples to an existing task.

        Args:
            task: The task's name.
            texts: The texts.
            labels: The label of each text. Each is converted to the task's label type, so that "7" in a JSON request
                does not turn integer labels into strings.
            tags: As for `learn`.
            new_labels: As for `learn`.

        Returns:
            The result of `learn`.

        Raises:
            ReadOnlyError: If this instance is read-only.
            UnknownNameError: If `task` does not exist.
            InputError: If `learn` rejects the examples.
        """
        self._check_writable(dry_run=False)
        with self._kb.begin_read() as store:
            label_type = store.get_task(task).label_type
        typed_labels = [_convert_label(label, label_type) for label in labels]
        return self.learn(task, texts, typed_labels, tags=tags, new_labels=new_labels)

    def put_rule(self, name: str, text: str, cases: str, *, dry_run: bool, force: bool = False) -> ChangeResult:
        """Add or replace a rule from its text.

        Args:
            name: The rule's name.
            text: A SPARQL CONSTRUCT query.
            cases: The rule's test cases, in TOML.
            dry_run: Report what would change, and store nothing.
            force: As for `rules.add`.

        Returns:
            The result of `rules.add`.

        Raises:
            ReadOnlyError: If this instance is read-only, unless `dry_run`.
            RuleError: If the rule is invalid, or requires `force`.
        """
        from ontolore.supervisor.operations.rule_files import is_rule_text

        self._check_writable(dry_run=dry_run)
        if not is_rule_text(text):  # `rules.add` would treat it as a path
            raise RuleError(f"{name}.rq: a rule is a SPARQL query of the form CONSTRUCT {{ … }} WHERE {{ … }}.")
        return self.rules.add(text, name=name, cases=cases, force=force, dry_run=dry_run)

    def remove_rule(self, name: str, *, dry_run: bool) -> ChangeResult:
        """Remove a user's rule, or disable a built-in one.

        Args:
            name: The rule's name.
            dry_run: Report what would change, and store nothing.

        Returns:
            The result of `rules.remove`.

        Raises:
            ReadOnlyError: If this instance is read-only, unless `dry_run`.
            UnknownNameError: If there is no rule `name`.
        """
        self._check_writable(dry_run=dry_run)
        return self.rules.remove(name, dry_run=dry_run)

    def restore_rule(self, name: str, *, dry_run: bool, force: bool = False) -> ChangeResult:
        """Enable a built-in rule, with its original text.

        Args:
            name: The rule's name.
            dry_run: Report what would change, and store nothing.
            force: As for `rules.add`.

        Returns:
            The result of `rules.add`.

        Raises:
            ReadOnlyError: If this instance is read-only, unless `dry_run`.
            UnknownNameError: If there is no built-in rule `name`.
        """
        from ontolore.reasoner.builtin_rules import get_built_in_rules

        self._check_writable(dry_run=dry_run)
        if name not in get_built_in_rules() or Path(name).is_file():  # `rules.add` would read that file instead
            raise UnknownNameError(f"There is no built-in rule {name} to restore.")
        return self.rules.add(name, force=force, dry_run=dry_run)

    @cached_property
    def _predictor(self) -> Predictor:
        from ontolore.supervisor.inference.predictor import ActiveModels, Predictor

        class StudentOnlyPredictor(Predictor):
            @override
            def _load_teacher(self, models: ActiveModels) -> Any:
                if models.teacher.model:
                    raise TeacherRequiredError
                return super()._load_teacher(models)  # raises NoModelError

        return Predictor(self._kb) if self._allow_teachers else StudentOnlyPredictor(self._kb)

    def _check_writable(self, *, dry_run: bool) -> None:
        if self.read_only and not dry_run:
            raise ReadOnlyError("This server was started with --read-only, so nothing was changed.")


def _is_fast_student(student: object) -> bool:
    from ontolore.learners.linear_model import TermModel

    return type(student) is TermModel


def _convert_label(label: Any, label_type: str) -> Any:
    """Convert `label` to an integer or a Boolean, if that is the `label_type` and it is the canonical form of one.

    >>> _convert_label("7", "integer"), _convert_label("007", "integer")
    (7, '007')
    >>> _convert_label("true", "boolean"), _convert_label("7", "text")
    (True, '7')
    """
    text = str(label)
    if label_type == "boolean":
        return {"true": True, "false": False}.get(text.lower(), label)
    is_integer = len(text) <= _MAX_INTEGER_LABEL_LENGTH and text.removeprefix("-").isdecimal()
    if label_type == "integer" and is_integer and str(int(text)) == text:
        return int(text)
    return label
