"""Serializes editable Turtle: Ontolore's prefixes, one property on each line, and inline blank nodes and lists.

Oxigraph's serializer inlines nothing, and escapes names in a way that rdflib cannot parse. rdflib's rounds doubles.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter

from ontolore.ontology.names import PREFIXES, RDF, XSD, Node, Triple

# The characters with which both a Turtle name and an XML name may start.
NAME_START = "A-Za-z_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02ff\u0370-\u037d\u037f-\u1fff\u3001-\ud7ff\uf900-\ufdcf"
_ANY_NAMESPACE = "|".join(map(re.escape, PREFIXES.values()))
_PREFIXABLE_IRI = re.compile(f"<({_ANY_NAMESPACE})((?![.-])[{NAME_START}0-9%:.-]*(?<!\\.))>")
_PREFIX_BY_NAMESPACE = {namespace: prefix for prefix, namespace in PREFIXES.items()}
_UNQUOTED_LITERAL = re.compile(
    f'"(-?[0-9]+)"\\^\\^{re.escape(XSD.integer)}|"(true|false)"\\^\\^{re.escape(XSD.boolean)}'
)
_MAX_INLINE_DEPTH = 20


def serialize_turtle(triples: list[Triple]) -> Iterator[str]:
    """Yield the parts of a document. `triples` must be sorted."""
    for prefix, namespace in PREFIXES.items():
        yield f"@prefix {prefix}: <{namespace}> .\n"
    yield from _TurtleSerializer(triples).iter_statements()


class _TurtleSerializer:
    def __init__(self, triples: list[Triple]) -> None:
        self._triples_by_subject = {subject: list(group) for subject, group in groupby(triples, itemgetter(0))}
        self._reference_counts = Counter(value for _, _, value in triples if value[0] == "_")  # of blank nodes
        self._written_subjects: set[Node] = set()
        self._abbreviate_node = cache(_abbreviate_node)

    def iter_statements(self) -> Iterator[str]:
        # A blank node with one reference sorts last, to be inlined there. Those that remain are cyclic or too deep.
        for subject in sorted(self._triples_by_subject, key=lambda node: self._reference_counts[node] == 1):
            if subject not in self._written_subjects:
                is_anonymous = subject[0] == "_" and not self._reference_counts[subject]
                name = "[]" if is_anonymous else self._abbreviate_node(subject)
                yield f"\n{name} {self._format_properties(subject, 1)} .\n"

    def _format_properties(self, subject: Node, depth: int) -> str:
        self._written_subjects.add(subject)
        lines: list[str] = []
        for predicate, triples in groupby(self._triples_by_subject.get(subject, ()), itemgetter(1)):
            values = ", ".join([self._format_value(value, depth) for _, _, value in triples])
            if predicate == RDF.type:
                lines.insert(0, f"a {values}")
            else:
                lines.append(f"{self._abbreviate_node(predicate)} {values}")
        return f" ;\n{'    ' * depth}".join(lines)

    def _format_value(self, node: Node, depth: int) -> str:
        if depth > _MAX_INLINE_DEPTH or not self._can_inline(node):
            return self._abbreviate_node(node)
        member_by_cell = {}
        cell = node
        while self._can_inline(cell) and self._is_list_cell(cell):
            first_triple, rest_triple = self._triples_by_subject[cell]
            member_by_cell[cell] = first_triple[2]
            cell = rest_triple[2]
        if cell != RDF.nil:
            return f"[ {self._format_properties(node, depth + 1)} ]"
        self._written_subjects.update(member_by_cell)
        members = [self._format_value(member, depth + 1) for member in member_by_cell.values()]
        return f"( {' '.join(members)} )"

    def _can_inline(self, node: Node) -> bool:
        return node[0] == "_" and self._reference_counts[node] == 1 and node not in self._written_subjects

    def _is_list_cell(self, node: Node) -> bool:
        return [predicate for _, predicate, _ in self._triples_by_subject.get(node, ())] == [RDF.first, RDF.rest]


def _abbreviate_node(node: Node) -> str:
    if match := _PREFIXABLE_IRI.fullmatch(node):
        return f"{_PREFIX_BY_NAMESPACE[match[1]]}:{match[2]}"
    if match := _UNQUOTED_LITERAL.fullmatch(node):
        return match[1] or match[2]
    text, separator, datatype = node.rpartition('"^^')
    if separator and node.endswith(">"):
        return f"{text}{separator}{_abbreviate_node(datatype)}"
    return node
