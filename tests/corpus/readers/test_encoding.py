import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.readers.formats import read_text_file
from ontolore.corpus.reading import read_tasks
from ontolore.errors import InputError

TEXTS = {"cp1250": "Zepsuł się", "cp1254": "Çok güzel değil", "cp1252": "Très bon", "shift_jis": "苦情です"}
TEMPLATES = {
    "a.csv": "text,label\nfine,yes\n%s,no\n",
    "a.txt": "fine\n\n%s\n",
    "a.jsonl": '{"text": "fine"}\n\n{"text": "%s"}\n',
    "a.json": '[\n{"text": "fine"},\n{"text": "%s"}]',
}


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize("encoding", TEXTS)
def test_read_tasks_requires_name_of_legacy_encoding(tmp_path, name, encoding):
    path = tmp_path / name
    path.write_bytes((TEMPLATES[name] % TEXTS[encoding]).encode(encoding))
    with pytest.raises(InputError, match=f"{name}, line 3: .*--encoding"):
        read_tasks(path)
    assert read_tasks(path, encoding=encoding)[0].examples.texts == ("fine", TEXTS[encoding])


@pytest.mark.parametrize(
    ("file_encoding", "option"),
    [
        ("utf-8-sig", "cp1250"),
        ("utf-16", "cp1250"),
        ("utf-16-le", "utf-16-le"),
        ("utf-16-be", "UTF-16BE"),
        ("utf-32", "utf-32"),
    ],
)
def test_read_tasks_prefers_byte_order_mark_to_option(tmp_path, file_encoding, option):
    path = tmp_path / "a.csv"
    path.write_bytes("text,label\nZepsuł się,no\n".encode(file_encoding))
    assert read_tasks(path, encoding=option)[0].examples.texts == ("Zepsuł się",)


@pytest.mark.parametrize("encoding", ["cp9999", "base64", "", "undefined", 1252])
def test_read_tasks_rejects_unknown_encoding(write, encoding):
    with pytest.raises(InputError, match="is not a text encoding"):
        read_tasks(write("a.csv", "text,label\na,b\n"), encoding=encoding)


def test_read_tasks_rejects_utf16_without_byte_order_mark(write):
    with pytest.raises(InputError, match="line 1: the file is not UTF-16"):
        read_tasks(write("a.csv", "text,label\na,b\n"), encoding="utf-16")


@given(
    valid_line_count=st.integers(0, 9_000),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_read_text_file_reports_first_invalid_line(tmp_path_factory, valid_line_count, line_end, encoding):
    path = tmp_path_factory.mktemp("invalid") / "words.txt"
    content = f"très \ufffd bon{line_end}" * valid_line_count + f"a\ud800b{line_end}" * 2
    path.write_bytes(content.encode(encoding, "surrogatepass"))
    with pytest.raises(InputError, match=f"line {valid_line_count + 1}:"):
        read_text_file(path)
