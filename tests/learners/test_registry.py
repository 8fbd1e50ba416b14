"""Learner specs, and plugin learners."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore import Lore, register_learner
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.corpus.grant import Grant, SoftLabels, Source, Vote
from ontolore.corpus.terms import compute_term_ids
from ontolore.errors import InputError, NoModelError
from ontolore.learners.registry import BUILT_IN_LEARNERS, LEARNERS
from ontolore.learners.spec import learner_spec, parse_spec

TEXTS = ["the good tea", "bad tea", "bad pot"]
LABELS = ["yes", "no", "no"]
GUIDE = (Path(__file__).parents[2] / "docs" / "learners.md").read_text("utf-8")
COUNTING_PLUGIN_CODE, CUSTOM_MODEL_PLUGIN_CODE = re.findall(
    r"```python\n(.*?)```", GUIDE.partition("## Your own")[2], re.DOTALL
)


@pytest.fixture(autouse=True)
def unregister_plugins():
    yield
    for name in LEARNERS.keys() - {*BUILT_IN_LEARNERS}:
        del LEARNERS[name]


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ("lnbb", "no learner lnbb. Did you mean lnb"),
        ("lnb:smothing=1", "no setting smothing. Its settings: features, smoothing, stop-words"),
        ("student:smoothing=1", "Its settings: none"),
        ("lnb:paper", "cannot parse 'paper'"),
        ("lnb:smoothing=1,smoothing=2", "each setting once"),
        ("lnb:smoothing=0", "smoothing cannot be '0'"),
        ("lnb:smoothing=nan", "smoothing cannot be 'nan'"),
        ("lnb:features=bert", "choose from words, terms, paper"),
        ("lnb:stop-words=data/stop.txt", "not a path"),
        ("knn:encoder=.", "use the absolute path"),
        ("knn:encoder={directory}", "has no config.json"),
        (len, "Expected a learner's name"),
    ],
)
def test_learn_rejects_invalid_spec_before_writing(lore, tmp_path, learner, message):
    if isinstance(learner, str):
        learner = learner.format(directory=tmp_path)
    with pytest.raises(InputError, match=message):
        lore.learn("tea", TEXTS, LABELS, learner=learner)
    assert not lore.folder.exists()


@given(st.sets(st.text("ab,':é", min_size=1)))
def test_learner_spec_round_trips_stop_words(words):
    name, settings = parse_spec(learner_spec("lnb", stop_words=words, smoothing=1))
    assert (name, settings["smoothing"], set(settings["stop_words"].split())) == ("lnb", "1", words)


def test_learn_stores_settings_and_abbreviates_them_in_graph(lore):
    lore.learn(
        "tea", TEXTS, LABELS, learner=learner_spec("nb-t", stop_words=["the", *(f"w{index}" for index in range(99))])
    )
    lore.learn("tea", ["the fine cup"], ["yes"])
    assert lore.predict("tea", ["the", "fine"]).evidence == [False, True]
    (run,) = lore.query("SELECT ?learner { task:tea lore:servedBy/prov:wasGeneratedBy/lore:learner ?learner }")
    assert re.fullmatch(r"nb-t:stop-words=\(100 words, \w{8}\)", run.learner)


def test_plugin_term_model_loads_without_registration(lore):
    exec(COUNTING_PLUGIN_CODE, {})
    lore.learn("tea", TEXTS, LABELS, learner="even-nb:smoothing=1")
    del LEARNERS["even-nb"]
    with Lore(lore.folder) as reopened:
        assert reopened.predict("tea", ["good"]).scores[0] == pytest.approx([4 / 13, 9 / 13], abs=1e-3)  # 1/9 to 2/8
        assert reopened.explain("tea", "good").terms[0].learned_in == {"tea": {"yes": 1}}


def test_plugin_model_loads_through_entry_point(lore, tmp_path, monkeypatch):
    exec(CUSTOM_MODEL_PLUGIN_CODE, {})
    lore.learn("tea", TEXTS, LABELS, learner="majority:extra=0.5")
    del LEARNERS["majority"]
    with Lore(lore.folder) as reopened:
        with pytest.raises(NoModelError, match="learner majority, which is not registered here"):
            reopened.predict("tea", ["good"])
        (tmp_path / "my_learners.py").write_text(CUSTOM_MODEL_PLUGIN_CODE)
        dist_info = tmp_path / "mine-1.dist-info"
        dist_info.mkdir()
        (dist_info / "METADATA").write_text("Name: mine\nVersion: 1\n")
        (dist_info / "entry_points.txt").write_text(
            "[ontolore.learners]\nmajority = my_learners\nbroken = no_such_module"
        )
        monkeypatch.syspath_prepend(tmp_path)
        with pytest.raises(InputError, match="broken failed to import from no_such_module"):
            reopened.learn("tea", TEXTS, LABELS, learner="broken")
        assert reopened.predict("tea", ["good"]).scores.tolist() == [[2.5 / 4, 1.5 / 4]]
        del sys.modules["my_learners"]


def test_refresh_retrains_other_tasks_if_learner_is_missing(lore):
    exec(COUNTING_PLUGIN_CODE, {})
    lore.learn("tea", TEXTS, LABELS, learner="even-nb")
    lore.learn("pots", TEXTS, LABELS)
    del LEARNERS["even-nb"]
    with pytest.raises(NoModelError, match=r"no student could be trained for tea\. There is no learner even-nb"):
        lore.refresh(force=True)
    assert len(list(lore.query("SELECT ?model { ?model a lore:Student ; prov:wasDerivedFrom task:pots }"))) >= 2
    exec(COUNTING_PLUGIN_CODE, {})
    assert lore.refresh().retrained == ["tea"]


def test_plugin_receives_enforced_grant():
    received_grants = []

    def record_grant(examples, grant, **options):
        received_grants.append(grant)
        return LEARNERS["nb-t"](examples, grant)

    register_learner("spy", record_grant)
    source_examples = Examples(("acme broke", "fine", "secret"), ("no", "yes", "other"))
    grant = Grant(
        "tea",
        ("no", "yes"),
        (Source("past", source_examples, Counts.from_examples(source_examples), {"no": "no", "yes": "yes"}, 1.0),),
        votes=(Vote("acme broke", "no", 1, 0),),
        general={"acme": "no"},
        blocked=frozenset({"acme"}),
        soft_labels=SoftLabels(("by acme",), np.float32([[1, 0]])),
    )
    LEARNERS["spy"](Examples(tuple(TEXTS), tuple(LABELS)), grant)
    (received_grant,) = received_grants
    (source,) = received_grant.sources
    assert source.examples.texts == source.counts.words == ("broke", "fine")
    assert set(source.counts.ids) == set(compute_term_ids(["broke", "fine"]))
    assert received_grant.soft_labels.texts == ("by",)
    assert received_grant.votes == ()
    assert received_grant.general == {}


@pytest.mark.parametrize(
    ("name", "train", "message"),
    [
        ("lnb", LEARNERS["lnb"], "built-in"),
        ("a:b", LEARNERS["lnb"], "not a valid learner name"),
        ("mine", lambda examples: 0, "must be a function of"),
    ],
)
def test_register_learner_rejects_invalid_arguments(name, train, message):
    with pytest.raises(InputError, match=message):
        register_learner(name, train)


@pytest.mark.parametrize(
    ("code_edit", "message"),
    [
        ((", load=MajorityClass.from_bytes", ""), "Register it with load="),
        (("MajorityClass(grant.labels,", "MajorityClass(grant.labels[::-1],"), "must be grant.labels"),
        (("+ extra", "/ 0"), "failed on tea: ZeroDivisionError"),
        (("[self.priors] *", "[self.sizes] *"), "failed to score: AttributeError"),
        (("count / sum(label_counts)", "count"), "must return probabilities"),
    ],
)
def test_plugin_error_names_learner_and_cause(code_edit, message):
    exec(CUSTOM_MODEL_PLUGIN_CODE.replace(*code_edit), {})
    with pytest.raises(InputError, match=message):
        LEARNERS["majority"](Examples(tuple(TEXTS), tuple(LABELS)), Grant("tea", ("no", "yes"))).model.score(["tea"])
