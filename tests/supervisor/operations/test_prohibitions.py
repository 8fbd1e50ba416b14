"""A typo or a name collision never lifts a prohibition."""

import shutil

import pytest

from ontolore import Lore, LoreClassifier
from ontolore.errors import InputError, NoModelError, RuleError
from ontolore.kb import record_triples
from ontolore.kb.records import RuleRecord, TaskRecord
from ontolore.ontology.names import make_literal
from ontolore.reasoner.builtin_rules import get_built_in_rules
from ontolore.reasoner.language.parser import parse_rule
from ontolore.reasoner.validation.references import ReferenceChecker
from ontolore.supervisor.gate.tags import apply_tag_changes, put_task
from ontolore.supervisor.operations.rule_validation import check_task_names

TEXTS = ["good", "very good", "bad", "very bad"]
LABELS = ["positive", "positive", "negative", "negative"]
RULE_TEMPLATE = "# A reason.\nCONSTRUCT { ?s lore:forbiddenFor ?t } WHERE { ?s a lore:Task . ?t a lore:Task . %s }"
NO_KETTLES = RULE_TEMPLATE % "FILTER(?s = task:kettles)"
NO_FILMS = RULE_TEMPLATE % "FILTER(?s = task:films)"


@pytest.fixture(scope="module")
def two_task_directory(tmp_path_factory):
    with Lore(tmp_path_factory.mktemp("pair") / "kb") as lore:
        for name in ("kettles", "films"):
            lore.learn(name, TEXTS, LABELS)
    return lore.folder


@pytest.fixture
def two_task_lore(two_task_directory, lore):
    shutil.copytree(two_task_directory, lore.folder)
    return lore


def put_raw_tags(store, name, tags):
    """Store tags without the validation of `Lore.tag`, as release 0.3.0 did."""
    changes = {key: make_literal(value) for key, value in tags.items()}
    put_task(store, apply_tag_changes(store.tasks[name], changes))


def is_forbidden(lore, source, target):
    return bool(lore.query(f"ASK {{ task:{source} lore:forbiddenFor task:{target} }}"))


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("FILTER(?s = task:ketles)", "there is no task ketles. Did you mean kettles?"),
        ("?s lore:hasLabel <urn:ontolore:label:ketles:positive>", "there is no task ketles. Did you mean kettles?"),
        ('?s lore:name "Kettles"', "there is no task Kettles. Did you mean kettles?"),
        ('?s lore:name ?n FILTER("ketles" = ?n)', "there is no task ketles. Did you mean kettles?"),
        ('?s lore:name ?n FILTER(?n NOT IN ("kettles", "pans"))', "there is no task pans."),
        ('?s lore:name ?n VALUES ?n { "kettles" "pans" }', "there is no task pans."),
        ('?s tag:sector "kitchn"', 'no task has tag:sector "kitchn". Did you mean "kitchen"?'),
        ('?s tag:owner ?o FILTER(?o = "Client1")', 'no task has tag:owner "Client1". Did you mean "client1"?'),
        (
            'FILTER(?s = "kettles")',
            '?s is a task, which never equals the text "kettles". Compare it with task:NAME, or compare its lore:name.',
        ),
        ("FILTER(?s = task:kettles)", None),
        ('?s tag:sector "media"', None),
        ('?s tag:owner "client2"', None),
        ('?s lore:name ?n FILTER(STRSTARTS(?n, "ket") || LCASE(?n) = "pans")', None),
    ],
)
def test_reference_checker_finds_names_that_match_nothing(condition, expected):
    task = TaskRecord(
        "kettles",
        learned_at="2024-05-01T10:00:00+00:00",
        tags={"sector": make_literal("kitchen"), "owner": make_literal("client1")},
    )
    text = RULE_TEMPLATE % condition
    messages = ReferenceChecker(record_triples.describe_task(task)).find_unknown_references(
        list(parse_rule("r", text)), text
    )
    assert list(messages) == ([f"r.rq, line 2: {expected}"] if expected else [])


def test_rules_add_needs_force_for_unknown_task(two_task_lore):
    rule = "CONSTRUCT { task:ketles lore:forbiddenFor ?t } WHERE { ?t a lore:Task }"
    with pytest.raises(RuleError, match=r"no task ketles\. Did you mean kettles\?.*--force"):
        two_task_lore.rules.add(rule, name="policy")
    two_task_lore.rules.add(rule, name="policy", force=True)
    assert two_task_lore.learn("ketles", TEXTS, LABELS).trained
    assert is_forbidden(two_task_lore, "ketles", "films")


def test_check_task_names_rejects_rule_of_experiment():
    check_task_names([RuleRecord("policy", NO_KETTLES)], ["kettles"])
    with pytest.raises(RuleError, match="no task kettles"):
        check_task_names([RuleRecord("policy", NO_KETTLES)], ["films"])


def test_import_needs_force_for_unknown_task(two_task_lore, write):
    facts = write("facts.ttl", "\ntask:ketles lore:forbiddenFor task:films .")
    with pytest.raises(InputError, match=r"line 2: there is no task ketles\. Did you mean kettles\?.*--force"):
        two_task_lore.import_(facts)
    assert two_task_lore.import_(facts, force=True).summary == "facts.ttl: 1 triple added, 0 removed."


