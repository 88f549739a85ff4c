"""`sycl-reduce run` gives what `python` gives."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

pytestmark = pytest.mark.sampled

RUN = "-m", "sycl_reduce", "run"
EVERY_CALL = *RUN, "--strict", "--min-size", "0"
FROM_ITS_FOLDER = {"PYTHONSAFEPATH": ""}  # The tests of a wheel run with it set.


def python(folder, *arguments, stdin="", **settings):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | settings,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return done.returncode, done.stdout, done.stderr


def as_under_python(folder, *arguments, run=EVERY_CALL, **options):
    """It returns the output, which both must have."""
    found = python(folder, *run, *arguments, **options)
    assert found == python(folder, *arguments, **options)
    return found[1]


def rows_of(report):
    return [line.split()[:3] for line in report.splitlines()]


@pytest.mark.parametrize(
    "text",
    [
        "import sys, beside; print(sys.argv, sys.orig_argv, sys.path, __name__); sys.exit(3)",
        "def fail():\n    raise KeyError('é')\nfail()",
        "import pickle\nclass Own: pass\nprint(type(pickle.loads(pickle.dumps(Own()))))",
        "import sys; print(__file__, sorted(globals())); sys.exit('a message')",
        "def broken(:",
        "import warnings, traceback; warnings.warn('a', stacklevel=2); traceback.print_stack()",
        "import os, numpy; print(sorted(os.environ.items()), type(numpy.__spec__.loader))",
    ],
)
def test_a_script_runs_as_python_runs_it(tmp_path, text):
    (folder := tmp_path / "my scripts").mkdir()
    (folder / "beside.py").touch()
    (folder / "job.py").write_text(text, "utf-8")
    as_under_python(tmp_path, "my scripts/job.py", "--report", "-m", "a b", "--", "-h")


SHOW = "import sys; print(sys.argv, sys.path[0], __name__)"


@pytest.mark.parametrize(
    "program",
    [["-m", "job"], ["-c", SHOW], ["-"], pytest.param(["/dev/stdin"], marks=pytest.mark.linux)],
    ids=lambda program: program[0],
)
def test_every_kind_of_program_runs(tmp_path, program):
    (tmp_path / "job.py").write_text(SHOW)
    if program == ["/dev/stdin"]:  # Its folder names the process.
        assert python(tmp_path, *RUN, *program, stdin="print(5)")[:2] == (0, "5\n")
    else:
        assert "'-x'" in as_under_python(tmp_path, *program, "-x", stdin=SHOW, **FROM_ITS_FOLDER)


@pytest.mark.parametrize("options", [["-u", "-W", "error", "-Xutf8"], ["-OB"], ["-E"], ["-I"]])
def test_pythons_own_options_reach_the_program(tmp_path, options):
    code = (
        "import os, sys, numpy; numpy.std(numpy.ones(9))\n"
        "print(sys.warnoptions, sys._xoptions, sys.flags.optimize, sys.flags.safe_path, "
        "os.environ['PYTHONOPTIMIZE'])"
    )
    arguments = "--min-size", "0", "--report", "-c", code
    _, output, report = python(tmp_path, *options, *RUN, *arguments, PYTHONOPTIMIZE="2")
    assert output == python(tmp_path, *options, "-c", code, PYTHONOPTIMIZE="2")[1] != ""
    assert ["numpy.std", "taken", "1"] in rows_of(report)


def test_the_installed_command_runs_a_program():
    command = shutil.which("sycl-reduce", path=sysconfig.get_path("scripts"))
    assert subprocess.check_output([command, "run", "-c", "print(5)"], text=True) == "5\n"


@pytest.mark.parametrize("arguments", [["missing.py"], [], ["-m", "missing"]])
def test_a_missing_program_is_named(tmp_path, arguments):
    status, _, errors = python(tmp_path, *RUN, *arguments)
    assert status
    assert ("missing" if arguments else "is required") in errors
    assert "Traceback" not in errors


def test_no_module_is_imported_before_the_program_imports_it(tmp_path):
    code = (
        "import atexit, sys\n"
        "def show(): print(sorted(n for n in sys.modules if not n.startswith('sycl_reduce')))\n"
        "show(); import numpy; numpy.median(numpy.ones(9)); show()"
    )
    assert "numpy" not in as_under_python(tmp_path, "-c", code, run=RUN).splitlines()[0]


def test_the_users_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    code = "import os, sitecustomize; print(sitecustomize.__file__, os.environ['PYTHONPATH'])"
    found = python(tmp_path, *RUN, "-c", code, PYTHONPATH=str(tmp_path))[1]
    assert found.endswith(python(tmp_path, "-c", code, PYTHONPATH=str(tmp_path))[1])


@pytest.mark.parametrize(("name", "outcome"), [("statistics", "taken"), ("json", "left")])
def test_a_program_keeps_its_own_module_of_a_standard_name(tmp_path, name, outcome):
    (tmp_path / f"{name}.py").write_text("print('my module')")
    (tmp_path / "job.py").write_text(
        f"import numpy as np; print(np.ptp(np.ones(9))); import {name}"
    )
    _, output, report = python(tmp_path, *EVERY_CALL, "--report", "job.py", **FROM_ITS_FOLDER)
    assert output == "0.0\nmy module\n"
    assert ["np.ptp", outcome, "1"] in rows_of(report)


def test_a_program_that_logs_sees_only_its_own_lines(tmp_path):
    code = (
        "import logging, numpy as np; logging.basicConfig(level=logging.DEBUG)\n"
        "logging.info(np.ptp(np.ones(9))); logging.info(np.ptp(np.ones(9), out=np.ones(())))"
    )
    as_under_python(tmp_path, "-c", code)


@pytest.mark.linux
@pytest.mark.parametrize("megabytes", [120, 300, 600])
def test_a_program_with_little_address_space_finishes(tmp_path, megabytes):
    code = (
        "import resource, numpy as np, psutil\n"
        "x = np.arange(1 << 22, dtype='f4') % 1001\n"
        f"limit = psutil.Process().memory_info().vms + ({megabytes} << 20)\n"
        "resource.setrlimit(resource.RLIMIT_AS, (limit, limit))\n"
        f"print(np.nanmedian(x), np.empty({megabytes - 100} << 20, 'u1').size)"
    )
    assert as_under_python(tmp_path, "-c", code, run=RUN).startswith("500.0 ")


@pytest.mark.helpers
def test_numba_keeps_its_threading_layer(tmp_path):
    code = (
        "import subprocess, numpy as np; np.nanmedian(np.ones(99)); import numba, numbagg\n"
        "numbagg.nanmean(np.ones((2, 2), int), axis=0); print(numba.threading_layer())\n"
        "subprocess.run(['true'], preexec_fn=int)"
    )
    as_under_python(tmp_path, "-c", code)


FAULTY = """
import numpy as np
from sycl_reduce._integrations.deferred import ours
ours.ptp = None
try:
    print(np.ptp(np.ones(9)))
