"""Virtual facts, which are derived only for a query that names their property: `lore:today` and `lore:forbiddenFor`."""

from collections.abc import Iterable

from ontolore.kb.record_triples import describe_clock
from ontolore.kb.store import Store
from ontolore.ontology.names import LORE, Triple, parse_iri
from ontolore.reasoner.language.tokenizer import Token, tokenize_sparql


def mentions_virtual_property(sparql: str) -> bool:
    """Return True if the text of a query contains the name of a virtual property."""
    return "forbiddenFor" in sparql or "today" in sparql


def derive_virtual_facts(store: Store, queries: Iterable[str]) -> list[Triple]:
    """Derive the virtual facts that some queries can match.

    Args:
        store: The store to read.
        queries: Syntactically valid SPARQL queries.

    Returns:
        The date and the relevant forbidden pairs, or nothing if no query names a virtual property.
    """
    relevant_queries = [sparql for sparql in queries if mentions_virtual_property(sparql)]
    if not relevant_queries:
        return []
    from ontolore.supervisor.gate.catalogue import open_catalogue

    targets_by_query = [find_queried_targets(sparql) for sparql in relevant_queries]
    targets = None if None in targets_by_query else {name for names in targets_by_query for name in names or ()}
    with open_catalogue(store) as catalogue:
        return [describe_clock(catalogue.today), *catalogue.policy.find_forbidden_pairs(targets)]


def find_queried_targets(sparql: str) -> set[str] | None:
    """Return the only targets whose `lore:forbiddenFor` facts a valid query can match, or None if it can match any.

    >>> find_queried_targets("SELECT ?s ?a ?b { ?s lore:forbiddenFor task:Baby }")
    {'Baby'}
    >>> [find_queried_targets(f"ASK {{ ?s {rest} }}") for rest in
    ...  ("lore:forbiddenFor ?t", "^lore:forbiddenFor task:A", "lore:forbiddenFor task:A, ?t",
    ...   "lore:forbiddenFor+ task:A", "lore:forbiddenFor task:A ; ?p ?o", "lore:forbiddenFor task:A ; !a ?o")]
    [None, None, None, None, None, None]
    """
    if "forbiddenFor" not in sparql:
        return set()
    tokens = tokenize_sparql(sparql)
    if any(token.text == "DESCRIBE" for token in tokens):
        return None
    body_start = next((index for index, token in enumerate(tokens) if token.text == "{"), 0)
    body = tokens[body_start:]
    targets: list[str] = []
    for previous, predicate, value, following in zip(body, body[1:], body[2:], body[3:], strict=False):
        if predicate.text == "!" and (value.kind == "iri" or value.text in ("(", "^")):  # a negated property set
            return None
        if not _is_node(previous, punctuation=";[])"):
            continue
        if predicate.kind == "variable" and _is_node(value, punctuation="[(+-"):  # it matches any property
            return None
        if predicate.text == LORE.forbiddenFor and following.text != ",":
            targets += parse_iri("task", value.text)[:1]
    has_only_constant_targets = len(targets) == sparql.count("forbiddenFor")
    return set(targets) if has_only_constant_targets else None


def _is_node(token: Token, *, punctuation: str) -> bool:
    """Return True if `token` is an RDF term or a variable, or one of the characters in `punctuation`."""
    return token.kind != "word" and (token.kind != "mark" or token.text in punctuation)
