"""The shortlist, the evidence, and the built-in rules that read the evidence."""

from dataclasses import replace
from importlib.resources import files

import pyoxigraph
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.ontology.names import LORE, PREFIXES, make_iri, make_literal, parse_iri
from ontolore.supervisor.gate.evidence import assess_sources
from ontolore.supervisor.gate.label_pairing import LabelInfo
from ontolore.supervisor.gate.shortlist import TaskProfile, build_shortlist, build_summary, has_paired_label

KETTLES = (
    ["Great kettle, boils fast", "I love it, works perfectly", "Excellent value and great design"],
    ["Terrible, it broke in a week", "Awful smell, a waste of money", "Poor lid, it broke and leaks"],
)
LAMPS = (
    ["A great lamp, very bright", "Love the warm light", "Excellent build, works well"],
    ["The switch broke, terrible", "What a waste of money", "Awful flicker and poor finish"],
)
MAIL = (
    ["Free entry, win cash now", "Click here to claim your prize", "Urgent: you have won a phone"],
    ["See you at the meeting", "Lunch at noon works for me", "I will send the notes tonight"],
)
WORDS = (["great", "love", "excellent", "superb"], ["terrible", "awful", "poor", "waste", "dire"])
POSITIVE_TERMS = [f"praise{number}" for number in range(30)]
NEGATIVE_TERMS = [f"fault{number}" for number in range(30)]
SENTIMENTS = ("pos", "neg")
FLIPPED_SENTIMENTS = ("neg", "pos")


class Task:
    """A task in memory, with one list of texts for each label. A label in SENTIMENTS matches a shared concept."""

    def __init__(self, name, texts_by_label, labels=SENTIMENTS, *, lexicon=False):
        rows = [(text, label) for texts, label in zip(texts_by_label, labels, strict=True) for text in texts]
        self.examples = Examples(tuple(text for text, _ in rows), tuple(label for _, label in rows))
        self.counts = Counts.from_examples(self.examples)
        label_infos = {}
        for label, example_count in zip(self.counts.labels, self.counts.documents, strict=True):
            concepts = {label.lower()} & set(SENTIMENTS)
            label_infos[label] = LabelInfo(int(example_count), frozenset({f"{name}:{label}", *concepts}))
        self.profile = TaskProfile(name, label_infos, build_summary(self.examples, self.counts), lexicon=lexicon)


def make_synthetic_task(name, labels=SENTIMENTS, *, term_slice=slice(None), repeat_count=3):
    """Return a task in which each text is a single polar term."""
    return Task(name, [terms[term_slice] * repeat_count for terms in (POSITIVE_TERMS, NEGATIVE_TERMS)], labels)


def get_shortlist(target, *sources):
    return build_shortlist(target.profile, [source.profile for source in sources])


def compute_evidence(target, *sources):
    counts = {source.profile.name: source.counts for source in sources}
    candidates = [(candidate, counts[candidate.name]) for candidate in get_shortlist(target, *sources).candidates]
    assessments = assess_sources(target.examples, target.counts, candidates)
    return {assessment.source: assessment.evidence for assessment in assessments}


def run_applicability_rules(target, *sources):
    """Return True for each source that the rules find applicable, and False for each that they find unsuitable."""
    lines = []
    for name, evidence in compute_evidence(target, *sources).items():
        facts = {"source": make_iri("task", name), "target": make_iri("task", target.profile.name)}
        facts |= {key: make_literal(value) for key, value in evidence.items()}
        lines += [f"{make_iri('assessment', name)} {getattr(LORE, key)} {node} ." for key, node in facts.items()]
    store = pyoxigraph.Store()
    store.load("\n".join(lines), pyoxigraph.RdfFormat.N_TRIPLES)
    rules = [file.read_text() for file in (files("ontolore.reasoner") / "rules").iterdir() if file.name.endswith(".rq")]
    triples = [triple for rule in rules if "?assessment" in rule for triple in store.query(rule, prefixes=PREFIXES)]
    return {
        parse_iri("task", str(triple.subject))[0]: verdict
        for predicate, verdict in ((LORE.appliesTo, True), (LORE.unsuitableFor, False))
        for triple in triples
        if str(triple.predicate) == predicate
    }


@pytest.mark.parametrize("labels", [SENTIMENTS, ("1", "0")])
def test_rules_separate_similar_opposite_and_unrelated_sources(labels):
    sources = [Task("kettles", KETTLES, labels), Task("flipped", KETTLES, labels[::-1]), Task("mail", MAIL, labels)]
    assert run_applicability_rules(Task("lamps", LAMPS, labels), *sources) == {"kettles": True, "flipped": False}


@pytest.mark.parametrize("labels", [(None, None), ("pos", None)])
def test_build_shortlist_inherits_labels_from_similar_source(labels):
    target = Task("lamps", LAMPS, labels)
    kettles = Task("kettles", KETTLES, ("POS", "NEG"))
    mail = Task("mail", MAIL, ("spam", "ham"))
    shortlist = get_shortlist(target, mail, kettles)
    assert list(shortlist.labels) == ["NEG", labels[0] or "POS"]
    assert shortlist.supplied["NEG"] == ("kettles", "NEG")
    assert has_paired_label(kettles.profile, shortlist.labels)
    assert not has_paired_label(mail.profile, shortlist.labels)
    assert run_applicability_rules(target, mail, kettles) == {"kettles": True}
    assert run_applicability_rules(target, Task("chinese", (["很好", "非常好"], ["太差", "很差"]))) == {}


