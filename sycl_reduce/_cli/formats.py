"""The variables of a file, each format through its own library."""

import base64
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._inputs.datasets import Dataset
from .._inputs.expressions import Expression, lazy, masked, of_dataset

NPY_REASONS = {
    # Windows reports a mapping past the end of a file as a lack of memory.
    **dict.fromkeys(
        ("mmap length is greater", "[WinError 8]"),
        "it is truncated: its header claims more data than it holds",
    ),
    "Python objects": "it holds pickled Python objects, which are never loaded",
    "EOF": "it is empty, or truncated inside its header",
    "magic string": "it is not a .npy file, and its suffix names no other format "
    "(pickles are not read)",
}
# In the CF conventions, these attributes name variables that only describe others.
REFERENCES = ("bounds", "climatology", "coordinates", "grid_mapping")


class Variable(NamedTuple):
    read: Callable[[], Any]
    is_data: bool = True  # or else a coordinate or the like, which is taken only by name


Variables = dict[str, Variable]


def _unpacked(raw: Expression, fills: Iterable[Any], scale: Any, offset: Any) -> Expression:
    """The kernel skips the fill values and scales the rest."""
    values, missing = raw, None
    if raw.dtype.kind in "iu" and scale == 1 and offset != 0 and offset == int(offset):
        # This is how FITS stores unsigned integers.
        wide = np.dtype("u8" if offset == 1 << 63 else "i8")
        values = raw.astype(wide) + int(offset)
    elif scale != 1 or offset != 0:
        values = raw * scale + offset
    for fill in dict.fromkeys(fills):
        is_fill: Any = np.isnan(raw) if np.isnan(fill) else raw == fill
        missing = is_fill if missing is None else missing | is_fill
    return values if missing is None else masked(values, missing)


def _by_attributes(dataset: Any, attributes: Mapping[str, Any]) -> Expression:
    """Those of the CF conventions."""

    def numbers(name: str, default: Any = ()) -> list[Any]:
        found = attributes.get(name, default)
        if isinstance(found, str) and name == "_FillValue":  # as xarray writes a float to Zarr
            found = np.frombuffer(base64.b64decode(found), "<f8")
        is_typed = isinstance(found, np.ndarray | np.generic)
        return list(np.ravel(found)) if is_typed else np.ravel(found).tolist()

    raw = lazy(dataset if dataset.shape else dataset[()])
    fills = numbers("_FillValue") + numbers("missing_value")
    # They may have been written more precisely than the values were.
    fills = [raw.dtype.type(fill) if raw.dtype.kind == "f" else fill for fill in fills]
    return _unpacked(raw, fills, numbers("scale_factor", 1)[0], numbers("add_offset", 0)[0])


def _described(members: Mapping[str, tuple[Any, Mapping, Iterable[str]]], read: Any) -> Variables:
    """Each member is an array, its attributes and the names of its axes."""
    helpers: set[str] = set()
    for _, attributes, axes in members.values():
        texts = (np.ravel(attributes.get(key, "")).astype(str) for key in REFERENCES)
        helpers.update(axes, *(" ".join(text).split() for text in texts))
    found = {}
    for name, (array, attributes, _) in members.items():
        is_numeric = np.dtype(array.dtype).kind in "biufc"
        is_data = is_numeric and name.rpartition("/")[2] not in helpers
        found[name] = Variable(partial(read, array, attributes), is_data)
    return found


def _npy(file: Path, stack: ExitStack, library: Any) -> Variables:
    try:
        with np.errstate(over="raise"):
            array = np.lib.format.open_memmap(file, mode="r")
    except Exception as error:  # a header is parsed as Python, which fails in many ways
        words = getattr(error, "strerror", None) or f"its header is not valid ({error})"
        message = str(error).replace(str(file), "")
        reasons = (plain for sign, plain in NPY_REASONS.items() if sign in message)
        raise ValueError(next(reasons, words)) from error
    return {file.stem: Variable(lambda: array)}


def _npz(file: Path, stack: ExitStack, library: Any) -> Variables:
    archive = stack.enter_context(np.lib.npyio.NpzFile(stack.enter_context(file.open("rb"))))
    return {name: Variable(partial(archive.__getitem__, name)) for name in archive.files}


