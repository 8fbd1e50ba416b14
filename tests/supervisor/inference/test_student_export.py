import json
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ontolore import Lore, load_model, register_learner
from ontolore.corpus.examples import Examples
from ontolore.corpus.terms import compute_term_ids, scan
from ontolore.errors import InputError, NoModelError, UnknownNameError
from ontolore.interfaces.cli import main
from ontolore.learners.linear_model import TermModel
from ontolore.learners.registry import LEARNERS
from ontolore.supervisor.inference.model_export import build_safe_file_name
from ontolore.supervisor.model_file import Model
from ontolore.supervisor.training import students

DOCS = "".join((Path(__file__).parents[3] / "docs" / page).read_text("utf-8") for page in ("export.md", "formats.md"))
FORMAT_1_PATH = Path(__file__).with_name("format-1.ontolore")
TEXTS = ["It leaks, don’t buy :-(", "WORKS well!", "", None, "zzz", "很好 👍🏽"]
UNICODE_TEXTS = st.text(
    st.sampled_from(list("aZé9 '’ʼ:;-()!?.İßﬁ²€\u0301\u200d\xa0\ufffd\n很かกิहि👍🏽\U00020000\u1c89\ua7f1\U0001ccd6")),
    max_size=30,
)


@pytest.fixture(scope="module")
def reference_scorer():
    """The namespace of the plain-Python scorer in the docs."""
    names = {}
    code_blocks = re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL)
    exec(next(code for code in code_blocks if "def hash_word" in code), names)
    return names


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"


def write_modified_model(description_changes, transform_weights=lambda data: data):
    with zipfile.ZipFile(FORMAT_1_PATH) as old, zipfile.ZipFile("changed.ontolore", "w") as new:
        new.writestr("ontolore.json", json.dumps(json.loads(old.read("ontolore.json")) | description_changes))
        new.writestr("student.safetensors", transform_weights(old.read("student.safetensors")))
    return "changed.ontolore"


def test_load_model_predicts_like_knowledge_base(learned):
    expected = learned.predict("kettles", TEXTS, model="student")
    exported = learned.export_model("kettles")
    sources = next(task.sources for task in learned.tasks() if task.name == "kettles")
    learned.close()
    shutil.rmtree(learned.folder)
    model = load_model(exported)
    assert type(model.predict(TEXTS)) is type(expected)
    assert list(model.predict(TEXTS)) == list(pickle.loads(pickle.dumps(model)).predict(TEXTS)) == list(expected)
    assert (exported.path, exported.size) == ("kettles.ontolore", Path("kettles.ontolore").stat().st_size)
    assert (model.task, model.lineage) == ("kettles", sorted(["kettles", *sources]))
    assert (len(model.predict("one text")), len(model.predict([]))) == (1, 0)


@pytest.mark.parametrize("labels", [[10, 2, -1], [True, False, True], ["007", "苦情", "1"]])
def test_export_model_preserves_label_types(lore, labels):
    texts = ["red apple", "green leaf", "blue sky"]
    lore.learn("colours", texts, labels)
    result = load_model(lore.export_model("colours")).predict(texts)
    expected = lore.predict("colours", texts)
    assert repr(result.labels) == repr(labels)
    assert repr(list(result)) == repr(list(expected))


@pytest.mark.parametrize("learner", ["nb-student", "lsc:features=paper"])
def test_export_model_supports_other_learners(lore, sample, learner):
    lore.learn("kettles", *sample["kettles"], learner=learner)
    exported = lore.export_model("kettles")
    assert list(load_model(exported).predict(TEXTS)) == list(lore.predict("kettles", TEXTS))
    assert exported.warnings == []


def test_export_model_warns_of_required_encoder(lore):
    encoder = "google/bert_uncased_L-2_H-128_A-2"
    lore.learn("colours", ["red apple", "green leaf", "blue sky"], [10, 2, -1], learner=f"shepard:encoder={encoder}")
    exported = lore.export_model("colours")
    assert list(load_model(exported).predict(TEXTS)) == list(lore.predict("colours", TEXTS))
    assert f"the encoder {encoder}" in exported.warnings[0]


