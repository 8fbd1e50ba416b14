import numpy as np
import pandas as pd
import pytest

from ontolore.errors import InputError
from ontolore.kb.records import TaskRecord
from ontolore.supervisor.gate.tags import apply_tag_changes, can_merge_into, parse_tags

TEXTS = ["good kettle", "bad kettle", "good lid", "bad lid"]
LABELS = ["yes", "no", "yes", "no"]


@pytest.mark.parametrize("key", ["owner", "Pool"])
@pytest.mark.parametrize("value", ["N/A", "none", "NULL", "nan", "-", "#N/A", False])
def test_parse_tags_rejects_placeholder(key, value):
    with pytest.raises(InputError, match="is a placeholder"):
        parse_tags({key: value})


@pytest.mark.parametrize("value", [float("nan"), np.float32("nan"), pd.NA, pd.NaT, " "])
def test_parse_tags_never_removes_owner_for_missing_value(value):
    with pytest.raises(InputError, match="names no owner"):
        parse_tags({"owner": value})
    assert parse_tags({"pool": value}) == {"pool": None}


@pytest.mark.parametrize("key", ["onwer", "ownr", "owners", "ower", "owmer"])
def test_parse_tags_rejects_misspelled_owner_key(key):
    with pytest.raises(InputError, match="misspelling of owner"):
        parse_tags({key: "acme"})
    assert parse_tags({key: "ann", "owner": "acme"}).keys() == {key, "owner"}


def test_parse_tags_accepts_other_keys_and_values():
    tags = {"owned": "yes", "power": "low", "order": "b", "region": "NA", "licence": "none", "pool": 0}
    assert parse_tags(tags).keys() == tags.keys()


@pytest.mark.parametrize(
    ("tags", "destination_tags", "expected"),
    [
        ({}, {"owner": "Public", "sector": "toys"}, True),
        ({"owner": "acme"}, {"owner": "acme", "sector": "toys"}, True),
        ({"owner": "acme", "pool": "eu"}, {"owner": "globex", "pool": "eu"}, False),
        ({"owner": "acme"}, {"owner": "public"}, False),
        ({"owner": "acme"}, {}, False),
        ({"owner": "acme"}, {"owner": "acme", "pool": "eu"}, False),
        ({"licence": "research"}, {}, False),
    ],
)
def test_can_merge_into_requires_same_policy(tags, destination_tags, expected):
    task = apply_tag_changes(TaskRecord("a"), parse_tags(tags))
    destination = apply_tag_changes(TaskRecord("b"), parse_tags(destination_tags))
    assert can_merge_into(task, destination) == expected


def test_lore_rejects_placeholder_in_every_method(lore, write):
    lore.learn("tickets", TEXTS, LABELS, tags={"owner": "acme"})
    tags = {"owner": "globex", "pool": "N/A"}
    calls = [
        lambda: lore.learn("other", TEXTS, LABELS, tags=tags),
        lambda: lore.tag("tickets", pool="none"),
        lambda: lore.tag("tickets", owner="NULL"),
        lambda: lore.import_(write("tags.ttl", 'task:tickets tag:pool "-" .')),
        lambda: lore.import_(write("words.csv", "term,label\ngood,yes\nbad,no"), tags=tags),
        lambda: lore.predict(None, TEXTS, tags=tags),
        lambda: lore.triage(TEXTS, tags=tags),
        lambda: lore.suggest("other", TEXTS, tags=tags),
        lambda: lore.discover(TEXTS, tags=tags),
    ]
    for call in calls:
        with pytest.raises(InputError, match="is a placeholder"):
            call()
    assert [(task.name, task.tags) for task in lore.tasks()] == [("tickets", {"owner": "acme"})]


@pytest.mark.parametrize("stored_owner", ["acme", "public", None])
def test_learn_never_advises_other_owner(lore, stored_owner):
    lore.learn("tickets", TEXTS, LABELS, tags={"owner": stored_owner} if stored_owner else None)
    with pytest.raises(InputError, match="--task globex-tickets") as error:
        lore.learn("tickets", TEXTS, LABELS, tags={"owner": "globex"})
    assert "owner=" not in str(error.value)
    if stored_owner:
        with pytest.raises(InputError, match="--tag owner=NAME"):
            lore.learn("tickets", TEXTS, LABELS)


def test_triage_advises_merge_only_within_owner(lore, sample):
    lore.learn("kettles", *sample["kettles"], tags={"owner": "acme", "pool": "eu"})
    own_tags = {"owner": "acme", "pool": "eu"}
    assert "learn --task kettles" in lore.triage(*sample["kettles"], tags=own_tags).advice
    assert "forget" in lore.learn("copy", *sample["kettles"], tags=own_tags, dry_run=True).triage.advice
    other_tags = {"owner": "globex", "pool": "eu"}
    report = lore.learn("copy", *sample["kettles"], tags=other_tags, dry_run=True)
    for triage in (lore.triage(*sample["kettles"], tags=other_tags), report.triage):
        assert (triage.verdict, triage.task) == ("known", "kettles")
        assert triage.advice.startswith(
            "kettles has another owner, pool or tag, so keep these texts in a separate task"
        )
        assert "--task" not in triage.advice
        assert "forget" not in triage.advice


@pytest.fixture
def lore_with_rule(lore, no_media):
    lore.learn("kettles", TEXTS, LABELS, tags={"sector": "hardware"})
    lore.rules.add(no_media, name="no-media")
    return lore


@pytest.mark.parametrize("tags", [{"sectr": "media"}, {"sector": "meida"}, {"sector": "Media"}])
def test_learn_and_tag_reject_typo_of_tag_in_rule(lore_with_rule, tags):
    with pytest.raises(InputError, match=r"the rule no-media .* --force"):
        lore_with_rule.learn("films", TEXTS, LABELS, tags=tags)
    with pytest.raises(InputError, match=r"the rule no-media .* --force"):
        lore_with_rule.tag("kettles", tags)
    assert [(task.name, task.tags) for task in lore_with_rule.tasks()] == [("kettles", {"sector": "hardware"})]


def test_tag_accepts_forced_typo_from_then_on(lore_with_rule):
    lore_with_rule.tag("kettles", sectr="kitchen", force=True)
    lore_with_rule.learn("toasters", TEXTS, LABELS, tags={"sectr": "home"})
    assert [task.tags["sectr"] for task in lore_with_rule.tasks()] == ["kitchen", "home"]


@pytest.mark.parametrize("tags", [{"sector2": "media"}, {"sector": "median"}, {"vector": "media"}])
def test_tag_accepts_similar_word_or_number(lore_with_rule, tags):
    lore_with_rule.tag("kettles", tags)
    assert tags.items() <= lore_with_rule.tasks()[0].tags.items()
