"""Adds, removes, tries and tests the rules of a knowledge base."""

from __future__ import annotations  # `inspect.signature` would evaluate the TYPE_CHECKING names

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ontolore.errors import RuleError, UnknownNameError, format_suggestion
from ontolore.formatting import format_count, format_list
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.rdf.io import parse_turtle
from ontolore.kb.records import RuleRecord
from ontolore.kb.store import Store
from ontolore.ontology.core import read_core_turtle
from ontolore.ontology.names import Node
from ontolore.reasoner.builtin_rules import CASES_SUFFIX, get_built_in_rules
from ontolore.reasoner.language.parser import parse_rule
from ontolore.reasoner.program import Program
from ontolore.supervisor.gate.builtin_upgrade import get_current_rules, get_current_schema
from ontolore.supervisor.gate.catalogue import get_current_date
from ontolore.supervisor.operations.rule_files import load_rule_records
from ontolore.supervisor.operations.rule_listing import RuleInfo, format_shadowing_warning, get_rule_reason, list_rules
from ontolore.supervisor.results import ChangeResult, Report

if TYPE_CHECKING:
    from ontolore.reasoner.validation.rule_tests import CaseResult
    from ontolore.supervisor.progress import Progress
    from ontolore.supervisor.transactions.change import Change


@dataclass(frozen=True, repr=False)
class RuleTestResult(Report):
    """The result of running rules' test cases.

    Attributes:
        passed: True if every case passed.
        cases: The result of each case.
        untested: The rules that have no cases.
    """

    passed: bool
    cases: list[CaseResult]
    untested: list[str]

    def __str__(self) -> str:
        failed = [case for case in self.cases if not case.passed]
        lines = [f"FAILED {case.rule}: {case.case}\n" + "\n".join(map(str, case.failures)) for case in failed]
        if self.untested:
            lines.append(f"No cases for {format_list(self.untested)}.")
        passed_count = len(self.cases) - len(failed)
        lines.append(f"{format_count(len(self.cases), 'case')}: {passed_count} passed, {len(failed)} failed.")
        return "\n".join(lines)


class RuleManager:
    """The rules of a knowledge base, available as `Lore.rules`. A rule is a SPARQL CONSTRUCT query.

    Args:
        kb: The knowledge base.
        progress: The progress callback.
    """

    def __init__(self, kb: KnowledgeBase, progress: Progress) -> None:
        self._kb = kb
        self._progress = progress

    def show(self, name: str) -> RuleRecord:
        """Look up a rule.

        Args:
            name: The rule's name, or the name of its .rq file.

        Returns:
            Its `text`, its test `cases`, and whether it is `built_in` and `enabled`.

        Raises:
            UnknownNameError: If there is no such rule.
        """
        with self._kb.begin_read() as store:
            return _get_stored_rule(store, name)

    def add(
        self,
        *rules: str | PathLike[str],
        name: str | None = None,
        cases: str = "",
        force: bool = False,
        dry_run: bool = False,
    ) -> ChangeResult:
        """Add or replace rules, withdraw the models that violate them, and retrain the students.

        Args:
            *rules: Paths of .rq files, names of rule sets, names of built-in rules to restore, or one rule's text.
            name: The rule's name. Required for a text; for a file the default is its stem.
            cases: The rule's test cases, in TOML. The default is the file NAME.test.toml beside the rule.
            force: Accept a task or tag that does not exist yet, and a replacement that lifts a prohibition.
            dry_run: Report what would change, and store nothing.

        Returns:
            The changed gate decisions, the retrained tasks and any warnings.

        Raises:
            RuleError: If a rule is invalid, or requires `force`.
            InputError: If a file is unreadable, or a text has no `name`.
            LimitError: If a rule exceeds its time or memory limit.
            InconsistentError: If the rules' conclusions would violate an axiom of the ontology.
        """
        records = load_rule_records(rules, name, cases, get_built_in_rules())
        stage = partial(_stage_rules, records=records, force=force)
        return self._apply_change(stage, dry_run=dry_run, create=True)

    def try_(self, *rules: str | PathLike[str], name: str | None = None, force: bool = False) -> ChangeResult:
        """Report which gate decisions some rules would change. This is a dry run of `add`, and raises its errors.

        Args:
            *rules: As for `add`.
            name: As for `add`.
            force: As for `add`.

        Returns:
            The decisions that would change, the tasks that would be retrained, and any warnings.
        """
        with self._kb.begin_read():  # unlike `add`, this requires an existing knowledge base
            return self.add(*rules, name=name, force=force, dry_run=True)

    def remove(self, *names: str, dry_run: bool = False) -> ChangeResult:
        """Remove user-defined rules, or disable built-in ones. A built-in rule that a removed one replaced is restored.

        Args:
            *names: The rules' names.
            dry_run: Report what would change, and store nothing.

        Returns:
            The changed gate decisions and the retrained tasks, with warnings about rules that depended on these.

        Raises:
            UnknownNameError: If a rule does not exist.
        """
        return self._apply_change(partial(_stage_rule_removal, names=names), dry_run=dry_run)

    def test(self, *rules: str | PathLike[str], name: str | None = None, cases: str = "") -> RuleTestResult:
        """Run rules' test cases. Nothing is stored, and testing files needs no knowledge base.

        Args:
            *rules: Paths of .rq files, names of stored rules, or one rule's text. The default is all enabled rules.
            name: As for `add`.
            cases: As for `add`.

        Returns:
            The result of each case. A failing case raises no error.

        Raises:
            RuleError: If one of `rules` is invalid, or has no cases.
            InputError: If a file is unreadable, or a text has no `name`.
        """
        from ontolore.reasoner.validation.rule_tests import run_cases

        if rules and not self._kb.database.exists():
            stored_rules = get_built_in_rules()
            schema = set(parse_turtle(read_core_turtle(), "ontolore.ttl"))
        else:
            with self._kb.begin_read() as store:
                stored_rules = get_current_rules(store)
                schema = get_current_schema(store)
        enabled_records = [record for record in stored_rules.values() if record.enabled]
        tested_records = enabled_records
        if rules:
            tested_records = [
                record for record in load_rule_records(rules, name, cases, stored_rules) if record.enabled
            ]
            _require_cases(tested_records)
        texts_by_name = {record.name: record.text for record in (*enabled_records, *tested_records)}
        program = Program(texts_by_name.items(), schema)
        today = get_current_date()
        results = [result for record in tested_records for result in run_cases(record, program, schema, today)]
        return RuleTestResult(
            passed=all(result.passed for result in results),
            cases=results,
            untested=[record.name for record in tested_records if not record.cases],
        )

    def list(self) -> Sequence[RuleInfo]:
        """Return each rule's name, step, origin, reason and number of current conclusions."""
        with self._kb.begin_read() as store:
            return list_rules(self._kb, store)

    def _apply_change(
        self, stage: Callable[[Change], ChangeResult], *, dry_run: bool, create: bool = False
    ) -> ChangeResult:
        from ontolore.supervisor.training.retraining import commit_and_retrain

        return commit_and_retrain(self._kb, self._progress, stage, dry_run=dry_run, create=create)