def test_export_model_warns_of_required_plugin(lore):
    def train(examples, grant, *, counts, seed):
        return TermModel(grant.labels, compute_term_ids(["well"]), [[0, 3]], bias=[1, 0], favour=[0, 0])

    register_learner("exported", train, load=TermModel.from_bytes)
    try:
        lore.learn("kettles", ["it leaks", "works well"], [10, 2], learner="exported")
        exported = lore.export_model("kettles")
        assert list(load_model(exported).predict(TEXTS)) == list(lore.predict("kettles", TEXTS))
    finally:
        del LEARNERS["exported"]
    assert "the learner exported is registered" in exported.warnings[0]
    with pytest.raises(NoModelError, match="register_learner"):
        load_model(exported)


def test_load_model_imports_no_heavy_library():
    code = "import sys, ontolore; ontolore.load_model(sys.argv[1]).predict('red'); print(*sys.modules)"
    loaded_modules = subprocess.run(
        [sys.executable, "-c", code, FORMAT_1_PATH], check=True, capture_output=True, text=True
    ).stdout
    heavy_modules = {"torch", "transformers", "spacy", "rdflib", "pyoxigraph", "owlready2", "sklearn", "ontolore.kb"}
    assert "ontolore.learners.linear_model" in loaded_modules.split()
    assert not heavy_modules & {*loaded_modules.split()}


def test_load_model_reads_format_1():
    """Never regenerate this fixture: add one for each new format."""
    model = load_model(FORMAT_1_PATH)
    result = model.predict(["A RED apple!", "很好", "hm"])
    assert (model.task, result.labels, result.evidence) == ("colours", [10, -1, -1], [True, True, False])
    assert result.scores[0] == pytest.approx([0.0853283908, 0.0879239894, 0.8267476197], abs=1e-9)


@given(UNICODE_TEXTS | st.text(max_size=30))
@settings(max_examples=600)
def test_reference_scorer_finds_same_terms(reference_scorer, text):
    assert reference_scorer["extract_terms"](text) == {*scan([text]).ids.tolist()}


def test_reference_scorer_gives_same_scores(reference_scorer, learned, sample):
    offset_student = TermModel(
        "abc", compute_term_ids(["it", "the"]), [[0, 1, 2], [1, 0, 1]], bias=[0, 0.1, 0.2], favour=[1.5, 0, 0]
    )
    Path("offset.ontolore").write_bytes(Model(offset_student, [*"abc"], "t", []).to_bytes())
    texts = [*sample["flashlights"][0], *filter(None, TEXTS), ""]
    for path in (learned.export_model("kettles").path, FORMAT_1_PATH, "offset.ontolore"):
        model = reference_scorer["load_model"](path)
        for text, prediction in zip(texts, load_model(path).predict(texts), strict=True):
            assert reference_scorer["score_text"](model, text) == pytest.approx(prediction["scores"], abs=1e-12)
            assert reference_scorer["predict_label"](model, text) == prediction["label"]
    good, not_good = compute_term_ids(["good", "not good"])
    assert f"the id {good}, and `not good` has {not_good}." in DOCS


@given(UNICODE_TEXTS.filter(lambda text: text == text.strip()))
def test_reference_scorer_and_model_label_memorised_text(reference_scorer, text):
    text = f"great\n{text}."
    student = TermModel("abc", compute_term_ids(["great"]), [[0, 9, 0]], bias=[0, 0, 0], favour=[0, 0, 0])
    Path("file").write_bytes(Model(student.memorise_examples(Examples((text,), ("c",))), [*"abc"], "t", []).to_bytes())
    texts = [text, f" {text}\n".replace("\n", "\r\n"), text + "."]
    result = load_model("file").predict(texts)
    assert result.labels == [*"ccb"]
    assert result.models == ["memory", "memory", "student"]
    assert [
        reference_scorer["predict_label"](reference_scorer["load_model"]("file"), query) for query in texts
    ] == result.labels
    for query, prediction in zip(texts, result, strict=True):
        assert reference_scorer["score_text"](reference_scorer["load_model"]("file"), query) == pytest.approx(
            prediction["scores"], abs=1e-12
        )


