"""Every download here comes from a server that the test starts on the loopback address."""

import hashlib
import threading
from dataclasses import dataclass, replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path

import pytest

from ontolore.errors import InputError
from ontolore.interfaces.cli import main
from ontolore.supervisor.experiments.datasets import DATA_SETS, fetch_data_set, find_unverified_files
from ontolore.supervisor.experiments.run import run_experiment

SAMPLE = Path(str(files("ontolore.corpus"))) / "sample"
REMOTE_PATHS = {"train/Torch.txt": "TrainingDocs/Torch.txt", "test/Torch.txt": "TestingDocs/Torch.txt"}


@dataclass(frozen=True)
class LocalServer:
    root: Path
    requested_paths: list[str]


@pytest.fixture
def local_server(tmp_path, monkeypatch):
    """Replace amazon20 with a small data set on a local server."""
    root = tmp_path / "server"
    requested_paths = []
    checksums = ""
    for local_path, remote_path in REMOTE_PATHS.items():
        data = (SAMPLE / local_path).with_name("flashlights.csv").read_bytes()
        (root / remote_path).parent.mkdir(parents=True)
        (root / remote_path).write_bytes(data)
        checksums += f"{hashlib.sha256(data).hexdigest()}  {local_path}\n"

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        data_set = replace(
            DATA_SETS["amazon20"], base_url=f"http://127.0.0.1:{server.server_port}", checksums=checksums
        )
        monkeypatch.setitem(DATA_SETS, "amazon20", data_set)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("ONTOLORE_CACHE", str(tmp_path / "cache"))
        monkeypatch.chdir(tmp_path)
        yield LocalServer(root, requested_paths)
        server.shutdown()


def test_fetch_caches_data_set_for_experiment(local_server, capsys, tmp_path):
    for _ in range(2):
        with pytest.raises(SystemExit, match="0"):
            main(["fetch", "amazon20"])
        assert capsys.readouterr().out == f"{tmp_path / 'cache' / 'amazon20'}\n"
    assert local_server.requested_paths == [f"/{path}" for path in REMOTE_PATHS.values()]
    assert [row.task for row in run_experiment("amazon20", learners="nb-t").tasks] == ["Torch"]


def test_fetch_data_set_downloads_only_corrupt_file(local_server):
    (fetch_data_set("amazon20") / "test/Torch.txt").write_text("corrupt")
    with pytest.raises(InputError, match="Run fetch"):
        run_experiment("amazon20")
    assert not find_unverified_files("amazon20", fetch_data_set("amazon20"))
    assert local_server.requested_paths[2:] == ["/TestingDocs/Torch.txt"]


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [(lambda path: path.write_text("other"), "wrong checksum"), (Path.unlink, "cannot be downloaded")],
)
def test_fetch_data_set_discards_invalid_download(local_server, corrupt_file, message):
    corrupt_file(local_server.root / "TestingDocs/Torch.txt")
    with pytest.raises(InputError, match=f"TestingDocs/Torch.txt.*{message}"):
        fetch_data_set("amazon20", cache="downloads")
    assert [path.as_posix() for path in Path("downloads").rglob("*.txt")] == ["downloads/amazon20/train/Torch.txt"]


def test_fetch_data_set_uses_mirror(local_server):
    root = local_server.root
    root.rename("copy")
    root.mkdir()
    Path("copy").rename(root / "copy")
    fetch_data_set("amazon20", mirror=f"{DATA_SETS['amazon20'].base_url}/copy/")
    assert local_server.requested_paths == [f"/copy/{path}" for path in REMOTE_PATHS.values()]
    for name, mirror, message in [("amazon", None, "Choose from: amazon20"), ("amazon20", "copy", "not an HTTP URL")]:
        with pytest.raises(InputError, match=message):
            fetch_data_set(name, mirror=mirror)


def test_find_unverified_files_accepts_published_files(shared_data, tmp_path):
    assert len(find_unverified_files("amazon20", tmp_path)) == 40
    assert find_unverified_files("amazon20", shared_data / "amazon20") == {}
