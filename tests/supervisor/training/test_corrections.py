import random

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from ontolore import Lore
from ontolore.corpus.examples import Examples
from ontolore.corpus.terms import compute_term_ids
from ontolore.learners.linear_model import TermModel

POLAR_WORDS = {
    "positive": "great superb sturdy lovely perfect fine",
    "negative": "awful broken flimsy useless poor bad",
}
HISTORY_QUERY = """SELECT ?examples ?score ?later ?accuracy ?f1 {
  ?model lore:trainedFor task:kettles ; lore:trainedOn ?examples ; lore:score ?score .
  OPTIONAL { ?model lore:laterExamples ?later ; lore:laterAccuracy ?accuracy ; lore:laterScore ?f1 }
} ORDER BY ?examples"""


def make_rows(task, row_count=2_000):
    """Return (task, text, label) rows with alternating labels. Each text has six words of its label."""
    generator = random.Random(task)
    labels = list(POLAR_WORDS) * (row_count // 2)
    return [(task, " ".join(generator.choices(POLAR_WORDS[label].split(), k=6)), label) for label in labels]


def test_correction_overrides_majority_in_any_order(lore, tmp_path):
    frame = pd.DataFrame([*make_rows("mugs"), *make_rows("pans")], columns=["task", "text", "label"])
    assert lore.learn_from(frame, task_column="task").tasks[0].granted == ["pans"]
    stored_text = frame.text[0]
    new_text = "great great superb"
    texts = [stored_text, new_text, "superb great"]
    assert lore.predict("mugs", [stored_text, new_text]).labels == ["positive"] * 2
    assert lore.learn("mugs", [stored_text], ["negative"]).rows["corrected"] == 1
    lore.learn("mugs", [new_text], ["negative"])
    for model in ("student", "cascade"):
        assert lore.predict("mugs", texts, model=model).labels == ["negative", "negative", "positive"]

    frame.loc[(frame.text == stored_text) & (frame.task == "mugs"), "label"] = "negative"
    frame.loc[len(frame)] = "mugs", new_text, "negative"
    expected_lore = Lore(tmp_path / "expected")
    expected_lore.learn_from(frame, task_column="task")
    assert (expected_lore.predict("mugs", texts).scores == lore.predict("mugs", texts).scores).all()
    lore.forget("mugs", [new_text])
    assert lore.predict("mugs", new_text).labels == ["positive"]


def test_learn_records_score_on_later_examples(lore):
    _, texts, labels = zip(*make_rows("kettles", 80), strict=True)
    lore.learn("kettles", texts[:40], labels[:40])
    lore.learn("kettles", texts[40:60], labels[40:60])
    lore.learn("kettles", texts[60:], labels[60:][::-1])  # the labels drift to their opposites
    first, second, third = lore.query(HISTORY_QUERY)
    assert tuple(first) == (40, 1, 20, 1, 1)
    assert tuple(second) == (60, 1, 20, 0, 0)
    assert third.examples == 80
    assert third.later is None
    assert third.score < 0.9


@given(st.dictionaries(st.text("ab G.é", min_size=1).map(str.strip).filter(bool), st.sampled_from("xyz")))
def test_memorised_labels_survive_serialization(labels_by_text):
    texts = list(labels_by_text)
    labels = list(labels_by_text.values())
    model = TermModel("xyz", compute_term_ids(["a", "b"]), [[0, 3, 0], [0, 0, 3]], bias=[1, 0, 0], favour=[0, 0, 0])
    loaded = TermModel.from_bytes(model.memorise_examples(Examples(tuple(texts), tuple(labels))).to_bytes())
    predictions = loaded.predict(texts)
    assert ["xyz"[index] for index in predictions.label_indices] == labels
    assert np.array_equal(predictions.scores, model.score(texts)[0])
    assert (loaded.score(["a c"])[0] == model.score(["a c"])[0]).all()
