"""Rejects rules that compare values of different types, which SPARQL would silently evaluate to false."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NoReturn

from ontolore.errors import RuleError
from ontolore.ontology.names import PREFIXES, RDFS, XSD, Node, Triple, format_node
from ontolore.reasoner.language.rule import Pattern, Rule, is_variable
from ontolore.reasoner.language.steps import is_tag
from ontolore.reasoner.language.tokenizer import Token, format_tokens

# Value types, worded as error messages display them.
TEXT = "text"
LANGUAGE_TEXT = "text with a language tag"
NUMBER = "a number"
DATE = "a date"
DATE_TIME = "a date and time"
DURATION = "a duration"
BOOLEAN = "true or false"
IRI = "an IRI"
_DATATYPES = {
    XSD.duration: DURATION,
    XSD.dayTimeDuration: DURATION,
    XSD.yearMonthDuration: DURATION,
    XSD.string: TEXT,
    XSD.date: DATE,
    XSD.dateTime: DATE_TIME,
    XSD.boolean: BOOLEAN,
} | {getattr(XSD, name): NUMBER for name in ("integer", "decimal", "double", "float", "int", "nonNegativeInteger")}
_RETURN_TYPES = _DATATYPES | {
    **dict.fromkeys(("STR", "LCASE", "UCASE", "CONCAT", "SUBSTR", "REPLACE", "STRBEFORE", "STRAFTER"), TEXT),
    **dict.fromkeys(("STRLEN", "YEAR", "MONTH", "DAY", "ABS", "ROUND", "CEIL", "FLOOR", "COUNT", "SUM", "AVG"), NUMBER),
}
_ARGUMENT_TYPES = {
    **dict.fromkeys(
        ("LCASE", "UCASE", "STRLEN", "CONTAINS", "STRSTARTS", "STRENDS", "REGEX", "SUBSTR"), (TEXT, LANGUAGE_TEXT)
    ),
    **dict.fromkeys(("YEAR", "MONTH", "DAY"), (DATE, DATE_TIME)),
}
_MIXED_SEPARATOR = " mixed with "
_COMPARISONS = {"=", "!=", "<", ">", "<=", ">="}
_OPERAND_DELIMITERS = {"&&", "||", ",", "AS", ".", ";", "{", "}", "FILTER", "BIND", "HAVING", *_COMPARISONS}


def get_value_type(node: Node) -> str | None:
    """Return the value type of `node`, or None if it has an unrecognised datatype.

    >>> get_value_type('"5"'), get_value_type(f'"5"^^{XSD.integer}')
    ('text', 'a number')
    """
    if not node.startswith('"'):
        return IRI
    if node.endswith(">"):
        return _DATATYPES.get(node.rpartition("^^")[2])
    return TEXT if node.endswith('"') else LANGUAGE_TEXT


def infer_property_types(triples: Iterable[Triple]) -> dict[Node, str]:
    """Infer each property's value type from its `rdfs:range` or, without one, from its values.

    Args:
        triples: The ontology and the facts.

    Returns:
        The type of each property for which it is known. Several types are joined with "mixed with".
    """
    observed_types: defaultdict[Node, set[str | None]] = defaultdict(set)
    range_types = {}
    for subject, predicate, value in triples:
        observed_types[predicate].add(get_value_type(value))
        if predicate == RDFS.range:
            range_types[subject] = _DATATYPES.get(value) if value.startswith(PREFIXES["xsd"], 1) else IRI
    types: dict[Node, str | None] = {}
    for predicate, value_types in observed_types.items():
        if None not in value_types:
            significant_types = (value_types - {LANGUAGE_TEXT}) or value_types
            types[predicate] = _MIXED_SEPARATOR.join(sorted(map(str, significant_types)))
    types.update(range_types)
    return {predicate: value_type for predicate, value_type in types.items() if value_type}


def validate_comparison_types(rule: Rule, properties: Mapping[Node, str]) -> None:
    """Type-check a rule's patterns, function arguments, date arithmetic and comparisons.

    Args:
        rule: The rule to check.
        properties: The value type of each property, from `infer_property_types`.

    Raises:
        RuleError: If two types that must be equal differ.
    """
    checker = _TypeChecker(rule, properties)
    checker.check_patterns()
    checker.check_expressions()
    checker.check_comparisons()


class _TypeChecker:
    """Checks one rule. Each pass uses the variable types that the preceding passes inferred."""

    def __init__(self, rule: Rule, property_types: Mapping[Node, str]) -> None:
        self._rule = rule
        self._property_types = property_types
        self._tokens = list(rule.iter_tokens())
        self._variable_types: dict[str, str] = {}

    def check_patterns(self) -> None:
        """Check each pattern's object against its property, and infer the types of variables from their properties."""
        rule = self._rule
        has_type_guard = bool(rule.keywords & {"ISNUMERIC", "ISLITERAL", "ISIRI", "DATATYPE"})
        outer_patterns = [condition.patterns[0] for condition in rule.conditions if condition.kind == "triple"]
        outer_nodes = {node for pattern in outer_patterns for node in pattern.triple}
        nested_types = defaultdict(set)
        for pattern in (*outer_patterns, *rule.patterns, Pattern(rule.head, (), 1)):
            _, predicate, value = pattern.triple
            if "|" in predicate or "^" in predicate:
                continue
            expected = self._property_types.get(predicate.split()[-1])
            if expected is None or (_MIXED_SEPARATOR in expected and has_type_guard):
                continue
            if is_variable(value) and value not in outer_nodes and pattern.triple != rule.head:
                nested_types[value].add(expected)  # separate groups may reuse a name with different types
                continue
            actual = self._variable_types.setdefault(value, expected) if is_variable(value) else get_value_type(value)
            if actual and actual != expected:
                self._raise_mismatch(pattern.line, f"{format_node(predicate)} {format_node(value)}", expected, actual)
        self._variable_types |= {variable: types.pop() for variable, types in nested_types.items() if len(types) == 1}

    def check_expressions(self) -> None:
        """Check function arguments and date arithmetic, and infer the types of variables that AS binds."""
        for index, token in enumerate(self._tokens):
            if token.text == "AS":
                value_type = infer_type(_get_operand(self._tokens, index, -1), self._variable_types)
                if value_type:
                    self._variable_types[self._tokens[index + 1].text] = value_type
            elif token.text in _ARGUMENT_TYPES:
                self._check_first_argument(index)
            elif token.text == "-":
                self._check_subtraction(index)
            elif token.text == "+":
                self._check_addition(index)

    def check_comparisons(self) -> None:
        """Check that both operands of each comparison have the same type."""
        for left, operator, right in find_comparisons(self._tokens):
            left_type = infer_type(left, self._variable_types)
            right_type = infer_type(right, self._variable_types)
            if left_type and right_type and left_type != right_type:
                self._raise_mismatch(operator.line, format_tokens([*left, operator, *right], {}), left_type, right_type)

    def _check_first_argument(self, index: int) -> None:
        function = self._tokens[index]
        argument = _get_operand(self._tokens, index + 1, 1)
        actual = infer_type(argument, self._variable_types)
        allowed_types = _ARGUMENT_TYPES[function.text]
        if actual and actual not in allowed_types:
            call = f"{function.text}({format_tokens(argument, {})})"
            self._raise_mismatch(function.line, call, actual, allowed_types[0])

    def _check_subtraction(self, index: int) -> None:
        if self._infer_token_type(index - 1) == DATE and self._infer_token_type(index + 1) == NUMBER:
            expression = format_tokens(self._tokens[index - 1 : index + 2], {})
            self._raise_mismatch(self._tokens[index].line, expression, DATE, NUMBER)

    def _check_addition(self, index: int) -> None:
        left_type = self._infer_token_type(index - 1)
        right_type = self._infer_token_type(index + 1)
        has_date = bool({left_type, right_type} & {DATE, DATE_TIME})
        adds_duration = DURATION in (right_type, _RETURN_TYPES.get(self._tokens[index + 1].text))
        if has_date and not adds_duration:
            raise RuleError(
                f"{self._rule.name}.rq, line {self._tokens[index].line}: add to a date as"
                ' ?date + "P30D"^^xsd:dayTimeDuration, with the date first and a duration second.'
            )

    def _infer_token_type(self, index: int) -> str | None:
        return infer_type([self._tokens[index]], self._variable_types)

    def _raise_mismatch(self, line: int, expression: str, left_type: str, right_type: str) -> NoReturn:
        tag_types = "; ".join(
            f"{format_node(topic)} is {self._property_types[topic]}"
            for topic in sorted(self._rule.read_topics)
            if is_tag(topic) and topic in self._property_types
        )
        detail = f" ({tag_types})" if tag_types else ""
        raise RuleError(
            f"{self._rule.name}.rq, line {line}: {expression} compares {left_type} with {right_type}, which is never"
            f" true{detail}. Convert both sides to one type. A date is 2030-01-31 in a tag,"
            ' and "2030-01-31"^^xsd:date in a rule; a duration is "P30D"^^xsd:dayTimeDuration.'
        )


