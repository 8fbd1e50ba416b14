"""The result of a query, as Python values or in the W3C's JSON format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import pyoxigraph as ox

from ontolore.display import TableDisplayable
from ontolore.errors import QueryError
from ontolore.ontology.names import XSD, Node, Triple, Value, parse_value


class Row(tuple[Value | None, ...]):
    """One solution. Read a value by index, by variable name or as an attribute. An unbound variable is None."""

    _variables: tuple[str, ...]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.asdict()[key]
        return super().__getitem__(key)

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_") and name in self._variables:  # ?count and ?index must shadow tuple's methods
            return self[self._variables.index(name)]
        return super().__getattribute__(name)

    def asdict(self) -> dict[str, Value | None]:
        """Return the values by variable name."""
        return dict(zip(self._variables, self, strict=True))


@dataclass(frozen=True, repr=False)
class QueryResult(TableDisplayable, Sequence[Row]):
    """A sequence of rows: solutions for SELECT, and triples for CONSTRUCT and DESCRIBE. For ASK, test its truth value.

    Attributes:
        form: The query's form. That of DESCRIBE is "construct".
        variables: The name of each column, without "?".
        nodes: The rows, with each value in N-Triples syntax, or None if it is unbound.
        warnings: Probable mistakes in the query, such as names that the graph does not have.
    """

    form: Literal["select", "construct", "ask"]
    variables: tuple[str, ...]
    nodes: list[list[Node | None]]
    warnings: tuple[str, ...] = ()

    @cached_property
    def rows(self) -> list[Row]:
        """The rows, with literals as Python values and IRIs as strings."""
        rows = [Row(None if node is None else parse_value(node) for node in row) for row in self.nodes]
        for row in rows:
            row._variables = self.variables
        return rows

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __repr__(self) -> str:
        return repr(bool(self) if self.form == "ask" else [row.asdict() for row in self])

    def _get_columns(self) -> tuple[str, ...]:
        return ("answer",) if self.form == "ask" else self.variables

    def _iter_records(self) -> Iterator[dict[str, Value | None]]:
        columns = self._get_columns()
        rows: Sequence[Sequence[Value | None]] = [[bool(self)]] if self.form == "ask" else self.rows
        return (dict(zip(columns, row, strict=True)) for row in rows)

    def triples(self) -> list[Triple]:
        """Return the graph that a CONSTRUCT or DESCRIBE query produced.

        Raises:
            QueryError: If the query has another form.
        """
        if self.form != "construct":
            raise QueryError("Only CONSTRUCT and DESCRIBE return a graph. Choose the format table, csv or json.")
        return [(str(subject), str(predicate), str(value)) for subject, predicate, value in self.nodes]

    def to_json(self) -> dict[str, Any]:
        """Return the result as SPARQL 1.1 Query Results JSON."""
        if self.form == "ask":
            return {"head": {}, "boolean": bool(self)}
        bindings = [
            {variable: _format_binding(node) for variable, node in zip(self.variables, row, strict=True) if node}
            for row in self.nodes
        ]
        return {"head": {"vars": list(self.variables)}, "results": {"bindings": bindings}}


def parse_node(node: Node) -> Any:
    """Return `node` as a pyoxigraph term."""
    return next(ox.parse(f"<a:> <a:> {node} .", ox.RdfFormat.N_TRIPLES, lenient=True)).object


def parse_turtle_term(turtle: str) -> Node:
    """Return the node of the literal `turtle`, which may use any Turtle syntax."""
    return str(next(ox.parse(f"<a:> <a:> {turtle} .", ox.RdfFormat.TURTLE, lenient=True)).object)


def _format_binding(node: Node) -> dict[str, str]:
    if node.startswith("<"):
        return {"type": "uri", "value": node[1:-1]}
    term = parse_node(node)
    if isinstance(term, ox.BlankNode):
        return {"type": "bnode", "value": term.value}
    binding = {"type": "literal", "value": term.value}
    if term.language:
        binding["xml:lang"] = term.language
    elif str(term.datatype) != XSD.string:
        binding["datatype"] = term.datatype.value
    return binding
