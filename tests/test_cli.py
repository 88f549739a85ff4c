import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from sycl_reduce._cli.main import main

from .reference import sample

WINE = Path(__file__).parents[1] / "examples" / "wine.npy"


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


def claiming(shape):
    def write(file):
        with file.open("wb") as stream:
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(stream, header)

    return write


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: None, "No such file"),
        (Path.mkdir, "directory"),
        (Path.touch, "truncated"),
        (lambda file: file.write_bytes(WINE.read_bytes()[:-8]), "truncated"),
        (lambda file: file.write_bytes(WINE.read_bytes()[:40]), "truncated"),
        (claiming((10**15,)), "claims more"),
        (claiming((10**15, 10**15)), "header"),
        (claiming((-5,)), "header"),
        (lambda file: file.write_bytes(pickle.dumps([1.0, 2.0])), "pickle"),
        (lambda file: np.save(file, np.array([1, None])), "pickled"),
        (lambda file: np.save(file, np.array(["text"])), "dtype <U4"),
        (lambda file: np.save(file, np.zeros(0)), "zero-size"),
    ],
)
def test_a_bad_file_is_one_line(cli, tmp_path, write, cause):
    write(file := tmp_path / "odd\nname.npy")
    status, out, err = cli("describe", file)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err


def test_a_bad_axis_is_one_line(cli):
    assert cli("describe", WINE, "--axis", 2) == (
        1,
        "",
        "sycl-reduce: axis 2 is out of bounds for array of dimension 2\n",
    )


def test_devices(cli):
    status, out, _ = cli("devices")
    assert status == 0
    assert "local KiB" in out
    assert out.splitlines()[2].startswith("*")
