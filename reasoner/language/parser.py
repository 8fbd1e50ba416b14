"""Parses a SPARQL CONSTRUCT query into rules.

Oxigraph validates the syntax. This parser determines which patterns a rule reads, on which line, and whether it reads
them nonmonotonically.
"""

import re
from functools import lru_cache
from itertools import count, takewhile
from typing import NoReturn

from ontolore import limits
from ontolore.errors import RuleError
from ontolore.ontology.names import RDF, XSD, Node, make_literal
from ontolore.reasoner.language.rule import ANY_CLASS, Condition, ConditionKind, Pattern, Rule, get_topic, is_variable
from ontolore.reasoner.language.steps import is_tag
from ontolore.reasoner.language.tokenizer import Token, serialize_tokens, tokenize_sparql

_INTEGRAL_DECIMAL = re.compile(rf'"-?\d+(\.0*)?"\^\^{re.escape(XSD.decimal)}')
_CLOSING_BRACKETS = {"(": ")", "{": "}"}
_NONDETERMINISTIC_REASON = "is nondeterministic, so it is not allowed in a rule"
_REJECTED_KEYWORDS = {
    "NOW": "is not allowed in a rule. Read the date with `?clock lore:today ?today`",
    **dict.fromkeys(("RAND", "UUID", "STRUUID", "BNODE"), _NONDETERMINISTIC_REASON),
    **dict.fromkeys(("GRAPH", "FROM"), "is not allowed in a rule, which reads one graph"),
    **dict.fromkeys(("BASE", "LATERAL", "VERSION"), "is not supported in a rule"),
    "SERVICE": "is not allowed: rules make no network call",
}


@lru_cache(maxsize=256)
def parse_rule(name: str, text: str) -> tuple[Rule, ...]:
    """Parse a rule file.

    Args:
        name: The rule's name, which is the file name without `.rq`.
        text: A SPARQL CONSTRUCT query. Its opening comment becomes the rule's `reason`.

    Returns:
        One rule for each triple of the CONSTRUCT template. They share their name and conditions.

    Raises:
        RuleError: If `text` is not a CONSTRUCT query, or uses a feature that rules do not support.

    >>> (rule,) = parse_rule("r", "# Why.\\nCONSTRUCT { ?s a lore:Entity } WHERE { ?s lore:text 'x' FILTER(true) }")
    >>> rule.reason, [condition.kind for condition in rule.conditions]
    ('Why.', ['triple', 'filter'])
    """
    lines = (line.strip() for line in text.strip().splitlines())
    comment_lines = takewhile(lambda line: line.startswith("#"), lines)
    reason = " ".join(line.lstrip("#").strip() for line in comment_lines).strip()
    try:
        heads, conditions = _Parser(f"{name}.rq", tokenize_sparql(text)).parse_construct()
    except RecursionError:
        raise RuleError(
            f"{name}.rq: it nests deeper than the limit of {limits.MAX_RULE_DEPTH} brackets."
            " Split it into several rules."
        ) from None
    except IndexError, KeyError, SyntaxError:
        raise RuleError(f"{name}.rq: this is not a plain SPARQL 1.1 CONSTRUCT {{ … }} WHERE {{ … }}.") from None
    return tuple(Rule(name, reason, head.triple, conditions) for head in heads)


def _build_pattern(subject: Node, path: list[Token], value: Node, *, is_nonmonotonic: bool) -> Pattern:
    if is_tag(path[-1].text) and _INTEGRAL_DECIMAL.fullmatch(value):  # a tag stores 2.0 as the integer 2
        lexical_form = value.split('"')[1]
        value = make_literal(int(lexical_form.partition(".")[0]))
    triple = (subject, serialize_tokens(path), value)
    if len(path) > 1:
        topics = tuple(ANY_CLASS if step.text == RDF.type else step.text for step in path if step.kind == "iri")
    else:
        topics = (get_topic(triple),)
    return Pattern(triple, topics, path[0].line, is_nonmonotonic=is_nonmonotonic)


