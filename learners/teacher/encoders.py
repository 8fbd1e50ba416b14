"""Finds, downloads and loads pretrained encoders. Only the functions that build a network import torch."""

import inspect
import logging
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakValueDictionary

from ontolore.errors import InputError

if TYPE_CHECKING:
    from tokenizers import Tokenizer
    from transformers import PreTrainedConfig, PreTrainedModel

logger = logging.getLogger(__name__)

_REQUIRED_FILES = {
    "config.json": ("config.json",),
    "safetensors weights": ("model.safetensors", "model-*.safetensors"),
    "tokenizer": ("tokenizer.json", "vocab.txt", "vocab.json", "*.model"),
}
_OPTIONAL_FILES = ("model.safetensors.index.json", "tokenizer_config.json", "*tokens*.json", "merges.txt")
# Without one of these, a tokenizer loads with defaults: a cased BERT would convert to lower case.
_SETTINGS_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
_FILE_PATTERNS = [pattern for patterns in (*_REQUIRED_FILES.values(), _OPTIONAL_FILES) for pattern in patterns]
_ENCODER_ADVICE = (
    "Check the name, or set --encoder to a directory that contains config.json, model.safetensors and the tokenizer's "
    "files, as written by `hf download NAME --local-dir DIRECTORY` or `save_pretrained`."
)
_HUB_TIMEOUT_SECONDS = 10
_MAX_TIMEOUT_SECONDS = 86_400
_loading_lock = threading.RLock()


class EncoderFiles:
    """Transfers a local or cached encoder to another process.

    Pickling the object reads the encoder's files. While an unpickled copy is alive, `check_encoder` and `load_encoder`
    in its process resolve the same name to those files.

    Args:
        name_or_directory: The encoder's name on the Hugging Face hub, or its directory.

    Attributes:
        contents: The bytes of each file, by name. It is empty in the sending process.
    """

    def __init__(self, name_or_directory: str) -> None:
        self._name = name_or_directory
        self.contents: dict[str, bytes] = {}

    def __getstate__(self) -> tuple[str, dict[str, bytes]]:
        with suppress(InputError):  # the job reports an incomplete directory when it loads the encoder
            if directory := _find_local_directory(self._name):
                names = [name for name in sorted(_list_files(directory)) if _matches_any(name, _FILE_PATTERNS)]
                return self._name, {name: (directory / name).read_bytes() for name in names}
        return self._name, {}

    def __setstate__(self, state: tuple[str, dict[str, bytes]]) -> None:
        self._name, self.contents = state
        if self.contents:
            _received_encoders[self._name] = self


_received_encoders = WeakValueDictionary[str, EncoderFiles]()


def check_encoder(name_or_directory: str) -> None:
    """Check that an encoder is available, without loading it. The network is used only if it is not on this machine.

    Args:
        name_or_directory: The encoder's directory, or its name in the Hugging Face cache or on the hub.

    Raises:
        InputError: If the encoder is not found, or lacks a configuration, safetensors weights or a tokenizer.
    """
    if name_or_directory in _received_encoders or _find_local_directory(name_or_directory):
        return
    from huggingface_hub import model_info

    try:
        files = [file.rfilename for file in model_info(name_or_directory, timeout=_HUB_TIMEOUT_SECONDS).siblings or ()]
    except Exception as error:  # an invalid name, an HTTP error or no network: these errors have no common base class
        raise InputError(
            f"Encoder {name_or_directory}: no such directory, not in the cache, and not available from the Hugging "
            f"Face hub ({type(error).__name__}). {_ENCODER_ADVICE}"
        ) from error
    _require_files(name_or_directory, files)


def load_encoder(name_or_directory: str) -> tuple[PreTrainedModel, Tokenizer]:
    """Load a pretrained encoder, and download it first if necessary. Code in its repository is never run.

    Args:
        name_or_directory: The encoder's directory, or its name in the Hugging Face cache or on the hub.

    Returns:
        The network, in float32 on the CPU, and its tokenizer.

    Raises:
        InputError: If the encoder is not found, is incomplete or corrupt, or is not a supported text encoder.
    """
    check_encoder(name_or_directory)
    from transformers import AutoConfig, AutoTokenizer

    try:
        with suppress_library_output(), _open_encoder_directory(name_or_directory) as directory:
            logger.debug("Loading encoder %s from %s", name_or_directory, directory)
            config = AutoConfig.from_pretrained(directory, local_files_only=True, trust_remote_code=False)
            tokenizer = AutoTokenizer.from_pretrained(directory, local_files_only=True, trust_remote_code=False)
            return _build_encoder(config, directory, use_safetensors=True), tokenizer.backend_tokenizer
    except Exception as error:  # each file format has its own exception classes
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"Encoder {name_or_directory} cannot be loaded: {reason}. {_ENCODER_ADVICE}") from error


