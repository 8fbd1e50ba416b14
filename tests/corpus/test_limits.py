"""Input that exceeds a limit is rejected early, with its location, in bounded memory."""

import csv
import io
import itertools
import re
import subprocess
import sys
import tracemalloc
import unicodedata
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontolore import limits
from ontolore.corpus.examples import Examples
from ontolore.corpus.labels import validate_labels
from ontolore.corpus.readers.formats import open_table
from ontolore.corpus.readers.spool import Spool
from ontolore.corpus.reading import read_tasks, select_text_column
from ontolore.corpus.terms import scan
from ontolore.corpus.unicode import fold_text
from ontolore.errors import InputError

MEMORY_LIMITED_CLI = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
from ontolore.interfaces.cli import main
main(sys.argv[1:])
"""
ROWS = b"text,label\n" + b"good tea,yes\nbad tea,no\n" * 4_000


class InfinitePipe(io.RawIOBase):
    """A pipe that returns `head`, and then repeats `filler` forever."""

    def __init__(self, head, filler):
        self.blocks = itertools.repeat(filler * (2**16 // len(filler)))
        self.pending = head
        self.bytes_read = 0

    def readable(self):
        return True

    def readinto(self, buffer):
        self.pending = self.pending or next(self.blocks)
        size = min(len(buffer), len(self.pending))
        buffer[:size] = self.pending[:size]
        self.pending = self.pending[size:]
        self.bytes_read += size
        return size


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_LENGTH", 1_000)
    monkeypatch.setattr(limits, "MAX_LINE_LENGTH", 200_000)
    monkeypatch.setattr(limits, "MAX_JSON_ARRAY_BYTES", 10**6)
    previous_limit = csv.field_size_limit(131_072)  # Python's default; an earlier read raises it for the process
    yield
    csv.field_size_limit(previous_limit)


def test_limits_are_documented():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
    documented_values = {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", page)}
    documented_values |= {
        int(number) << {"MiB": 20, "GiB": 30}[unit] for number, unit in re.findall(r"(\d+) ([MG]iB)", page)
    }
    assert {name for name, value in vars(limits).items() if name.isupper() and value not in documented_values} == set()


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_learn_rejects_huge_line_in_bounded_memory(tmp_path, monkeypatch):
    path = tmp_path / "huge.csv"
    with path.open("wb") as file:
        file.write(ROWS)
        file.truncate(5 * 10**9)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    command = [sys.executable, "-P", "-c", MEMORY_LIMITED_CLI, "learn", path, "--kb", tmp_path / "kb"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "huge.csv, line 8002 has over 61,000,000 characters" in result.stderr
    assert not (tmp_path / "kb").exists()


@pytest.mark.parametrize(
    ("head", "filler", "message"),
    [
        (ROWS, b"word ", "line 8002 has over 200,000 characters"),
        (ROWS + b'"open', b"and on and on, " * 50 + b"\n", "line 8002: a cell has over .* never closed"),
        (ROWS + b'"a\n', b'","a\n', "line 8002: a row may have"),
        (ROWS + b"," * 150_000 + b"\n", b"a,b\n", "line 8002: a row may have 100,000 cells"),
        (b'{"text": "a"}\n{"text": "', b"word ", "line 2 has over 200,000 characters"),
        (b"[", b'{"text": "a"},\n', "the JSON array exceeds 1,000,000 bytes"),
    ],
    ids=["line", "quote", "row", "cells", "JSON Lines", "JSON"],
)
def test_read_tasks_rejects_infinite_pipe(small_limits, monkeypatch, head, filler, message):
    pipe = InfinitePipe(head, filler)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe)))
    with pytest.raises(InputError, match=f"^stdin.*{message}"):
        read_tasks("-", task="tea")
    assert pipe.bytes_read < 20_000_000


@given(st.binary(max_size=30), st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9)), max_size=5))
def test_spool_reads_like_file(content, steps):
    pipe = io.BufferedReader(Spool(io.BytesIO(content), io.BytesIO()))
    for position, size in steps:
        assert pipe.seek(position) == position
        assert pipe.read(size) == content[position : position + size]
    assert pipe.seek(0, io.SEEK_END) == len(content)


def test_read_tasks_ignores_quoted_separators(write):
    text = 'a ""b"", ' * limits.MAX_COLUMNS + "\n" + "c," * limits.MAX_COLUMNS
    (task,) = read_tasks(write("long.csv", f'label,text\nyes,"{text}"\n'))
    assert task.examples.texts == (text.replace('""', '"'),)


def test_read_tasks_reports_line_of_late_invalid_byte(small_limits, tmp_path):
    start = ("a" * 900 + ",yes\n") * 2_500
    file = tmp_path / "late.csv"
    file.write_bytes(f"text,label\n{start}café,no\n".encode("cp1252"))
    with pytest.raises(InputError, match="line 2502: the file is not UTF-8"):
        read_tasks(file)
    assert read_tasks(file, encoding="cp1252")[0].examples.texts == ("a" * 900,) * 2_500 + ("café",)
    file.write_bytes(f"text,label\n{start}café crème,no\n".encode() + b"\xff,no\n")
    with pytest.raises(InputError, match="line 2503: the file is not UTF-8"):
        read_tasks(file)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.parquet"])
def test_read_tasks_locates_overlong_text(small_limits, write, name):
    texts = ["short", "a" * 1_000, "a" * 1_001]
    file = write(name, "".join(f'{{"text": "{text}"}}\n' if "json" in name else f"{text}\n" for text in texts))
    if "parquet" in name:
        pyarrow.parquet.write_table(pyarrow.table({"text": texts}), file)
    table = open_table(file)
    select_text_column(table)
    for read in (lambda: list(table), lambda: read_tasks(file)):
        with pytest.raises(InputError, match=rf"{name}, row 3: .* 1,001 characters, and the limit is 1,000"):
            read()


def test_open_table_limits_json_depth(write):
    def read_rows(depth):
        return list(open_table(write("deep.jsonl", f'{{"text": "a", "more": {"[" * depth}{"]" * depth}}}\n')))

    assert len(read_rows(limits.MAX_JSON_DEPTH - 1)[0][1]) == 2 * (limits.MAX_JSON_DEPTH - 1)
    with pytest.raises(InputError, match=r"deep\.jsonl, \w+ 1: .* limit of 900 levels"):
        for depth in (*range(limits.MAX_JSON_DEPTH, 1_000), 200_000):
            read_rows(depth)


def test_open_table_limits_json_cells(write):
    with pytest.raises(InputError, match=r"keys\.jsonl: the table would have 400,000,000 cells"):
        open_table(write("keys.jsonl", "".join(f'{{"k{row}": 1}}\n' for row in range(20_000))))


def test_validate_labels_counts_known_labels():
    known = [f"old {number}" for number in range(limits.MAX_LABELS)]
    validate_labels(Examples(("a",), ("old 1",)), "more.csv", known)
    with pytest.raises(InputError, match=r"more\.csv: that makes 10,001 labels"):
        validate_labels(Examples(("a",), ("new",)), "more.csv", known)


def test_open_table_limits_parquet_page_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARQUET_PAGE_BYTES", 100_000)
    options = {"compression": "zstd", "use_dictionary": False, "data_page_size": 10_000, "write_batch_size": 1}
    texts = ["a" * 1_000] * 500
    file = tmp_path / "a.parquet"
    for version in ("1.0", "2.0"):
        pyarrow.parquet.write_table(pyarrow.table({"text": texts}), file, data_page_version=version, **options)
        assert len(list(open_table(file))) == 500
    pyarrow.parquet.write_table(pyarrow.table({"text": [*texts, "a" * 10**6]}), file, **options)
    with pytest.raises(InputError, match=r"a\.parquet, from row 1, column text: a page decompresses to over"):
        next(iter(open_table(file)))


def test_read_tasks_limits_parquet_expansion(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARQUET_BYTES", 150_000_000)
    monkeypatch.setattr(limits, "MAX_PARQUET_EXPANSION", 100)
    column = pyarrow.DictionaryArray.from_arrays([0] * 5_000, ["a" * 500_000])
    file = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"text": column}), file, store_schema=False)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"a\.parquet, row \d+: the file decompresses to over"):
            read_tasks(file)
        assert tracemalloc.get_traced_memory()[1] < 250_000_000
    finally:
        tracemalloc.stop()


def test_open_table_limits_workbook_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 10**6)
    file = tmp_path / "a.xlsx"
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * (10**6 + 1))
    with pytest.raises(InputError, match=r"a\.xlsx: the uncompressed workbook exceeds"):
        open_table(file)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
def test_open_table_limits_workbook_memory(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "text"
    workbook.active["CQ1048576"] = "outlier"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"a\.xlsx: .* 2,048 MiB of memory. Delete any cell far outside"):
        open_table(tmp_path / "a.xlsx")


def test_fold_text_splits_long_mark_runs():
    text = "a" + "\u0301\u0316" * 1_000
    assert max(map(len, fold_text(text).split("\u034f"))) <= 501
    assert len(scan([text]).ids) == 1
    assert fold_text("é" + "!" * 1_000) == "é" + "!" * 1_000


@given(st.text("好，e\u0301\u0316 \u1100\u1161か\uff9eﬁ", min_size=1, max_size=9), st.integers(240, 260))
def test_fold_text_normalizes_across_chunks(part, start):
    text = "好" * start + (part + "x") * 60
    assert fold_text(text) == unicodedata.normalize("NFKC", text)
