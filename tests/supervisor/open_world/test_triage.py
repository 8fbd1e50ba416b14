import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ontolore import Lore
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.errors import InputError, OntoloreError
from ontolore.interfaces.cli import main
from ontolore.supervisor.gate.evidence import compute_text_evidence
from ontolore.supervisor.mining.term_statistics import WordFrequencies

PARTS = {
    "kettles": "kettle lid spout handle filter",
    "tents": "tent pole zip peg flap",
    "phones": "phone screen battery camera charger",
}
ADJECTIVES = {"positive": "great superb sturdy lovely perfect", "negative": "awful broken flimsy useless poor"}
OPPOSITE_LABELS = {"positive": "negative", "negative": "positive"}


def generate_reviews(topic, seed, size=80):
    generator = random.Random(seed)
    parts = PARTS[topic].split()
    labels = [*ADJECTIVES] * (size // 2)
    texts = []
    for label in labels:
        adjectives = ADJECTIVES[label].split()
        clauses = [f"the {generator.choice(parts)} is {generator.choice(adjectives)}" for _ in range(2)]
        texts.append(" and ".join(clauses))
    return texts, labels


@pytest.fixture(scope="module")
def shop_directory(tmp_path_factory):
    with Lore(tmp_path_factory.mktemp("triage") / "kb") as lore:
        lore.learn("kettles", *generate_reviews("kettles", 0), tags={"owner": "public"})
        lore.learn("tents", *generate_reviews("tents", 1), tags={"owner": "acme", "tier": 1})
    return lore.folder


@pytest.fixture
def shop(shop_directory, copy_knowledge_base):
    return copy_knowledge_base(shop_directory)


def query_verdicts(lore):
    return dict(map(tuple, lore.query("SELECT ?name ?verdict { [] lore:name ?name ; lore:verdict ?verdict }")))


def test_triage_recognises_known_task(shop):
    texts, labels = generate_reviews("kettles", 7)
    report = shop.triage(texts, labels)
    unlabelled_report = shop.triage(texts)
    assert (report.verdict, report.task, report.provisional, report.score) == ("known", "kettles", False, 1)
    assert (
        unlabelled_report.verdict,
        unlabelled_report.task,
        unlabelled_report.provisional,
        unlabelled_report.score,
    ) == ("known", "kettles", True, None)
    assert "known-task" in str(report.reason)
    assert "--task kettles" in report.advice
    assert [task.name for task in shop.tasks()] == ["kettles", "tents"]


def test_triage_separates_related_from_novel(shop):
    report = shop.triage(*generate_reviews("phones", 7))
    assert (report.verdict, report.related, report.gain_expected) == ("related", ["kettles"], True)
    texts = [
        f"{verb} my {thing} please"
        for verb in ("freeze", "open", "close", "show")
        for thing in ("account", "card", "loan")
    ]
    assert {shop.triage(texts, labels).verdict for labels in (None, ["positive", "negative"] * 6)} == {"novel"}


def test_triage_expects_less_gain_if_source_lacks_label(shop):
    texts, labels = generate_reviews("phones", 7, 600)
    neutral = [f"is the phone {number} in stock" for number in range(150)]
    reports = [shop.triage(texts, labels), shop.triage(texts + neutral, labels + ["neutral"] * 150)]
    assert [(report.related, report.gain_expected) for report in reports] == [(["kettles"], True), (["kettles"], False)]


@pytest.mark.parametrize(
    ("labels", "finding"), [(OPPOSITE_LABELS, "contradicts"), ({"positive": 1, "negative": 0}, "other labels")]
)
def test_triage_flags_flipped_or_other_labels(shop, labels, finding):
    texts, true_labels = generate_reviews("kettles", 7)
    report = shop.triage(texts, [labels[label] for label in true_labels])
    assert (report.verdict, report.evidence[0].task, report.evidence[0].finding) == ("novel", "kettles", finding)
    assert "--label-map" in report.advice
    assert report.needs_review


def test_triage_ignores_forbidden_task(shop):
    examples = generate_reviews("tents", 7)
    tags = {"owner": "zenith"}
    assert shop.triage(*examples, tags={"owner": "acme"}).task == "tents"
    reports = [shop.triage(*arguments, tags=tags) for arguments in (examples, examples[:1])]
    assert reports[0].verdict == "related"
    assert "tents" not in str(reports)
    shop.forget("tents")
    assert reports == [shop.triage(*arguments, tags=tags) for arguments in (examples, examples[:1])]


def test_triage_does_not_score_forbidden_lineage(shop):
    shop.rules.add('CONSTRUCT { task:kettles lore:forbiddenFor ?target } WHERE { ?target tag:use "ads" }', name="ads")
    report = shop.triage(*generate_reviews("tents", 7), tags={"owner": "acme", "use": "ads"})
    assert (report.task, report.score) == ("tents", None)


def test_triage_rejects_invalid_input(shop, tmp_path):
    with pytest.raises(InputError, match="no texts"):
        shop.triage(["", " "])
    with pytest.raises(InputError, match="one type"):
        shop.triage(["fine"], tags={"tier": "gold"})
    with pytest.raises(OntoloreError, match="no knowledge base"):
        Lore(tmp_path / "absent").triage(["fine"])
    assert shop.triage(":)").verdict == "novel"


def test_learn_stores_verdict_and_changes_update_it(shop):
    result = shop.learn("more", *generate_reviews("kettles", 7), tags={"owner": "public"})
    assert (result.triage.task, result.reuse) == ("kettles", None)
    assert "known as kettles" in str(result)
    assert shop.query("ASK { task:more lore:knownAs task:kettles }")
    assert query_verdicts(shop) == {"kettles": "novel", "tents": "related", "more": "known"}
    assert shop.learn("more", ["a great lid"], ["positive"], tags={"owner": "public"}).triage is None
    shop.rules.add(shop.rules.show("known-task").text.replace("?texts >= 10", "?texts >= 500"), name="known-task")
    assert query_verdicts(shop)["more"] == shop.triage(*generate_reviews("kettles", 8)).verdict == "related"
    shop.forget("kettles")
    assert query_verdicts(shop) == {"tents": "novel", "more": "novel"}
    assert "kettles" not in shop.export()


def test_rule_can_read_known_as(shop):
    rule = """CONSTRUCT { ?source lore:unsuitableFor ?target }
    WHERE { ?target lore:knownAs ?twin . [] lore:source ?source ; lore:target ?target FILTER(?source != ?twin) }"""
    shop.rules.add(rule, name="only-the-twin")
    assert shop.learn("more", *generate_reviews("tents", 7), tags={"owner": "acme"}).granted == ["tents"]


def test_families_follow_rules_and_forget(shop):
    def query_families():
        rows = shop.query("SELECT ?name ?family { [] lore:name ?name ; lore:inFamily ?family . ?family a lore:Family }")
        return {row.name: row.family.rpartition(":")[2] for row in rows}

    shop.learn("phones", *generate_reviews("phones", 2), tags={"owner": "acme"})
    texts, labels = generate_reviews("phones", 3)
    shop.learn("contrary", texts, [OPPOSITE_LABELS[label] for label in labels], tags={"owner": "acme"})
    assert query_families() == dict.fromkeys(["kettles", "tents", "phones"], "kettles")
    shop.forget("kettles")
    assert query_families() == dict.fromkeys(["tents", "phones"], "phones")
    shop.rules.remove("similar-tasks")
    assert query_families() == {}


def test_triage_command_reads_columns_and_tags(shop, write, capsys):
    rows = "\n".join(f"{label},{text}" for text, label in zip(*generate_reviews("tents", 7), strict=True))
    options = ["--text-column", "said", "--label-column", "mood", "--kb", str(shop.folder), "--json"]

    def run_triage(*extra_options):
        with pytest.raises(SystemExit):
            main(["triage", str(write("new.csv", f"mood,said\n{rows}")), *options, *extra_options])
        captured = capsys.readouterr()
        output = json.loads(captured.out)
        return output["verdict"], output["provisional"], "--tag owner" in captured.err

    assert run_triage("--tag", "owner=acme") == ("known", False, False)
    assert run_triage("--tag", "owner=acme", "--no-labels") == ("known", True, False)
    assert run_triage() == ("related", False, True)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([20, 60, 300]), st.sampled_from([100, 300]))
def test_resemblance_separates_topics_at_any_size(seed, size, source_size):
    source = Counts.from_examples(Examples(*map(tuple, generate_reviews("kettles", seed, source_size))))
    samples = (Examples(*map(tuple, generate_reviews(topic, seed + 1, size))) for topic in ("kettles", "tents"))
    same, other = (
        compute_text_evidence(WordFrequencies.from_examples(examples, Counts.from_examples(examples)), source)[
            "resemblance"
        ]
        for examples in samples
    )
    assert other < 0.5 < 0.9 < same < 1.2


def test_triage_advice_has_caveats(shop):
    texts, labels = generate_reviews("kettles", 5)
    assert "learn --task kettles" in shop.triage(texts[::2], labels[::2]).advice
    assert "try 20 or more" in shop.triage(texts[:4], labels[:4]).advice
