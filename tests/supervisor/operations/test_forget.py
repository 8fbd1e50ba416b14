import sqlite3
import zlib
from contextlib import closing

import numpy as np
import pytest

from ontolore import Lore
from ontolore.corpus.terms import compute_term_ids
from ontolore.errors import InputError

SECRET_TEXTS = [
    f"The zyxquorble is awful, says patient {name}." for name in ("one", "two", "three", "four", "five", "six")
]
PROBE_TEXTS = ["zyxquorble", "loud and heavy", "sturdy and reliable", "flimsy junk"]


def find_secret_locations(lore):
    """Return the files, and compressed documents, that contain the secret word or its id."""
    contents = {path.name: path.read_bytes() for path in lore.folder.rglob("*") if path.is_file()}
    with closing(sqlite3.connect(lore.folder / "ontolore.sqlite")) as database:
        for key, compressed in database.execute("SELECT kind || key, triples FROM documents"):
            contents[key] = zlib.decompress(compressed)
    contents["index"] = repr(lore.query("SELECT * { ?s ?p ?o }")).encode()
    return [
        name
        for name, data in contents.items()
        if b"zyxquorble" in data or compute_term_ids(["zyxquorble"]).tobytes() in data
    ]


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.parametrize("method", ["task", "texts", "replace"])
def test_forget_leaves_no_trace_or_influence(learned, sample, method, compacted):
    before = {name: learned.predict(name, PROBE_TEXTS).scores for name in ("kettles", "films")}
    learned.learn("kettles", SECRET_TEXTS, ["negative"] * len(SECRET_TEXTS))
    learned.refresh()
    assert learned.predict("films", "zyxquorble").evidence == [True]
    assert len(find_secret_locations(learned)) > 2
    if compacted:
        learned.compact(drop_texts=["kettles"])
    if method == "replace":
        learned.learn("kettles", *sample["kettles"], replace=True)
    else:
        learned.forget("kettles", SECRET_TEXTS if method == "texts" else None)
    assert find_secret_locations(learned) == []
    assert learned.predict("films", "zyxquorble").evidence == [False]
    if method == "replace" or (method == "texts" and not compacted):
        assert all(np.array_equal(learned.predict(name, PROBE_TEXTS).scores, scores) for name, scores in before.items())
    assert learned.check()


def test_forget_removes_task_from_graph(learned):
    learned.forget("films")
    assert ":films" not in learned.export().replace("term:films", "")  # a word that other tasks use


def test_forget_all_texts_keeps_empty_task(learned, sample):
    learned.forget("kettles", sample["kettles"][0])
    assert next(task.examples for task in learned.tasks() if task.name == "kettles") == 0
    assert learned.learn("kettles", *sample["kettles"]).rows["added"] == 70


def test_forget_rejects_unknown_texts(learned):
    with pytest.raises(InputError, match="none of these texts"):
        learned.forget("kettles", ["never seen"])


def test_compact_drops_only_superseded_models(learned):
    models_query = "SELECT ?m { ?m a lore:Model }"
    before = learned.predict("kettles", PROBE_TEXTS).scores
    assert len(learned.query(models_query)) > 5
    learned.compact()
    assert len(learned.query(models_query)) == 5
    assert np.array_equal(Lore(learned.folder).predict("kettles", PROBE_TEXTS).scores, before)


def test_compact_drop_texts_keeps_counts_usable(lore, sample):
    lore.learn("kettles", *sample["kettles"])
    assert "Naive Bayes" in lore.compact(drop_texts="kettles").warnings[0]
    assert sample["kettles"][0][0].encode() not in (lore.folder / "ontolore.sqlite").read_bytes()
    assert lore.learn("flashlights", *sample["flashlights"]).granted == ["kettles"]
    assert lore.evaluate("flashlights", *sample["kettles"]).macro_f1 > 0.9
    assert lore.learn("kettles", *sample["kettles"]).rows["added"] == 0
    assert lore.learn("kettles", ["whistles sweetly"], ["positive"]).labels == {"negative": 35, "positive": 36}
    assert lore.evaluate("kettles", *sample["kettles"]).macro_f1 > 0.9


@pytest.mark.parametrize("dry_run", [True, False])
def test_import_replace_counts_removed_entries_and_models(lore, sample, write, dry_run):
    entries = ["sturdy,positive", "great,positive", "love,positive", "excellent,positive"]
    entries += ["broke,negative", "flimsy,negative", "waste,negative", "stopped working,negative"]
    lore.import_(write("opinions.csv", "\n".join(["term,label", *entries])))
    assert lore.learn("flashlights", *sample["flashlights"]).granted == ["opinions"]
    path = write("opinions.csv", "\n".join(["term,label", *entries[1:-1]]))
    removed = lore.import_(path, replace=True, dry_run=dry_run).removed
    assert (removed.examples, removed.unlabelled, removed.models) == (2, 0, 1)
