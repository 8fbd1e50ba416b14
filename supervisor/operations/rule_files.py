"""Resolves the arguments of `rules add` and `rules test`, which are paths, names or rule texts, to rule records."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ontolore.errors import InputError, QueryError, RuleError
from ontolore.kb.records import RuleRecord
from ontolore.kb.sparql.validation import check_syntax
from ontolore.paths import to_path
from ontolore.reasoner.builtin_rules import CASES_SUFFIX
from ontolore.reasoner.optional_rules import RULE_SETS, load_rule_set
from ontolore.reasoner.program import GATE_RULE
from ontolore.supervisor.files import read_text

_RULE_NAME_PATTERN = re.compile(r"\w[\w .+-]{0,99}")


def is_rule_text(argument: str) -> bool:
    """Return True if `argument` is taken as the text of a rule, and not as a path or a name."""
    return "{" in argument and "construct" in argument.casefold()


def load_rule_records(
    rules: Sequence[str | PathLike[str]], name: str | None, cases: str, known_rules: Mapping[str, RuleRecord]
) -> list[RuleRecord]:
    """Read rules, and check their names and syntax.

    Args:
        rules: Paths of .rq files, names of rule sets or of `known_rules`, or one rule's text. An existing file has
            precedence over a name.
        name: The name of a single rule. Required for a text; for a file the default is its stem.
        cases: The test cases, in TOML. For a file the default is NAME.test.toml in the same directory.
        known_rules: The rules that may be referred to by name.

    Returns:
        The records. A rule set may include disabled ones, which switch off built-in rules.

    Raises:
        InputError: If `rules` is empty, `name` is missing or ambiguous, or a file is unreadable.
        RuleError: If a name is invalid or repeated, or a rule has a syntax error.
    """
    if not rules or (name is not None and len(rules) > 1):
        raise InputError("Specify one or more .rq files, or one rule's text with its name.")
    records: dict[str, RuleRecord] = {}
    for rule in rules:
        if isinstance(rule, str) and is_rule_text(rule):
            if name is None:
                raise InputError("A rule given as text needs a name: pass name=….")
            record = RuleRecord(name, rule, cases)
        else:
            path = to_path(rule, "a .rq file")
            if str(path) in RULE_SETS and not path.is_file():
                records |= {record.name: record for record in load_rule_set(str(path))}
                continue
            if str(rule) in known_rules and not path.is_file():
                record = replace(known_rules[str(rule)], enabled=True)
            else:
                record = _read_rule_file(path, name, cases)
        if record.name in records:
            raise RuleError(f"Two of the rules would be named {record.name}, and one would be lost. Rename one file.")
        _validate_record(record)
        records[record.name] = record
    return list(records.values())


def _read_rule_file(path: Path, name: str | None, cases: str) -> RuleRecord:
    cases_path = path.with_name(path.stem + CASES_SUFFIX)
    text = read_text(path)
    if not cases and cases_path.is_file():
        cases = read_text(cases_path)
    return RuleRecord(name or path.stem, text, cases)


def _validate_record(record: RuleRecord) -> None:
    if record.name == GATE_RULE or not _RULE_NAME_PATTERN.fullmatch(record.name):
        raise RuleError(f"A rule cannot be named {json.dumps(record.name)} here: it is reserved, or not a plain name.")
    try:
        check_syntax(record.text, f"{record.name}.rq")
    except QueryError as error:
        raise RuleError(str(error)) from None
