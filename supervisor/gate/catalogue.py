"""The catalogue: the ontology, the user's facts and each task's tags and labels, with what the rules infer from them.

The gate has four steps: facts, policy, applicability and terms. The first two read only the catalogue, which is the
small part of the graph, and run here. `target_job.py` runs the last two.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, date, datetime
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from ontolore.kb import record_triples
from ontolore.kb.documents import DocumentKind, find_term_nodes
from ontolore.kb.records import hash_json
from ontolore.kb.sparql.sandbox import open_sandbox
from ontolore.kb.store import Store
from ontolore.ontology.names import LORE, RDF, SKOS, Node, Triple, make_iri
from ontolore.reasoner.engine import Engine
from ontolore.reasoner.gate import Gate, Policy, get_task_name
from ontolore.reasoner.language.rule import ANY_CLASS, Rule, Topic
from ontolore.reasoner.language.steps import PER_TARGET_TOPICS, TERM_CONCLUSIONS
from ontolore.reasoner.locality import is_separable_by_task
from ontolore.reasoner.program import Program
from ontolore.reasoner.validation.type_checks import infer_property_types, validate_comparison_types
from ontolore.supervisor.gate.builtin_upgrade import get_current_rules, get_current_schema

# The setting with a hash of the premises of the stored catalogue conclusions, apart from the tasks.
PREMISES_HASH_SETTING = "premises"
# The topics of a task's description other than its classes and tags.
_NON_TAG_TOPICS = {ANY_CLASS, LORE.name, LORE.examples, LORE.learnedAt, LORE.hasLabel, LORE.Label}


class RuleSet(NamedTuple):
    """The hashable and picklable source of a `Gate`."""

    rules: tuple[tuple[str, str], ...]  # the name and text of each enabled rule
    schema: frozenset[Triple]  # the ontology


class _Inference(NamedTuple):
    """The result of one run of the facts step."""

    engine: Engine
    conclusions: set[Triple]


class _ConclusionDiff(NamedTuple):
    """The stored conclusions of the facts step, and the changes that the changed tasks make to them."""

    stored: set[Triple]
    removed: set[Triple]
    added: set[Triple]


def get_current_date() -> date:
    """Return the date in UTC, which rules read as `lore:today`."""
    return datetime.now(UTC).date()


def get_timestamp() -> str:
    """Return the current time as records store it: in ISO 8601, in UTC, with milliseconds."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@lru_cache(maxsize=4)
def build_gate(rule_set: RuleSet) -> Gate:
    """Compile `rule_set` into a gate. The latest results are cached."""
    return Gate(Program(rule_set.rules, rule_set.schema))


def load_gate(store: Store) -> Gate:
    """Return the gate for the current rules and ontology of `store`."""
    return build_gate(_read_rule_set(store))