except Exception:
    pass
"""


def test_a_fault_of_ours_is_reported_or_with_strict_raised(tmp_path):
    status, output, report = python(tmp_path, *RUN, "--min-size", "0", "--report", "-c", FAULTY)
    assert (status, output) == (0, "0.0\n")
    assert ["np.ptp", "failed", "1"] in rows_of(report)
    status, output, errors = python(tmp_path, *EVERY_CALL, "-c", FAULTY)
    assert (status, output) == (1, "")
    assert "sycl_reduce failed in numpy.ptp" in errors


REPORTED = """import time, numpy as np, xarray
x = np.random.default_rng(0).random((64, 1 << 16), "f4")
np.median(x), xarray.DataArray(x).quantile(0.5)
x.astype(complex).std()
for row in x[:, :9999].repeat(20, 0):
    np.median(row)
for function in np.sum, np.var, np.ptp, np.prod:
    function(x[0, :9])
np.mean([1, 2])
x[0, :9].max()
time.sleep(0.5)
"""


def test_the_report_says_where_the_time_of_numpy_and_xarray_went(tmp_path):
    (tmp_path / "job.py").write_text(REPORTED)
    times, _, _, *lines = python(tmp_path, *RUN, "--report", "job.py")[2].splitlines()
    total, in_taken, in_left, other = map(float, re.findall(r"\d+\.\d+", times))
    assert other > 0.5
    assert total == pytest.approx(in_taken + in_left + other, abs=0.02)
    *rows, folded = (re.split("  +", line) for line in lines)
    seconds = [float(row.pop(3)) for row in rows]
    assert seconds == sorted(seconds, reverse=True)
    assert sum(seconds) + float(folded[-1]) == pytest.approx(in_taken + in_left, abs=0.02)
    assert re.fullmatch(r"\(\d more\)", folded[0])
    assert ["np.median", "taken", "1", "4,194,304", "job.py:3"] in rows
    assert ["xarray.DataArray().quantile", "taken", "1", "4,194,304", "job.py:3"] in rows
    assert [
        "x.astype().std",
        "left",
        "1",
        "4,194,304",
        "job.py:4",
        "the dtype is complex128",
    ] in rows
    small = "it is below the threshold of 524,288 values"
    assert ["np.median", "left", "1280", "9,999", "job.py:6", small] in rows


def test_small_arrays_never_start_the_device_in_scipy_pandas_or_xarray(tmp_path):
    code = """
