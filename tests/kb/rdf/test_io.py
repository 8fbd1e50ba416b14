import io
import json

import pyoxigraph as ox
import pytest
import rdflib
from hypothesis import given
from hypothesis import strategies as st
from rdflib.compare import isomorphic

from ontolore import limits
from ontolore.errors import InputError
from ontolore.kb.rdf.io import find_iri_line, get_rdf_format, parse_turtle, read_rdf, write_rdf
from ontolore.ontology.names import LORE, RDF, make_iri, make_literal, parse_value

RDFLIB_FORMATS = {"ttl": "turtle", "nt": "nt", "jsonld": "json-ld", "rdf": "xml"}
NAMES = ["a b", "a_b", "a%20b", "C#", "../x", 'say "hi"', "苦情", "👍", "-a.", ".", "1", "a:b", "<&>", " a\r\n\tb "]
XML = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:ex="http://example.org/">{}</rdf:RDF>'
XML_FACT = XML.format('<rdf:Description rdf:about="x:a"><ex:p>{}</ex:p></rdf:Description>')
AXIOMS = """
    lore:Lexicon rdfs:subClassOf [ owl:unionOf (lore:Task [ owl:onProperty tag:a ; owl:hasValue "b" ] lore:Term) ] .
    tag:c owl:propertyChainAxiom (tag:b tag:a) .
"""


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    """A function that writes triples, text or bytes to a file, and returns its path."""
    directory = tmp_path_factory.mktemp("rdf")

    def write_content(name, content):
        path = directory / name
        if isinstance(content, list):
            with path.open("wb") as output:
                write_rdf(content, output, get_rdf_format(path))
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.mark.parametrize("extension", RDFLIB_FORMATS)
def test_write_rdf_round_trips_with_rdflib(write_file, extension):
    triples = [(make_iri("task", name), LORE.name, make_literal(name)) for name in NAMES]
    triples += [(make_iri("label", name, name), RDF.type, make_iri("term", name)) for name in NAMES]
    triples += parse_turtle(AXIOMS + '<tag:example.org,2020:a> tag:苦情 "très"@fr, "", " " ; tag:a%20b true .', "a")
    path = write_file(f"names.{extension}", triples)
    assert set(read_rdf(path)) == set(triples)
    expected = rdflib.Graph().parse(data="".join(f"{' '.join(triple)} .\n" for triple in triples), format="nt")
    assert isomorphic(rdflib.Graph().parse(path, format=RDFLIB_FORMATS[extension]), expected)


@pytest.mark.parametrize("extension", RDFLIB_FORMATS)
@given(name=st.text(st.characters(codec="utf-8", min_codepoint=32, exclude_characters="\ufffe\uffff"), min_size=1))
def test_write_rdf_preserves_any_name(write_file, extension, name):
    path = write_file(f"any.{extension}", [(make_iri("term", name), LORE.text, make_literal(name))])
    ((subject, _, value),) = read_rdf(path)
    assert (subject, parse_value(value)) == (make_iri("term", name), name)


@pytest.mark.parametrize("extension", RDFLIB_FORMATS)
@given(number=st.just(0.69999996) | st.floats(allow_nan=False, allow_infinity=False))
def test_write_rdf_preserves_double_precision(write_file, extension, number):
    ((_, _, value),) = read_rdf(write_file(f"number.{extension}", [("<x:a>", LORE.similarity, make_literal(number))]))
    assert parse_value(value) == number


def test_parse_turtle_canonicalizes_literals():
    text = """<x:a> <x:p> 7, 07, "+7"^^xsd:byte, 1.50, 15e-1, "1"^^xsd:boolean, "a"^^xsd:string, "a"@EN,
        "2020-01-01T00:00:00+00:00"^^xsd:dateTime ."""
    triples = parse_turtle(text, "a")
    store = ox.Store()
    store.load("".join(f"{' '.join(triple)} .\n" for triple in triples), ox.RdfFormat.N_TRIPLES)
    assert sorted(value for *_, value in triples) == sorted(str(quad.object) for quad in store)
    assert len(triples) == 7


