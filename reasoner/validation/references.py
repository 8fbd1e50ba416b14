"""Finds the tasks and tag values that a rule or a fact names, but the graph lacks. They would match nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import takewhile

from ontolore.errors import format_suggestion
from ontolore.ontology.names import LORE, RDF, Node, Triple, format_node, parse_iri, parse_value
from ontolore.reasoner.language.rule import Rule, is_variable
from ontolore.reasoner.language.steps import is_tag
from ontolore.reasoner.language.tokenizer import Token, tokenize_sparql
from ontolore.reasoner.validation.type_checks import TEXT, find_comparisons, get_value_type

_MIN_TYPO_SIMILARITY = 0.8
_EQUALITY_OPERATORS = ("=", "!=", "IN")


class ReferenceChecker:
    """Checks references against the task names and string tag values in `task_triples`."""

    def __init__(self, task_triples: Iterable[Triple]) -> None:
        self._values: defaultdict[Node, set[str]] = defaultdict(set)
        for subject, predicate, value in task_triples:
            if parse_iri("task", subject) and _is_identifying(predicate) and get_value_type(value) == TEXT:
                self._values[predicate].add(str(parse_value(value)))

    def describe_unknown_task(self, node: Node) -> str | None:
        """Return a message if `node` is a task that does not exist, or a label of one."""
        names = parse_iri("task", node) or parse_iri("label", node)
        return self._describe_unknown_name(names[0]) if names else None

    def find_unknown_references(self, rules: list[Rule], text: str) -> Iterator[str]:
        """Find unknown tasks, misspelled tag values, and comparisons of a task with a string in one rule file.

        Args:
            rules: The rules parsed from the file.
            text: The file's SPARQL text.

        Yields:
            A message with file and line for each problem.
        """
        file_name = f"{rules[0].name}.rq"
        for token in tokenize_sparql(text):
            message = self.describe_unknown_task(token.text) if token.kind == "iri" else None
            if message:
                yield f"{file_name}, line {token.line}: {message}"
        for rule in rules:
            for variable, constant in _find_tasks_compared_with_text(rule):
                yield (
                    f"{file_name}, line {constant.line}: {variable.text} is a task, which never equals the text"
                    f" {constant.text}. Compare it with task:NAME, or compare its lore:name."
                )
            for predicate, value, line in _find_required_values(rule):
                if predicate == LORE.name:
                    message = self._describe_unknown_name(value)
                else:
                    message = self._describe_misspelled_value(predicate, value)
                if message:
                    yield f"{file_name}, line {line}: {message}"

    def _describe_unknown_name(self, name: str) -> str | None:
        names = self._values[LORE.name]
        if name in names:
            return None
        return f"there is no task {name}.{format_suggestion(name, sorted(names))}"

    def _describe_misspelled_value(self, tag: Node, value: str) -> str | None:
        """An unused value is valid unless it resembles one in use. Values with different numbers are never typos."""
        if value in self._values[tag]:
            return None
        candidates = {
            known.casefold(): known
            for known in sorted(self._values[tag])
            if re.findall(r"\d+", known) == re.findall(r"\d+", value)
        }
        matches = get_close_matches(value.casefold(), candidates, n=1, cutoff=_MIN_TYPO_SIMILARITY)
        if not matches:
            return None
        return f'no task has {format_node(tag)} "{value}". Did you mean "{candidates[matches[0]]}"?'


def _is_identifying(predicate: Node) -> bool:
    return predicate == LORE.name or (is_tag(predicate) and " " not in predicate)


def _find_required_values(rule: Rule) -> Iterator[tuple[Node, str, int]]:
    """Yield the property, the text and the line of each constant that a name or a tag is tested for equality with."""
    properties: dict[str, Node] = {}
    for pattern in rule.patterns:
        _, predicate, value = pattern.triple
        if not _is_identifying(predicate):
            continue
        if is_variable(value):
            properties[value] = predicate
        elif get_value_type(value) == TEXT:
            yield predicate, str(parse_value(value)), pattern.line
    for variable, constant in _find_constant_bindings(list(rule.iter_tokens())):
        if variable.text in properties and constant.kind == "literal" and get_value_type(constant.text) == TEXT:
            yield properties[variable.text], str(parse_value(constant.text)), constant.line


def _find_tasks_compared_with_text(rule: Rule) -> Iterator[tuple[Token, Token]]:
    """Yield each variable of the type `lore:Task` that is tested for equality with a text, and that text."""
    task_variables = {pattern.triple[0] for pattern in rule.patterns if pattern.triple[1:] == (RDF.type, LORE.Task)}
    for variable, constant in _find_constant_bindings(list(rule.iter_tokens())):
        if variable.text in task_variables and constant.kind == "literal" and get_value_type(constant.text) == TEXT:
            yield variable, constant


def _find_constant_bindings(tokens: list[Token]) -> Iterator[tuple[Token, Token]]:
    """Yield the single tokens that `=`, `!=`, `IN` and a one-variable `VALUES` pair with each other."""
    for left, operator, right in find_comparisons(tokens):
        if operator.text in _EQUALITY_OPERATORS and len(left) == len(right) == 1:
            yield left[0], right[0]
            yield right[0], left[0]
    for index, token in enumerate(tokens):
        if token.text == "VALUES" and tokens[index + 1].kind == "variable":
            for value in takewhile(lambda following: following.text != "}", tokens[index + 3 :]):
                yield tokens[index + 1], value