def test_build_shortlist_inherits_nothing_without_paired_label():
    shortlist = get_shortlist(Task("mail", MAIL, ("spam", None)), Task("kettles", KETTLES))
    assert list(shortlist.labels) == ["spam"]
    assert shortlist.candidates == ()
    assert shortlist.supplied == {}


def test_rules_grant_only_majority_to_unlabelled_target():
    target = make_synthetic_task("new", (None, None))
    first = make_synthetic_task("a")
    second = make_synthetic_task("b")
    flipped = make_synthetic_task("flipped", FLIPPED_SENTIMENTS)
    assert run_applicability_rules(target, first, second, flipped) == {"a": True, "b": True}
    assert run_applicability_rules(target, first, flipped) == {}


def test_rules_prefer_few_labels_to_majority():
    target = make_synthetic_task("new", FLIPPED_SENTIMENTS, term_slice=slice(8), repeat_count=1)
    sources = [make_synthetic_task("a"), make_synthetic_task("b"), make_synthetic_task("flipped", FLIPPED_SENTIMENTS)]
    assert run_applicability_rules(target, *sources) == {"a": False, "b": False, "flipped": True}


def test_assess_sources_pools_significance_over_agreeing_sources():
    target = make_synthetic_task("new", FLIPPED_SENTIMENTS, term_slice=slice(8), repeat_count=1)
    disjoint = make_synthetic_task("disjoint", term_slice=slice(8, None))
    evidence = compute_evidence(target, disjoint, make_synthetic_task("whole"))["disjoint"]
    assert evidence["significance"] == 0
    assert evidence["pooledSignificance"] < -3


def test_rules_apply_to_lexicons():
    lexicons = [Task("words", WORDS, lexicon=True), Task("flipped", WORDS, FLIPPED_SENTIMENTS, lexicon=True)]
    assert run_applicability_rules(Task("lamps", LAMPS), *lexicons) == {"words": True, "flipped": False}


def test_assess_sources_ignores_unpaired_labels():
    source = Task("kettles", KETTLES)
    three_label_target = Task("lamps", (*LAMPS, ["great or awful, who knows"] * 9), (*SENTIMENTS, "unsure"))
    evidence = compute_evidence(three_label_target, source)["kettles"]
    expected = compute_evidence(Task("lamps", LAMPS), source)["kettles"]
    for key in ("similarity", "transferF1", "minorityExamples"):
        assert evidence[key] == expected[key]
    assert evidence["transferF1"] == 1


def test_assess_sources_needs_texts_only_for_transfer_f1():
    target = Task("lamps", LAMPS)
    source = Task("kettles", KETTLES)
    evidence = compute_evidence(target, source)["kettles"]
    target.examples = Examples()
    assert build_summary(target.examples, target.counts) == target.profile.summary
    expected = {key: value for key, value in evidence.items() if key != "transferF1"}
    assert compute_evidence(target, source)["kettles"] == expected


def test_build_shortlist_keeps_lexicon_and_most_similar_sources():
    mail = Task("mail", MAIL).profile
    lexicon = Task("words", (["superb"], ["dire"]), lexicon=True).profile
    copies = [replace(mail, name=f"copy{number:03}") for number in range(100, 0, -1)]
    shortlist = build_shortlist(Task("lamps", LAMPS).profile, [*copies, Task("kettles", KETTLES).profile, lexicon])
    names = [candidate.name for candidate in shortlist.candidates]
    assert names == ["words", "kettles", *(f"copy{number:03}" for number in range(1, 31))]


TEXTS = st.lists(st.lists(st.sampled_from(["good", "bad", "tea", "好"]), max_size=3).map(" ".join), max_size=4)
TASKS = st.tuples(st.tuples(TEXTS, TEXTS, TEXTS), st.tuples(*[st.sampled_from(["pos", "neg", "1", None])] * 3))


@given(TASKS, st.lists(st.tuples(TASKS, st.booleans()), max_size=4))
def test_assess_sources_is_bounded_and_pairwise(target_data, source_data):
    target = Task("new", *target_data)
    sources = [Task(f"s{index}", *task, lexicon=lexicon) for index, (task, lexicon) in enumerate(source_data)]
    evidence_by_source = compute_evidence(target, *sources)
    assert evidence_by_source == compute_evidence(target, *reversed(sources))
    for source in sources:
        evidence = evidence_by_source.get(source.profile.name)
        if not evidence:
            continue
        assert all(-1 <= evidence.get(key, 0) <= 1 for key in ("similarity", "agreement", "overlap", "transferF1"))
        if len(target.counts.labels) > 1:
            evidence_alone = compute_evidence(target, source)[source.profile.name]
            for key in evidence_alone.keys() - {"agreement", "pooledSignificance"}:
                assert evidence_alone[key] == evidence[key]
