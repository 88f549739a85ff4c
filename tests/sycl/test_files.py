"""Real netCDF4, h5py, Zarr, astropy, pandas and xarray objects, and their files."""

import json

import dask.array as da
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray
import zarr
from astropy import units
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.utils.masked import Masked

import sycl_reduce as sr
import sycl_reduce.dask

from ..test_cli import cli  # noqa: F401
from ..test_masked_arrays import assert_like

pytestmark = [pytest.mark.usefixtures("small_pieces"), pytest.mark.filterwarnings("ignore")]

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
