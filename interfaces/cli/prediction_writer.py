"""Splits an input table into batches, and writes their predictions as CSV or JSON Lines."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import TextIO

from ontolore.corpus.readers.table import InputTable
from ontolore.csv_writer import CsvWriter
from ontolore.interfaces.cli.console import to_json
from ontolore.supervisor.inference.routed_predictions import RoutedPredictResult
from ontolore.supervisor.predictions import PredictResult

_MAX_BATCH_ROWS = 8_192
_MAX_BATCH_CHARACTERS = 8_000_000
_SIZE_CHECK_INTERVAL = 16  # the number of rows read between two checks of a batch's size
_JSON_CHUNK_SIZE = 64  # the number of predictions in one call of the JSON encoder
_PREDICTION_COLUMNS = ("label", "probability", "model", "evidence")
_ROUTING_COLUMNS = ("task", "fit")


class PredictionWriter:
    """Writes the output of `predict`. For CSV, the constructor writes the header.

    Each batch of rows is buffered from when `iter_text_batches` yields it until `write_predictions` receives its
    predictions, so several batches can be in progress.

    Args:
        table: The input, which is read once.
        output: The output stream.
        as_json: Write one JSON object for each prediction, instead of the input row with added CSV columns.
        is_routed: The predictions are routed, so CSV also gets the columns `task` and `fit`.
    """

    def __init__(self, table: InputTable, output: TextIO, *, as_json: bool, is_routed: bool) -> None:
        self._table = table
        self._output = output
        self._as_json = as_json
        self._csv_writer = CsvWriter(output)
        self._pending_batches: deque[list[Sequence[str]]] = deque()
        if not as_json:
            added_columns = _PREDICTION_COLUMNS + _ROUTING_COLUMNS if is_routed else _PREDICTION_COLUMNS
            header = [*table.columns, *_get_unique_column_names(added_columns, table.columns)]
            self._csv_writer.write_rows([header])

    def iter_text_batches(self, column_index: int) -> Iterator[list[str]]:
        """Yield the texts in the column at `column_index`, one batch of rows at a time."""
        for batch in _iter_batches(self._table):
            self._pending_batches.append(batch)
            yield [row[column_index] for row in batch]

    def write_predictions(self, predictions: PredictResult | RoutedPredictResult) -> None:
        """Write `predictions`, which belong to the oldest pending batch, and flush the output."""
        batch = self._pending_batches.popleft()
        if self._as_json:
            self._write_json_lines(predictions)
        else:
            self._write_csv_rows(batch, predictions)
        self._output.flush()

    def _write_json_lines(self, predictions: PredictResult | RoutedPredictResult) -> None:
        # For speed, encode an array and split it into lines. The separator cannot occur inside a JSON string,
        # where its quotes would be escaped.
        for chunk in batched(predictions, _JSON_CHUNK_SIZE, strict=False):
            array_items = to_json(chunk)[1:-1]
            self._output.write(array_items.replace('}, {"label"', '}\n{"label"') + "\n")

    def _write_csv_rows(self, batch: list[Sequence[str]], predictions: PredictResult | RoutedPredictResult) -> None:
        if isinstance(predictions, RoutedPredictResult):
            added_cells = _format_routed_cells(predictions)
        else:
            added_cells = _format_cells(predictions)
        self._csv_writer.write_rows([*row, *cells] for row, cells in zip(batch, added_cells, strict=True))


def _iter_batches(rows: Iterable[Sequence[str]]) -> Iterator[list[Sequence[str]]]:
    """Yield batches of `rows`. A batch ends once it reaches _MAX_BATCH_ROWS or _MAX_BATCH_CHARACTERS."""
    batch: list[Sequence[str]] = []
    character_count = 0
    for chunk in batched(rows, _SIZE_CHECK_INTERVAL, strict=False):
        batch += chunk
        character_count += sum(map(len, chain.from_iterable(chunk)))
        if character_count >= _MAX_BATCH_CHARACTERS or len(batch) >= _MAX_BATCH_ROWS:
            yield batch
            batch = []
            character_count = 0
    if batch:
        yield batch


def _format_cells(predictions: PredictResult) -> Iterator[tuple[str, ...]]:
    """Yield the cells of _PREDICTION_COLUMNS for each prediction."""
    columns = (predictions.labels, predictions.probabilities.tolist(), predictions.models, predictions.evidence)
    for label, probability, model, has_evidence in zip(*columns, strict=True):
        yield str(label), f"{probability:.4f}", model, "true" if has_evidence else "false"


def _format_routed_cells(predictions: RoutedPredictResult) -> Iterator[tuple[str, ...]]:
    """Yield the cells of _PREDICTION_COLUMNS and _ROUTING_COLUMNS for each prediction."""
    rows = zip(
        predictions.labels,
        predictions.probabilities.tolist(),
        predictions.models,
        predictions.evidence,
        predictions.tasks,
        predictions.fits.tolist(),
        strict=True,
    )
    for label, probability, model, has_evidence, task, fit in rows:
        label_cells = (str(label), f"{probability:.4f}", model) if model else ("", "", "")
        yield *label_cells, "true" if has_evidence else "false", task or "", f"{fit:.4f}"


def _get_unique_column_names(added_columns: Sequence[str], input_columns: Sequence[str]) -> list[str]:
    """Return `added_columns`, each prefixed with "predicted_" until it differs from all `input_columns`."""
    input_names = {column.strip().casefold() for column in input_columns}
    unique_names = []
    for name in added_columns:
        while name in input_names:
            name = f"predicted_{name}"
        unique_names.append(name)
    return unique_names
