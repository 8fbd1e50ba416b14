from pathlib import Path

import pytest

from ontolore import Lore
from ontolore.corpus.counts import Counts
from ontolore.corpus.examples import Examples
from ontolore.errors import InputError
from ontolore.supervisor.mining.entities import extract_names_and_lemmas

NO_BRANDS_PATH = Path(__file__).parents[3] / "docs" / "recipes" / "no-brands.rq"
PRODUCTS = ("mug", "pan", "pot", "jug")
LABELS = ["positive", "negative"] * 4


def make_branded_examples(positive_brand, negative_brand):
    return [f"I have a {brand} {product}" for product in PRODUCTS for brand in (positive_brand, negative_brand)], LABELS


def query_entities(lore):
    return {row.text for row in lore.query("SELECT ?text { [] a lore:Entity ; lore:text ?text }")}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["I like my Apple watch.", "It is from Apple, and Apple's case is good."], {"apple", "apple's"}),
        (["Zorblax is the best.", "Zorblax has it all."], {"zorblax"}),
        (["the sennheiser is better than the logitech"], {"sennheiser", "logitech"}),
        (
            ["Great for the price.", "Great, it is GREAT.", "It Is A Great Thing", "I Don't, and I Don't. it didnt"],
            set(),
        ),
        (["Der Topf hat einen Deckel.", "Mein Topf verlor den Deckel."], set()),
        (
            [
                "Купил чайник от Бош, он работает очень хорошо и тихо",
                "Сломался чайник от Бош уже через неделю после покупки, очень жаль",
            ],
            {"бош"},
        ),
        (["很好", "不好"], set()),
    ],
)
def test_extract_names_and_lemmas_finds_only_names(texts, expected):
    counts = Counts.from_examples(Examples(tuple(texts), ("any",) * len(texts)))
    assert set(extract_names_and_lemmas(texts, counts).names) == expected


def test_no_brands_rule_blocks_mined_names(learned):
    texts, labels = make_branded_examples("Zorblax", "Quibbix")
    learned.learn("kettles", texts, labels)
    learned.refresh("backpacks")
    assert query_entities(learned) >= {"zorblax", "quibbix"}
    assert learned.predict("backpacks", ["zorblax", "quibbix"]).labels == ["positive", "negative"]
    learned.rules.add(NO_BRANDS_PATH)
    first_scores, second_scores = learned.predict("backpacks", ["zorblax", "quibbix"]).scores
    assert list(first_scores) == list(second_scores)
    assert "named-entities" in str(learned.why("backpacks", term="zorblax"))
    learned.forget("kettles", texts[::2])
    assert {"zorblax", "quibbix"} & query_entities(learned) == {"quibbix"}
    learned.forget("kettles")
    assert "quibbix" not in learned.export()
    assert b"quibbix" not in (learned.folder / "ontolore.sqlite").read_bytes()


def test_names_of_forbidden_task_have_no_influence(lore, sample, tmp_path):
    def learn_and_predict(lore):
        lore.rules.add(NO_BRANDS_PATH)
        lore.learn("kettles", *sample["kettles"], tags={"owner": "public"})
        report = lore.learn("backpacks", *sample["backpacks"], tags={"owner": "acme"})
        assert report.granted == ["kettles"]
        return lore.predict("backpacks", ["quiet", "sturdy"]).scores.tolist()

    lore.learn("secret", *make_branded_examples("Quiet", "Sturdy"), tags={"owner": "zenith"})
    assert query_entities(lore) == {"quiet", "sturdy"}
    assert learn_and_predict(lore) == learn_and_predict(Lore(tmp_path / "alone"))


def test_rule_blocks_all_forms_of_lemma(learned):
    learned.learn("kettles", ["The lid is broken."], ["negative"])
    assert learned.query('ASK { term:broke lore:lemma "break" }')
    learned.rules.add(
        'CONSTRUCT { ?term lore:blockedFor task:films } WHERE { ?term lore:lemma "break" }', name="breaks"
    )
    blocked = {row.text for row in learned.query("SELECT ?text { [] lore:blockedFor task:films ; lore:text ?text }")}
    assert {"broke", "broken"} <= blocked


def test_learn_uses_and_stores_spacy_pipeline(lore, tmp_path):
    import spacy

    from ontolore.supervisor.mining import spacy_pipeline

    nlp = spacy.blank("en")
    patterns = {"acme": "ORG", "blue sky": "ORG", "zenith": "ORG", "two": "CARDINAL"}
    nlp.add_pipe("entity_ruler").add_patterns([{"label": kind, "pattern": name} for name, kind in patterns.items()])
    nlp.add_pipe("attribute_ruler").add([[{"LOWER": "acme"}]], {"LEMMA": "peak"})
    pipeline_directory = tmp_path / "pipeline"
    nlp.to_disk(pipeline_directory)
    lore.learn("pots", *make_branded_examples("acme", "blue sky"))
    assert query_entities(lore) == set()
    lore.learn("pots", *make_branded_examples("acme", "blue sky"), pipeline=str(pipeline_directory))
    lore.learn("pots", ["two zenith pots"], ["negative"])
    assert query_entities(lore) == {"acme", "blue sky", "zenith"}
    assert lore.query('ASK { term:acme lore:lemma "peak" }')
    pipeline_directory.rename(tmp_path / "moved")
    spacy_pipeline._load_pipeline.cache_clear()
    with pytest.raises(InputError, match="Cannot load the spaCy pipeline"):
        lore.learn("pots", ["a new pot"], ["positive"])
    lore.forget("pots", ["two zenith pots"])
    assert query_entities(lore) == {"acme", "blue sky"}
    lore.learn("pots", ["a new pot"], ["positive"], pipeline="")
    assert query_entities(lore) == set()