def test_export_model_rejects_withdrawn_student(learned, no_media, write, monkeypatch, working_directory):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(students, "open_current_view", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        learned.rules.add(write("no-media.rq", no_media))
    with pytest.raises(NoModelError, match=r"withdrawn.*forbidden"):
        learned.export_model("kettles")
    assert not [*working_directory.iterdir()]


def test_export_model_rejects_invalid_arguments(learned, working_directory):
    with pytest.raises(NoModelError, match="no teacher"):
        learned.export_model("kettles", model="teacher")
    with pytest.raises(InputError, match="student or teacher"):
        learned.export_model("kettles", model="cascade")
    with pytest.raises(UnknownNameError, match="Did you mean kettles"):
        learned.export_model("kettle")
    with pytest.raises(InputError, match="standard output"):
        learned.export_model("kettles", "-")
    assert not [*working_directory.iterdir()]


def test_path_arguments_reject_other_types(learned):
    writers = [learned.suggest("kettles", ["a lid"]).write, learned.discover(["a lid"]).write]
    for invalid_path in (None, 3, ["a.ontolore"], "a\0b"):
        for call in (load_model, Model.from_bytes, *writers, lambda path: learned.export_model("kettles", path or 3)):
            with pytest.raises(InputError, match=r"(a Path|as bytes), not "):
                call(invalid_path)


def test_export_model_replaces_only_own_export(learned, write):
    first = Path(learned.export_model("kettles", "new/models/")).read_bytes()
    assert Path(learned.export_model("kettles", "new/models")).read_bytes() == first
    notes = write("notes.txt", "mine")
    for path in (notes, "new/models/kettles.ontolore", learned.folder / "ontolore.sqlite", notes / "x", "a" * 300):
        with pytest.raises(InputError, match="Specify another path"):
            learned.export_model("films", path)
    assert notes.read_text() == "mine"
    assert [file.read_bytes() for file in Path("new/models").iterdir()] == [first]


@given(st.lists(st.text(min_size=1, max_size=200).filter(lambda name: name == name.strip()), unique=True))
def test_build_safe_file_name_is_unique_and_safe(tasks):
    names = [build_safe_file_name(task) for task in {*tasks, "a b", "a_b", "a/b", "..", "-x", "C:\\x"}]
    assert len({*names}) == len(names)
    assert all(re.fullmatch(r"\w[\w-]*", name) and len(name.encode()) < 230 for name in names)


def test_export_model_command_writes_to_working_directory(tmp_path, working_directory, capsys):
    with Lore(tmp_path / "kb") as lore:
        lore.learn("../x", ["good", "bad"], [1, 0])
    with pytest.raises(SystemExit, match="0"):
        main(["export-model", "../x", "--kb", str(lore.folder), "--json"])
    output = json.loads(capsys.readouterr().out)
    assert [output["path"]] == [file.name for file in working_directory.iterdir()]
    assert output["labels"] == [0, 1]
    assert f"`{output['path']}`" in DOCS


@given(st.data())
@settings(max_examples=300)
def test_from_bytes_rejects_or_ignores_corruption(data):
    original = FORMAT_1_PATH.read_bytes()
    offset = data.draw(st.integers(0, len(original) - 1))
    flipped_byte = bytes([original[offset] ^ data.draw(st.integers(1, 255))])
    corrupted = data.draw(
        st.sampled_from([original[:offset], original[:offset] + flipped_byte + original[offset + 1 :]])
    )
    try:
        model = Model.from_bytes(corrupted)
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert np.array_equal(model.predict("red").scores, Model.from_bytes(original).predict("red").scores)


@pytest.mark.parametrize(
    ("get_path", "message"),
    [
        (lambda: write_modified_model({"version": 2}), "format 2.*Upgrade"),
        (
            lambda: write_modified_model({}, lambda data: data.replace(b"bigrams-1", b"bigrams-2")),
            "cannot read. Upgrade",
        ),
        (lambda: write_modified_model({"labels": [1]}), "damaged"),
        (lambda: write_modified_model({"labels": [1, "a", None]}), "damaged"),
        (lambda: write_modified_model({"format": "other"}), "not a file that export-model wrote"),
        (lambda: __file__, "not a file that export-model wrote"),
        (lambda: "absent", "No such file"),
        (lambda: ".", "directory.*transformers"),
    ],
)
def test_load_model_reports_unusable_file(get_path, message):
    with pytest.raises(InputError, match=message):
        load_model(get_path())
