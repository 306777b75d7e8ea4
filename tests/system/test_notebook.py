"""The example notebook, in a real kernel."""

from pathlib import Path

import nbformat
import numpy as np
from nbclient import NotebookClient
from oracle import weights
from scipy.special import rel_entr

NOTEBOOK = Path(__file__).parents[2] / "examples/weather.ipynb"


def test_the_notebook_goes_from_its_table_to_its_figure(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ()))

    arcs = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 0), (1, 0), (1, 4), (3, 0)]
    shares = np.linalg.matrix_power(weights(arcs, "uniform", directed=True), 999)[0]
    sun, cloud = np.array([[0.3, 0.4], [0.5, 0.6]])  # Only B and E tell these apart.
    rate = shares[[1, 4]] @ (rel_entr(sun, cloud) + rel_entr(1 - sun, 1 - cloud))
    assert f"alone: A B C D E F\nTogether they gain {rate:.6f} nats" in printed
    pdf = (tmp_path / "weather.pdf").read_bytes()
    assert b"/CIDFontType2" in pdf and b"/Type3" not in pdf
