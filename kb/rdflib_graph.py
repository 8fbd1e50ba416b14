"""The knowledge base as a read-only rdflib graph."""

import io
import json
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import pyoxigraph as ox
import rdflib
from rdflib.query import Result
from rdflib.store import Store

from ontolore.errors import QueryError
from ontolore.kb.sparql.results import QueryResult, parse_node
from ontolore.ontology.names import PREFIXES, XSD


class ReadOnlyGraph(rdflib.Graph):
    """The graph of one commit, with Ontolore's prefixes bound. The arguments are those of `rdflib.Graph`."""

    def __init__(self, store: Any = "default", identifier: Any = None, **kwargs: Any) -> None:
        super().__init__(store, identifier, **kwargs)
        for prefix, namespace in PREFIXES.items():
            self.bind(prefix, namespace)

    def query(self, query_object: Any, *args: Any, **kwargs: Any) -> Result:
        """Run a query on the latest commit, with the validation and limits of `Lore.query`.

        Args:
            query_object: The query's text.
            *args: Ignored.
            **kwargs: `initNs` declares prefixes. Others are ignored, except `initBindings`, which is an error.

        Returns:
            The result in rdflib's form.

        Raises:
            QueryError: If the query is invalid or prepared, or has initial bindings.
        """
        if not isinstance(self.store, SnapshotStore):  # a copy, such as `graph + other`
            return super().query(query_object, *args, **kwargs)
        if not isinstance(query_object, str) or kwargs.get("initBindings"):
            raise QueryError("lore.graph.query takes the query's text. Bind values with a VALUES clause.")
        namespaces = kwargs.get("initNs") or {}
        prologue = "".join(f"PREFIX {prefix}: <{namespace}> " for prefix, namespace in namespaces.items())
        return _convert_result(self.store.run_query(prologue + query_object))


class SnapshotStore(Store):
    """A read-only implementation of rdflib's `Store` on a snapshot of the index.

    Args:
        directory: The snapshot's directory.
        run_query: Validates and runs a SPARQL query.
    """

    def __init__(self, directory: str, run_query: Callable[[str], QueryResult]) -> None:
        super().__init__()
        self._store = ox.Store.read_only(directory)
        self._namespaces: dict[str, rdflib.URIRef] = {}
        self.run_query = run_query

    def triples(self, triple_pattern: Any, context: Any = None) -> Iterator[Any]:
        """Find the matching triples in the default graph.

        Args:
            triple_pattern: The subject, predicate and object, as rdflib terms. None matches any term.
            context: Ignored.

        Yields:
            Each triple, paired with an empty iterator of contexts. An invalid pattern matches nothing.
        """
        try:
            subject, predicate, value = map(_convert_to_oxigraph, triple_pattern)
            quads = self._store.quads_for_pattern(subject, predicate, value, ox.DefaultGraph())
        except TypeError, ValueError:  # no triple can have such a node in that position
            return
        for quad in quads:
            triple = (
                _convert_to_rdflib(quad.subject),
                _convert_to_rdflib(quad.predicate),
                _convert_to_rdflib(quad.object),
            )
            yield triple, iter(())

    def __len__(self, context: Any = None) -> int:
        return sum(1 for _ in self._store.quads_for_pattern(None, None, None, ox.DefaultGraph()))

    def bind(self, prefix: str, namespace: rdflib.URIRef, override: bool = True) -> None:
        self._namespaces[prefix] = namespace

    def namespace(self, prefix: str) -> rdflib.URIRef | None:
        return self._namespaces.get(prefix)

    def prefix(self, namespace: rdflib.URIRef) -> str | None:
        return next((prefix for prefix, bound in self._namespaces.items() if bound == namespace), None)

    def namespaces(self) -> Iterator[tuple[str, rdflib.URIRef]]:
        return iter(self._namespaces.items())

    def _reject_write(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise QueryError("lore.graph is read-only. Change facts with Lore.import_ and Lore.retract.")

    add = addN = remove = update = _reject_write


def _convert_result(result: QueryResult) -> Result:
    if result.form != "construct":
        return Result.parse(io.StringIO(json.dumps(result.to_json())), format="json")
    converted = Result("CONSTRUCT")
    converted.graph = rdflib.Graph()
    for triple in result.triples():
        subject, predicate, value = (_convert_to_rdflib(parse_node(node)) for node in triple)
        converted.graph.add((subject, predicate, value))
    return converted


def _convert_to_rdflib(term: Any) -> Any:
    if isinstance(term, ox.NamedNode):
        return rdflib.URIRef(term.value)
    if isinstance(term, ox.BlankNode):
        return rdflib.BNode(term.value)
    if term.language or str(term.datatype) == XSD.string:
        return rdflib.Literal(term.value, lang=term.language)
    return rdflib.Literal(term.value, datatype=term.datatype.value)


def _convert_to_oxigraph(term: Any) -> Any:
    if term is None:
        return None
    if isinstance(term, rdflib.Literal):
        datatype = ox.NamedNode(term.datatype) if term.datatype else None
        return ox.Literal(str(term), language=term.language, datatype=datatype)
    return ox.BlankNode(term) if isinstance(term, rdflib.BNode) else ox.NamedNode(term)
