"""`sycl-reduce run` and the IPython extension."""

import subprocess
import sys

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

RUN = "-m", "sycl_reduce", "run"


def python(folder, *arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    "text",
    [
        "import sys, beside; print(sys.argv, __name__, 'xarray' in sys.modules); sys.exit(3)",
        "def fail():\n    raise KeyError('é')\nfail()",
        "import pickle\nclass Own: pass\nprint(type(pickle.loads(pickle.dumps(Own()))))",
        "import sys; print(__file__); sys.exit('a message')",
        "def broken(:",
    ],
)
def test_a_script_runs_as_python_runs_it(tmp_path, text):
    (folder := tmp_path / "my scripts").mkdir()
    (folder / "beside.py").touch()
    (folder / "job.py").write_text(text, "utf-8")
    arguments = "my scripts/job.py", "--report", "-m", "a b", "--", "-h"
    found, expected = python(tmp_path, *RUN, *arguments), python(tmp_path, *arguments)
    assert (found.returncode, found.stdout) == (expected.returncode, expected.stdout)
    assert found.stderr == expected.stderr


def test_a_module_runs(tmp_path):
    (tmp_path / "job.py").write_text("import sys; print(sys.argv[1:], __name__)")
    assert python(tmp_path, *RUN, "-m", "job", "-x").stdout == "['-x'] __main__\n"


@pytest.mark.parametrize("arguments", [["missing.py"], [], ["-m", "missing"]])
def test_a_missing_program_is_named(tmp_path, arguments):
    done = python(tmp_path, *RUN, *arguments)
    assert done.returncode
    assert ("missing" if arguments else "is required") in done.stderr
    assert "Traceback" not in done.stderr


def test_the_report_has_what_was_taken_and_what_was_left(tmp_path):
    (tmp_path / "job.py").write_text(
        "import numpy as np, xarray\n"
        "x = np.ones((64, 1 << 16), 'f4')\n"
        "print(np.median(x), np.std(x[0]), xarray.DataArray(x).quantile(0.5).item())\n"
    )
    done = python(tmp_path, *RUN, "--report", "job.py")
    assert done.stdout == "1.0 0.0 1.0\n"
    rows = [line.split()[:3] for line in done.stderr.splitlines()]
    assert ["numpy.median", "taken", "1"] in rows
    assert ["numpy.std", "left", "1"] in rows
    assert ["xarray.core.nputils.nanquantile", "taken", "1"] in rows


def test_the_ipython_extension_patches_until_it_is_unloaded(tmp_path):
    shell, original = InteractiveShell(ipython_dir=str(tmp_path)), np.median
    try:
        shell.run_line_magic("load_ext", "sycl_reduce")
        assert np.median is not original
        shell.run_line_magic("unload_ext", "sycl_reduce")
        assert np.median is original
    finally:
        shell.restore_sys_module_state()


def test_min_size_takes_small_calls(tmp_path):
    (tmp_path / "job.py").write_text("import numpy as np; np.std(np.ones(9)); np.mean([1, 2])")
    report = python(tmp_path, *RUN, "--min-size", "0", "--report", "job.py").stderr
    assert ["numpy.std", "taken", "1"] in [line.split()[:3] for line in report.splitlines()]
    assert "is no plain array" in report
