"""JSON-LD: validation before Oxigraph parses a document, and serialization with Ontolore's prefixes."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from ontolore.errors import InputError
from ontolore.kb.rdf.literals import split_literal
from ontolore.limits import MAX_IMPORT_DEPTH
from ontolore.ontology.names import PREFIXES, RDF, Node, Triple


def validate_jsonld(text: str, source_name: str) -> None:
    """Check that a document is safe to parse.

    Args:
        text: The document.
        source_name: The name with which error messages start.

    Raises:
        InputError: If it is not JSON, nests too deeply, or has a remote or cyclic context.
    """
    depth_error = InputError(f"{source_name}: it nests over {MAX_IMPORT_DEPTH} deep. Save it as Turtle or N-Triples.")
    try:
        values = [json.loads(text, parse_int=str)]
    except json.JSONDecodeError as error:
        raise InputError(f"{source_name}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise depth_error from None
    for _ in range(MAX_IMPORT_DEPTH):  # breadth first: `values` holds those of one depth
        objects = [value for value in values if isinstance(value, dict)]
        arrays = [value for value in values if isinstance(value, list)]
        for context in _iter_contexts(objects):
            _validate_context(context, source_name)
        values = [value for json_object in objects for value in json_object.values()]
        values += [value for array in arrays for value in array]
    if values:
        raise depth_error


def _iter_contexts(objects: list[dict[str, Any]]) -> Iterator[object]:
    for json_object in objects:
        for key in ("@context", "@import"):
            if key in json_object:
                contexts = json_object[key]
                yield from contexts if isinstance(contexts, list) else [contexts]


def _validate_context(context: object, source_name: str) -> None:
    if isinstance(context, str):
        raise InputError(f"{source_name}: the context {context} is never fetched. Paste it into the file.")
    if isinstance(context, dict) and not _is_resolvable(context):
        raise InputError(f"{source_name}: context terms loop, or chain over {MAX_IMPORT_DEPTH} deep. Use full IRIs.")


def _is_resolvable(context: dict[str, object]) -> bool:
    """Return True if every chain of term definitions is short. A long one would overflow the parser's stack."""
    unresolved = {}  # each term, with the terms that its definition may use
    for term, definition in context.items():
        values = [term, *definition.values()] if isinstance(definition, dict) else [term, definition]
        references = {name for value in values if isinstance(value, str) for name in (value, value.partition(":")[0])}
        if not term.startswith("@"):
            unresolved[term] = references - {term}
    for _ in range(MAX_IMPORT_DEPTH):
        unresolved = {
            term: references for term, references in unresolved.items() if not unresolved.keys().isdisjoint(references)
        }
        if not unresolved:
            return True
    return False


def serialize_jsonld(triples: list[Triple]) -> Iterator[str]:
    """Yield the parts of a document with one subject on each line. `triples` must be sorted by subject."""
    prefixes = _select_prefixes(triples)
    compact_iri = cache(partial(_compact_iri, prefixes))
    encode = json.JSONEncoder(ensure_ascii=False).encode
    yield f'{{"@context": {json.dumps(prefixes, indent=2)},\n"@graph": ['
    separator = ""
    for subject, subject_triples in groupby(triples, itemgetter(0)):
        yield f"{separator}\n  {encode(_build_node_object(subject, subject_triples, compact_iri))}"
        separator = ","
    yield "\n]}\n"


def _select_prefixes(triples: list[Triple]) -> dict[str, str]:
    """Omit each prefix that would capture the IRIs of a scheme with its name, such as tag:example.org,2020:a."""
    nodes = {node.rpartition('"^^')[2] for triple in triples for node in triple}  # a typed literal's datatype
    schemes = {node[1:].partition(":")[0] for node in nodes if node.startswith("<")}
    return {prefix: namespace for prefix, namespace in PREFIXES.items() if prefix not in schemes}


def _compact_iri(prefixes: dict[str, str], node: Node) -> str:
    for prefix, namespace in prefixes.items():
        if node.startswith(namespace, 1) and not node.startswith("//", len(namespace) + 1):
            return f"{prefix}:{node[len(namespace) + 1 : -1]}"
    return node.strip("<>")


def _build_node_object(
    subject: Node, triples: Iterable[Triple], compact_iri: Callable[[Node], str]
) -> dict[str, object]:
    values_by_key: dict[str, list[object]] = {}
    for _, predicate, value in triples:
        if predicate == RDF.type and value.startswith("<"):
            values_by_key.setdefault("@type", []).append(compact_iri(value))
        else:
            values_by_key.setdefault(compact_iri(predicate), []).append(_build_value(value, compact_iri))
    properties = {key: values[0] if len(values) == 1 else values for key, values in values_by_key.items()}
    return {"@id": compact_iri(subject), **properties}


def _build_value(node: Node, compact_iri: Callable[[Node], str]) -> object:
    if not node.startswith('"'):
        return {"@id": compact_iri(node)}
    text, language, datatype = split_literal(node)
    if language:
        return {"@value": text, "@language": language}
    return {"@value": text, "@type": compact_iri(datatype)} if datatype else text
