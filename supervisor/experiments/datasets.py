"""Downloads public data sets from pinned URLs into a cache, and verifies their checksums."""

import hashlib
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPException
from importlib.resources import files
from pathlib import Path
from urllib.request import urlopen

from ontolore.errors import InputError, UnknownNameError
from ontolore.supervisor.files import write_atomically
from ontolore.supervisor.progress import Progress

logger = logging.getLogger(__name__)

_MAX_FILE_BYTES = 16 << 20
_TIMEOUT_SECONDS = 30  # for each socket operation


@dataclass(frozen=True)
class DataSet:
    """A downloadable data set.

    Attributes:
        base_url: The URL of its root directory.
        remote_directories: The directory under `base_url` for each local directory.
        checksums: The SHA-256 of each local file, in the format of `sha256sum`.
        credit: The citation and licence, which `fetch` prints.
    """

    base_url: str
    remote_directories: Mapping[str, str]
    checksums: str
    credit: str


DATA_SETS = {
    "amazon20": DataSet(
        "https://raw.githubusercontent.com/cshaowang/lnb/6f36e771c715ded1db327dc0169ef58a7e1813ca/Data/Intermediate/S1",
        {"train": "TrainingDocs", "test": "TestingDocs"},
        files("ontolore.supervisor.experiments").joinpath("amazon20-sha256.txt").read_text("utf-8"),
        "Chen, Ma and Liu, ACL 2015; split by Wang et al., ACML 2019. No licence is stated.",
    )
}


def get_cache_directory(name: str, cache: str | os.PathLike[str] | None = None) -> Path:
    """Return the directory of a cached data set, which need not exist.

    Args:
        name: The data set's name.
        cache: The root of the cache. Default: $ONTOLORE_CACHE, else ontolore/ in $XDG_CACHE_HOME or ~/.cache.

    Returns:
        An absolute path.
    """
    default_root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "ontolore")
    root = cache or os.environ.get("ONTOLORE_CACHE") or default_root
    return Path(root, name).expanduser().absolute()


def fetch_data_set(
    name: str,
    *,
    cache: str | os.PathLike[str] | None = None,
    mirror: str | None = None,
    progress: Progress | None = None,
) -> Path:
    """Download the files of a data set that are missing from the cache or corrupt.

    Args:
        name: A key of `DATA_SETS`.
        cache: The root of the cache, as for `get_cache_directory`.
        mirror: A URL to use instead of the data set's `base_url`.
        progress: Called after each file.

    Returns:
        The data set's directory.

    Raises:
        UnknownNameError: If there is no such data set.
        InputError: If `mirror` is invalid, or a file cannot be downloaded, verified or written. Earlier files are kept.
    """
    if name not in DATA_SETS:
        raise UnknownNameError(f"There is no data set {name}. Choose from: {', '.join(DATA_SETS)}.")
    data_set = DATA_SETS[name]
    directory = get_cache_directory(name, cache)
    base_url = (mirror or data_set.base_url).rstrip("/")
    if not base_url.startswith(("http://", "https://")):
        raise InputError(f"The mirror {mirror} is not an HTTP URL. Start it with https://.")
    try:
        missing_files = find_unverified_files(name, directory)
        for done_count, (relative_path, checksum) in enumerate(missing_files.items(), 1):
            split_name, _, file_name = relative_path.partition("/")
            data = _download_file(f"{base_url}/{data_set.remote_directories[split_name]}/{file_name}", checksum)
            path = directory / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as output:
                output.write(data)
            logger.debug("Downloaded %s (%d bytes).", path, len(data))
            if progress:
                progress("Files", done_count, len(missing_files))
    except OSError as error:
        raise InputError(
            f"{directory} cannot be written: {error.strerror}. Name another directory with --cache."
        ) from None
    return directory


def find_unverified_files(name: str, directory: Path) -> dict[str, str]:
    """Check a copy of a data set against its checksums.

    Args:
        name: A key of `DATA_SETS`.
        directory: The copy.

    Returns:
        The expected checksum of each file that is missing or differs, by its relative path.
    """
    unverified_files = {}
    for line in DATA_SETS[name].checksums.splitlines():
        checksum, relative_path = line.split()
        path = directory / relative_path
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
            unverified_files[relative_path] = checksum
    return unverified_files


def _download_file(url: str, checksum: str) -> bytes:
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            data: bytes = response.read(_MAX_FILE_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"{url} cannot be downloaded: {getattr(error, 'reason', error)}. Completed files stay in the cache. Check"
            " the network and run fetch again, or pass --mirror."
        ) from None
    if hashlib.sha256(data).hexdigest() != checksum:
        raise InputError(f"{url} has the wrong checksum, so it was discarded. Run fetch again, or pass --mirror.")
    return data