class _Parser:
    """A recursive-descent parser. `is_nonmonotonic` is True inside negation, OPTIONAL and subqueries."""

    def __init__(self, file_name: str, tokens: list[Token]) -> None:
        self._file_name = file_name
        self._tokens = tokens
        self._position = 0
        self._blank_node_ids = count()

    def parse_construct(self) -> tuple[list[Pattern], tuple[Condition, ...]]:
        """Return the triples of the CONSTRUCT template and the conditions of the WHERE clause."""
        for token in self._tokens:
            if token.kind == "word" and token.text in _REJECTED_KEYWORDS:
                self._raise_error(f"{token.text} {_REJECTED_KEYWORDS[token.text]}", token.line)
        if not self._accept_token("CONSTRUCT") or self._next_text != "{":
            self._raise_error("a rule has the form CONSTRUCT { conclusions } WHERE { conditions }")
        heads = self._parse_patterns(is_nonmonotonic=False)
        self._accept_token("WHERE")
        body_start = self._position
        conditions = tuple(self._parse_group(is_nonmonotonic=False))
        if self._position < len(self._tokens):
            self._raise_error(f"nothing may follow WHERE {{ … }}. Put {self._next_text} in a subquery")
        self._validate_heads(heads, self._tokens[body_start:])
        return heads, conditions

    def _validate_heads(self, heads: list[Pattern], body_tokens: list[Token]) -> None:
        if not heads:
            self._raise_error("the rule concludes nothing")
        body_names = {token.text for token in body_tokens if not token.text.startswith("?_")}
        for head in heads:
            for variable in filter(is_variable, head.triple):
                if variable in body_names:
                    continue
                if variable.startswith("?_"):
                    self._raise_error("the conclusion has a blank node", head.line)
                self._raise_error(f"the conclusion has {variable}, which WHERE does not bind", head.line)
            if head.topics == (ANY_CLASS,):
                self._raise_error("the class that a rule concludes must be named, not a variable", head.line)

    def _parse_group(self, *, is_nonmonotonic: bool) -> list[Condition]:
        start = self._position
        self._position += 1
        if self._next_text == "SELECT":
            subquery_patterns = self._parse_bracketed("}", is_nonmonotonic=True)
            return [self._build_condition("other", start, subquery_patterns)]
        conditions: list[Condition] = []
        while not self._accept_token("}"):
            if self._accept_token("."):
                continue
            if self._next_text == "{" or self._tokens[self._position].kind == "word":
                conditions.append(self._parse_clause(is_nonmonotonic=is_nonmonotonic))
            else:
                patterns: list[Pattern] = []
                subject = self._parse_node(patterns, is_nonmonotonic=is_nonmonotonic)
                if self._next_text not in (".", "}"):
                    self._parse_properties(subject, patterns, is_nonmonotonic=is_nonmonotonic)
                conditions += map(Condition.from_pattern, patterns)
        return conditions

    def _parse_clause(self, *, is_nonmonotonic: bool) -> Condition:
        start = self._position
        keyword = self._next_text
        if keyword == "{":
            patterns = self._parse_patterns(is_nonmonotonic=is_nonmonotonic)
            while self._accept_token("UNION"):
                patterns += self._parse_patterns(is_nonmonotonic=is_nonmonotonic)
            return self._build_condition("other", start, patterns)
        self._position += 1
        if keyword in ("MINUS", "OPTIONAL"):
            patterns = self._parse_patterns(is_nonmonotonic=True)
            return self._build_condition("minus" if keyword == "MINUS" else "other", start, patterns)
        if keyword == "VALUES":
            while not self._accept_token("}"):
                self._position += 1
            return self._build_condition("other", start, [])
        is_nonmonotonic = is_nonmonotonic or self._next_text != "EXISTS"
        while self._next_text not in _CLOSING_BRACKETS:  # the name of a function, or NOT EXISTS
            self._position += 1
        if self._next_text == "{":
            patterns = self._parse_patterns(is_nonmonotonic=is_nonmonotonic)
        else:
            self._position += 1
            patterns = self._parse_bracketed(")", is_nonmonotonic=True)
        return self._build_condition("filter" if keyword == "FILTER" else "other", start, patterns)

    def _parse_bracketed(self, closing_bracket: str, *, is_nonmonotonic: bool) -> list[Pattern]:
        """Skip an expression or subquery, and return the patterns of the groups that it contains."""
        patterns: list[Pattern] = []
        while not self._accept_token(closing_bracket):
            if self._next_text == "VALUES":
                self._parse_clause(is_nonmonotonic=is_nonmonotonic)
            elif self._next_text == "{":
                patterns += self._parse_patterns(is_nonmonotonic=is_nonmonotonic)
            elif self._accept_token("("):
                patterns += self._parse_bracketed(")", is_nonmonotonic=is_nonmonotonic)
            else:
                self._position += 1
        return patterns

    def _parse_patterns(self, *, is_nonmonotonic: bool) -> list[Pattern]:
        return [
            pattern
            for condition in self._parse_group(is_nonmonotonic=is_nonmonotonic)
            for pattern in condition.patterns
        ]

    def _parse_properties(self, subject: Node, patterns: list[Pattern], *, is_nonmonotonic: bool) -> None:
        """Parse a subject's predicate-object list, and append its triples to `patterns`."""
        while True:
            start = self._position
            self._parse_path()
            path = self._tokens[start : self._position]
            while True:
                index = len(patterns)  # a triple precedes those nested in its object
                value = self._parse_node(patterns, is_nonmonotonic=is_nonmonotonic)
                patterns.insert(index, _build_pattern(subject, path, value, is_nonmonotonic=is_nonmonotonic))
                if not self._accept_token(","):
                    break
            if self._next_text != ";":
                return
            while self._next_text == ";":
                self._position += 1
            if self._next_text in (".", "}", "]", "{") or self._tokens[self._position].kind == "word":
                return

    def _parse_path(self) -> None:
        while True:
            self._accept_token("^")
            if self._accept_token("("):
                self._parse_path()
            elif self._tokens[self._position].kind != "iri":
                self._raise_error(
                    f"a rule must name each property that it reads, so {self._next_text} cannot be a predicate"
                )
            self._position += 1
            if self._next_text in ("?", "*", "+"):
                self._position += 1
            if not (self._accept_token("/") or self._accept_token("|")):
                return

    def _parse_node(self, patterns: list[Pattern], *, is_nonmonotonic: bool) -> Node:
        if self._accept_token("["):
            blank_node = f"?_n{next(self._blank_node_ids)}"
            if self._next_text != "]":
                self._parse_properties(blank_node, patterns, is_nonmonotonic=is_nonmonotonic)
            self._position += 1
            return blank_node
        sign = "-" if self._accept_token("-") else ""
        self._accept_token("+")
        token = self._tokens[self._position]
        if token.kind not in ("iri", "literal", "variable"):
            self._raise_error(f"{token.text} is not supported here")
        self._position += 1
        return f'"{sign}{token.text[1:]}' if sign else token.text

    def _build_condition(self, kind: ConditionKind, start: int, patterns: list[Pattern]) -> Condition:
        tokens = tuple(self._tokens[start : self._position])
        return Condition(kind, serialize_tokens(tokens), tuple(patterns), tokens)

    @property
    def _next_text(self) -> str:
        return self._tokens[self._position].text

    def _accept_token(self, text: str) -> bool:
        """Consume the next token and return True if it equals `text`."""
        if self._next_text != text:
            return False
        self._position += 1
        return True

    def _raise_error(self, message: str, line: int | None = None) -> NoReturn:
        line = line or self._tokens[min(self._position, len(self._tokens) - 1)].line
        raise RuleError(f"{self._file_name}, line {line}: {message}.")
