import gc
import os
import shutil
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ontolore import Lore
from ontolore.corpus.reading import read_tasks

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run in parallel
gc.set_threshold(100_000)  # as in the CLI: most objects come from imports and are never garbage

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Send the tests that share a fixture of a module or a subdirectory to one xdist worker, which builds it once."""
    for item in items:
        shared_locations = [
            definition.baseid
            for definitions in item._fixtureinfo.name2fixturedefs.values()
            for definition in definitions
            if definition.scope != "function" and definition.baseid.startswith("tests/")
        ]
        if shared_locations and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(min(shared_locations, key=len)))


@pytest.fixture(scope="session")
def shared_data():
    directory = os.environ.get("ONTOLORE_DATA")
    if not directory:
        pytest.skip("set ONTOLORE_DATA to the directory of public data sets")
    return Path(directory)


@pytest.fixture(scope="session")
def sample():
    """The bundled sample: task -> (texts, labels). Films gets the test reviews too, so that the evidence grants it."""
    tasks = {}
    for split in ("train", "test"):
        for (task,) in map(read_tasks, sorted(Path(str(files("ontolore.corpus")), "sample", split).iterdir())):
            texts, labels = tasks.setdefault(task.name if split == "train" else "films", ([], []))
            texts += task.examples.texts
            labels += task.examples.labels
    return tasks


@pytest.fixture
def lore(tmp_path):
    """A knowledge base that does not exist yet."""
    with Lore(tmp_path / "kb") as empty_lore:
        yield empty_lore


@pytest.fixture(scope="session")
def learned_directory(tmp_path_factory, sample):
    with Lore(tmp_path_factory.mktemp("learned") / "kb") as lore:
        for name in ("films", "kettles", "backpacks", "alarm_clocks", "headphones"):
            lore.learn(name, *sample[name], tags={"sector": "media" if name == "films" else "hardware"})
        lore.refresh()
    return lore.folder


@pytest.fixture
def learned(learned_directory, lore):
    """A copy of a knowledge base in which films and four kinds of device all use each other."""
    # Another test may still be reading the original, which leaves SQLite's empty log beside it.
    shutil.copytree(learned_directory, lore.folder, ignore=shutil.ignore_patterns("*-wal", "*-shm"))
    return lore


@pytest.fixture
def write(tmp_path):
    """Write a file in the test's directory, and return its path."""

    def write_file(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file


@pytest.fixture
def no_media():
    return """# Film reviews praise what would be a fault in a device.
    CONSTRUCT { ?source lore:forbiddenFor ?target }
    WHERE { ?source tag:sector "media" . ?target tag:sector "hardware" }"""
