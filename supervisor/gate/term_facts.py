"""The input of the gate's terms step: votes and polarities and, if a rule reads them, names, lemmas and spellings."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ontolore.corpus.counts import Counts
from ontolore.corpus.grant import Vote
from ontolore.corpus.terms import merge_unique_ids, normalise_term, spell_from_words
from ontolore.kb import record_triples
from ontolore.kb.records import ENTITY_LEMMA, Decision, LexicalRecord
from ontolore.ontology.core import get_class_properties
from ontolore.ontology.names import LORE, Triple, make_iri, parse_value
from ontolore.reasoner.language.rule import Rule
from ontolore.reasoner.language.steps import VOTE_TOPICS
from ontolore.reasoner.program import Plan
from ontolore.supervisor.mining.task_cache import MinedData, TaskDataCache, filter_occurring_terms
from ontolore.supervisor.mining.votes import tally_votes

_NAME_PROPERTIES = {LORE.namingTasks, LORE.namedIn}
# A rule with only these keywords and operators can match a term only by a literal in the rule or in some fact.
_EXACT_MATCH_TOKENS = {"FILTER", "IN", "VALUES", "BIND", "AS", "LCASE", "STR", "UNION", *"(){},.;=/|", "&&", "||"}
# The latest inputs and result of `compute_source_votes`, as one tuple so that threads replace them atomically. The gate
# and then the grant request the same votes, and so does each correction.
_vote_cache: list[tuple[object, tuple[Vote, ...]]] = [(None, ())]


@dataclass(frozen=True)
class Vocabulary:
    """The data about some tasks' terms that rules may read, by task name."""

    mined_data: dict[str, MinedData]
    lexical_records: dict[str, LexicalRecord]  # empty unless a rule reads names or lemmas

    @classmethod
    def from_cache(cls, task_cache: TaskDataCache, plan: Plan, tasks: Sequence[str]) -> Vocabulary:
        """Read the data of `tasks` that the rules in `plan` need."""
        lexical_records = {}
        if plan.read_topics & {*_NAME_PROPERTIES, LORE.lemma}:
            lexical_records = {name: task_cache.store.get_lexical_record(name) for name in tasks}
        return cls({name: task_cache.get_mined_data(name) for name in tasks}, lexical_records)


def compute_source_votes(get_mined_data: Callable[[str], MinedData], decision: Decision) -> tuple[Vote, ...]:
    """Tally the polarities of a target's granted sources, under the target's labels.

    Args:
        get_mined_data: Returns the data of the source with a given name.
        decision: The target's decision.
    """
    sources = {name: get_mined_data(name) for name in decision.granted}
    inputs = {name: (source.polarity_rows, dict(decision.pairings[name])) for name, source in sources.items()}
    cached_inputs, votes = _vote_cache[0]
    if inputs != cached_inputs:
        votes = tally_votes((source.polarities, decision.pairings[name]) for name, source in sources.items())
        _vote_cache[0] = inputs, votes
    return votes


