import csv
import gzip
import io
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.readers.formats import open_table
from ontolore.errors import InputError
from ontolore.limits import MAX_TEXT_LENGTH

HEADER = ["text", "label"]
ROWS = [["Très bon, vraiment", "007"], ['It said "hi"; twice\nand left', "NA"], ["None", "2.10"], ["„groß“ €5", "1"]]


def read_table(path, *named_columns):
    table = open_table(path, *named_columns)
    return [list(table.columns), *map(list, table)]


def format_delimited(rows, **options):
    buffer = io.StringIO()
    csv.writer(buffer, **options).writerows(rows)
    return buffer.getvalue()


def build_workbook(**sheets):
    workbook = openpyxl.Workbook()
    buffer = io.BytesIO()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def build_parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


@pytest.fixture
def read_content(tmp_path, monkeypatch):
    def read_content(name, content, *named_columns):
        content = content.encode() if isinstance(content, str) else content
        if name == "-":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
            return read_table("-", *named_columns)
        (tmp_path / name).write_bytes(content)
        return read_table(tmp_path / name, *named_columns)

    return read_content


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FORMATS = {
    "a.csv": format_delimited([HEADER, *ROWS]),
    "a.tsv": format_delimited([HEADER, *ROWS], delimiter="\t"),
    "a.txt": format_delimited([HEADER, *ROWS], delimiter="\t"),
    "a.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "a.json": json.dumps(RECORDS, indent=1),
    "a.parquet": build_parquet(text=[row[0] for row in ROWS], label=[row[1] for row in ROWS]),
    "A.XLSX": build_workbook(
        reviews=[["Reviews"], [], HEADER, *ROWS[:2], [], *ROWS[2:]], notes=[["Exported in March"]]
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_open_table_reads_every_format(read_content, name):
    assert read_content(name, FORMATS[name]) == read_content("-", FORMATS[name]) == [HEADER, *ROWS]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_open_table_detects_dialect(read_content, encoding, separator, line_end):
    content = format_delimited([HEADER, *ROWS], delimiter=separator, lineterminator="\n").replace("\n", line_end)
    assert read_content("a.csv", content.encode(encoding)) == [HEADER, *ROWS]


@pytest.mark.parametrize("name", ["a.csv", "-"])
@pytest.mark.parametrize(
    "content",
    [
        "Reviews of March\n\ntext,label\ngood,yes\n",
        "Review\ntext,label\ngood,yes\n",
        'Exported by,"me\nComment,none\n\ntext,label\ngood,yes\n',
        "sep=;\ntext;label\ngood;yes\n",
        "\ntext,label\n\n  \n,\ngood,yes\n,\n\n",
        "text,label,\ngood,yes,\n",
        "text,label\ngood,yes,\n",
        'text , label\n"good", "yes"',
    ],
)
def test_open_table_skips_titles_and_blank_rows(read_content, name, content):
    assert read_content(name, content) == [HEADER, ["good", "yes"]]


def test_open_table_rejects_label_value_as_header(read_content):
    assert read_content("a.csv", "what,kind\nhello,chat\nfive stars,review\nbye,chat\n")[0] == ["what", "kind"]


@pytest.mark.parametrize(
    "texts",
    [
        ['"never closed', "middle", "last"],
        ['"opens here', "middle", 'a screen of 5"'],
        ['"Great" he said', 'a 5" screen', '"'],
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_open_table_keeps_unbalanced_tsv_quotes(read_content, texts, step):
    rows = [row[::step] for row in [HEADER, *([text, "yes"] for text in texts)]]
    assert read_content("a.tsv", "\n".join(map("\t".join, rows))) == rows


@pytest.mark.parametrize("name", ["a.txt", "-"])
@pytest.mark.parametrize(
    "lines",
    [
        ["great, really"],
        ["great, really", "bad, sadly", "fine, thanks"],
        ["message"],
        ["class", "dull"],
        ["cheap, content, happy", "big, loud, ugly"],
        ["good", "it has style, class, content, and more", "bad"],
        ['"so" good', "", "  ", "[1] a\ttab"],
        [],
    ],
)
def test_open_table_reads_plain_text(read_content, name, lines):
    assert read_content(name, "".join(f"{line}\n" for line in lines)) == [["text"], *([line] for line in lines)]


def test_open_table_keeps_commas_in_single_column(read_content):
    content = 'Review\ngreat, really\n\n"two\nlines"\n""\n'
    assert read_content("a.csv", content) == [["Review"], ["great, really"], [""], ["two\nlines"], [""]]


def test_open_table_finds_header_by_named_column(read_content):
    assert read_content("-", "nr,avis\n1,bon\n", "Avis") == [["nr", "avis"], ["1", "bon"]]
    assert read_content("a.csv", "avis\nbon\n", "avis") == [["avis"], ["bon"]]


def test_open_table_preserves_cells(read_content):
    assert read_content("a.csv", "id,text\n007, spaced \n008,\n")[1:] == [["007", " spaced "], ["008", ""]]


def test_open_table_merges_json_keys(read_content):
    content = '{"text": "cut \\ud83d"}\n\n{"label": 2.10, "text": null, "more": [1.5]}\n{"label": NaN}\n{"label": 1.0}'
    assert read_content("a.jsonl", content) == [
        ["text", "label", "more"],
        ["cut \ufffd", "", ""],
        ["", "2.10", "[1.5]"],
        ["", "", ""],
        ["", "1", ""],
    ]


def test_open_table_converts_typed_cells(read_content):
    assert read_content("a.xlsx", build_workbook(a=[HEADER, ["a", 1], [42, 2.5], ["c", None]]))[1:] == [
        ["a", "1"],
        ["42", "2.5"],
        ["c", ""],
    ]
    content = build_parquet(text=["a", None], label=[1.0, float("nan")], at=pa.array([1, None], pa.timestamp("ns")))
    assert read_content("a.parquet", content)[1:] == [["a", "1", "1970-01-01 00:00:00.000000001"], ["", "", ""]]


def test_open_table_fills_merged_cells(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [[], [None, *HEADER], [None, "a", "yes"], [None, "b"], [None, "c"]]:
        workbook.active.append(row)
    workbook.active.merge_cells("C3:C4")
    workbook.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx") == [HEADER, ["a", "yes"], ["b", "yes"], ["c", ""]]


MALFORMED_FILES = [
    ("a.csv", "text,label\ngood,yes\ngreat, really,yes\n", "line 3: the header has 2 columns"),
    ("a.csv", "text,label\ngood,yes\ngreat, really,\n", "line 3: the header has 2 columns"),
    ("a.csv", 'Title\ntext,label\n"a\nb",yes\nshort\n', "line 5: the header has 2 columns"),
    ("-", "text,label\ngreat, really,yes\n", "stdin, line 2: the header has 2 columns"),
    ("a.csv", 'text,label\nok,yes\n"open,yes\nbad,no\n', "line 3: a cell opens with a quote"),
    ("a.csv", 'text,label\n"open,yes\nbad,no\n"so, so",no\n', "line 2: a cell opens with a quote"),
    ("a.csv", "great product\nbad one\n", "'great product' a column's name or a text"),
    ("a.csv", "", "is empty"),
    ("a.csv", "text,label\ncafé crème,yes\n".encode() + b"bad \xff,no\n", "line 3: the file is not UTF-8"),
    ("a.csv", "text,label\ncafé crème,yes\nthé".encode()[:-1], "line 3: the file is not UTF-8"),
    ("a.csv", "text,label\n质量很好非常满意,yes\n太差了不推荐,no\n".encode("gbk"), "line 2: .*--encoding"),
    ("a.csv", "text,label\ngood,yes\n".encode("utf-16-le"), "not UTF-8 text"),
    ("a.csv.gz", gzip.compress(b"text,label\ngood,yes\n", mtime=0), "Decompress it"),
    ("a.txt", bytes(range(256)), "not UTF-8 text"),
    ("a.jsonl", '{"text": "a"}\n{"text": "b"\n', "line 2, column 13: not valid JSON"),
    ("a.jsonl", '{"text": "a"}\n[1]\n', "line 2: expected an object"),
    ("a.json", "[" * 100_000, "nests too deeply"),
    ("a.parquet", FORMATS["a.parquet"][:-20], "cannot be read as Parquet"),
    ("a.xlsx", "text,label\n", "cannot be read as a spreadsheet"),
    ("a.xlsx", build_workbook(), "is empty"),
    ("a.xlsx", build_workbook(May=[HEADER, *ROWS], June=ROWS), r"several sheets have data \(May, June\)"),
]


@pytest.mark.parametrize(("name", "content", "message"), MALFORMED_FILES, ids=[case[2] for case in MALFORMED_FILES])
def test_open_table_rejects_malformed_file(read_content, name, content, message):
    with pytest.raises(InputError, match=message) as error:
        read_content(name, content)
    assert name.replace("-", "stdin") in str(error.value)


def test_open_table_explains_invalid_path(tmp_path):
    (tmp_path / "reviews.csv").touch()
    with pytest.raises(InputError, match=r"no such file\. Did you mean reviews\.csv"):
        open_table(tmp_path / "reveiws.csv")
    with pytest.raises(InputError, match="is a directory"):
        open_table(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        open_table("~$absent/book.xlsx")


def test_open_table_limits_cell_length(read_content):
    assert len(read_content("a.csv", f"text,label\n{'a' * MAX_TEXT_LENGTH},yes\n")[1][0]) == MAX_TEXT_LENGTH
    with pytest.raises(InputError, match="line 2: a cell has over 10,000,000 characters"):
        read_content("a.csv", f"text,label\n{'a' * (MAX_TEXT_LENGTH + 1)},yes\n")


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs /dev/fd")
def test_open_table_reads_pipe_path():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"):
        os.write(writer, b"text,label\ngood,yes\n")
        os.close(writer)
        assert read_table(f"/dev/fd/{reader}") == [HEADER, ["good", "yes"]]


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [("a.csv", "id,text\n", "1,{}\n"), ("a.txt", "", "{}\n"), ("a.jsonl", "", '{{"text": "{}"}}\n')],
)
def test_open_table_streams_large_file(tmp_path, name, header, line):
    (tmp_path / name).write_text(header + line.format("word " * 400) * 10_000)
    tracemalloc.start()
    row_count = sum(1 for _ in open_table(tmp_path / name))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert row_count == 10_000
    assert peak < (tmp_path / name).stat().st_size / 3


def test_read_tasks_imports_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\ngood,yes\n")
    script = "import sys, ontolore.corpus.reading as r; r.read_tasks(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.csv"], text=True).split()
    assert {"pandas", "numpy", "pyarrow", "python_calamine"}.isdisjoint(modules)


CELLS = st.text(st.sampled_from(list(" ,;|\"\n'aé好👍\\\u2028")), max_size=8).map("x{}".format)


@given(st.lists(st.tuples(CELLS, CELLS).map(list), max_size=6), st.sampled_from(",;\t|"))
def test_open_table_round_trips_csv(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    path.write_bytes(format_delimited([HEADER, *rows], delimiter=separator).encode())
    assert read_table(path) == [HEADER, *rows]


@pytest.mark.parametrize("name", FORMATS)
@given(position=st.integers(0, 6000), inserted_bytes=st.binary(max_size=4), deleted_count=st.integers(0, 9))
def test_open_table_handles_corrupt_file(tmp_path_factory, name, position, inserted_bytes, deleted_count):
    content = bytearray(FORMATS[name].encode() if isinstance(FORMATS[name], str) else FORMATS[name])
    position %= len(content)
    content[position : position + deleted_count] = inserted_bytes
    path = tmp_path_factory.mktemp("corrupt") / name
    path.write_bytes(content)
    try:
        assert len(set(map(len, read_table(path)))) == 1
    except InputError as error:
        assert name in str(error)