def test_parse_turtle_canonicalizes_owl_sets():
    reordered = """
        task:a tag:b [ tag:c 1 ] . tag:c owl:propertyChainAxiom (tag:b tag:a) .
        lore:Lexicon rdfs:subClassOf [ owl:unionOf ([ owl:hasValue "b" ; owl:onProperty tag:a ] lore:Term lore:Task) ] .
    """
    assert set(parse_turtle(AXIOMS, "a")) < set(parse_turtle(reordered, "b"))
    assert not set(parse_turtle(AXIOMS, "a")) <= set(parse_turtle(AXIOMS.replace("tag:b tag:a", "tag:a tag:b"), "b"))


@given(links=st.sets(st.tuples(st.integers(0, 5), st.sampled_from("pq"), st.integers(0, 5))), data=st.data())
def test_parse_turtle_ignores_blank_node_labels(links, data):
    def build_turtle(links, labels):
        anchors = "".join(f"_:hub <x:has> _:n{label} ." for label in range(6))
        return "".join(f"_:n{labels[a]} <x:{link}> _:n{labels[b]} ." for a, link, b in links) + anchors

    first = parse_turtle(build_turtle(sorted(links), range(6)), "a")
    shuffled_links = data.draw(st.permutations(sorted(links)))
    shuffled_labels = data.draw(st.permutations(range(6)))
    second = parse_turtle(build_turtle(shuffled_links, shuffled_labels), "b")
    assert set(first) == set(second)
    assert len(first) == len(links) + 6


_NODES = st.sampled_from(["_:a", "_:b", "_:c", "_:d", LORE.Task, RDF.nil])


@given(triples=st.lists(st.tuples(_NODES, st.sampled_from([RDF.first, RDF.rest, LORE.term]), _NODES), max_size=8))
def test_serialize_turtle_preserves_blank_node_structure(write_file, triples):
    assert set(read_rdf(write_file("tangle.ttl", triples))) == set(read_rdf(write_file("tangle.nt", triples)))


def test_serialize_turtle_inlines_lists(write_file):
    triples = parse_turtle('task:a%20b a [ owl:unionOf (lore:Task lore:Term) ] ; tag:n 1, "2e0"^^xsd:double .', "a")
    assert write_file("people.ttl", triples).read_text().partition("\n\n")[2].splitlines() == [
        "task:a%20b a [ owl:unionOf ( lore:Task lore:Term ) ] ;",
        '    tag:n 1, "2"^^xsd:double .',
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("extension", RDFLIB_FORMATS)
def test_read_rdf_detects_encoding(write_file, extension, encoding):
    triples = parse_turtle('task:très lore:name "très 👍" .', "a")
    text = write_file(f"plain.{extension}", triples).read_text("utf-8")
    assert read_rdf(write_file(f"edited.{extension}", text.replace("\n", "\r\n").encode(encoding))) == triples


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("turtle.owl", '<x:a> <http://example.org/p> "é<<" . # <<'),
        (
            "entities.owl",
            '<!DOCTYPE rdf:RDF [<!ENTITY e "&#233;"> <!ENTITY f "&e;">]>' + XML_FACT.format("&f;&lt;&lt;"),
        ),
        ("latin.rdf", f'<?xml version="1.0" encoding="ISO-8859-1"?>{XML_FACT.format("é&lt;&lt;")}'.encode("latin-1")),
        ("named.json", json.dumps({"@id": "x:graph", "@graph": [{"@id": "x:a", "http://example.org/p": "é<<"}]})),
    ],
)
def test_read_rdf_accepts_syntax_variants(write_file, name, content):
    assert read_rdf(write_file(name, content)) == [("<x:a>", "<http://example.org/p>", '"é<<"')]


