"""Runs users' SPARQL queries. This module must not import the learners, which are slow to load."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ontolore.errors import QueryError, StoreError, format_suggestion
from ontolore.kb.documents import DocumentKind
from ontolore.kb.knowledge_base import KnowledgeBase
from ontolore.kb.sparql.results import QueryResult
from ontolore.kb.sparql.sandbox import Sandbox
from ontolore.kb.sparql.validation import check_syntax, run_user_query
from ontolore.kb.store import Store
from ontolore.ontology.core import get_core_names
from ontolore.ontology.names import format_node
from ontolore.supervisor.gate.virtual_facts import derive_virtual_facts, mentions_virtual_property
from ontolore.supervisor.queries.lint import find_type_mismatches

if TYPE_CHECKING:
    import rdflib

logger = logging.getLogger(__name__)

_PREFIXED_NAME = re.compile(r"(?<![\w:/#\"'])(lore|task|term):(\w[\w-]*+)(?!\.?[\w%\\:])")


def run_query(kb: KnowledgeBase, sparql: str) -> QueryResult:
    """Run a read-only query on the latest commit.

    Args:
        kb: The knowledge base.
        sparql: A SELECT, ASK, CONSTRUCT or DESCRIBE query.

    Returns:
        The result, with warnings about unknown names and about comparisons between different types.

    Raises:
        QueryError: If `sparql` is not a valid query, or its result cannot be represented in SPARQL 1.1.
        LimitError: If the query exceeds a limit on time, memory or size.
        StoreError: If the knowledge base cannot be read.
    """
    if not isinstance(sparql, str):
        raise QueryError(f"A query is a string of SPARQL, not a {type(sparql).__name__}.")
    if mentions_virtual_property(sparql):  # fail before the slow derivation of those facts
        check_syntax(sparql, "query")
    while True:
        commit_id = None
        try:
            with kb.begin_read() as store:
                commit_id = store.get_setting("stamp")
                virtual_facts = derive_virtual_facts(store, [sparql])
                result = kb.run_on_graph(store, partial(_run_on_graph, sparql=sparql), virtual_facts)
                _validate_no_triple_terms(result)
                return replace(result, warnings=(*_find_unknown_names(store, sparql), *result.warnings))
        except StoreError:
            if commit_id is None or kb.database.read_commit_id() in (commit_id, None):
                raise
            logger.debug("A writer removed the index of commit %s; retrying the query on the latest commit", commit_id)


def open_rdflib_graph(kb: KnowledgeBase) -> rdflib.Graph:
    """Return a read-only rdflib graph of the latest commit of `kb`. Its SPARQL queries go through `run_query`."""
    from ontolore.kb.rdflib_graph import ReadOnlyGraph, SnapshotStore

    with kb.begin_read() as store:
        kb.run_on_graph(store, lambda graph: graph.run_query("ASK {}"))  # rebuilds the index if it is corrupt
        return ReadOnlyGraph(SnapshotStore(str(kb.get_snapshot(store)), partial(run_query, kb)))


def _run_on_graph(graph: Sandbox, sparql: str) -> QueryResult:
    result = run_user_query(graph, sparql)
    return replace(result, warnings=tuple(find_type_mismatches(graph, sparql)))


def _validate_no_triple_terms(result: QueryResult) -> None:
    """Reject a triple as a value. Oxigraph accepts it, as SPARQL 1.2 does, but no SPARQL 1.1 format can encode it."""
    if any(node and node[0] != '"' and " " in node for row in result.nodes for node in row):
        raise QueryError("query: its result has a triple as a value, which is not SPARQL 1.1. Select its three parts.")


def _find_unknown_names(store: Store, sparql: str) -> Iterator[str]:
    """Yield a warning for each `lore:`, `task:` or `term:` name that cannot match, as a typo gives an empty result."""
    for prefix, name in dict.fromkeys(_PREFIXED_NAME.findall(sparql)):
        if prefix == "term":
            if name != name.casefold():
                yield f"term:{name} matches nothing: terms are in lower case."
            continue
        if prefix == "task":
            known_names = list(store.tasks)
        else:
            known_names = [format_node(node).removeprefix("lore:") for node in get_core_names()]
        if name not in known_names and name not in store.documents.list_keys(DocumentKind.RECORD):
            suggestion = format_suggestion(name, {known: f"{prefix}:{known}" for known in known_names})
            yield f"there is no {prefix}:{name}.{suggestion}"