import sys, numpy as np, pandas, xarray
from scipy import ndimage, stats
x = np.random.default_rng(0).random((250, 250))
np.ma.median(np.ma.masked_less(x, 0.1)), ndimage.median_filter(x, 3), stats.describe(x)
pandas.DataFrame(x).rolling(9).median().corr(), xarray.DataArray(x).rolling(dim_0=5).count()
print("dpctl" in sys.modules)
"""
    assert python(tmp_path, *RUN, "--strict", "-c", code)[:2] == (0, "False\n")


def test_a_pandas_call_that_is_left_for_its_arguments_never_starts_the_device(tmp_path):
    code = """
import sys, numpy as np, pandas
table = pandas.DataFrame(np.random.default_rng(0).random((1 << 16, 16)))
table.rolling(9, step=2).sum(), table.ewm(span=9, adjust=False).mean()
table.rolling(9, center=True).rank(), table.corr(lambda a, b: 0.0)
print("dpctl" in sys.modules)
"""
    assert python(tmp_path, *RUN, "--strict", "-c", code)[:2] == (0, "False\n")


@pytest.mark.parametrize("first", ["xarray", "dask.array"])
def test_a_library_is_patched_though_it_imports_numpy_itself(tmp_path, first):
    code = f"import {first}, xarray; xarray.DataArray([1.0, 2]).chunk().std().compute()"
    report = python(tmp_path, *EVERY_CALL, "--report", "-c", code)[2]
    assert ["xarray.DataArray().chunk().std().compute", "taken"] in [r[:2] for r in rows_of(report)]
    assert "it is in chunks" in report


def test_dpnp_finds_the_cpu_and_is_patched(tmp_path):
    code = "import dpnp; print(dpnp.full(4, 2e38, dtype='f4').mean() < 3e38)"
    assert python(tmp_path, *RUN, "--strict", "-c", code)[1] == "True\n"


@pytest.mark.parametrize(("version", "keeps_public"), [("2099.1", True), ("2020.1", False)])
def test_an_untested_xarray_loses_its_private_seams(tmp_path, version, keeps_public):
    code = (
        "import xarray, sycl_reduce as sr\n"
        "from sycl_reduce._integrations.patches import report, summary\n"
        f"xarray.__version__ = {version!r}; s = summary.Digest(0)\n"
        "report.observers.append(s.note)\n"
        "sr.patch('xarray', min_size=0); xarray.DataArray([1, 2]).max(); s.show()"
    )
    report = python(tmp_path, "-W", "error", "-c", code)[2]
    assert (["xarray.DataArray().max", "taken", "1"] in rows_of(report)) == keeps_public
    assert f"_array_reduce is not patched: xarray {version} is not among the tested" in report
