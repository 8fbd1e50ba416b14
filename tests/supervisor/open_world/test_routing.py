import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore import Lore
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.errors import InputError, NoModelError, RuleError
from ontolore.learners.open_world.scope import ScopeFeatureExtractor, ScopeModel

ACME = {"owner": "acme"}
TEXTS = ["pay my bill please", "bake some bread", "zebras graze", "", "книга"]
THRESHOLD_RULE = "CONSTRUCT {{ task:oven scope:leastFit {} }} WHERE {{ {} }}"


@pytest.fixture(scope="module")
def shared_assistant(assistant_directory):
    with Lore(assistant_directory) as lore:
        yield lore


def test_route_assigns_task_or_none_without_writing(assistant):
    before = (assistant.folder / "ontolore.sqlite").read_bytes()
    result = assistant.predict(None, TEXTS, tags=ACME)
    assert result.tasks == ["bank", "oven", None, None, None]
    assert result.labels == ["pay", "bake", None, None, None]
    assert result.scores.sum(axis=1) == pytest.approx([1, 1, 0, 0, 0])
    assert next(iter(result))["scores"] == next(iter(assistant.predict("bank", TEXTS[0])))["scores"]
    assert len(assistant.predict(None, [], tags=ACME)) == 0
    assistant.close()
    assert (assistant.folder / "ontolore.sqlite").read_bytes() == before


def test_route_ignores_forbidden_tasks(assistant, requests, tmp_path):
    with Lore(tmp_path / "alone") as isolated:
        isolated.learn("oven", *requests["oven"], tags={"owner": "public"})
        for tags in (None, {"owner": "globex"}):
            assert list(assistant.predict(None, TEXTS, tags=tags)) == list(isolated.predict(None, TEXTS, tags=tags))


def test_route_follows_learn_and_forget(assistant, requests):
    texts = ["book a flight", "boil some rice"]
    before = assistant.predict(None, texts, abstain=True)
    assistant.learn("trip", *requests["trip"], tags={"owner": "public"}, learner="nb-t")
    after = assistant.predict(None, texts)
    assert (before.tasks, after.tasks) == ([None, "oven"], ["trip", "oven"])
    assert before.fits[1] == after.fits[1]
    assistant.forget("trip")
    assert list(assistant.predict(None, texts, abstain=True)) == list(before)


def test_route_withholds_model_with_forbidden_lineage(learned, sample):
    learned.rules.add('CONSTRUCT { task:films lore:forbiddenFor ?t } WHERE { ?t tag:use "ads" }', name="no-ads")
    text = sample["kettles"][0][0]
    assert learned.predict(None, text).labels != [None]
    result = learned.predict(None, text, tags={"use": "ads"})
    assert (result.tasks, result.labels) == (["kettles"], [None])
    assert "films" in result.withheld["kettles"]


def test_abstain_works_after_dropping_texts(assistant):
    texts = ["please bake a lemon cake now", "please pay my bill"]
    assert assistant.predict("oven", texts, abstain=True).labels == ["bake", None]
    assistant.compact(drop_texts=["oven"])
    assert assistant.predict("oven", texts, abstain=True).labels == ["bake", None]


def test_route_uses_unlabelled_texts(learned, sample):
    texts = sample["flashlights"][0] + [f"zorblax {text}" for text in sample["kettles"][0]]
    learned.learn("zorblaxes", texts)
    assert learned.predict(None, texts[-5:]).tasks == ["zorblaxes"] * 5


def test_scope_thresholds_are_replaceable_rules(assistant):
    rows = assistant.query("SELECT ?least { task:oven scope:leastFit ?least }")
    assert [row["least"] for row in rows] == [0.05]
    texts = ["please bake a lemon cake now", "zebras graze"]
    assistant.rules.add(THRESHOLD_RULE.format(1, ""), name="strict")
    assert assistant.predict("oven", texts, abstain=True).tasks == [None, None]
    assistant.rules.remove("strict", "out-of-scope")
    assert assistant.predict("oven", texts, abstain=True).tasks == ["oven", "oven"]


@pytest.mark.parametrize(("value", "where"), [(5, ""), (0.5, "?any lore:similarity ?similarity")])
def test_rules_add_rejects_invalid_threshold(assistant, value, where):
    with pytest.raises(RuleError, match="scope:leastFit"):
        assistant.rules.add(THRESHOLD_RULE.format(value, where), name="odd")
    assert assistant.predict("oven", "bake a lemon cake", abstain=True).labels == ["bake"]


def test_rules_add_rejects_misspelled_threshold(assistant):
    with pytest.raises(RuleError, match="Did you mean scope:leastFit"):
        assistant.rules.add(THRESHOLD_RULE.format(0.5, "").replace("leastFit", "leastfit"), name="odd")


def test_route_reports_why_it_cannot_run(assistant):
    with pytest.raises(InputError, match="tags or a task"):
        assistant.predict("oven", "cake", tags=ACME)
    assistant.forget("oven")
    with pytest.raises(NoModelError, match="owners-kept-apart"):
        assistant.predict(None, "cake")


def test_scope_model_rejects_five_percent_of_in_scope_texts():
    generator = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in generator.zipf(1.3, generator.integers(4, 20))) for _ in range(2_000)]
    examples = Examples(tuple(texts[:1_000]), ("a", "b") * 500)
    extractor = ScopeFeatureExtractor(Counts.from_examples(examples))
    fits = ScopeModel(extractor, examples).compute_fits(extractor, texts[1_000:])
    assert 0.03 < (fits < 0.05).mean() < 0.08


@given(st.lists(st.text() | st.sampled_from(TEXTS), max_size=4))
def test_route_is_independent_of_batch(shared_assistant, texts):
    batched = list(shared_assistant.predict(None, texts, tags=ACME))
    assert batched == [prediction for text in texts for prediction in shared_assistant.predict(None, [text], tags=ACME)]
    assert all(0 <= prediction["fit"] <= 1 for prediction in batched)