def _stage_rules(change: Change, *, records: Sequence[RuleRecord], force: bool) -> ChangeResult:
    from ontolore.supervisor.operations.prohibitions import check_built_in_prohibitions, protect_prohibitions
    from ontolore.supervisor.operations.rule_validation import validate_staged_rules

    stored_rules = {record.name: record for record in change.store.get_rules().values() if record.enabled}
    enabled_records = [record for record in records if record.enabled]
    replacements = [
        record
        for record in enabled_records
        if record.name in stored_rules and stored_rules[record.name].text != record.text
    ]
    if replacements and not force:
        action = f"Replacing the stored rule {format_list(record.name for record in replacements)}"
        protect_prohibitions(change, action, "Add the new rule under another name to keep both", RuleError)
        change.checks.append(lambda catalogue: check_built_in_prohibitions(catalogue.store, replacements))
    for record in records:
        change.store.put_rule(record)

    warnings = validate_staged_rules(change.store, enabled_records, force=force)
    warnings += [format_shadowing_warning(record) for record in enabled_records if _has_name_collision(record)]
    for record in replacements:
        warnings += _describe_replaced_prohibition(stored_rules[record.name], record)
    sentences = [
        f"Replaced {record.name}." if record.name in stored_rules else f"Added {record.name}."
        for record in enabled_records
    ]
    sentences += [f"Switched off {record.name}." for record in records if not record.enabled]
    return ChangeResult(" ".join(sentences), warnings=warnings)


def _stage_rule_removal(change: Change, *, names: Sequence[str]) -> ChangeResult:
    from ontolore.supervisor.operations.rule_validation import find_dangling_references

    store = change.store
    sentences = []
    for name in names:
        record = _get_stored_rule(store, name)
        if record.built_in:
            store.put_rule(replace(record, enabled=False))
            sentences.append(f"Switched off {record.name}; `rules add {record.name}` switches it on.")
        elif built_in_rule := get_built_in_rules().get(record.name):
            store.put_rule(built_in_rule)
            sentences.append(f"Removed your {record.name}, and restored the built-in one.")
        else:
            store.delete_rule(record.name)
            sentences.append(f"Removed {record.name}.")
    return ChangeResult(" ".join(sentences), warnings=find_dangling_references(store))


def _require_cases(records: Sequence[RuleRecord]) -> None:
    for record in records:
        if not record.cases.strip():
            raise RuleError(f"{record.name} has no cases. Write them in {record.name}{CASES_SUFFIX}, beside the rule.")


def _describe_replaced_prohibition(old: RuleRecord, new: RuleRecord) -> list[str]:
    """Return a warning if `new` looks unrelated to the user's prohibition `old`, which may match no task yet."""
    from ontolore.supervisor.operations.prohibitions import is_prohibition

    old_reason = get_rule_reason(old)
    if old_reason == get_rule_reason(new) or old.name in get_built_in_rules() or not is_prohibition(old):
        return []
    return [f"{new.name} replaces a prohibition that had another reason: “{old_reason}”"]


def _has_name_collision(record: RuleRecord) -> bool:
    """Return True if a rule has a built-in one's name by accident. An edited copy would conclude the same topic."""
    built_in_rule = get_built_in_rules().get(record.name)
    return built_in_rule is not None and _get_concluded_topics(record).isdisjoint(_get_concluded_topics(built_in_rule))


def _get_concluded_topics(record: RuleRecord) -> set[Node]:
    return {rule.concluded_topic for rule in parse_rule(record.name, record.text)}


def _get_stored_rule(store: Store, name: str) -> RuleRecord:
    if not isinstance(name, str | PathLike):
        raise UnknownNameError(f"A rule is named by one string, not by {name!r:.60}.")
    rules = get_current_rules(store)
    record = rules.get(name) or rules.get(Path(name).name.removesuffix(".rq"))
    if record is None:
        hint = format_suggestion(str(name), list(rules)) or " See rules list."
        raise UnknownNameError(f"There is no rule {name}.{hint}")
    return record
