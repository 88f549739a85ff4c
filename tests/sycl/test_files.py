"""Real netCDF4, h5py, Zarr, astropy, pandas and xarray objects, and their files."""

import json
import warnings

import dask
import dask.array as da
import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pandas as pd
import polars
import pytest
import xarray
import zarr
from astropy import units
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.utils.masked import Masked

import sycl_reduce as sr
import sycl_reduce.dask

from ..inputs.test_masked_arrays import assert_like
from ..machinery.test_cli import cli  # noqa: F401
from .test_processes import python

pytestmark = [
    pytest.mark.sampled,
    pytest.mark.usefixtures("small_pieces"),
    pytest.mark.filterwarnings("ignore"),
]

RAW = np.random.default_rng(0).integers(-3000, 3000, (40, 9, 11), "i2")
RAW[RAW % 5 == 0] = RAW[:, 2, 3] = -9999
VALUES = np.ma.masked_equal(RAW, -9999) * 0.25 + 10
PACKING = {"scale_factor": 0.25, "add_offset": 10.0}


def cube():
    coordinates = {"t": np.arange(40), "height": (("y", "x"), np.ones((9, 11)))}
    return xarray.Dataset({"rain": (("t", "y", "x"), VALUES.filled(np.nan))}, coordinates)


def write_netcdf(file, **options):
    encoding = {"rain": PACKING | {"dtype": "i2", "_FillValue": -9999}}
    cube().to_netcdf(file, engine="netcdf4", encoding=encoding, **options)


def write_hdf5(file):
    with h5py.File(file, "w") as root:
        rain = root.create_dataset("day/rain", data=RAW, chunks=(7, 4, 11), compression="gzip")
        rain.attrs.update(PACKING | {"_FillValue": np.int16([-9999])})
        root["note"] = "text"


def write_zarr(file, version, dtype):
    encoding = {"dtype": dtype, "_FillValue": -9999, "chunks": (7, 4, 11)}
    cube().to_zarr(file, zarr_format=version, encoding={"rain": PACKING | encoding})


def write_fits(file, kind=fits.ImageHDU):
    image = kind(RAW.copy(), name="SCI")
    image.header.update(BSCALE=0.25, BZERO=10, BLANK=-9999)
    fits.HDUList([fits.PrimaryHDU(), image]).writeto(file)


WRITERS = {
    "x.nc": write_netcdf,
    "classic.nc": lambda file: write_netcdf(file, format="NETCDF3_CLASSIC"),
    "x.h5": write_hdf5,
    "netcdf.h5": write_netcdf,
    "x.zarr": lambda file: write_zarr(file, 3, "i2"),
    "floats.zarr": lambda file: write_zarr(file, 3, "f4"),
    "version 2": lambda file: write_zarr(file, 2, "i2"),
    "x.FITS": write_fits,
    "x.fits.gz": write_fits,
    "x.fits.fz": lambda file: write_fits(file, fits.CompImageHDU),
}


@pytest.mark.parametrize("name", WRITERS)
def test_fill_value_scale_and_offset_are_applied(cli, tmp_path, name):  # noqa: F811
    WRITERS[name](tmp_path / name)
    status, out, err = cli("describe", tmp_path / name, "--axis", 0, "--json")
    assert (status, err) == (0, "")
    fields = json.loads(out)
    assert fields["count"] == VALUES.count(0).tolist()
    assert fields["max"] == VALUES.max(0).tolist()
    np.testing.assert_allclose(np.array(fields["std"], float), VALUES.std(0).filled(np.nan), 1e-6)
    assert "--" in cli("describe", tmp_path / name, "--axis", 0)[1].splitlines()[2 + 2 * 11 + 3]