def find_comparisons(tokens: Sequence[Token]) -> Iterator[tuple[list[Token], Token, list[Token]]]:
    """Find the comparisons in a token sequence.

    Args:
        tokens: The tokens of a query or of a rule's body.

    Yields:
        The left operand, the operator and the right operand. IN and NOT IN yield one comparison per list member.
    """
    for index, token in enumerate(tokens):
        if token.text in _COMPARISONS and tokens[index - 1].text != "SEPARATOR":
            yield _get_operand(tokens, index, -1), token, _get_operand(tokens, index, 1)
        elif token.text == "IN":
            operator_start = index - 1 if tokens[index - 1].text == "NOT" else index
            left = _get_operand(tokens, operator_start, -1)
            separator_index = index + 1
            while tokens[separator_index].text in ("(", ","):
                right = _get_operand(tokens, separator_index, 1)
                yield left, token, right
                separator_index += len(right) + 1


def _get_operand(tokens: Sequence[Token], operator_index: int, direction: int) -> list[Token]:
    """Return the expression before (`direction` -1) or after (`direction` 1) the token at `operator_index`."""
    operand = []
    depth = 0
    for index in range(operator_index + direction, len(tokens) if direction > 0 else -1, direction):
        token = tokens[index]
        depth += {"(": direction, ")": -direction}.get(token.text, 0)
        if depth < 0 or (depth == 0 and token.text in _OPERAND_DELIMITERS):
            break
        operand.append(token)
    return operand[::direction]


