"""Test cases for the consistency check."""

from typing import NamedTuple

PREFIX = "@prefix ex: <http://example.org/> .\n"


class Contradiction(NamedTuple):
    """`base_statements` are consistent with the built-in ontology until `violating_statements` are added."""

    name: str
    base_statements: str
    violating_statements: str
    axiom_substrings: tuple[str, ...]  # all occur in the reported axiom
    is_owl_dl: bool = True

    @property
    def consistent_turtle(self):
        return PREFIX + self.base_statements

    @property
    def inconsistent_turtle(self):
        return f"{self.consistent_turtle}\n{self.violating_statements}"


CONTRADICTIONS = [
    Contradiction(
        "disjoint classes",
        "ex:Toy owl:disjointWith ex:Weapon . ex:kite a ex:Toy . ex:sling a ex:Weapon .",
        "ex:sling a ex:Toy .",
        ("Toy", "owl:disjointWith"),
    ),
    Contradiction(
        "built-in disjoint classes",
        "ex:chore a lore:Task . ex:word a lore:Term .",
        "ex:chore a lore:Term .",
        ("owl:AllDisjointClasses", "lore:Term"),
    ),
    Contradiction(
        "one of many disjoint classes",
        f"[] a owl:AllDisjointClasses ; owl:members ({' '.join(f'ex:Aisle{n}' for n in range(20))}) ."
        "ex:soap a ex:Aisle3, ex:Cheap . ex:salt a ex:Aisle17 .",
        "ex:soap a ex:Aisle17 .",
        ("owl:AllDisjointClasses", "Aisle17"),
    ),
    Contradiction(
        "disjoint superclasses",
        "ex:Oak rdfs:subClassOf ex:Tree . ex:Tree rdfs:subClassOf ex:Plant . ex:Plant owl:disjointWith ex:Animal ."
        "ex:rex a ex:Animal . ex:elder a ex:Oak .",
        "ex:rex a ex:Oak .",
        ("Plant", "owl:disjointWith"),
    ),
    Contradiction(
        "domain",
        "ex:flies rdfs:domain ex:Pilot . ex:Pilot owl:disjointWith ex:Infant . ex:tom a ex:Infant ."
        "ex:amy ex:flies ex:jet .",
        "ex:tom ex:flies ex:jet .",
        ("Pilot", "owl:disjointWith"),
    ),
    Contradiction(
        "range",
        "ex:eats rdfs:range ex:Food . ex:Food owl:disjointWith ex:Rock . ex:flint a ex:Rock . ex:al ex:eats ex:pie .",
        "ex:al ex:eats ex:flint .",
        ("Food", "owl:disjointWith"),
    ),
    Contradiction(
        "complement",
        "ex:Closed owl:equivalentClass [ owl:complementOf ex:Open ] . ex:door a ex:Closed . ex:gate a ex:Open .",
        "ex:door a ex:Open .",
        ("not", "Open"),
    ),
    Contradiction("member of owl:Nothing", "ex:ghost a owl:Thing .", "ex:ghost a owl:Nothing .", ("owl:Nothing",)),
    Contradiction(
        "empty intersection",
        "[ owl:intersectionOf (ex:Round ex:Square) ] rdfs:subClassOf owl:Nothing . ex:peg a ex:Round .",
        "ex:peg a ex:Square .",
        ("Round", "and", "Square", "owl:Nothing"),
    ),
    Contradiction(
        "union",
        "[ owl:unionOf (ex:Cat ex:Dog) ] owl:disjointWith ex:Fish . ex:nemo a ex:Fish . ex:fido a ex:Dog .",
        "ex:nemo a ex:Dog .",
        ("Cat", "or", "Dog"),
    ),
    Contradiction(
        "disjoint union",
        "ex:Coin owl:disjointUnionOf (ex:Heads ex:Tails) . ex:penny a ex:Heads .",
        "ex:penny a ex:Tails .",
        ("owl:disjointUnionOf",),
    ),
    Contradiction(
        "has value",
        'ex:Risky owl:equivalentClass [ owl:onProperty tag:hazard ; owl:hasValue "fire" ] ; owl:disjointWith ex:Safe .'
        'ex:lamp a ex:Safe . ex:stove tag:hazard "fire" .',
        'ex:lamp tag:hazard "fire" .',
        ("Risky", "owl:disjointWith"),
    ),
    Contradiction(
        "some values",
        "[ owl:onProperty ex:holds ; owl:someValuesFrom ex:Meat ] owl:disjointWith ex:Vegan ."
        "ex:stew a ex:Vegan ; ex:holds ex:stock .",
        "ex:stock a ex:Meat .",
        ("holds", "some", "Meat"),
    ),
    Contradiction(
        "all values",
        "ex:Dry rdfs:subClassOf [ owl:onProperty ex:serves ; owl:allValuesFrom [ owl:complementOf ex:Beer ] ] ."
        "ex:cafe a ex:Dry . ex:stout a ex:Beer . ex:pub ex:serves ex:stout .",
        "ex:cafe ex:serves ex:stout .",
        ("serves", "only", "not", "Beer"),
    ),
    Contradiction(
        "outside an enumeration",
        "ex:Pole owl:equivalentClass [ owl:oneOf (ex:north ex:south) ] . ex:north a ex:Pole .",
        "ex:east a ex:Pole .",
        ("Pole", "north"),
    ),
    Contradiction(
        "functional object property",
        "ex:maker a owl:FunctionalProperty . ex:drill ex:maker ex:acme . ex:saw ex:maker ex:bolt .",
        "ex:drill ex:maker ex:bolt .",
        ("maker", "owl:FunctionalProperty"),
    ),
    Contradiction(
        "functional data property",
        "ex:weight a owl:FunctionalProperty . ex:brick ex:weight 2, 2.0 .",
        "ex:brick ex:weight 2.5 .",
        ("weight", "owl:FunctionalProperty"),
    ),
    Contradiction(
        "two dates",
        'tag:expiry a owl:FunctionalProperty ; rdfs:range xsd:date . ex:milk tag:expiry "2030-01-01"^^xsd:date .',
        'ex:milk tag:expiry "2030-01-02"^^xsd:date .',
        ("tag:expiry", "owl:FunctionalProperty"),
    ),
    Contradiction(
        "inverse-functional property",
        "ex:owns a owl:InverseFunctionalProperty . ex:ann ex:owns ex:van, ex:car .",
        "ex:bob ex:owns ex:van .",
        ("owns", "owl:InverseFunctionalProperty"),
    ),
    Contradiction(
        "functional superproperty",
        "ex:boss a owl:FunctionalProperty . ex:captain rdfs:subPropertyOf ex:boss . ex:kim ex:boss ex:lee .",
        "ex:kim ex:captain ex:max .",
        ("boss", "owl:FunctionalProperty"),
    ),
    Contradiction(
        "irreflexive property",
        "ex:audits a owl:IrreflexiveProperty . ex:firm ex:audits ex:bank .",
        "ex:firm ex:audits ex:firm .",
        ("audits", "owl:IrreflexiveProperty"),
    ),
    Contradiction(
        "asymmetric property, through its inverse",
        "ex:above a owl:AsymmetricProperty ; owl:inverseOf ex:below . ex:roof ex:above ex:floor .",
        "ex:roof ex:below ex:floor .",
        ("above", "owl:AsymmetricProperty"),
    ),
    Contradiction(
        "disjoint properties, through symmetry",
        "ex:ally a owl:SymmetricProperty ; owl:propertyDisjointWith ex:sues . ex:red ex:ally ex:blue .",
        "ex:blue ex:sues ex:red .",
        ("ally", "owl:propertyDisjointWith"),
    ),
    Contradiction(
        "one of several disjoint properties",
        '[] a owl:AllDisjointProperties ; owl:members (ex:pin ex:zip ex:nick) . ex:eve ex:pin "12" ; ex:zip "34" .',
        'ex:eve ex:nick "12" .',
        ("nick", "pin"),
    ),
    Contradiction(
        "negative assertion, through transitivity",
        "[] a owl:NegativePropertyAssertion ; owl:sourceIndividual ex:bern ; owl:assertionProperty ex:within ;"
        "owl:targetIndividual ex:eu . ex:within a owl:TransitiveProperty . ex:bern ex:within ex:swiss .",
        "ex:swiss ex:within ex:eu .",
        ("owl:NegativePropertyAssertion", "bern"),
    ),
    Contradiction(
        "negative assertion of a value",
        "[] a owl:NegativePropertyAssertion ; owl:sourceIndividual ex:tea ; owl:assertionProperty ex:price ;"
        "owl:targetValue 0 . ex:tea ex:price 3 . ex:air ex:price 0 .",
        "ex:tea ex:price 0.0 .",
        ("owl:NegativePropertyAssertion", "price"),
    ),
    Contradiction(
        "property chain",
        "ex:uncle owl:propertyChainAxiom (ex:parent ex:brother) ; rdfs:range ex:Man . ex:Man owl:disjointWith ex:Girl ."
        "ex:joy a ex:Girl . ex:dad ex:brother ex:joy .",
        "ex:kid ex:parent ex:dad .",
        ("Man", "owl:disjointWith"),
    ),
    Contradiction(
        "no values allowed",
        "ex:Orphan rdfs:subClassOf [ owl:onProperty ex:guardian ; owl:maxCardinality 0 ] . ex:pip a ex:Orphan .",
        "ex:pip ex:guardian ex:joe .",
        ("guardian", "max 0"),
    ),
    Contradiction(
        "maximum cardinality",
        "ex:Trike rdfs:subClassOf [ owl:onProperty ex:wheel ; owl:maxCardinality 3 ] ."
        "ex:trike a ex:Trike ; ex:wheel ex:w1, ex:w2, ex:w3 . ex:cart ex:wheel ex:w1, ex:w2, ex:w3, ex:w4 .",
        "ex:trike ex:wheel ex:w4 .",
        ("wheel", "max 3"),
    ),
    Contradiction(
        "qualified cardinality",
        "ex:Ship rdfs:subClassOf [ owl:onProperty ex:crew ; owl:maxQualifiedCardinality 1 ; owl:onClass ex:Cook ] ."
        "ex:ark a ex:Ship ; ex:crew ex:ham, ex:shem . ex:ham a ex:Cook .",
        "ex:shem a ex:Cook .",
        ("crew", "max 1", "Cook"),
    ),
    Contradiction(
        "text for a number",
        'ex:stock rdfs:range xsd:integer . ex:nails ex:stock 40, 41.0, "42"^^xsd:byte .',
        'ex:nails ex:stock "many" .',
        ("stock", "xsd:integer"),
    ),
    Contradiction(
        "decimal for a double",
        "ex:ratio rdfs:range xsd:double . ex:gear ex:ratio 0.5e0 .",
        "ex:gear ex:ratio 0.25 .",
        ("ratio", "xsd:double"),
    ),
    Contradiction(
        "negative count",
        "ex:seats rdfs:range xsd:nonNegativeInteger . ex:bus ex:seats 0 .",
        "ex:bus ex:seats -1 .",
        ("seats", "xsd:nonNegativeInteger"),
    ),
    Contradiction(
        "beyond a facet",
        "ex:Stars a rdfs:Datatype ; owl:equivalentClass [ a rdfs:Datatype ; owl:onDatatype xsd:decimal ;"
        "owl:withRestrictions ([ xsd:minExclusive 0 ] [ xsd:maxInclusive 5 ]) ] ."
        "ex:rating rdfs:range ex:Stars . ex:inn ex:rating 5, 0.5 .",
        "ex:inn ex:rating 5.5 .",
        ("rating", "xsd:maxInclusive 5"),
    ),
    Contradiction(
        "outside a list of values",
        'tag:tier rdfs:range [ owl:oneOf ("gold" "silver") ] . ex:club tag:tier "gold" .',
        'ex:gym tag:tier "tin" .',
        ("tag:tier", '"silver"'),
    ),
    Contradiction(
        "ill-formed number",
        'ex:jar ex:volume "12"^^xsd:integer .',
        'ex:jug ex:volume "twelve"^^xsd:integer .',
        ("well-formed",),
    ),
    Contradiction(
        "ill-formed date",
        'ex:lease ex:ends "2028-02-29"^^xsd:date .',
        'ex:loan ex:ends "2027-02-29"^^xsd:date .',
        ("well-formed",),
    ),
    Contradiction(
        "different from itself",
        "ex:castor owl:differentFrom ex:pollux .",
        "ex:castor owl:differentFrom ex:castor .",
        ("owl:differentFrom",),
    ),
    Contradiction(
        "literal on an object property",
        "ex:supplier a owl:ObjectProperty . ex:shop ex:supplier ex:mill .",
        'ex:shop ex:supplier "farm" .',
        ("supplier", "owl:ObjectProperty"),
        is_owl_dl=False,
    ),
    Contradiction(
        "individual on a data property",
        'ex:motto a owl:DatatypeProperty . ex:guild ex:motto "onward" .',
        "ex:guild ex:motto ex:onward .",
        ("motto", "owl:DatatypeProperty"),
        is_owl_dl=False,
    ),
    Contradiction(
        "cycle in a transitive, irreflexive property",
        "ex:before a owl:TransitiveProperty, owl:IrreflexiveProperty . ex:hen ex:before ex:egg .",
        "ex:egg ex:before ex:hen .",
        ("before", "owl:IrreflexiveProperty"),
        is_owl_dl=False,
    ),
]