@pytest.mark.parametrize("name", ["x.nc", "classic.nc", "x.h5", "x.FITS", "x.zarr", "x.npz"])
@pytest.mark.parametrize("damage", ["truncated", "text"])
def test_a_damaged_file_is_one_line(cli, tmp_path, name, damage):  # noqa: F811
    WRITERS.get(name, lambda file: np.savez(file, RAW))(file := tmp_path / name)
    part = file / "rain/c/0/0/0" if file.is_dir() else file
    content = part.read_bytes()
    part.write_bytes(content[: len(content) * 3 // 4] if damage == "truncated" else b"a,b\n1,2\n")
    status, out, err = cli("describe", file)
    assert (status, out, err.count("\n"), name in err) == (1, "", 1, True)


@pytest.mark.parametrize("dtype", ["u2", "i1", "u8"])
def test_unsigned_fits_stays_exact(cli, tmp_path, dtype):  # noqa: F811
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    fits.writeto(tmp_path / "x.fits", np.array(ends, dtype))
    fields = json.loads(cli("describe", tmp_path / "x.fits", "--json")[1])
    assert [fields["min"], fields["max"]] == ends


def test_zeros_in_plain_files_are_values(cli, tmp_path):  # noqa: F811
    zarr.save_array(tmp_path / "x.zarr", np.arange(4), zarr_format=2)
    with h5py.File(tmp_path / "x.h5", "w") as root:
        root["x"] = np.arange(4)
    reports = json.loads(cli("describe", tmp_path / "x.zarr", tmp_path / "x.h5", "--json")[1])
    assert [report["count"] for report in reports.values()] == [4, 4]


def test_a_coordinate_is_taken_only_by_name(cli, tmp_path):  # noqa: F811
    write_netcdf(tmp_path / "x.nc")
    assert json.loads(cli("describe", tmp_path / "x.nc", "--var", "t", "--json")[1])["max"] == 39


@pytest.mark.parametrize("always_masks", [True, False])
def test_a_netcdf_variable(tmp_path, always_masks):
    write_netcdf(tmp_path / "x.nc")
    with netCDF4.Dataset(tmp_path / "x.nc") as root:
        root.set_always_mask(always_masks)
        assert_like(sr.mean(root["rain"], 0), VALUES.mean(0))
        assert_like(sr.dask.reduce(sr.mean, root["rain"], 0).compute(), VALUES.mean(0))


def test_h5py_zarr_dask_and_xarray_are_not_loaded_whole(tmp_path, monkeypatch):
    write_hdf5(tmp_path / "x.h5")
    chunked = da.from_array(RAW, ((3, 0, 30, 7), (4, 5), (11,)))
    for kind in (h5py.Dataset, zarr.Array, xarray.DataArray):
        monkeypatch.setattr(kind, "__array__", lambda *_, **__: pytest.fail("loaded whole"))
    with h5py.File(tmp_path / "x.h5") as root:
        for x in (
            root["day/rain"],
            zarr.array(RAW, chunks=(7, 4, 5)),
            chunked,
            xarray.DataArray(chunked),
        ):
            assert sr.argmax(x, 0).tolist() == RAW.argmax(0).tolist()
    assert sr.sum(chunked[chunked > 0]) == RAW[RAW > 0].sum()


def test_astropy_masks_and_units():
    plain, mask = VALUES.data[0], VALUES.mask[0]
    for x in (
        Masked(plain, mask),
        Masked(plain * units.m, mask),
        CCDData(plain, unit="m", mask=mask),
    ):
        assert_like(sr.max(x, 0), VALUES[0].max(0))
    assert type(sr.max(plain * units.m)) is np.float64


def test_pandas_and_xarray_keep_their_nans():
    values = [1.0, np.nan]
    for x in (pd.Series(values), pd.DataFrame({"a": values}), xarray.DataArray(values)):
        assert np.isnan(sr.sum(x))
        assert sr.nansum(x) == 1
    assert np.isnan(sr.sum(pd.Series([1, None], dtype="Int64")))


def described(cli, *arguments):  # noqa: F811
    status, out, err = cli("describe", *arguments, "--json")
    assert (status, err) == (0, "")
    return json.loads(out)


def write_everywhere(folder, stored, attributes):
    """The same numbers and attributes as netCDF, HDF5 and Zarr."""
    with netCDF4.Dataset(folder / "x.nc", "w") as root:
        root.createDimension("n", len(stored))
        fill = attributes.get("_FillValue", False)
        variable = root.createVariable("x", stored.dtype, "n", fill_value=fill)
        variable.set_auto_maskandscale(False)
        variable[:] = stored
        variable.setncatts({name: own for name, own in attributes.items() if name != "_FillValue"})
    with h5py.File(folder / "x.h5", "w") as root:
        root.create_dataset("x", data=stored).attrs.update(attributes)
    plain = {name: np.asarray(own).tolist() for name, own in attributes.items()}
    zarr.array(stored, store=folder / "x.zarr").attrs.update(plain)
    return [folder / name for name in ("x.nc", "x.h5", "x.zarr")]


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (np.int8([1, -56]), {"_Unsigned": "true"}, [1, 200]),
        (np.int8([1, -56, -1]), {"_Unsigned": "True", "_FillValue": np.int8(-1)}, [1, 200]),
        (np.int8([1, -56, -3]), {"_Unsigned": "true", "valid_range": np.int8([0, -6])}, [1, 200]),
        (np.int16([7, 25000]), {"scale_factor": np.int16(3)}, [21, 75000]),
        (np.int32([1, 2**24 + 1]), {"scale_factor": np.float32(2)}, [2, 2**25 + 2]),
        (
            np.int16([-5, 0, 9, 99]),
            {"valid_min": 0, "valid_max": 10, "add_offset": 0.5},
            [0.5, 9.5],
        ),
        (np.int64([2**62 + 1, 2**62, 3]), {"_FillValue": np.int64(2**62)}, [3, 2**62 + 1]),
        (np.float32([1, 1e20, 2, -9]), {"missing_value": [1e20, -9]}, [1, 2]),
        (np.int16([1, -9999, 2]), {"missing_value": "-9999"}, [1, 2]),
        (np.int16([1, 2]), {"missing_value": "N/A"}, [1, 2]),
    ],
)
def test_every_format_gives_one_answer(cli, tmp_path, stored, attributes, expected):  # noqa: F811
    reports = described(cli, *write_everywhere(tmp_path, stored, attributes)).values()
    assert [[own["count"], own["min"], own["max"]] for own in reports] == [[2, *expected]] * 3


