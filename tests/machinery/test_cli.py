import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import sycl_reduce as sr
from sycl_reduce._cli import cases, check
from sycl_reduce._cli.main import main
from sycl_reduce._execution import cache, programs
from sycl_reduce._kernels.catalog import CPU_TRAVERSALS
from sycl_reduce._pack import store

from ..devices import has_fp64, is_cpu
from ..reference import sample

WINE = Path(__file__).parents[2] / "examples" / "wine.npy"

ODD_NAME = "odd\u2028name.npy" if sys.platform == "win32" else "odd\nname.npy"


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def test_table_of_real_data(cli):
    status, out, _ = cli("describe", WINE, "--axis", 0)
    lines = [line.split() for line in out.splitlines()]
    assert (status, len(lines)) == (0, 2 + 13)
    assert lines[0] == ["index", "count", "mean", "var", "std", "min", "max"]
    assert [lines[2][i] for i in (0, 1, 2, 5, 6)] == ["0", "178", "13.00062", "11.03", "14.83"]


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_json_for_any_order_and_byte_order(cli, tmp_path, dtype, order):
    x = sample((40, 5, 30), dtype[1:], nans=0.1)
    np.save(tmp_path / "x.npy", np.asarray(x, dtype, order=order))
    fields = json.loads(
        cli("describe", tmp_path / "x.npy", "--axis", 0, -1, "--skipna", "--json")[1]
    )
    assert fields.pop("count") == (~np.isnan(x)).sum((0, 2)).tolist()
    for name in ("mean", "var", "std", "min", "max"):
        np.testing.assert_allclose(
            fields[name], getattr(np, f"nan{name}")(x.astype("f8"), (0, 2)), rtol=1e-5
        )


def test_json_is_strict(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.array([1, np.inf], "f4"))
    fields = json.loads(
        cli("describe", tmp_path / "x.npy", "--json")[1], parse_constant=pytest.fail
    )
    assert (fields["count"], fields["mean"], fields["var"], fields["min"]) == (
        2,
        "Infinity",
        "NaN",
        1,
    )


def test_a_long_table_says_what_it_left_out(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 1003), "f4"))
    assert "3 more rows" in cli("describe", tmp_path / "x.npy", "--axis", 0)[1]


def claiming(shape, descr="<f8"):
    def write(file):
        with file.open("wb") as stream:
            header = {"descr": descr, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(stream, header)

    return write


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: None, "No such file"),
        (Path.mkdir, "Permission denied" if sys.platform == "win32" else "directory"),
        (Path.touch, "truncated"),
        (lambda file: file.write_bytes(WINE.read_bytes()[:-8]), "truncated"),
        (lambda file: file.write_bytes(WINE.read_bytes()[:40]), "truncated"),
        (claiming((10**15,)), "claims more"),
        (claiming((10**15, 10**15)), "header"),
        (claiming((-5,)), "header"),
        (claiming((5,), "<f8,,"), "header"),
        (claiming((5,), [("a",)]), "header"),
        (lambda file: file.write_bytes(pickle.dumps([1.0, 2.0])), "pickle"),
        (lambda file: np.save(file, np.array([1, None])), "pickled"),
        (lambda file: np.save(file, np.array(["text"])), "dtype <U4"),
        (lambda file: np.save(file, np.zeros(0)), "zero-size"),
    ],
)
def test_a_bad_file_is_one_line(cli, tmp_path, write, cause):
    write(file := tmp_path / ODD_NAME)
    status, out, err = cli("describe", file)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err


def test_the_file_may_follow_the_axes(cli):
    assert cli("describe", "--axis", 0, WINE) == cli("describe", WINE, "--axis", 0)
    assert cli("describe", "--axis", 0, -1, WINE, "--json") == cli("describe", "--json", WINE)
    for wrong in (["--axis", 0], [WINE, "--axis", 0, WINE], ["--axis", "x", WINE]):
        with pytest.raises(SystemExit, match="2"):
            cli("describe", *wrong)


