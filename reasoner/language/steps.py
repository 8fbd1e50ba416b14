"""The step in which each topic's facts are complete. A rule may not read a topic of a later step than its head."""

from enum import IntEnum

from ontolore.ontology.core import get_class_properties, get_core_names
from ontolore.ontology.names import LORE, PREFIXES, PROV, SKOS, Node
from ontolore.reasoner.language.rule import Topic


class Step(IntEnum):
    """The steps of inference, in order."""

    FACTS = 0  # tags, dates, labels and users' facts
    POLICY = 1
    APPLICABILITY = 2
    TERMS = 3
    REPORT = 4  # models, runs, families and candidates, which only users' own conclusions may depend on

    def __str__(self) -> str:
        return self.name.lower()


# Relations from a target to a source.
TASK_RELATIONS = frozenset({LORE.similarTo, LORE.knownAs, LORE.relatedTo, LORE.gainsFrom})
VERDICT_TOPICS = TASK_RELATIONS | {LORE.appliesTo, LORE.unsuitableFor, LORE.mayUse}
TERM_CONCLUSIONS = frozenset({LORE.generallySignals, LORE.DomainDependent, LORE.blockedFor, LORE.signals})
# Conclusions that only the gate infers, for one target at a time.
PER_TARGET_TOPICS = VERDICT_TOPICS | {LORE.forbiddenFor, LORE.blockedFor, LORE.signals}
# The built-in topics that rules and axioms may conclude. Typing axioms may also conclude built-in classes.
CONCLUDABLE_TOPICS = (PER_TARGET_TOPICS | TERM_CONCLUSIONS | {LORE.Entity}) - {LORE.mayUse}

VOTE_TOPICS = get_class_properties(LORE.Vote) | {LORE.Vote}
TERM_TOPICS = VOTE_TOPICS | {
    *(LORE.term, LORE.text, LORE.Term, LORE.Entity, LORE.DomainDependent, LORE.generallySignals),
    *(LORE.lemma, LORE.namingTasks),
}
MODEL_TOPICS = frozenset({LORE.Model, LORE.Student, LORE.Teacher, LORE.Run, PROV.endedAtTime}).union(
    *map(get_class_properties, (LORE.Model, LORE.Student, LORE.Run)), {PROV.wasDerivedFrom, PROV.wasGeneratedBy}
)
_STEP_BY_TOPIC = {
    **dict.fromkeys(get_core_names() | {SKOS.exactMatch, SKOS.broadMatch, SKOS.Concept}, Step.FACTS),
    LORE.forbiddenFor: Step.POLICY,
    **dict.fromkeys(VERDICT_TOPICS | get_class_properties(LORE.Assessment) | {LORE.Assessment}, Step.APPLICABILITY),
    **dict.fromkeys(TERM_TOPICS | TERM_CONCLUSIONS | get_class_properties(LORE.Polarity), Step.TERMS),
    **dict.fromkeys((LORE.Polarity, LORE.mayUse, LORE.namedIn), Step.TERMS),
    **dict.fromkeys(MODEL_TOPICS | {LORE.servedBy, LORE.verdict, LORE.inFamily, LORE.Family}, Step.REPORT),
    **dict.fromkeys(get_class_properties(LORE.Candidate) | {LORE.Candidate}, Step.REPORT),
}


def get_fixed_step(topic: Topic) -> Step | None:
    """Return the step of a built-in topic or tag, or None for a user's topic, whose step depends on its rules."""
    return Step.FACTS if is_tag(topic) else _STEP_BY_TOPIC.get(topic)


def is_tag(node: Node) -> bool:
    """Return True if `node` is an IRI in the `tag:` namespace."""
    return node.startswith(PREFIXES["tag"], 1)
