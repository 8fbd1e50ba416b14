"""SPARQL tests of literals by their values, as OWL compares them: 1 is 1.0, but not the double 1e0."""

from ontolore.kb.rdf.literals import INTEGER_BOUNDS
from ontolore.ontology.names import OWL, PREFIXES, RDF, RDFS, XSD, Node, format_node, make_literal
from ontolore.reasoner.owl.expressions import Boolean, Datatype, Expression, OneOf, UnsupportedError
from ontolore.reasoner.owl.vocabulary import DATATYPES, expand_terms

_STRING_TYPES = expand_terms("xsd", "string normalizedString token language Name NCName NMTOKEN")
_STRING_PATTERNS = {
    XSD.normalizedString: r"^[^\t\n\r]*$",
    XSD.token: r"^([^ \t\n\r]+( [^ \t\n\r]+)*)?$",
    XSD.language: r"^[a-zA-Z]{1,8}(-[a-zA-Z0-9]{1,8})*$",
}
_DURATION_TYPES = expand_terms("xsd", "duration dayTimeDuration yearMonthDuration")
_NUMERIC_TYPES = expand_terms("xsd", "integer decimal double float")
# The datatypes of the literals that can be among a datatype's values. The store keeps every integer as xsd:integer.
_LITERAL_TYPES_BY_DATATYPE = {
    **dict.fromkeys((*INTEGER_BOUNDS, XSD.decimal, OWL.rational, OWL.real), expand_terms("xsd", "integer decimal")),
    **dict.fromkeys((XSD.string, *_STRING_PATTERNS), _STRING_TYPES),
    RDF.PlainLiteral: _STRING_TYPES | {RDF.langString, RDF.PlainLiteral},
    XSD.dateTimeStamp: frozenset({XSD.dateTime}),
    XSD.duration: _DURATION_TYPES,
}
_CASTABLE_TYPES = _DURATION_TYPES | expand_terms(
    "xsd", "boolean date time dateTime gYear gYearMonth gMonth gMonthDay gDay"
)
_BOUND_OPERATORS = {XSD.minInclusive: ">=", XSD.minExclusive: ">", XSD.maxInclusive: "<=", XSD.maxExclusive: "<"}
_LENGTH_OPERATORS = {XSD.length: "=", XSD.minLength: ">=", XSD.maxLength: "<="}


def build_canonical_expression(term: str) -> str:
    """Return a SPARQL expression that maps `term` to the same literal as every other term of equal value."""
    return f"COALESCE(IF(DATATYPE({term}) = {XSD.integer}, {XSD.decimal}({term}), {term}), {term})"


def has_equivalent_literals(node: Node) -> bool:
    """Return True if the store may hold the value of `node` as a different literal, such as 1.0 for 1."""
    return node.endswith((f"^^{XSD.integer}", f"^^{XSD.decimal}"))


def build_membership_test(variable: str, members: tuple[Node, ...]) -> str:
    """Return a SPARQL test that `variable` equals one of the individuals or values in `members`."""
    tests = []
    for member in members:
        if has_equivalent_literals(member):
            tests.append(f"sameTerm({build_canonical_expression(variable)}, {build_canonical_expression(member)})")
        else:
            tests.append(f"sameTerm({variable}, {member})")
    return _join_tests("||", tests)


def build_ill_formed_test(variable: str) -> str:
    """Return a SPARQL test that `variable` is ill-formed, such as "2020-02-30"^^xsd:date or "3"^^xsd:integr."""
    datatype = f"DATATYPE({variable})"
    non_numeric_types = ", ".join(sorted(DATATYPES.difference(_NUMERIC_TYPES, INTEGER_BOUNDS)))
    is_invalid_number_or_type = (
        f'STRSTARTS(STR({datatype}), "{PREFIXES["xsd"]}") && {datatype} NOT IN ({non_numeric_types})'
    )
    cast = variable
    for name in sorted(_CASTABLE_TYPES):
        cast = f"IF({datatype} = {name}, {name}({variable}), {cast})"
    cast = f"IF({datatype} = {XSD.dateTimeStamp}, {XSD.dateTime}({variable}), {cast})"
    needs_check = f"IF(isLiteral({variable}), !isNumeric({variable}) && {datatype} != {XSD.string}, false)"
    return f"IF({needs_check}, ({is_invalid_number_or_type}) || !COALESCE(isLiteral({cast}), false), false)"


def build_range_test(variable: str, data_range: Expression) -> str:
    """Build a SPARQL test for membership of a data range.

    Args:
        variable: The variable to test.
        data_range: The allowed values.

    Returns:
        An expression that evaluates to true or false, never to an error.

    Raises:
        UnsupportedError: If `data_range` contains a class, or an unsupported datatype or facet.
    """
    match data_range:
        case Datatype():
            return f"COALESCE({' && '.join(_build_datatype_tests(variable, data_range))}, false)"
        case OneOf(members):
            return build_membership_test(variable, members)
        case Boolean("not", (operand,)):
            return f"(isLiteral({variable}) && !{build_range_test(variable, operand)})"
        case Boolean(operator, operands):
            return _join_tests(
                "&&" if operator == "and" else "||", [build_range_test(variable, part) for part in operands]
            )
    raise UnsupportedError(f"{data_range} is a class among datatypes")


def _build_datatype_tests(variable: str, datatype: Datatype) -> list[str]:
    name = datatype.name
    if name in _STRING_TYPES and name not in _LITERAL_TYPES_BY_DATATYPE:
        raise UnsupportedError(f"{format_node(name)} is not supported; xsd:token is")
    literal_types = ", ".join(sorted(_LITERAL_TYPES_BY_DATATYPE.get(name, {name})))
    tests = [f"isLiteral({variable})" if name == RDFS.Literal else f"DATATYPE({variable}) IN ({literal_types})"]
    if name in INTEGER_BOUNDS:
        tests.append(f"{variable} = FLOOR({variable})")
        bounds = zip((">=", "<="), INTEGER_BOUNDS[name], strict=True)
        tests += [f"{variable} {operator} {bound}.0" for operator, bound in bounds if isinstance(bound, int)]
    if name in _STRING_PATTERNS:
        tests.append(f"REGEX(STR({variable}), {make_literal(_STRING_PATTERNS[name])})")
    if name == XSD.dateTimeStamp:
        tests.append(f'TZ({variable}) != ""')
    for facet, value in datatype.facets:
        if facet in _BOUND_OPERATORS:
            tests.append(f"{variable} {_BOUND_OPERATORS[facet]} {value}")
        elif facet in _LENGTH_OPERATORS and name not in (XSD.hexBinary, XSD.base64Binary):
            tests.append(f"STRLEN(STR({variable})) {_LENGTH_OPERATORS[facet]} {value}")
        else:
            raise UnsupportedError(f"the facet {format_node(facet)} is not supported")
    return tests


def _join_tests(operator: str, tests: list[str]) -> str:
    """Join tests as a balanced tree, since Oxigraph recurses once per operator of a flat chain."""
    if len(tests) == 1:
        return f"({tests[0]})"
    half = len(tests) // 2
    return f"({_join_tests(operator, tests[:half])} {operator} {_join_tests(operator, tests[half:])})"