def test_the_other_files_are_described_after_a_bad_one(cli, tmp_path):
    np.savez(archive := tmp_path / "x.npz", only=[1, 5])
    status, out, err = cli("describe", "--axis", 0, WINE, tmp_path / "lost.npy", archive, "--json")
    assert (status, err.count("\n"), "lost.npy" in err) == (1, 1, True)
    assert list(reports := json.loads(out)) == [str(WINE), str(archive)]
    assert reports[str(archive)]["mean"] == 3
    assert cli("describe", archive, archive)[1].splitlines()[0] == str(archive)


def test_several_variables_are_listed(cli, tmp_path):
    np.savez(archive := tmp_path / "x.npz", rain=[1, 5], wind=[2])
    assert "--var: rain, wind" in cli("describe", archive)[2]
    assert "no variable 'snow', only: rain, wind" in cli("describe", archive, "--var", "snow")[2]
    assert json.loads(cli("describe", archive, "--var", "wind", "--json")[1])["max"] == 2


def test_a_missing_library_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (file := tmp_path / "x.h5").touch()
    assert "pip install 'sycl_reduce[hdf5]'" in cli("describe", file)[2]


def test_a_bad_axis_is_one_line(cli):
    assert cli("describe", WINE, "--axis", 2) == (
        1,
        "",
        f"sycl-reduce: cannot describe {WINE}: axis 2 is out of bounds for array of dimension 2\n",
    )


def test_devices(cli):
    status, out, _ = cli("devices")
    assert status == 0
    assert "local KiB" in out
    assert out.splitlines()[2].startswith("*")


@pytest.mark.full
def test_check_passes_and_reaches_every_family_and_traversal(cli, monkeypatch):
    load, reached = programs.Program.__init__, set()

    def recording(program, *arguments):
        load(program, *arguments)
        reached.update(launch.kernel for launch in program.plan.launches)

    monkeypatch.setattr(programs.Program, "__init__", recording)
    cache.entries.clear()
    status, out, _ = cli("check", "--mib", 17, "--json")
    report = json.loads(out)
    assert [case for case in report["cases"] if not case["passed"]] == []
    assert (status, len(report["cases"])) == (0, len(cases.CASES))
    assert all(case["gb_per_second"] > 0 for case in report["cases"])
    families = {spec.family for spec in store.catalog().values()}
    cpu_only = {"narrow_ranks", "lean_wide_sum"}
    families -= set() if is_cpu() else cpu_only
    # For float32, the CPU takes the wide states and a GPU takes the serial ones.
    families -= {name for name in families if name.startswith("serial_" if is_cpu() else "wide_")}
    families -= set() if has_fp64() else {"narrow_moments"}
    assert {store.catalog()[key.reducer].family for key in reached} == families
    panels = {name for _, name in store.kernels() if name.endswith("panel")} | {"wavelet"}
    others = panels if is_cpu() else set(CPU_TRAVERSALS)
    assert {key.traversal for key in reached} >= {name for _, name in store.kernels()} - others


def test_check_names_every_function():
    named = set(re.findall(r"\w+", " ".join(case.name for case in cases.CASES)))
    functions = {name for name in sr.__all__ if name.islower()} | set(sr.nn.__all__)
    assert {name for name in functions - named if "patch" not in name} == {"nn", "lazy", "plan"}


def test_check_reports_a_wrong_value_and_an_error_and_goes_on(cli, monkeypatch):
    good = cases.CASES[0]
    off = good._replace(name="off", reference=lambda x: x.sum() * 1.0001)
    broken = good._replace(name="broken", call=lambda x: sr.sum(x, axis=9))
    monkeypatch.setattr(check, "CASES", [off, broken, good])
    status, out, err = cli("check", "--mib", 16)
    assert [line.split()[0] for line in out.splitlines()[1:]] == ["FAIL", "FAIL", "pass"]
    assert "1 of 1 are wrong" in out
    assert "AxisError" in out
    assert (status, "2 of 3 checks failed" in err) == (1, True)


@pytest.mark.parametrize("name", ["table.csv", "Table.CSV.gz", "table.parquet"])
def test_a_table_is_named_as_such(cli, tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n")
    status, _, errors = cli("describe", tmp_path / name)
    assert status == 1
    assert "it is a table, and only arrays are read" in errors
    assert "--format" not in errors
