"""Measures a query's nesting depth, and brackets its long chains of UNION, || and && as balanced trees.

For a flat chain, Oxigraph's optimizer needs time that is quadratic in its length, and stack space that is linear.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_MIN_CHAIN_LENGTH = 32  # consecutive operators
_OPERATOR = re.compile(r"union|\|\||&&", re.IGNORECASE)
# A long string, or a short one that may be unterminated.
_STRING = "|".join(
    rf"{quote * 3}(?:{quote}{{0,2}}(?:[^{quote}\\]|\\.))*+{quote * 3}|{quote}(?:[^{quote}\\\n]|\\.)*+{quote}?"
    for quote in "\"'"
)
_TOKEN = re.compile(rf"\#[^\r\n]*|{_STRING}|<[^<>\"{{}}|^`\x00-\x20]*>|(?:[\w:?$%-]|\\.)++|\|\||&&|\S", re.DOTALL)
# Either an IRI, or two comparisons without spaces, as in (?a<1)&&(?b>2).
_AMBIGUOUS_IRI = re.compile(r"<(?!urn:|\w+://).*[(),&'#].*>")
_OPENING_BRACKETS = set("({[")
_CLOSING_BRACKETS = set(")}]")

type _Span = tuple[int, int]  # the start and end offsets of an operator


class _Insertion(NamedTuple):
    offset: int
    bracket: str


@dataclass
class _Scope:
    """The content of one pair of brackets, with the operators of each chain that has not ended yet."""

    opening_bracket: str
    chains: dict[str, list[_Span]] = field(default_factory=lambda: {"UNION": [], "||": [], "&&": []})
    previous_token: str = ""  # a whole nested scope counts as its opening bracket


def find_excess_nesting(sparql: str, max_depth: int) -> int | None:
    """Return the number of the first line of `sparql` on which brackets nest deeper than `max_depth`, or None.

    >>> find_excess_nesting("{ '((' \\n (1) }", 1), find_excess_nesting("{ (1) }", 2)
    (2, None)
    """
    if sum(map(sparql.count, _OPENING_BRACKETS)) <= max_depth:
        return None
    depth = 0
    for token in _TOKEN.finditer(sparql):
        if token[0] in _OPENING_BRACKETS:
            depth += 1
        elif token[0] in _CLOSING_BRACKETS:
            depth -= 1
        if depth > max_depth:
            return sparql.count("\n", 0, token.start()) + 1
    return None


def balance_operator_chains(sparql: str, min_chain_length: int = _MIN_CHAIN_LENGTH) -> str:
    """Insert brackets that turn long operator chains into balanced trees.

    Args:
        sparql: A query.
        min_chain_length: The number of operators from which a chain is bracketed.

    Returns:
        An equivalent query. The first and last operand of a chain stay outside the new brackets.

    >>> balance_operator_chains("(1||2||3||4||5||6)", min_chain_length=3)
    '(1||((2||3)||(4||5))||6)'
    """
    if len(_OPERATOR.findall(sparql)) < min_chain_length:
        return sparql
    insertions = _find_insertions(sparql, min_chain_length)
    insertions.sort(key=lambda insertion: (insertion.offset, insertion.bracket in _OPENING_BRACKETS))
    parts = []
    start = 0
    for offset, bracket in insertions:
        parts += [sparql[start:offset], bracket]
        start = offset
    return "".join([*parts, sparql[start:]])


def _find_insertions(sparql: str, min_chain_length: int) -> list[_Insertion]:
    """Return the brackets to insert, or none if `sparql` cannot be tokenized unambiguously."""
    scopes = [_Scope("")]
    insertions: list[_Insertion] = []

    def end_chains(*operators: str) -> None:
        for operator in operators:
            chain = scopes[-1].chains[operator]
            if len(chain) >= min_chain_length:
                brackets = "{}" if operator == "UNION" else "()"
                insertions.extend(_bracket_operands(chain, 0, len(chain) - 1, brackets))
            chain.clear()

    for match in _TOKEN.finditer(sparql):
        token = match[0].upper()
        scope = scopes[-1]
        if token[0] == "#":
            continue
        if scope.opening_bracket == "(" and _AMBIGUOUS_IRI.fullmatch(match[0]):
            return []
        if (scope.previous_token, token) not in (("UNION", "{"), ("{", "UNION")):
            end_chains("UNION")
        if token in _CLOSING_BRACKETS and scope.opening_bracket:
            end_chains("||", "&&")
            scopes.pop()
            continue
        if token in (",", ";", "AS"):
            end_chains("&&", "||")
        elif token == "||":
            end_chains("&&")
        is_union = token == "UNION" and scope.previous_token == "{"
        is_logical_operator = token in ("||", "&&") and scope.opening_bracket == "("
        if is_union or is_logical_operator:
            scope.chains[token].append(match.span())
        elif token in _OPENING_BRACKETS:
            scopes.append(_Scope(token))
        scope.previous_token = token
    return insertions


def _bracket_operands(chain: list[_Span], first: int, last: int, brackets: str) -> Iterator[_Insertion]:
    """Yield the brackets around the operands between the operators `first` and `last`, and then around each half."""
    if last - first > 1:
        yield _Insertion(chain[first][1], brackets[0])
        yield _Insertion(chain[last][0], brackets[1])
        middle = (first + last) // 2
        yield from _bracket_operands(chain, first, middle, brackets)
        yield from _bracket_operands(chain, middle, last, brackets)
