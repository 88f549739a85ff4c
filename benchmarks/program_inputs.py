"""Seeded input files for the scripts in `programs`. Each function writes one script's."""

from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
import xarray as xr
from astropy.io import fits
from scipy import ndimage


def _with_gaps(shape: tuple[int, ...], mean: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    values = rng.standard_normal(shape, "f4") * 5 + mean
    values[rng.random(shape, "f4") < 0.01] = np.nan
    return values


def _grid(first_year: int, last_year: int, lats: int, lons: int) -> dict[str, object]:
    return {
        "time": pd.date_range(f"{first_year}-01-01", f"{last_year}-12-31"),
        "lat": np.linspace(-89, 89, lats),
        "lon": np.linspace(0, 360, lons, endpoint=False),
    }


def _temperatures(rng: np.random.Generator, grid: dict, noise: float) -> xr.DataArray:
    """In kelvin, with the seasons of each hemisphere."""
    lat, day = np.deg2rad(grid["lat"])[:, None], grid["time"].dayofyear.to_numpy()[:, None, None]
    usual = 265 + 35 * np.cos(lat) - 12 * np.sin(lat) * np.cos(day / 58.1)
    values = rng.standard_normal(tuple(map(len, grid.values())), "f4") * noise
    return xr.DataArray(values + usual.astype("f4"), grid)


def _spots(rng: np.random.Generator, shape: tuple[int, int], count: int, width: int) -> np.ndarray:
    image = np.zeros(shape)
    image[rng.integers(shape[0], size=count), rng.integers(shape[1], size=count)] = rng.uniform(
        0.5, 1, count
    )
    return ndimage.gaussian_filter(image, width) * 2 * np.pi * width**2


def microscopy(folder: Path) -> Path:
    rng, shape = np.random.default_rng(0), (1040, 1392)
    light = 300 + np.linspace(0, 200, shape[1]) + 2000 * _spots(rng, shape, 500, 6)
    frames = [rng.poisson(np.roll(light, 3 * step, 0)).astype("u2") for step in range(12)]
    tifffile.imwrite(path := folder / "movie.tif", np.stack(frames))
    return path


def ccd(folder: Path) -> Path:
    rng, shape = np.random.default_rng(0), (1020, 1530)
    response, sky = rng.normal(1, 0.02, shape), 400 + 9000 * _spots(rng, shape, 300, 2)
    for kind, light, count in (("BIAS", 0, 11), ("FLAT", 25_000, 9), ("LIGHT", sky, 12)):
        for number in range(count):
            counts = rng.poisson(light * response) + rng.normal(1100, 9, shape)
            header = fits.Header({"IMAGETYP": kind, "BUNIT": "adu"})
            fits.writeto(folder / f"{kind}-{number:02}.fits", counts.astype("u2"), header)
    return folder


def indices(folder: Path) -> Path:
    rng, grid = np.random.default_rng(0), _grid(1991, 2020, 40, 60)
    tasmax = _temperatures(rng, grid, 4)
    tasmin = tasmax - 5 - 6 * rng.random(tasmax.shape, "f4")
    pr = tasmax.copy(data=rng.standard_gamma(0.3, tasmax.shape, "f4") * 1e-4)
    air = {"units": "K", "standard_name": "air_temperature"}
    fields = {
        "tasmax": tasmax.assign_attrs(air, cell_methods="time: maximum within days"),
        "tasmin": tasmin.assign_attrs(air, cell_methods="time: minimum within days"),
        "pr": pr.assign_attrs(units="kg m-2 s-1", standard_name="precipitation_flux"),
    }
    xr.Dataset(fields).to_netcdf(path := folder / "weather.nc")
    return path


def climatology(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    is_sea = ndimage.gaussian_filter(rng.normal(size=(90, 180)), 8) < 0.02
    for year in range(2011, 2021):
        sst = _temperatures(rng, _grid(year, year, *is_sea.shape), 0.7).where(is_sea)
        sst.rename("sst").to_netcdf(folder / f"sst-{year}.nc")
    return folder


def market(folder: Path) -> Path:
    rng, hours, stocks = np.random.default_rng(0), 17_000, 400
    moves = rng.standard_t(4, (hours, stocks)) + rng.normal(size=(hours, 1)) * rng.random(stocks)
    prices = (rng.uniform(20, 300, stocks) * np.exp(np.cumsum(moves * 0.003, 0))).round(2)
    is_listed = np.arange(hours)[:, None] >= rng.integers(-4 * hours, hours // 2, stocks)
    prices[~is_listed | (rng.random(prices.shape) < 0.01)] = np.nan
    times = pd.date_range("2016-01-04 09:00", periods=hours, freq="bh")
    table = pd.DataFrame(prices, times, [f"S{number:03}" for number in range(stocks)])
    table.to_parquet(path := folder / "prices.parquet")
    return path


def features(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(400_000, 8))
    table = hidden @ rng.normal(size=(8, 60)) / 3 + rng.normal(size=(len(hidden), 60))
    table[:, ::3] = np.exp(table[:, ::3])
    table[rng.random(table.shape) < 0.02] = np.nan
    classes = hidden[:, 0] + hidden[:, 1] + rng.normal(size=len(hidden)) > 0
    np.savez(path := folder / "table.npz", X=table, y=classes)
    return path


def climate(folder: Path) -> Path:
    grid = _grid(2001, 2010, 90, 180)
    tas = xr.DataArray(_with_gaps(tuple(map(len, grid.values())), 288), grid, name="tas")
    tas.to_netcdf(path := folder / "climate.nc")
    return path


def stack(folder: Path) -> Path:
    np.save(path := folder / "stack.npy", _with_gaps((40, 1200, 1300), 100))
    return path


def small(folder: Path) -> Path:
    """It reads no file."""
    return folder
