import shutil
from itertools import product

import pytest

from ontolore import Lore

PREFIXES = ("", "please ", "can you ", "i want to ", "help me ")
SUFFIXES = ("", " now", " today", " for me")
SUBJECTS = {
    "bank": {"balance": ("check my account balance", "show the savings balance"), "pay": ("pay my bill", "pay a loan")},
    "oven": {"bake": ("bake a lemon cake", "bake sourdough bread"), "boil": ("boil some rice", "boil fresh eggs")},
    "trip": {"fly": ("book a flight to rome", "book a cheap flight"), "stay": ("book a hotel", "book a hotel room")},
    "song": {"play": ("play jazz music", "play loud music"), "stop": ("pause that music", "mute this music track")},
}


@pytest.fixture(scope="session")
def requests():
    """Subject -> (texts, labels), with 80 short requests for each subject."""
    examples_by_subject = {}
    for subject, labels in SUBJECTS.items():
        rows = [
            (f"{prefix}{phrase}{suffix}", label)
            for prefix, suffix, (label, phrases) in product(PREFIXES, SUFFIXES, labels.items())
            for phrase in phrases
        ]
        examples_by_subject[subject] = tuple(map(list, zip(*rows, strict=True)))
    return examples_by_subject


@pytest.fixture(scope="session")
def assistant_directory(tmp_path_factory, requests):
    with Lore(tmp_path_factory.mktemp("assistant") / "kb") as lore:
        lore.learn("bank", *requests["bank"], tags={"owner": "acme"})
        lore.learn("oven", *requests["oven"], tags={"owner": "public"})
    return lore.folder


@pytest.fixture
def assistant(assistant_directory, lore):
    """A knowledge base with acme's task bank, and the public task oven."""
    shutil.copytree(assistant_directory, lore.folder)
    return lore
