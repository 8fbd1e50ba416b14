import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.examples import Examples
from ontolore.corpus.frames import to_examples
from ontolore.corpus.reading import read_task_in_memory, read_tasks, read_text_rows
from ontolore.errors import InputError

EXPECTED = Examples(("good", "bad"), ("yes", "no"))


@pytest.mark.parametrize("header", ["text,label", '\ufeff"text","label"', "Text, Label", "review,sentiment"])
def test_read_tasks_skips_repeated_header(write, header):
    path = write("a.csv", f"text,label\ngood,yes\n{header}\nbad,no\n")
    (result,) = read_tasks(path)
    assert (result.examples, result.skipped) == (EXPECTED, 1)
    assert result.warnings == (f"{path}: skipped 1 of the rows, which repeat the header.",)


def test_read_tasks_skips_repeated_header_before_splitting(write):
    header = "shop,owner,avis,note\n"
    path = write("a.csv", f"{header}toys,acme,good,yes\n{header}toys,acme,bad,no\n")
    (result,) = read_tasks(path, text_column="avis", label_column="note", task_column="shop", tag_columns=["owner"])
    assert (result.name, result.examples, result.tags) == ("toys", EXPECTED, {"owner": "acme"})


def test_read_task_in_memory_skips_repeated_header():
    frame = pd.DataFrame({"text": ["good", "text", "bad"], "label": ["yes", "label", "no"]})
    assert read_task_in_memory("t", frame).examples == EXPECTED
    assert read_task_in_memory("t", frame["text"], frame["label"]).examples == EXPECTED


def test_read_tasks_rejects_repeated_header_in_other_order(write):
    with pytest.raises(InputError, match="row 2: the header repeats"):
        read_tasks(write("a.csv", "text,label\ngood,yes\nlabel,text\nno,bad\n"))


def test_read_tasks_keeps_rows_with_one_header_word(write):
    (result,) = read_tasks(write("a.csv", "text,label\ntext,sms\nit fell off,label\nreview,text\n"))
    assert result.examples == Examples(("text", "it fell off", "review"), ("sms", "label", "text"))
    assert read_tasks(write("a.txt", "one\ntwo\n" * 20 + "text\n"))[0].examples.texts[-1] == "text"


def test_read_text_rows_keeps_row_numbers(write):
    assert read_text_rows(write("a.csv", "text\ngood\ntext\nbad\n")).texts == ["good", "", "bad"]


@given(part_sizes=st.lists(st.integers(1, 3), min_size=1, max_size=4), prefix=st.sampled_from(["", "\ufeff"]))
def test_read_tasks_reads_concatenation_as_its_parts(tmp_path_factory, part_sizes, prefix):
    parts = [[f"text {part} {row}" for row in range(size)] for part, size in enumerate(part_sizes)]
    path = tmp_path_factory.mktemp("joined") / "a.tsv"
    content = "".join(f"{prefix}text\tlabel\n" + "".join(f"{text}\tyes\n" for text in texts) for texts in parts)
    path.write_text(content, encoding="utf-8")
    assert list(read_tasks(path)[0].examples.texts) == [text for texts in parts for text in texts]


def test_read_tasks_treats_error_values_as_missing(write):
    (result,) = read_tasks(write("a.csv", "text,label\na,#N/A\nb,#REF!\n#NAME?,yes\n#1 fan,NA\nc,none\n"))
    assert result.examples == Examples(("a", "b", "#1 fan", "c"), (None, None, "NA", "none"))
    assert result.skipped == 1
    assert "2 of the label cells" in result.warnings[1]
    assert to_examples(["a", "b"], ["#DIV/0!", "yes"])[0].labels == (None, "yes")


def test_read_tasks_rejects_error_value_as_task(write):
    with pytest.raises(InputError, match="'b' names no task"):
        read_tasks(write("a.csv", "text,shop\na,toys\nb,#N/A\n"), task_column="shop")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("text,sentiment,label,probability,model,evidence", "sentiment"),
        ("text,label,predicted_label,probability,model,evidence", "label"),
        ("text,label,probability,predicted_label,predicted_probability,model,evidence", "label"),
        ("text,label,prediction,probability,model,evidence", "label"),
        ("text,label,label_pred,scores.a,scores.b,model,evidence", "label"),
        ("text,intent,label,scores.a,scores.b,model,evidence", "intent"),
        ("text,class,prediction,probability,label,predicted_probability,model,evidence", "class"),
        ("text,label,probability", "label"),
        ("text,label,model,evidence", "label"),
    ],
)
def test_read_tasks_selects_true_label_column(write, header, expected):
    row = ",".join(f"a {column}" for column in header.split(","))
    (result,) = read_tasks(write("a.csv", f"{header}\n{row}\n"))
    assert result.examples.labels == (f"a {expected}",)
    assert result.columns == {"text": "text", "label": expected}


@pytest.mark.parametrize(
    "header",
    [
        "text,label,probability,model,evidence",
        "text,stars,label,probability,model,evidence,task,fit",
        "Label,Model,Probability,Text",
        "text,label,scores,model,evidence",
        "text,label,probability,model,evidence,predicted_label,predicted_probability,predicted_model",
    ],
)
def test_read_tasks_requires_option_for_predicted_labels(write, header):
    path = write("a.csv", f"{header}\n{'x,' * header.count(',')}x\n")
    with pytest.raises(InputError, match=r"output of predict.*--label-column"):
        read_tasks(path)
    assert read_tasks(path, label_column="label")[0].examples.labels == ("x",)
    assert read_tasks(path, labelled=False)[0].examples.labels == (None,)
