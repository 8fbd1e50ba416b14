"""Generates vocabulary.md from the ontology. Run it as `python docs/make_vocabulary.py`."""

from collections import defaultdict
from pathlib import Path

from ontolore.ontology.core import get_core_triples
from ontolore.ontology.names import OWL, RDF, RDFS, SKOS, Node, format_node, parse_value

INTRODUCTION = """# Vocabulary

Generated from [ontolore.ttl](../ontology/ontolore.ttl) by `python docs/make_vocabulary.py`.
[Queries](queries.md#names) lists the prefixes. A task's tags are properties too, named `tag:KEY`.
"""
# title -> (the types of the section's subjects, column heading -> the predicates whose objects fill the column)
SECTIONS: dict[str, tuple[set[Node], dict[str, tuple[Node, ...]]]] = {
    "Classes": ({OWL.Class}, {"Subclass of": (RDFS.subClassOf,)}),
    "Properties": (
        {OWL.ObjectProperty, OWL.DatatypeProperty, OWL.AnnotationProperty},
        {"Domain": (RDFS.domain,), "Range": (RDFS.range,)},
    ),
    "Individuals": ({SKOS.Concept, OWL.NamedIndividual}, {"Spellings": (SKOS.prefLabel, SKOS.altLabel)}),
}


def format_nodes(nodes: list[Node]) -> str:
    """Return the nodes as comma-separated code spans."""
    return ", ".join(f"`{format_node(node)}`" for node in nodes)


def render_page() -> str:
    """Return the Markdown of vocabulary.md."""
    triples = sorted(get_core_triples())
    objects: defaultdict[tuple[Node, Node], list[Node]] = defaultdict(list)
    for subject, predicate, value in triples:
        objects[subject, predicate].append(value)
    lines = [INTRODUCTION]
    for title, (types, columns) in SECTIONS.items():
        rows = [["Name", *columns, "Meaning"], ["---"] * (len(columns) + 2)]
        subjects = {subject for subject, predicate, value in triples if predicate == RDF.type and value in types}
        for subject in sorted(subjects, key=format_node):
            cells = [format_nodes([subject])]
            for predicates in columns.values():
                cells.append(format_nodes([node for predicate in predicates for node in objects[subject, predicate]]))
            meaning = str(parse_value(objects[subject, RDFS.comment][0]))
            if OWL.FunctionalProperty in objects[subject, RDF.type]:
                meaning += " At most one."
            rows.append([*cells, meaning])
        lines += [f"## {title}\n", *(f"| {' | '.join(row)} |" for row in rows), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("vocabulary.md").write_text(render_page(), "utf-8")