class Catalogue:
    """The results of the facts step and the policy step, computed on first use. Create one with `open_catalogue`.

    Attributes:
        store: The store that is read. Its tasks, rules and facts must not change while the catalogue is open.
        today: The date that the rules read.
        rule_set: The enabled rules and the ontology.
        gate: The compiled `rule_set`.
        get_task_triples: Returns the description of the stored task with a given name.
        is_incremental: True if the stored conclusions still hold for the unchanged tasks, so that the facts step need
            only run on the changed ones.
    """

    def __init__(self, store: Store, sandboxes: ExitStack, temporary_triples: Iterable[Triple] = ()) -> None:
        self.store = store
        self.today = get_current_date()
        self.rule_set = _read_rule_set(store)
        self.gate = build_gate(self.rule_set)
        self.get_task_triples: Callable[[str], list[Triple]] = cache(
            lambda name: list(record_triples.describe_task(store.tasks[name]))
        )
        self._sandboxes = sandboxes
        self._temporary_triples = set(temporary_triples)
        self._base_triples = _read_base_triples(store, self.rule_set.schema)
        # Task name -> its new description, which is empty if the task is deleted.
        self._changed_tasks = {
            name: new for (kind, name), (_, new) in store.documents.changes.items() if kind == DocumentKind.TASK
        }

        date_premise = LORE.today in self.gate.facts_plan.read_topics and str(self.today)
        self._premises_hash = hash_json(self.rule_set.rules, sorted(self._base_triples), date_premise)
        # A label that the user's facts declare might belong to any task, or to none.
        has_stated_label = any(predicate == LORE.hasLabel for _, predicate, _ in self._base_triples)
        self._are_tasks_independent = is_separable_by_task(self.gate) and not has_stated_label
        self.is_incremental = (
            self._are_tasks_independent
            and self._premises_hash == store.get_setting(PREMISES_HASH_SETTING)
            and all(self._changed_tasks.values())
        )

    @cached_property
    def asserted(self) -> set[Triple]:
        """The ontology, the user's facts and the descriptions of all tasks."""
        return self._base_triples | self.store.documents.get_all_triples(DocumentKind.TASK) | self._temporary_triples

    @cached_property
    def inferred(self) -> set[Triple]:
        """The conclusions of the facts step."""
        if not self.is_incremental:
            return self._full_inference.conclusions
        stored, removed, added = self._conclusion_diff
        return (stored - removed) | added if removed or added else stored

    @property
    def engine(self) -> Engine:
        """An engine on the whole catalogue, with the derivation of each conclusion."""
        return self._full_inference.engine

    @property
    def change_engine(self) -> Engine:
        """An engine on the part of the catalogue that is needed to infer from the current change, and to check it."""
        return self._incremental_inference.engine if self.is_incremental else self.engine

    @cached_property
    def policy(self) -> Policy:
        """The policy step, on a graph with only those facts about tasks that its rules read."""
        if any(rule.matches_any_node for rule in self.gate.policy_plan.rules):
            return Policy(self.gate, self._create_engine(self.asserted | self.inferred, self._sandboxes))
        topics = self.gate.policy_plan.read_topics | self.gate.pre_policy_plan.read_topics
        task_triples = self.asserted if topics & _NON_TAG_TOPICS else self._tag_triples
        triples = (*_filter_by_topic(topics, task_triples), *_filter_by_topic(topics, self.inferred))
        return Policy(self.gate, self._create_engine(triples, self._sandboxes))

    @cached_property
    def version(self) -> str:
        """A hash of the last two steps' rules, the facts that they read, and the date if the gate reads it."""
        applicability_plan = self.gate.applicability_plan
        terms_plan = self.gate.terms_plan
        rules = {*applicability_plan.rules, *terms_plan.rules}
        facts: Iterable[Triple] = self._base_triples
        # A user's rule may match any term that a fact mentions, so then all facts count.
        if all(rule.is_built_in or rule.is_axiom for rule in rules):
            topics = applicability_plan.read_topics | terms_plan.read_topics | PER_TARGET_TOPICS | TERM_CONCLUSIONS
            facts = _filter_by_topic(topics, facts)
        return hash_json(_serialize_rules(rules), sorted(facts), self.gate.reads_date and str(self.today))

    @cached_property
    def public_version(self) -> str:
        """A hash of the ontology, the user's facts, and the rules whose conclusions are materialised for queries."""
        return hash_json(_serialize_rules(self.gate.public_plan.rules), sorted(self._base_triples))

    @contextmanager
    def open_chunk_engine(self) -> Iterator[Engine]:
        """Yield a separate engine, with only the part of the catalogue that inference on terms and models needs."""
        triples = self._lexicon_triples if self._are_tasks_independent else self.asserted
        with ExitStack() as sandboxes:
            engine = self._create_engine(triples, sandboxes)
            engine.run_plan(self.gate.facts_plan)
            yield engine

    def validate_comparison_types(self, rules: Collection[Rule]) -> None:
        """Check the comparisons in `rules` against the property types in the ontology and the facts.

        Raises:
            RuleError: If a rule compares values of different types.
        """
        topics = {topic for rule in rules for topic in (*rule.read_topics, rule.concluded_topic)}
        facts = (fact for triples in (self._tag_triples, self.inferred) for fact in triples if fact[1] in topics)
        property_types = infer_property_types((*self._base_triples, *facts))
        for rule in rules:
            validate_comparison_types(rule, property_types)

    def find_forbidden_tasks(self, target: str) -> dict[str, list[str]]:
        """Return each stored task that the policy step forbids for `target`, with the rules that forbid it."""
        forbidden = self.policy.find_forbidden_sources(target)
        return {name: rules for name, rules in forbidden.items() if name in self.store.tasks}

    def store_conclusions(self) -> list[str]:
        """Store the conclusions of the facts step, and return the tasks for which they may have changed."""
        documents = self.store.documents
        if not self.is_incremental:
            documents.put_triples(DocumentKind.CATALOGUE_INFERRED, "", self.inferred)
        elif self._changed_tasks:
            diff = self._conclusion_diff
            documents.patch_triples(DocumentKind.CATALOGUE_INFERRED, "", diff.removed, diff.added)
        self.store.put_setting(PREMISES_HASH_SETTING, self._premises_hash)
        return list(self._changed_tasks if self.is_incremental else self.store.tasks)

    def filter_contained(self, triples: Collection[Triple]) -> set[Triple]:
        """Return those of `triples` that are in the catalogue, asserted or inferred."""
        task_triples: set[Triple] = set()
        for name in {get_task_name(subject) for subject, _, _ in triples}:
            if name:
                task_triples |= self.store.documents.get_triples(DocumentKind.TASK, name)
        return {fact for fact in triples if fact in self._base_triples or fact in task_triples or fact in self.inferred}

    def get_property_values(self, predicate: Node) -> list[tuple[Node, Node]]:
        """Return the subject and value of each stated or inferred fact with `predicate`, but not of tasks' records."""
        return self._values_by_predicate[predicate]

    def get_label_matches(self, task: str, label: str) -> tuple[set[Node], set[Node]]:
        """Return the values of `skos:exactMatch`, and those of `skos:broadMatch`, for `label` of `task`."""
        node = make_iri("label", task, label)
        return self._label_matches[node, SKOS.exactMatch], self._label_matches[node, SKOS.broadMatch]

    def get_label_concept(self, task: str, label: str) -> Node | None:
        """Return the shared concept that the polarities of `label` of `task` vote for, preferring a broader one."""
        exact_matches, broader_matches = self.get_label_matches(task, label)
        for matches in (broader_matches, exact_matches):
            concepts = [node for node in matches if not get_task_name(node)]
            if concepts:
                return min(concepts)
        return None

    def get_visible_triples(self, tasks: set[str]) -> list[Triple]:
        """Return the date and the asserted facts that mention no task outside `tasks`."""
        base_triples = (triple for triple, mentioned_tasks in self._tasks_by_triple if mentioned_tasks <= tasks)
        task_triples = (triple for name in sorted(tasks) for triple in self.get_task_triples(name))
        return [*base_triples, *task_triples, record_triples.describe_clock(self.today)]

    @cached_property
    def _conclusion_diff(self) -> _ConclusionDiff:
        stored = self.store.documents.get_triples(DocumentKind.CATALOGUE_INFERRED)
        temporary_tasks = (get_task_name(subject) for subject, _, _ in self._temporary_triples)
        changed_tasks = {*self._changed_tasks, *temporary_tasks}
        if not changed_tasks:
            return _ConclusionDiff(stored, set(), set())
        current = set()
        for fact in self._incremental_inference.conclusions:
            name = get_task_name(fact[0])
            if name in changed_tasks or name not in self.store.tasks:
                current.add(fact)
        previous = {fact for fact in stored if get_task_name(fact[0]) in changed_tasks}
        return _ConclusionDiff(stored, removed=previous - current, added=current - stored)

    @cached_property
    def _tag_triples(self) -> set[Triple]:
        """The tasks' classes and tags."""
        descriptions = (record_triples.describe_task(task, brief=True) for task in self.store.tasks.values())
        return self._temporary_triples.union(*descriptions)

    @cached_property
    def _lexicon_triples(self) -> set[Triple]:
        """The lexicons' class. Every partial catalogue needs these, as built-in rules read them under negation."""
        lexicons = (name for name, task in self.store.tasks.items() if task.lexicon)
        return {(make_iri("task", name), RDF.type, LORE.Lexicon) for name in lexicons}

    @cached_property
    def _full_inference(self) -> _Inference:
        return self._run_facts_step(self.asserted)

    @cached_property
    def _incremental_inference(self) -> _Inference:
        return self._run_facts_step(self._temporary_triples.union(self._lexicon_triples, *self._changed_tasks.values()))

    def _run_facts_step(self, triples: Iterable[Triple]) -> _Inference:
        engine = self._create_engine(triples, self._sandboxes)
        return _Inference(engine, set(engine.run_plan(self.gate.facts_plan)))

    def _create_engine(self, triples: Iterable[Triple], sandboxes: ExitStack) -> Engine:
        """Return an engine on the base triples, the date and `triples`. Its graph is closed with `sandboxes`."""
        graph = sandboxes.enter_context(open_sandbox(self._base_triples))
        new_triples = (triple for triple in triples if triple not in self._base_triples)
        graph.add_triples([*new_triples, record_triples.describe_clock(self.today)])
        return Engine(graph)

    @cached_property
    def _tasks_by_triple(self) -> list[tuple[Triple, set[str]]]:
        """Each base triple, in order, with the tasks that its subject and value belong to."""
        return [(triple, set(filter(None, map(get_task_name, triple[::2])))) for triple in sorted(self._base_triples)]

    @cached_property
    def _values_by_predicate(self) -> defaultdict[Node, list[tuple[Node, Node]]]:
        values = defaultdict(list)
        for subject, predicate, value in (*self._base_triples, *self.inferred):
            values[predicate].append((subject, value))
        return values

    @cached_property
    def _label_matches(self) -> defaultdict[tuple[Node, Node], set[Node]]:
        matches = defaultdict(set)
        for predicate in (SKOS.exactMatch, SKOS.broadMatch):
            for subject, value in self.get_property_values(predicate):
                matches[subject, predicate].add(value)
        return matches


