"""Reads an experiment's data directory: a file for each task, and optionally task orders and stop words."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ontolore.corpus.readers.formats import read_text_file
from ontolore.errors import InputError
from ontolore.formatting import format_list
from ontolore.learners.spec import parse_word_list
from ontolore.supervisor.experiments.settings import ExperimentSettings

SKLEARN_ORIGIN = "scikit-learn"

_TASK_FILE_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"}
_AUXILIARY_FILE_NAME = re.compile(r"(orders|stopwords)\.txt|(readme|license|sha256sums)(\.txt|\.md)?", re.IGNORECASE)
_SPLIT_NAMES = {"train", "test"}
_ORDER_SEPARATORS = "\t,; "


@dataclass(frozen=True)
class DataFiles:
    """The contents of a data directory.

    Attributes:
        train: The task files in train/, or in the directory itself if it has no train/.
        test: The task files in test/.
        unread: The relative paths of all other entries, except hidden and auxiliary files.
    """

    train: list[Path]
    test: list[Path]
    unread: list[str]


@dataclass(frozen=True)
class StopWords:
    """A list of stop words.

    Attributes:
        words: The words, sorted.
        origin: The name of their file, or SKLEARN_ORIGIN.
    """

    words: list[str]
    origin: str


def find_data_files(data_directory: Path) -> DataFiles:
    """List the task files.

    Args:
        data_directory: A directory with a file for each task, or with train/ and test/ in any letter case.

    Returns:
        The task files, and the entries that are not read.

    Raises:
        InputError: If the directory is unreadable, or has test data but no train/.
    """
    entries = _list_entries(data_directory)
    split_directories = {
        path.name.lower(): path for path in entries if path.is_dir() and path.name.lower() in _SPLIT_NAMES
    }
    has_test_data = "test" in split_directories or _SPLIT_NAMES.issubset(path.stem.lower() for path in entries)
    if has_test_data and "train" not in split_directories:
        raise InputError(f"{data_directory} has test data, but no train/. Save each task as train/NAME and test/NAME.")
    split_entries = {name: _list_entries(path) for name, path in split_directories.items()}
    train_files = _select_task_files(split_entries.get("train", entries))
    test_files = _select_task_files(split_entries.get("test", []))
    unread = set(entries).union(*split_entries.values()) - {*train_files, *test_files, *split_directories.values()}
    return DataFiles(train_files, test_files, sorted(path.relative_to(data_directory).as_posix() for path in unread))


def read_task_orders(data_directory: Path, tasks: Sequence[str], encoding: str | None = None) -> list[list[str]]:
    """Read the task orders in orders.txt, which has one order per line.

    Args:
        data_directory: The directory that may contain the file.
        tasks: The experiment's tasks. Other names in the file are ignored.
        encoding: The file's encoding. Default: UTF-8.

    Returns:
        The orders, or none if there is no such file.

    Raises:
        InputError: If the file is unreadable, or an order does not name every task exactly once.
    """
    path = data_directory / "orders.txt"
    if not path.is_file():
        return []
    orders = []
    for line_number, line in enumerate(read_text_file(path, encoding).split("\n"), 1):
        if not line.strip(_ORDER_SEPARATORS) or line.lstrip().startswith("# "):
            continue
        candidates = (
            [name for name in _split_line(line, separator) if name in tasks] for separator in _ORDER_SEPARATORS
        )
        order = max(candidates, key=len)
        invalid_names = [name for name in tasks if order.count(name) != 1]
        if invalid_names:
            raise InputError(
                f"{path}, line {line_number}: an order must name every task once, and this one omits or repeats"
                f" {format_list(invalid_names)}. Write one order per line, with spaces, tabs or commas between the"
                " names."
            )
        orders.append(order)
    return orders


def load_stop_words(data_directory: Path, settings: ExperimentSettings) -> StopWords | None:
    """Load the experiment's stop words.

    Args:
        data_directory: The directory that may contain stopwords.txt.
        settings: The experiment's options.

    Returns:
        The list that `settings.stop_words` names, else stopwords.txt. Without either, scikit-learn's list if a preset
        is used, because its paper removes stop words, and otherwise None.

    Raises:
        InputError: If the file is unreadable.
    """
    path = Path(settings.stop_words or data_directory / "stopwords.txt")
    if settings.stop_words or path.is_file():
        return StopWords(sorted(parse_word_list(read_text_file(path, settings.encoding))), path.name)
    if not settings.preset:
        return None
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return StopWords(sorted(ENGLISH_STOP_WORDS), SKLEARN_ORIGIN)


def _list_entries(directory: Path) -> list[Path]:
    """Return the sorted entries, without hidden files, Excel's lock files and auxiliary files."""
    try:
        paths = sorted(path for path in directory.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}. Check its permissions.") from None
    return [path for path in paths if not _AUXILIARY_FILE_NAME.fullmatch(path.name)]


def _select_task_files(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.is_file() and path.suffix.lower() in _TASK_FILE_SUFFIXES]


def _split_line(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # a cell that is too long to be a task's name
        return []