def test_import_warns_of_label_match_for_unknown_task(two_task_lore, write):
    result = two_task_lore.import_(write("labels.ttl", "label:ketles:happy skos:exactMatch lore:Positive ."))
    assert result.warnings == ["labels.ttl: there is no task ketles. Did you mean kettles?"]


def test_rules_add_needs_force_to_lift_prohibition(two_task_lore):
    two_task_lore.rules.add(NO_KETTLES, name="policy")
    with pytest.raises(RuleError, match=r"now forbidden:\n  kettles for films\nNothing was changed.*--force"):
        two_task_lore.rules.add(NO_FILMS, name="policy")
    assert two_task_lore.rules.show("policy").text == NO_KETTLES
    two_task_lore.rules.add(RULE_TEMPLATE % "", name="policy")  # stricter
    two_task_lore.rules.add(NO_FILMS, name="policy", force=True)
    assert not is_forbidden(two_task_lore, "kettles", "films")


def test_rules_add_accepts_replacement_whose_pairs_stay_forbidden(two_task_lore):
    two_task_lore.rules.add(NO_KETTLES, name="policy")
    two_task_lore.rules.add(NO_KETTLES, name="copy")
    result = two_task_lore.rules.add(NO_FILMS.replace("A reason", "Another"), name="policy")
    assert result.warnings == ["policy replaces a prohibition that had another reason: “A reason.”"]


def test_rules_add_protects_built_in_prohibition_before_any_owner_exists(two_task_lore):
    name = "owners-kept-apart"
    for unrelated in (NO_FILMS, "CONSTRUCT { term:good lore:blockedFor ?t } WHERE { ?t a lore:Task }"):
        with pytest.raises(RuleError, match=r"would replace the built-in rule.*--force"):
            two_task_lore.rules.add(unrelated, name=name)
    without_pools = get_built_in_rules()[name].text.replace("MINUS { ?source tag:pool", "# MINUS { ?source tag:pool")
    assert two_task_lore.rules.add(without_pools, name=name).summary == f"Replaced {name}."


def test_import_replace_needs_force_to_lift_prohibition(two_task_lore, write):
    two_task_lore.import_(write("policy.ttl", "task:kettles lore:forbiddenFor task:films ."))
    other = write("policy.ttl", "task:films lore:forbiddenFor task:kettles .")
    with pytest.raises(InputError, match=r"now forbidden:\n  kettles for films\n.*--force"):
        two_task_lore.import_(other, replace=True)
    assert is_forbidden(two_task_lore, "kettles", "films")
    two_task_lore.import_(other, replace=True, force=True)
    assert not is_forbidden(two_task_lore, "kettles", "films")


@pytest.mark.parametrize(
    "tags",
    [
        {"kettles": {"owner": "acme", "pool": "N/A"}, "films": {"owner": "globex", "pool": "N/A"}},
        {"kettles": {"owner": "none"}, "films": {"owner": "none"}},
    ],
)
def test_refresh_removes_stored_placeholder_tags(two_task_lore, tags):
    with two_task_lore._kb.begin_write() as store:
        for name, values in tags.items():
            put_raw_tags(store, name, values)
        store.commit(())
    assert not is_forbidden(two_task_lore, "kettles", "films")
    assert "of films is a placeholder" in two_task_lore.refresh().warnings[0]
    assert is_forbidden(two_task_lore, "kettles", "films")
    assert is_forbidden(two_task_lore, "films", "kettles")


@pytest.mark.parametrize(
    ("source_tags", "target_tags", "is_leak"),
    [
        ({"owner": "acme", "pool": "N/A"}, {"owner": "globex", "pool": "N/A"}, True),
        ({"owner": "-"}, {"owner": "-"}, True),
        ({"owner": "acme", "pool": "N/A"}, {"owner": "acme", "pool": "N/A"}, False),
        ({"owner": "public", "pool": "N/A"}, {"owner": "acme", "pool": "N/A"}, False),
    ],
)
def test_stored_placeholder_grants_nothing_before_refresh(lore, sample, source_tags, target_tags, is_leak):
    lore.learn("kettles", *sample["kettles"])
    assert lore.learn("headphones", *sample["headphones"]).granted == ["kettles"]
    with lore._kb.begin_write() as store:
        for name, tags in (("kettles", source_tags), ("headphones", target_tags)):
            put_raw_tags(store, name, tags)
        store.commit(())
    assert "of headphones is a placeholder. Run refresh" in str(lore.check())
    classifier = LoreClassifier(lore, task="headphones").fit(*sample["headphones"])
    assert classifier.sources_ == ([] if is_leak else ["kettles"])
    if is_leak:
        with pytest.raises(NoModelError, match=r"learned from kettles, through the placeholder .* Run refresh"):
            lore.predict("headphones", ["great"])
        lore.refresh()
    assert lore.predict("headphones", ["great"]).labels == ["positive"]


def test_rules_add_rejects_two_files_of_one_name(two_task_lore, tmp_path):
    paths = [tmp_path / "eu" / "policy.rq", tmp_path / "us" / "policy.rq"]
    for path, text in zip(paths, (NO_KETTLES, NO_FILMS), strict=True):
        path.parent.mkdir()
        path.write_text(text)
    with pytest.raises(RuleError, match=r"would be named policy.*Rename one file"):
        two_task_lore.rules.add(*paths)