def restore_encoder(config: dict[str, Any], weights: dict[str, Any]) -> PreTrainedModel:
    """Build an encoder from values in memory, without reading any file.

    Args:
        config: The result of the encoder's `config.to_dict()`.
        weights: The encoder's state dictionary.

    Returns:
        The network, in float32 on the CPU.

    Raises:
        ValueError: If `weights` lacks a tensor.
    """
    from transformers import CONFIG_MAPPING

    with suppress_library_output():
        return _build_encoder(CONFIG_MAPPING[config["model_type"]].from_dict(config), None, state_dict=weights)


def _build_encoder(config: PreTrainedConfig, directory: Path | None, **options: Any) -> PreTrainedModel:
    import torch
    from transformers import MODEL_MAPPING

    if config.is_encoder_decoder:
        raise ValueError(f"{config.model_type} is an encoder-decoder, not a text encoder")
    architecture: Any = MODEL_MAPPING[type(config)]
    if "add_pooling_layer" in inspect.signature(architecture).parameters:
        options["add_pooling_layer"] = False
    with torch.random.fork_rng(devices=[]):  # attention is SDPA wherever the architecture has it
        encoder, loading_info = architecture.from_pretrained(
            directory, config=config, dtype=torch.float32, local_files_only=True, output_loading_info=True, **options
        )
    if loading_info["missing_keys"]:
        raise ValueError(f"its weights lack {min(loading_info['missing_keys'])}")
    return cast("PreTrainedModel", encoder)


@contextmanager
def _open_encoder_directory(name_or_directory: str) -> Iterator[Path]:
    """Yield a directory with the encoder's files. It is temporary if another process sent them."""
    received_files = _received_encoders.get(name_or_directory)
    if received_files is None:
        yield _find_local_directory(name_or_directory) or _download_encoder(name_or_directory)
        return
    with tempfile.TemporaryDirectory(prefix="ontolore-", ignore_cleanup_errors=True) as directory:
        for name, data in received_files.contents.items():
            Path(directory, name).write_bytes(data)
        yield Path(directory)


def _find_local_directory(name_or_directory: str) -> Path | None:
    # Path.is_dir is True for "", and raises an error for a long name.
    if os.path.isdir(name_or_directory):  # noqa: PTH112
        _require_files(name_or_directory, _list_files(Path(name_or_directory)))
        return Path(name_or_directory)
    return _find_cached_snapshot(name_or_directory)


def _find_cached_snapshot(name: str) -> Path | None:
    """Return the encoder's directory in the Hugging Face cache, or None if the cache may lack one of its files."""
    from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        config_path = try_to_load_from_cache(name, "config.json")
    except ValueError:  # not the form of a hub name
        return None
    if not isinstance(config_path, str):
        return None
    directory = Path(config_path).parent
    cached_files = _list_files(directory)
    try:
        hub_files = [file.path for file in get_cached_repo_tree(name)]
        is_complete = all(file in cached_files for file in _SETTINGS_FILES if file in hub_files)
    except CachedRepoTreeNotFoundError:  # `from_pretrained` stores no listing, but records each file that is absent
        is_complete = try_to_load_from_cache(name, "tokenizer_config.json") is not None
    return directory if is_complete and not _find_missing_files(cached_files) else None


def _download_encoder(name: str) -> Path:
    from huggingface_hub import constants, snapshot_download

    logger.info("Downloading encoder %s", name)
    # The HTTP client passes HF_HUB_ETAG_TIMEOUT to poll(), which raises OverflowError above 2**31 milliseconds.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    return Path(snapshot_download(name, allow_patterns=_FILE_PATTERNS, ignore_patterns="*/*"))


def _list_files(directory: Path) -> list[str]:
    return [file.name for file in directory.glob("*") if file.is_file()]


def _matches_any(file_name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(file_name, pattern) for pattern in patterns)


def _find_missing_files(files: list[str]) -> list[str]:
    """Return the description of each required file that `files` lacks."""
    return [
        description
        for description, patterns in _REQUIRED_FILES.items()
        if not any(_matches_any(file, patterns) for file in files)
    ]


def _require_files(name_or_directory: str, files: list[str]) -> None:
    if missing_files := _find_missing_files(files):
        raise InputError(f"Encoder {name_or_directory} has no {' and no '.join(missing_files)}. {_ENCODER_ADVICE}")


@contextmanager
def suppress_library_output() -> Iterator[None]:
    """Disable the log messages and progress bars of `transformers` and `huggingface_hub` inside the context.

    These settings are global, so only one thread at a time enters the context.
    """
    from huggingface_hub.utils import logging as hub_logging
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars
    from transformers.utils import logging as transformers_logging

    def create_disabled_bar(factory: Any, args: Any, options: dict[str, Any]) -> Any:
        return factory(*args, **options | {"disable": True})

    with _loading_lock, ExitStack() as cleanup:
        for library in (transformers_logging, hub_logging):
            cleanup.callback(library.set_verbosity, library.get_verbosity())
            library.set_verbosity(library.CRITICAL)
        previous_hook = transformers_logging.set_tqdm_hook(create_disabled_bar)
        cleanup.callback(transformers_logging.set_tqdm_hook, previous_hook)
        if not are_progress_bars_disabled():
            disable_progress_bars()
            cleanup.callback(enable_progress_bars)
        yield