def test_a_nan_that_is_no_fill_stays(cli, tmp_path):  # noqa: F811
    files = write_everywhere(tmp_path, np.float32([1, np.nan, -9]), {"_FillValue": np.float32(-9)})
    assert [[r["count"], r["max"]] for r in described(cli, *files).values()] == [[2, "NaN"]] * 3


@pytest.mark.parametrize("file_format", ["netcdf", "hdf5"])
def test_what_netcdf_never_wrote_is_masked(cli, tmp_path, file_format):  # noqa: F811
    with netCDF4.Dataset(file := tmp_path / "x.dat", "w") as root:
        root.createDimension("n", 5)
        root.createVariable("x", "f4", "n")[:2] = [1, 2]
    assert "--format" in cli("describe", file)[2]
    report = described(cli, file, "--format", file_format)
    assert (report["count"], report["max"]) == (2, 2)


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize(
    ("stored", "cards", "expected"),
    [
        (np.int16([7, 25000]), {"BSCALE": 3}, [21, 75000]),
        (np.int32([2**24 + 1, -1, 5]), {"BLANK": -1}, [5, 2**24 + 1]),
        (np.int16([-32768, 0, 32767]), {"BZERO": 32768, "BLANK": 0}, [0, 65535]),
    ],
)
def test_fits_is_scaled_in_a_wide_type(cli, tmp_path, kind, stored, cards, expected):  # noqa: F811
    (image := kind(stored.copy())).header.update(cards)
    fits.HDUList([fits.PrimaryHDU(), image]).writeto(tmp_path / "x.fits")
    report = described(cli, tmp_path / "x.fits")
    assert [report["count"], report["min"], report["max"]] == [2, *expected]


