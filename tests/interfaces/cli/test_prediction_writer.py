import csv
import io
import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ontolore.corpus.readers.table import InputTable
from ontolore.csv_writer import CsvWriter, format_csv
from ontolore.display import escape_formula
from ontolore.interfaces.cli.prediction_writer import PredictionWriter
from ontolore.supervisor.predictions import PredictResult

SPECIAL_FRAGMENTS = ['"', ",", "\r", "\n", "=", "\\", " ", "é", "label", '}, {"label"', "}, {"]
SPECIAL_STRINGS = st.lists(st.sampled_from(SPECIAL_FRAGMENTS)).map("".join)


def create_json_writer(texts, output):
    table = InputTable("t", ("text",), ([text] for text in texts))
    return PredictionWriter(table, output, as_json=True, is_routed=False)


@given(st.lists(st.lists(SPECIAL_STRINGS, min_size=1)))
def test_csv_writer_round_trip(rows):
    output = io.StringIO(newline="")
    CsvWriter(output).write_rows(rows)
    output.seek(0)
    assert list(csv.reader(output)) == [list(map(escape_formula, row)) for row in rows]


@given(st.lists(st.lists(SPECIAL_STRINGS | st.none() | st.floats() | st.integers())), st.sampled_from(["\n", "\r\n"]))
def test_format_csv_matches_csv_module(rows, line_terminator):
    expected = io.StringIO(newline="")
    csv.writer(expected, lineterminator=line_terminator).writerows([["=header"], *rows])
    assert format_csv(["=header"], rows, escape=str, line_terminator=line_terminator) == expected.getvalue()


@given(st.lists(SPECIAL_STRINGS, min_size=2, max_size=2, unique=True), st.integers(1, 150))
def test_write_predictions_emits_json_lines(classes, row_count):
    scores = np.full((row_count, 2), 0.5)
    predictions = PredictResult(classes[:1] * row_count, classes, scores, ["student"] * row_count, [True] * row_count)
    output = io.StringIO()
    writer = create_json_writer(["a"] * row_count, output)
    next(writer.iter_text_batches(0))
    writer.write_predictions(predictions)
    assert list(map(json.loads, output.getvalue().splitlines())) == list(predictions)


def test_iter_text_batches_limits_characters():
    writer = create_json_writer(["a" * 100_000] * 200, io.StringIO())
    assert list(map(len, writer.iter_text_batches(0))) == [80, 80, 40]