NESTED_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
INVALID_FILES = {
    "typo.ttl": ("task:a tag:b 1 .\n\ntask:a tag:b .", "typo.ttl, line 3: not valid Turtle"),
    "first.ttl": ("tsak:a tag:b 1 .", "first.ttl, line 1: .*tsak"),
    "relative.ttl": ("<a> tag:b 1 .", "declare a base"),
    "latin.ttl": ('\ntask:a tag:b "é" .'.encode("latin-1"), "line 2: .*UTF-8"),
    "byte.ttl": ('task:a tag:b "300"^^xsd:byte .', "outside its datatype"),
    "star.ttl": ("task:a tag:b 1 {| tag:c 2 |} .", "RDF-star"),
    "deep-star.ttl": (
        "\n<x:a> <x:b> " + "<<( <x:a> <x:b> " * 100_000 + "1" + " )>>" * 100_000 + ".",
        "line 2: .*RDF-star",
    ),
    "alike.ttl": ("task:a tag:b (" + "0 " * 3000 + ") .", "too similar"),
    "remote.jsonld": ('{"@context": ["context.jsonld"], "@id": "x:a"}', "context.jsonld is never fetched"),
    "unmapped.jsonld": ('{"@id": "x:a", "sector": "toys"}', "<sector> .*@context"),
    "chain.jsonld": (json.dumps({"@context": {f"t{n}": f"t{n + 1}:a" for n in range(500)}}), "chain over"),
    "broken.json": ('{\n"@id" "x:a"}', "line 2: not valid JSON"),
    "deep.json": ('{"x:p":' * 200 + "1" + "}" * 200, "nests over"),
    "deeper.json": ("[" * 100_000, "nests over"),
    "broken.rdf": (XML.format("\n<ex:A>"), "line 2: not valid XML"),
    "deep.rdf": (XML.format("<ex:A><ex:p>" * 200), "nests over"),
    "external.rdf": ('<!DOCTYPE r [<!ENTITY e SYSTEM "typo.ttl">]>' + XML_FACT.format("&e;"), "external entity"),
    "bomb.rdf": (f'<!DOCTYPE r [<!ENTITY e0 "ha">{NESTED_ENTITIES}]>' + XML_FACT.format("&e9;"), "entities"),
    "owlxml.owl": ('<Ontology xmlns="http://www.w3.org/2002/07/owl#"><Declaration/></Ontology>', "OWL/XML"),
    "functional.owl": ("Prefix(:=<x:>)\nOntology(<x:a>)", "Save the ontology as RDF/XML or Turtle"),
    "facts.csv": ("a,b", "cannot tell the RDF format"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_read_rdf_rejects_invalid_file(write_file, name):
    content, reason = INVALID_FILES[name]
    with pytest.raises(InputError, match=reason):
        read_rdf(write_file(name, content))


def test_read_rdf_rejects_missing_and_oversized_files(write_file, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"absent\.ttl: No such file"):
        read_rdf(tmp_path / "absent.ttl")
    monkeypatch.setattr(limits, "MAX_IMPORT_BYTES", 10)
    with pytest.raises(InputError, match="Split it"):
        read_rdf(write_file("huge.ttl", "task:a tag:b 1 ."))


@pytest.mark.parametrize(
    "triple", [("<x:a>", make_iri("tag", "C#"), '"a"'), ("<x:a>", LORE.name, make_literal("\x01"))]
)
def test_serialize_rdfxml_rejects_unrepresentable_triple(triple):
    output = io.BytesIO()
    with pytest.raises(InputError, match="Export as Turtle"):
        write_rdf([triple], output, "rdfxml")
    assert not output.getvalue()


def test_find_iri_line_resolves_prefixes(write_file):
    lines = ["# lore:nam", "@prefix my: <urn:ontolore:core#> .", "task:a lore:name 1 ;", "my:nam 2 ;", "<x:p> 3 ."]
    path = write_file("lines.ttl", "\n".join(lines))
    assert [find_iri_line(path, node) for node in (LORE.name, LORE.nam, "<x:p>", LORE.absent)] == [3, 4, 5, None]
