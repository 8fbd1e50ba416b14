"""A naive reference engine for compiled axioms, so that the compiler is tested independently of `Engine`."""

import pyoxigraph as ox

from ontolore.kb.rdf.io import parse_turtle
from ontolore.ontology.core import read_core_turtle
from ontolore.reasoner.owl.axioms import compile_axioms

CORE_TRIPLES = parse_turtle(read_core_turtle(), "core")


def parse_example(text):
    """Parse Turtle that may use the prefix `ex:`."""
    return parse_turtle(f"@prefix ex: <http://example.org/> . {text}", "test")


class Closure:
    """The deductive closure of a graph. `violations` maps each violated axiom to the facts that violate it."""

    def __init__(self, triples):
        self.axioms = compile_axioms(triples)
        self.store = ox.Store()
        self.facts = set()
        new_facts = set(triples)
        while new_facts:
            self.facts |= new_facts
            self.store.load("".join(f"{' '.join(triple)} .\n" for triple in new_facts), ox.RdfFormat.N_TRIPLES)
            conclusions = {fact for rule in self.axioms.inferences for fact in self._instantiate(rule, [rule.head])}
            new_facts = conclusions - self.facts
        self.inferred = self.facts - set(triples)
        self.violations = {}
        for constraint in self.axioms.constraints:
            facts = self._instantiate(constraint, constraint.patterns)
            if facts:
                self.violations[constraint.axiom] = facts

    def _instantiate(self, clause, templates):
        """Return the triples that result from substituting each solution of `clause` into `templates`."""
        body = " . ".join(map(" ".join, clause.patterns))
        return {
            tuple(str(solution[node[1:]]) if node[0] == "?" else node for node in template)
            for solution in self.store.query(f"SELECT * {{ {body} {clause.condition} }}")
            for template in templates
        }