def infer_type(operand: Sequence[Token], variables: Mapping[str, str]) -> str | None:
    """Infer the value type of a constant, variable, function call or arithmetic expression.

    Args:
        operand: The expression's tokens.
        variables: The known types of variables.

    Returns:
        The type, or None if it cannot be determined statically.
    """
    if not operand:
        return None
    first = operand[0]
    if len(operand) == 1:
        return variables.get(first.text) if first.kind == "variable" else get_value_type(first.text)
    if first.text in _RETURN_TYPES and len(_get_operand(operand, 1, 1)) == len(operand) - 3:
        return _RETURN_TYPES[first.text]
    if first.text == "(" and len(_get_operand(operand, 0, 1)) == len(operand) - 2:
        return infer_type(operand[1:-1], variables)
    is_subtraction = len(operand) == 3 and operand[1].text == "-"
    if is_subtraction and all(infer_type([token], variables) in (DATE, DATE_TIME) for token in operand[::2]):
        return DURATION
    token_types = {infer_type([token], variables) for token in operand if token.kind != "mark"}
    if token_types == {NUMBER}:
        return NUMBER
    is_date_offset = operand[1].text in ("+", "-") and "uration" in operand[-1].text  # a date plus a duration
    return infer_type([first], variables) if is_date_offset else None