def test_the_variable_that_was_chosen_is_named(cli, tmp_path):  # noqa: F811
    table = fits.BinTableHDU(np.zeros(9, [("flux", "f4")]), name="LIGHTCURVE")
    aperture = fits.ImageHDU(np.ones((3, 3), "i4"), name="APERTURE")
    fits.HDUList([fits.PrimaryHDU(), table, aperture]).writeto(file := tmp_path / "x.fits")
    assert cli("describe", file)[1].splitlines()[-1] == "variable: APERTURE"
    assert described(cli, file)["variable"] == "APERTURE"
    assert "is a table" in cli("describe", file, "--var", "LIGHTCURVE")[2]


def test_any_link_names_a_variable(cli, tmp_path):  # noqa: F811
    with h5py.File(file := tmp_path / "scan.nxs", "w") as root:
        root["entry/counts"] = [1, 5]
        root["hard"], root["soft"] = root["entry/counts"], h5py.SoftLink("/entry/counts")
        root["group"], root["broken"] = h5py.SoftLink("/entry"), h5py.SoftLink("/nothing")
    for name in ("hard", "/soft", "group/counts"):
        assert described(cli, file, "--var", name)["max"] == 5
    assert described(cli, file)["max"] == 5
    assert "no variable 'broken'" in cli("describe", file, "--var", "broken")[2]


def test_a_plugin_is_loaded_or_named(tmp_path):
    with h5py.File(file := tmp_path / "x.h5", "w") as root:
        root.create_dataset("x", data=np.arange(5000), **hdf5plugin.LZ4())
    command = f"from sycl_reduce._cli.main import main; main(['describe', {str(file)!r}, '--json'])"
    assert json.loads(python("-c", command).stdout)["max"] == 4999
    blocked = python("-c", f"import sys; sys.modules['hdf5plugin'] = None; {command}")
    assert "filter 32004, which is not installed: pip install hdf5plugin" in blocked.stderr


def test_netcdf_variables_are_read_one_at_a_time_through_dask(tmp_path):
    values = np.ma.masked_less(np.random.default_rng(0).random((200, 100, 100), "f4"), 0.1)
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as root:
        axes = [root.createDimension(name, n) for name, n in zip("tyx", values.shape, strict=True)]
        for name in ("x", "w"):
            root.createVariable(f"{name} values", "f4", axes, zlib=True, chunksizes=(2, 100, 100))[
                :
            ] = values
    with netCDF4.Dataset(tmp_path / "x.nc") as root, dask.config.set({"array.chunk-size": "100kB"}):
        mean = sr.dask.reduce(sr.mean, root["x values"], weights=root["w values"])
        found = mean.compute(num_workers=8)
    assert found == pytest.approx(np.ma.average(values.astype("f8"), weights=values), 1e-6)


def test_a_null_leaves_polars_keys_exact():
    keys = polars.Series([2**58 + 1, 2**58 + 2, None])
    assert sr.Grouping(keys).keys.tolist() == [2**58 + 1, 2**58 + 2]
    assert sr.Grouping(keys, bins=[2**58 + 1, 2**58 + 2, 2**59]).sizes.tolist() == [1, 1]
    assert sr.reduce_groups(sr.sum, [1, 2, 4], polars.Series([1, None, 0])).tolist() == [4, 1]
    assert sr.nansum(polars.Series([True, None, True])) == 2


def test_labels_that_differ_are_a_warning():
    a = xarray.DataArray(np.eye(3), {"y": [1, 2, 3], "x": [1, 2, 3]})
    with warnings.catch_warnings(action="error"):
        sr.sum(sr.lazy(a) - a[0])
        sr.mean(a, 0, weights=a.y)
    for call in (
        lambda: sr.lazy(a) - a.T,
        lambda: sr.lazy(a) * 2 - a[::-1],
        lambda: sr.mean(a, 0, weights=a.x),
        lambda: sr.dask.reduce(sr.covariance, a.chunk(), y=a.T),
    ):
        with pytest.warns(UserWarning, match="different labels"):
            call()
