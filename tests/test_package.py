"""The wheel, the README's example and the choice of interpreter."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("api", "corpus", "ontology", "kb", "reasoner", "learners", "supervisor", "interfaces")


def test_wheel_contains_every_file(tmp_path):
    for name in PACKAGES:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {
        path.relative_to(tmp_path).as_posix().removeprefix("api/") for path in tmp_path.rglob("*") if path.is_file()
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(
        [sys.executable, "-P", "-m", "build", "--wheel", "--no-isolation"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    names = zipfile.ZipFile(next((tmp_path / "dist").iterdir())).namelist()
    assert {name.removeprefix("ontolore/") for name in names if ".dist-info/" not in name} == expected


def test_readme_example_runs(tmp_path, monkeypatch, capsys):
    code, output = re.findall(r"```\w+\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out == output


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        ({"python3.14": "echo preferred", "python3": "echo default"}, "preferred"),
        ({"python3": "echo default"}, "default"),
        # pyenv's shims, when pyenv lacks the version in .python-version
        ({"python3.14": "exit 127", "python3": "test ! -e .python-version && echo default"}, "default"),
        ({"python3": "exit 1"}, ""),
    ],
)
def test_find_python_selects_an_interpreter_that_runs(tmp_path, scripts, expected):
    for name, body in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    for name in ("cat", "dirname"):
        (tmp_path / name).symlink_to(shutil.which(name))
    process = subprocess.run([ROOT / ".ci/find-python"], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert process.stdout.strip() == expected
    assert process.returncode == (0 if expected else 1)
    assert ("needs Python 3.14" in process.stderr) == (not expected)
