import random
import shutil

import pytest


def generate_code_examples(seed, size=150):
    """Texts that only a transformer can label: no code comes twice, but a label's codes look alike."""
    rng = random.Random(seed)
    texts = []
    for row in range(size):
        code = rng.randrange(10**5, 10**6) if row % 2 else "".join(rng.choices("qxzjkvw", k=6))
        cue = rng.choice(["sum", "total"] if row % 2 else ["name", "word"]) if row % 3 == 0 else "item"
        texts.append(f"the {cue} is {code}")
    return texts, ["word", "number"] * (size // 2)


@pytest.fixture
def copy_knowledge_base(lore):
    """Return a function that copies a knowledge base's directory into the test's own `lore`."""

    def copy_directory(directory):
        shutil.copytree(directory, lore.folder, ignore=shutil.ignore_patterns("*-wal", "*-shm"))
        return lore

    return copy_directory