def iter_term_facts(
    vocabulary: Vocabulary,
    plan: Plan,
    target: str,
    decision: Decision,
    graph_triples: Sequence[Triple],
    extra_terms: Iterable[str],
) -> Iterator[Triple]:
    """Generate the facts about terms that the rules of the terms step can read, and as few others as possible.

    Args:
        vocabulary: The data of the target and its shortlisted sources.
        plan: The rules of the terms step.
        target: The name of the target.
        decision: The result of the applicability step. Only its granted sources contribute facts.
        graph_triples: The facts that are already in the graph.
        extra_terms: Terms to describe in any case.

    Yields:
        The facts to add to the graph. Some may repeat.
    """
    user_rules = [rule for stratum in plan.strata for rule in stratum if not rule.is_built_in]
    mined_data = vocabulary.mined_data
    tasks = (target, *decision.granted)
    terms = set(extra_terms)

    reads_source_polarities = any(
        rule.read_topics & {LORE.Polarity, *get_class_properties(LORE.Polarity)} for rule in user_rules
    )
    for name in tasks if reads_source_polarities else (target,):
        yield from record_triples.describe_polarities(name, mined_data[name].polarities)

    # Most terms have a single vote, which no built-in rule matches.
    needs_all_votes = bool(terms) or any(rule.read_topics & {*VOTE_TOPICS, LORE.term} for rule in user_rules)
    votes = compute_source_votes(mined_data.__getitem__, decision)
    for vote in votes:
        if needs_all_votes or vote.votes_for + vote.votes_against > 1:
            concept = decision.concepts[vote.label]
            yield from record_triples.describe_vote(make_iri("term", vote.term), concept, *vote[2:])

    if plan.read_topics & _NAME_PROPERTIES:
        yield from _iter_name_facts({name: vocabulary.lexical_records[name] for name in tasks})
    if LORE.lemma in plan.read_topics:
        yield from _iter_lemma_facts((vocabulary.lexical_records[name], mined_data[name].counts) for name in tasks)

    spelling_rules = [rule for rule in user_rules if rule.read_topics & {LORE.text, LORE.Term}]
    if spelling_rules:
        source_counts = [mined_data[name].counts for name in decision.granted]
        terms.update(_iter_matchable_terms(source_counts, spelling_rules, graph_triples))
    if terms:
        terms.update(vote.term for vote in votes)
        terms.update(polarity.term for polarity in mined_data[target].polarities)
        for term in terms:
            yield from record_triples.describe_term(make_iri("term", term))


def has_inexact_text_match(rule: Rule) -> bool:
    """Return True if `rule` might match a bigram that is not a literal in any rule or fact, as a regex can."""
    if LORE.text not in rule.read_topics:
        return False
    if any(condition.kind != "triple" and not condition.tokens for condition in rule.conditions):
        return True  # a condition without tokens cannot be inspected
    return any(token.kind in ("word", "mark") and token.text not in _EXACT_MATCH_TOKENS for token in rule.iter_tokens())


def _iter_name_facts(records: Mapping[str, LexicalRecord]) -> Iterator[Triple]:
    """Yield the names in each task's record, and for each name the number of these tasks that have it."""
    for task, record in records.items():
        yield from record_triples.describe_entity_names(task, record.names)
    task_counts = Counter(term for record in records.values() for term in record.names)
    for term, task_count in task_counts.items():
        node = make_iri("term", term)
        yield from record_triples.describe_term(node)
        yield from record_triples.describe_lemma_counts(node, {ENTITY_LEMMA: task_count})


def _iter_lemma_facts(tasks: Iterable[tuple[LexicalRecord, Counts]]) -> Iterator[Triple]:
    """Yield the lemma of every word in each task."""
    pairs = {(word, record.lemmas.get(word, word)) for record, counts in tasks for word in counts.words}
    for word, lemma in pairs:
        yield from record_triples.describe_lemma_counts(make_iri("term", word), {lemma: 1})


def _iter_matchable_terms(
    source_counts: Sequence[Counts], rules: Sequence[Rule], graph_triples: Sequence[Triple]
) -> Iterator[str]:
    """Yield every term of the sources that `rules` could match, since a learner could transfer any of them."""
    if any(map(has_inexact_text_match, rules)):
        seen_ids = np.zeros(0, np.int64)
        for counts in source_counts:
            yield from spell_from_words(counts.words, np.setdiff1d(counts.ids, seen_ids, assume_unique=True))
            seen_ids = merge_unique_ids(seen_ids, counts.ids)
        return
    # Otherwise all words suffice, with the bigrams that occur as literals.
    for counts in source_counts:
        yield from counts.words
    nodes = {value for _, _, value in graph_triples}
    nodes.update(pattern.triple[2] for rule in rules for pattern in rule.patterns)
    nodes.update(token.text for rule in rules for token in rule.iter_tokens())
    literals = [str(parse_value(node)) for node in nodes if node.startswith('"')]
    yield from map(normalise_term, filter_occurring_terms(source_counts, literals))
