"""RDF/XML: entity expansion before Oxigraph parses a document, and serialization that every XML parser reads alike."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from ontolore import limits
from ontolore.errors import InputError
from ontolore.kb.rdf.literals import split_literal
from ontolore.kb.rdf.turtle import NAME_START
from ontolore.ontology.names import PREFIXES, Node, Triple, format_node

_ELEMENT_NAME = re.compile(f"(?<!%)(?<!%.)[{NAME_START}][{NAME_START}0-9.\\-\u00b7\u0300-\u036f]*$")
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CARRIAGE_RETURN_ESCAPE = {"\r": "&#13;"}  # parsers would normalize a literal one to a line feed


def expand_xml_entities(document: bytes | str, source_name: str) -> str:
    """Expand a document's entities, within limits that Oxigraph's parser does not enforce.

    Args:
        document: The XML. Bytes are decoded as it declares.
        source_name: The name with which error messages start.

    Returns:
        Equivalent XML without a DTD.

    Raises:
        InputError: If it is invalid, is OWL/XML, uses an external entity, or exceeds the depth or size limit.
    """
    return _EntityExpander(document, source_name).expand_document()


class _EntityExpander:
    """Serializes the events of an Expat parser again."""

    def __init__(self, document: bytes | str, source_name: str) -> None:
        self._document = document
        self._source_name = source_name
        self._parts: list[str] = []
        self._depth = 0
        self._remaining_length = min(limits.MAX_ENTITY_EXPANSION * len(document), 2 * limits.MAX_IMPORT_BYTES)
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start_element
        self._parser.EndElementHandler = self._end_element
        self._parser.CharacterDataHandler = self._append_text
        self._parser.ExternalEntityRefHandler = self._reject_external_entity
        self._parser.SkippedEntityHandler = self._reject_external_entity

    def expand_document(self) -> str:
        try:
            self._parser.Parse(self._document, True)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            raise InputError(f"{self._source_name}, line {error.lineno}: not valid XML: {reason}.") from None
        except InputError:
            raise
        except (LookupError, ValueError) as error:  # an unsupported encoding
            raise self._build_error(f"{error}. Save it as UTF-8.") from None
        return "".join(self._parts)

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        is_ontology_root = self._depth == 0 and tag.rpartition(":")[2] == "Ontology"
        if is_ontology_root and not any(name.endswith(":about") for name in attributes):
            raise self._build_error("this is OWL/XML, which is not RDF. Save the ontology as RDF/XML or Turtle.")
        self._depth += 1
        if self._depth > limits.MAX_IMPORT_DEPTH:
            raise self._build_error(f"it nests over {limits.MAX_IMPORT_DEPTH} deep. Save it as Turtle or N-Triples.")
        attribute_list = "".join(f" {name}={quoteattr(value)}" for name, value in attributes.items())
        self._append_markup(f"<{tag}{attribute_list}>")

    def _end_element(self, tag: str) -> None:
        self._depth -= 1
        self._append_markup(f"</{tag}>")

    def _append_text(self, text: str) -> None:
        self._append_markup(escape(text, _CARRIAGE_RETURN_ESCAPE))

    def _append_markup(self, markup: str) -> None:
        self._remaining_length -= len(markup)
        if self._remaining_length < 0:
            raise self._build_error(
                f"its entities make it over {limits.MAX_ENTITY_EXPANSION} times as long, or over"
                f" {2 * limits.MAX_IMPORT_BYTES // 2**20:,} MiB. Replace them by their text."
            )
        self._parts.append(markup)

    def _reject_external_entity(self, *_: object) -> int:
        raise self._build_error("it uses an external entity, and those are never read. Write its text in the file.")

    def _build_error(self, reason: str) -> InputError:
        return InputError(f"{self._source_name}, line {self._parser.CurrentLineNumber}: {reason}")


def serialize_rdfxml(triples: list[Triple]) -> Iterator[str]:
    """Yield the parts of a document. `triples` must be sorted by subject.

    Raises:
        InputError: If a literal has a control character, or a predicate does not end in an XML name.
    """
    split_predicate = cache(_split_predicate)
    declarations = "".join(f'\n    xmlns:{prefix}="{namespace}"' for prefix, namespace in PREFIXES.items())
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<rdf:RDF{declarations}>\n'
    for subject, subject_triples in groupby(triples, itemgetter(0)):
        yield f"  <rdf:Description {_format_reference('about', subject)}>\n"
        for _, predicate, value in subject_triples:
            tag, declaration = split_predicate(predicate)
            yield f"    {_format_property(tag, declaration, value)}\n"
        yield "  </rdf:Description>\n"
    yield "</rdf:RDF>\n"


def _format_property(tag: str, declaration: str, value: Node) -> str:
    if not value.startswith('"'):
        return f"<{tag}{declaration} {_format_reference('resource', value)}/>"
    text, language, datatype = split_literal(value)
    if _INVALID_XML_CHARACTER.search(text):
        raise InputError(f"RDF/XML cannot hold the control character in {format_node(value)}. Export as Turtle.")
    attribute = ""
    if language:
        attribute = f' xml:lang="{language}"'
    elif datatype:
        attribute = f" {_format_reference('datatype', datatype)}"
    return f"<{tag}{declaration}{attribute}>{escape(text, _CARRIAGE_RETURN_ESCAPE)}</{tag}>"


def _format_reference(attribute: str, node: Node) -> str:
    if node.startswith("_:"):
        return f'rdf:nodeID="_{node[2:]}"'
    return f'rdf:{attribute}="{node[1:-1].replace("&", "&amp;")}"'


def _split_predicate(predicate: Node) -> tuple[str, str]:
    """Return a predicate's element name, and the declaration of its namespace if that is not in `PREFIXES`."""
    match = _ELEMENT_NAME.search(predicate[1:-1])
    if not match:
        raise InputError(f"RDF/XML cannot hold {format_node(predicate)}, which ends in no XML name. Export as Turtle.")
    local_name = match[0]
    namespace = predicate[1 : match.start() + 1]
    for prefix, known_namespace in PREFIXES.items():
        if known_namespace == namespace:
            return f"{prefix}:{local_name}", ""
    return local_name, f" xmlns={quoteattr(namespace)}"
