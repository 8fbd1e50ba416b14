"""Compiles subclass axioms to rules and constraints, for the class expressions that OWL 2 RL allows on each side."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

from ontolore.limits import MAX_OWL_COMBINATIONS, MAX_OWL_PATTERNS
from ontolore.ontology.names import RDF, Node, Triple
from ontolore.reasoner.owl.datatypes import (
    build_canonical_expression,
    build_membership_test,
    build_range_test,
    has_equivalent_literals,
)
from ontolore.reasoner.owl.expressions import (
    ANYTHING,
    NOTHING,
    THING,
    Boolean,
    Expression,
    NamedClass,
    OneOf,
    Property,
    Restriction,
    UnsupportedError,
    is_data_range,
)
from ontolore.reasoner.owl.vocabulary import is_literal


@dataclass(frozen=True, order=True)
class Inference:
    """A Horn rule: each solution of `patterns`, followed by the SPARQL `condition`, implies `head`."""

    axiom: str
    head: Triple
    patterns: tuple[Triple, ...]
    condition: str = ""


@dataclass(frozen=True, order=True)
class Constraint:
    """A consistency check: each solution of `patterns`, followed by the SPARQL `condition`, violates `axiom`."""

    axiom: str
    patterns: tuple[Triple, ...]
    condition: str = ""


@dataclass(frozen=True)
class Body:
    """A conjunction of triple patterns and SPARQL conditions: one alternative of a premise."""

    patterns: tuple[Triple, ...] = ()
    conditions: tuple[str, ...] = ()

    def __add__(self, other: Body) -> Body:
        if len(self.patterns) + len(other.patterns) > MAX_OWL_PATTERNS:
            raise UnsupportedError(f"it joins over {MAX_OWL_PATTERNS} facts")
        return Body(self.patterns + other.patterns, self.conditions + other.conditions)

    def __str__(self) -> str:
        return " ".join([" . ".join(map(" ".join, self.patterns)), *self.conditions])

    def binds_variable(self, variable: str) -> bool:
        """Return True if every solution binds `variable`."""
        has_values_clause = any(condition.startswith(f"VALUES {variable} ") for condition in self.conditions)
        return has_values_clause or any(variable in pattern for pattern in self.patterns)


def build_pattern_body(*patterns: Triple) -> Body:
    """Return the premise that all these patterns match."""
    return Body(patterns)


def build_filter_body(test: str) -> Body:
    """Return the premise that a SPARQL expression is true."""
    return Body(conditions=(f"FILTER({test})",))


class ClauseBuilder:
    """Collects the rules and constraints of one axiom.

    Attributes:
        axiom: The axiom's display text, which is attached to each rule and constraint.
        inferences: The rules.
        constraints: The consistency checks.
        unsupported_reasons: The reason for each part of the axiom that could not be compiled.
        object_properties: Properties whose values, according to the axiom, cannot be literals.
    """

    def __init__(self, axiom: str) -> None:
        self.axiom = axiom
        self.inferences: list[Inference] = []
        self.constraints: list[Constraint] = []
        self.unsupported_reasons: list[str] = []
        self.object_properties: set[Node] = set()
        self._variables = (f"?v{number}" for number in count(1))

    def add_inference(self, head: Triple, body: Body) -> None:
        """Add a rule, unless it is a tautology.

        Args:
            head: The conclusion. A filter is added if its subject could otherwise be a literal.
            body: The premise.

        Raises:
            UnsupportedError: If `body` does not bind a variable of `head`.
        """
        subject = head[0]
        if head in body.patterns:
            return
        if any(node.startswith("?") and not body.binds_variable(node) for node in head):
            raise UnsupportedError("it would hold for everything")
        if subject.startswith("?") and all(pattern[0] != subject for pattern in body.patterns):
            body += build_filter_body(f"!isLiteral({subject})")
        self.inferences.append(Inference(self.axiom, head, body.patterns, " ".join(body.conditions)))

    def add_constraint(self, body: Body) -> None:
        """Add a constraint that is violated by each solution of `body`."""
        self.constraints.append(Constraint(self.axiom, body.patterns, " ".join(body.conditions)))

    def compile_subclass(self, subclass: Expression, superclass: Expression) -> None:
        """Compile a subclass axiom, and record its unsupported parts in `unsupported_reasons`.

        Args:
            subclass: The premise. Each operand of a union is compiled separately.
            superclass: The conclusion. Each operand of an intersection is compiled separately.
        """
        for premise in _flatten_operands(subclass, "or"):
            for conclusion in _flatten_operands(superclass, "and"):
                try:
                    if is_data_range(premise) or is_data_range(conclusion):
                        raise UnsupportedError("expected a class, but found a datatype")
                    for body in self._compile_premise(premise, "?x"):
                        self._compile_conclusion(conclusion, "?x", body)
                except UnsupportedError as error:
                    self.unsupported_reasons.append(str(error))

    def _compile_premise(self, expression: Expression, node: str) -> list[Body]:
        """Return alternative bodies, each of which implies that `node` is a member of `expression`."""
        if is_data_range(expression):
            return [build_filter_body(build_range_test(node, expression))]
        match expression:
            case NamedClass(name):
                return [Body() if expression in (ANYTHING, THING) else build_pattern_body((node, RDF.type, name))]
            case OneOf(members):
                return [Body(conditions=(f"VALUES {node} {{ {' '.join(members)} }}",))]
            case Boolean("or", operands):
                return [body for operand in operands for body in self._compile_premise(operand, node)]
            case Boolean("and", operands):
                bodies = [Body()]
                for operand in operands:
                    bodies = _combine_bodies(bodies, self._compile_premise(operand, node))
                return bodies
            case Restriction(on_property, "value", OneOf((value,))) if not has_equivalent_literals(value):
                return [build_pattern_body(_build_value_triple(on_property, node, value))]
            case Restriction(on_property, "value" | "some", filler) | Restriction(on_property, "min", filler, 1):
                return self._compile_value_premise(on_property, filler, node, next(self._variables))
        raise UnsupportedError(f"nothing is inferred from {expression}, since facts alone never prove it")

    def _compile_value_premise(self, on_property: Property, filler: Expression, node: str, value: str) -> list[Body]:
        return [
            build_pattern_body(on_property.build_triple(node, value)) + body
            for body in self._compile_premise(filler, value)
        ]

    def _compile_conclusion(self, expression: Expression, node: str, body: Body) -> None:
        """Add the rules and constraints that make `node` a member of `expression` whenever `body` holds."""
        if expression in (ANYTHING, THING):
            return
        if is_data_range(expression):
            self.add_constraint(body + build_filter_body(f"!{build_range_test(node, expression)}"))
            return
        match expression:
            case NamedClass() | OneOf() if not body.binds_variable(node):
                raise UnsupportedError("it would hold for everything")
            case NamedClass() if expression == NOTHING:
                self.add_constraint(body)
            case NamedClass(name):
                self.add_inference((node, RDF.type, name), body)
            case OneOf(members):
                self.add_constraint(body + build_filter_body(f"!{build_membership_test(node, members)}"))
            case Boolean("and", operands) | Boolean("or", (_,) as operands):
                for operand in operands:
                    try:
                        self._compile_conclusion(operand, node, body)
                    except UnsupportedError as error:
                        self.unsupported_reasons.append(str(error))
            case Boolean("not", (operand,)):
                for alternative in self._compile_premise(operand, node):
                    self._compile_conclusion(NOTHING, node, body + alternative)
            case Restriction(on_property, "value", OneOf((value,))):
                self.add_inference(_build_value_triple(on_property, node, value), body)
            case Restriction(on_property, "only", filler):
                if filler != ANYTHING and not is_data_range(filler) and not on_property.is_inverse:
                    self.object_properties.add(on_property.name)
                value = next(self._variables)
                self._compile_conclusion(
                    filler, value, body + build_pattern_body(on_property.build_triple(node, value))
                )
            case Restriction(_, "max" | "exactly"):
                for violation in self._compile_cardinality_violation(expression, node):
                    self.add_constraint(body + violation)
                if expression.kind == "exactly":
                    self._compile_conclusion(replace(expression, kind="min"), node, body)
            case Restriction(_, "min", _, 0):
                pass
            case Restriction():
                raise UnsupportedError(f"{expression} is not enforced, since the values may be unstated")
            case _:
                raise UnsupportedError(f"{expression} is not enforced, since it does not say which one holds")

    def _compile_cardinality_violation(self, restriction: Restriction, node: str) -> list[Body]:
        """Return alternative bodies, each of which matches a `node` with more values than `restriction` allows."""
        first = next(self._variables)
        second = next(self._variables)
        first_bodies = self._compile_value_premise(restriction.on_property, restriction.filler, node, first)
        if restriction.count == 0:
            return first_bodies
        if restriction.count == 1:
            values_differ = f"!sameTerm({build_canonical_expression(first)}, {build_canonical_expression(second)})"
            is_ordered = f"COALESCE(STR({first}) <= STR({second}), true)"
            test = build_filter_body(f"IF(sameTerm({first}, {second}), false, {values_differ} && {is_ordered})")
            second_bodies = self._compile_value_premise(restriction.on_property, restriction.filler, node, second)
            return [pair + test for pair in _combine_bodies(first_bodies, second_bodies)]
        union = " UNION ".join(f"{{ {body} }}" for body in first_bodies)
        exceeds_count = f"COUNT(DISTINCT {build_canonical_expression(first)}) > {restriction.count}"
        subquery = f"{{ SELECT {node} {{ {union} }} GROUP BY {node} HAVING({exceeds_count}) }}"
        return _combine_bodies(first_bodies, [Body(conditions=(subquery,))])


def _flatten_operands(expression: Expression, operator: str) -> Iterator[Expression]:
    if isinstance(expression, Boolean) and expression.operator == operator:
        for operand in expression.operands:
            yield from _flatten_operands(operand, operator)
    else:
        yield expression


def _combine_bodies(left_bodies: list[Body], right_bodies: list[Body]) -> list[Body]:
    if len(left_bodies) * len(right_bodies) > MAX_OWL_COMBINATIONS:
        raise UnsupportedError(f"its unions combine in over {MAX_OWL_COMBINATIONS:,} ways")
    return [first + second for first in left_bodies for second in right_bodies]


def _build_value_triple(on_property: Property, node: str, value: Node) -> Triple:
    if on_property.is_inverse and is_literal(value):
        raise UnsupportedError("a literal has no properties")
    return on_property.build_triple(node, value)
