"""The notebooks run on the bundled sample."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
DEFAULT_ENCODER = "intfloat/e5-small-v2"
TINY_ENCODER = "google/bert_uncased_L-2_H-128_A-2"


def count_plots(notebook):
    return sum("image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ()))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_draws_plots(path, tmp_path, monkeypatch):
    notebook = nbformat.reads(path.read_text("utf-8").replace(DEFAULT_ENCODER, TINY_ENCODER), as_version=4)
    saved_plot_count = count_plots(notebook)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    NotebookClient(notebook, timeout=600, startup_timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert count_plots(notebook) == saved_plot_count > 0