@contextmanager
def open_catalogue(store: Store, temporary_triples: Iterable[Triple] = ()) -> Iterator[Catalogue]:
    """Open the catalogue of a store.

    Args:
        store: The store to read.
        temporary_triples: The description of a task that is not stored.

    Yields:
        The catalogue. Its SPARQL sandboxes are released on exit.
    """
    with ExitStack() as sandboxes:
        yield Catalogue(store, sandboxes, temporary_triples)


def _read_rule_set(store: Store) -> RuleSet:
    rules = tuple((rule.name, rule.text) for rule in get_current_rules(store).values() if rule.enabled)
    return RuleSet(rules, frozenset(get_current_schema(store)))


def _read_base_triples(store: Store, schema: frozenset[Triple]) -> set[Triple]:
    """Return the ontology and the user's facts, with a description of each term that they mention."""
    triples = store.documents.get_all_triples(DocumentKind.FACTS) | schema
    return triples | {triple for term in find_term_nodes(triples) for triple in record_triples.describe_term(term)}


def _serialize_rules(rules: Iterable[Rule]) -> list[tuple[str, Triple, str]]:
    return sorted((rule.name, rule.head, rule.build_body()) for rule in rules)


def _filter_by_topic(topics: Collection[Topic], triples: Iterable[Triple]) -> Iterator[Triple]:
    """Yield the triples whose predicate, or whose class in the case of `rdf:type`, is in `topics`."""
    has_any_class = ANY_CLASS in topics
    return (
        fact for fact in triples if fact[1] in topics or (fact[1] == RDF.type and (has_any_class or fact[2] in topics))
    )