def _netcdf(file: Path, stack: ExitStack, netcdf: Any) -> Variables:
    root = stack.enter_context(netcdf.Dataset(file))
    if root.file_format.startswith("NETCDF3"):
        # From a path, the library reads zeros past the end of a truncated file.
        root = stack.enter_context(netcdf.Dataset(file.name, memory=np.memmap(file, mode="r")))
    members, groups = {}, [root]
    for group in groups:
        groups += group.groups.values()
        for name, variable in group.variables.items():
            path = f"{group.path}/{name}".lstrip("/")
            members[path] = variable, variable.__dict__, variable.dimensions
    return _described(members, lambda variable, _: variable if variable.shape else variable[...])


def _hdf5(file: Path, stack: ExitStack, h5py: Any) -> Variables:
    members = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            members[name] = item, dict(item.attrs), [name.rpartition("/")[2]] * item.is_scale

    stack.enter_context(h5py.File(file, "r")).visititems(visit)
    return _described(members, _by_attributes)


def _zarr(file: Path, stack: ExitStack, zarr: Any) -> Variables:
    store = stack.enter_context(zarr.storage.ZipStore(file)) if file.suffix == ".zip" else file
    root, members = zarr.open(store, mode="r"), {}
    items = [(file.stem, root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
    for name, array in sorted(items, key=lambda item: item[0]):
        if isinstance(array, zarr.Array):
            attributes = dict(array.attrs)
            axes = getattr(array.metadata, "dimension_names", None) or ()
            # Zarr's own fill value is only that of unwritten chunks, except in xarray's version 2.
            if "_ARRAY_DIMENSIONS" in attributes and array.fill_value is not None:
                attributes["_FillValue"] = array.fill_value
            members[name] = array, attributes, attributes.get("_ARRAY_DIMENSIONS", axes)
    return _described(members, _by_attributes)


def _fits(file: Path, stack: ExitStack, fits: Any) -> Variables:
    def read(unit: Any) -> Expression:
        header, is_packed = unit.header, isinstance(unit, fits.CompImageHDU)
        fills = [header["BLANK"]] if "BLANK" in header and header["BITPIX"] > 0 else []
        scaling = header.get("BSCALE", 1), header.get("BZERO", 0)
        raw = of_dataset(Dataset(unit.section)) if is_packed else lazy(unit.data)
        return _unpacked(raw, fills, *scaling)

    units = stack.enter_context(fits.open(file, do_not_scale_image_data=True))
    names = [unit.name for unit in units]
    return {
        name if name and names.count(name) == 1 else str(number): Variable(partial(read, unit))
        for number, (name, unit) in enumerate(zip(names, units, strict=True))
        if unit.is_image and unit.shape
    }


class Format(NamedTuple):
    name: str
    variables: Callable[[Path, ExitStack, Any], Variables]
    module: str = "numpy"
    extra: str = ""


NPY, ZARR = Format(".npy", _npy), Format("Zarr", _zarr, "zarr", "zarr")
FORMATS = {
    suffix: kind
    for suffixes, kind in {
        ".npy": NPY,
        ".npz": Format(".npz", _npz),
        ".nc .nc3 .nc4 .cdf .netcdf": Format("netCDF", _netcdf, "netCDF4", "netcdf"),
        ".h5 .hdf5 .hdf .he5": Format("HDF5", _hdf5, "h5py", "hdf5"),
        ".zarr": ZARR,
        ".fits .fit .fts .fz": Format("FITS", _fits, "astropy.io.fits", "fits"),
    }.items()
    for suffix in suffixes.split()
}


def format_of(file: Path) -> Format:
    name = Path(file.name.lower().removesuffix(".gz").removesuffix(".zip"))
    return FORMATS.get(name.suffix, ZARR if file.is_dir() else NPY)


def open_variable(file: Path, name: str | None, stack: ExitStack) -> Any:
    """It is read only as it is reduced, so the file stays open with the stack."""
    kind = format_of(file)
    if not file.exists():
        raise ValueError("No such file or directory")
    try:
        library = import_module(kind.module)
    except ImportError:
        raise ValueError(f"{kind.name} needs: pip install 'sycl_reduce[{kind.extra}]'") from None
    # No library takes an absolute path for an address on a network.
    variables = kind.variables(file.absolute(), stack, library)
    if name is None:
        choices = [own for own in variables if variables[own].is_data] or list(variables)
        if len(choices) != 1:
            listed = f"several variables; choose one with --var: {', '.join(choices)}"
            raise ValueError(f"it has {listed if choices else 'no array'}")
        (name,) = choices
    if (name := name.removeprefix("/")) not in variables:
        raise ValueError(f"it has no variable {name!r}, only: {', '.join(variables)}")
    return variables[name].read()
