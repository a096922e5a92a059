"""The notebooks run from top to bottom, and are stored so that they read on a code host."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
MAX_BYTES = 350_000

each_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def count_plots(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@each_notebook
def test_runs_from_top_to_bottom(path, tmp_path, monkeypatch):
    # Another backend would replace the kernel's own, which puts plots in the outputs.
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    stored = count_plots(notebook)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert count_plots(notebook) == stored > 0


@each_notebook
def test_is_stored_executed_small_and_clean(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert path.stat().st_size < MAX_BYTES
    assert "widgets" not in notebook.metadata
    assert not any("execution" in cell.metadata for cell in code)
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"


@each_notebook
def test_links_lead_to_files(path):
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "markdown":
            for target in re.findall(r"\]\((?!https?:)([^)#]+)", cell.source):
                assert (FOLDER / target).is_file()
