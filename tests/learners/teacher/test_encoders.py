"""Choosing, checking and loading encoders."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

from ontolore.errors import InputError
from ontolore.learners.teacher import devices
from ontolore.learners.teacher.default_encoder import DEFAULT_ENCODERS, choose_encoder
from ontolore.learners.teacher.encoders import check_encoder, load_encoder

TINY = "google/bert_uncased_L-2_H-128_A-2"
ENGLISH = ["The battery died after a week.", "great café, would go again 👍", "what is my balance"]


@pytest.fixture(scope="module")
def cached_directory():
    load_encoder(TINY)
    return Path(huggingface_hub.try_to_load_from_cache(TINY, "config.json")).parent


@pytest.fixture
def encoder_directory(cached_directory, tmp_path):
    return shutil.copytree(cached_directory, tmp_path / "encoder")


@pytest.fixture
def connection_attempts(cached_directory, monkeypatch):
    """Disable the network, and return the list of attempts to use it."""
    attempts = []

    def fail_connection(*args, **kwargs):
        attempts.append(args)
        raise OSError("no network")

    huggingface_hub.close_session()
    monkeypatch.setattr(socket, "getaddrinfo", fail_connection)
    monkeypatch.setattr(socket.socket, "connect", fail_connection)
    return attempts


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (ENGLISH * 9 + ["It works, and it was cheap."] * 50, "english"),
        (["La bateria no dura nada y el cargador llego roto.", "Muy bueno, me gusta"], "multilingual"),
        (["Was soll das? Der Akku war in einer Woche hin, also so was will man nicht."], "multilingual"),
        (["Het is een goed product, maar de levering was te laat."], "multilingual"),
        (["Barangnya bagus dan pengiriman cepat"], "multilingual"),
        (["电池一周就坏了"], "multilingual"),
        (["It works, and it was cheap.", "बैटरी खराब है"], "multilingual"),
        (["It works, and it was cheap."] * 3 + ["La bateria no dura nada y el cargador llego roto."], "multilingual"),
    ],
)
@pytest.mark.parametrize(("device", "device_kind"), [("cpu", "cpu"), ("cuda", "gpu"), ("mps", "gpu")])
def test_choose_encoder_matches_language_and_device(texts, language, device, device_kind, monkeypatch):
    monkeypatch.setattr(devices, "select_device", lambda: device)
    assert choose_encoder(texts) == DEFAULT_ENCODERS[language, device_kind]


def test_load_encoder_from_cache_is_offline_and_silent(connection_attempts, capfd):
    from transformers.utils import logging

    original_settings = logging.get_verbosity(), huggingface_hub.utils.are_progress_bars_disabled()
    assert load_encoder(TINY)[0].config.hidden_size == 128
    assert connection_attempts == []
    assert capfd.readouterr() == ("", "")
    assert (logging.get_verbosity(), huggingface_hub.utils.are_progress_bars_disabled()) == original_settings


@pytest.mark.parametrize(
    "name", ["nobody/no-such-encoder", "./no/such/directory", "", "a b", "x" * 5_000, "~nobody0/x"]
)
def test_check_encoder_rejects_missing_encoder_without_retries(name, connection_attempts):
    with pytest.raises(InputError, match="set --encoder to a directory"):
        check_encoder(name)
    assert len(connection_attempts) <= 2  # no retries


@pytest.mark.parametrize("has_listing", [True, False])
def test_check_encoder_rejects_cache_without_tokenizer_config(
    cached_directory, connection_attempts, tmp_path, monkeypatch, has_listing
):
    repository = shutil.copytree(cached_directory.parents[1], tmp_path / cached_directory.parents[1].name)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    if has_listing:
        listing = [SimpleNamespace(path="tokenizer_config.json")]
        monkeypatch.setattr(huggingface_hub, "get_cached_repo_tree", lambda _: listing)
    else:
        shutil.rmtree(repository / "trees")
        shutil.rmtree(repository / ".no_exist", ignore_errors=True)
    with pytest.raises(InputError, match="not in the cache"):
        check_encoder(TINY)
    (repository / "snapshots" / cached_directory.name / "tokenizer_config.json").write_text("{}")
    check_encoder(TINY)


def test_check_encoder_rejects_pickled_weights(connection_attempts, monkeypatch):
    files = [SimpleNamespace(rfilename=name) for name in ("config.json", "vocab.txt", "pytorch_model.bin")]
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: SimpleNamespace(siblings=files))
    with pytest.raises(InputError, match="no safetensors weights"):
        check_encoder("somebody/old-encoder")


@pytest.mark.parametrize(("file", "description"), [("model.safetensors", "weights"), ("vocab.txt", "tokenizer")])
def test_check_encoder_names_missing_file(encoder_directory, file, description):
    (encoder_directory / file).unlink()
    with pytest.raises(InputError, match=f"has no .*{description}"):
        check_encoder(str(encoder_directory))


@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_load_encoder_rejects_corrupt_file(encoder_directory, file):
    (encoder_directory / file).write_text("damaged")
    with pytest.raises(InputError, match="cannot be loaded"):
        load_encoder(str(encoder_directory))


def test_load_encoder_rejects_missing_weights(encoder_directory):
    config = json.loads((encoder_directory / "config.json").read_text())
    (encoder_directory / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(InputError, match="weights lack"):
        load_encoder(str(encoder_directory))


def test_load_encoder_never_runs_custom_code(encoder_directory):
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}}
    (encoder_directory / "config.json").write_text(json.dumps(config))
    (encoder_directory / "custom.py").write_text(f"open({str(encoder_directory / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="custom code"):
        load_encoder(str(encoder_directory))
    assert not (encoder_directory / "ran").exists()


def test_check_encoder_does_not_import_torch(cached_directory):
    script = (
        "import sys; from ontolore.learners.teacher import encoders, sampling;"
        f"encoders.check_encoder({TINY!r}); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
