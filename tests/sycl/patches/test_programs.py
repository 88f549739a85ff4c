"""Whole programs give the same output and warnings under `run`, and in a notebook."""

import re
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from IPython.core.interactiveshell import InteractiveShell

from .outcomes import calls_seen
from .test_run import EVERY_CALL, python, rows_of

ANALYSIS = Path(__file__).with_name("analysis.py")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("files"), np.random.default_rng(0)
    for year in (2001, 2002, 2003):
        coords = {
            "time": pd.date_range(f"{year}-01-01", f"{year}-12-31"),
            "lat": np.linspace(-60, 60, 6),
            "lon": np.arange(8.0),
        }
        tas, pr = rng.normal(288, 5, (365, 6, 8)).astype("f4"), rng.exponential(1, (365, 6, 8))
        tas[:, 2, 3:5] = tas[rng.random(tas.shape) < 0.02] = np.nan
        variables = {"tas": (list(coords), tas, {"units": "K"}), "pr": (list(coords), pr)}
        xr.Dataset(variables, coords).to_netcdf(folder / f"tas-{year}.nc")
    return folder


def warnings_in(text):
    """xarray resets Python's record of what it has shown, so how often a warning comes varies."""
    return set(re.findall(r"\S+:\d+: \w*Warning: .*", text))


@pytest.mark.full
def test_an_analysis_on_dask_under_run(folder):
    status, output, errors = python(folder, ANALYSIS)
    found_status, found, report = python(folder, *EVERY_CALL, "--report", ANALYSIS)
    assert (found_status, found) == (status, output)
    assert output.endswith("True\n")
    assert warnings_in(report) == warnings_in(errors) != set()
    assert any(row[1:2] == ["taken"] for row in rows_of(report))


def printed_by_notebook(folder, *cells):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    return [
        ["".join(o.text for o in cell.outputs if o.name == name) for name in ("stdout", "stderr")]
        for cell in notebook.cells
    ]


@pytest.mark.full
def test_an_analysis_on_dask_in_a_notebook(folder):
    start = (
        "%load_ext sycl_reduce\n"
        "import sycl_reduce\n"
        "from sycl_reduce._integrations.patches import mechanism\n"
        "sycl_reduce.patch(min_size=0); mechanism.is_strict = True"
    )
    ((output, errors),) = printed_by_notebook(folder, text := ANALYSIS.read_text())
    _, found = printed_by_notebook(folder, start, f"%%sycl_reduce_report\n{text}")
    assert found[0] == output
    assert warnings_in(found[1]) == warnings_in(errors) != set()
    assert any(row[1:2] == ["taken"] for row in rows_of(found[1]))


@pytest.fixture
def shell(tmp_path):
    shell = InteractiveShell(ipython_dir=str(tmp_path))
    shell.run_line_magic("load_ext", "sycl_reduce")
    yield shell
    shell.run_line_magic("unload_ext", "sycl_reduce")
    shell.restore_sys_module_state()


def test_the_ipython_extension_patches_until_it_is_unloaded(shell):
    with calls_seen() as events:
        np.ptp(np.ones(9))
        shell.run_line_magic("unload_ext", "sycl_reduce")
        np.ptp(np.ones(9))
    assert [event.function for event in events] == ["numpy.ptp"]


def test_a_cell_with_a_report_keeps_its_names_and_its_error(shell, capsys):
    result = shell.run_cell("%%sycl_reduce_report\nimport numpy as np\nx = np.ptp([1, 4])\n1 / 0")
    assert isinstance(result.error_in_exec, ZeroDivisionError)
    assert shell.user_ns["x"] == 3
    printed = capsys.readouterr()
    assert printed.out.count("division by zero") == 1
    assert ["np.ptp", "left", "1"] in rows_of(printed.err)
    assert "the input's type is list" in printed.err


CLUSTER = """
import sys
import dask.array as da
from distributed import Client

if __name__ == "__main__":
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        print(round(da.arange(99.0, chunks=50).std().compute(), 9))
        print(*client.run(lambda: "dpctl" in sys.modules).values(), file=sys.stderr)
"""


@pytest.mark.full
def test_the_workers_of_a_local_cluster_are_patched(tmp_path):
    (tmp_path / "job.py").write_text(CLUSTER)
    status, output, errors = python(tmp_path, "job.py")
    assert (status, errors) == (0, "False\n")
    assert python(tmp_path, *EVERY_CALL, "job.py") == (0, output, "True\n")
