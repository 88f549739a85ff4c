"""The variables of a file, each format through its own library."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .decoding import CfVariable, FitsImage

NPY_REASONS = {
    # Windows reports a mapping past the end of a file as a lack of memory.
    **dict.fromkeys(
        ("mmap length is greater", "[WinError 8]"),
        "it is truncated: its header claims more data than it holds",
    ),
    "Python objects": "it holds pickled Python objects, which are never loaded",
    "EOF": "it is empty, or truncated inside its header",
    "magic string": "it is not a .npy file, and its suffix names no other format: pass --format "
    "(pickles are not read)",
}
# In the CF conventions, these attributes name variables that only describe others.
REFERENCES = ("bounds", "climatology", "coordinates", "grid_mapping")


class Variable(NamedTuple):
    read: Callable[[], Any]
    is_data: bool = True  # or else a coordinate or the like, which is taken only by name


Variables = dict[str, Variable]


def _decoded(array: Any, attributes: Mapping[str, Any], chunks: Any) -> Any:
    is_numeric = np.dtype(array.dtype).kind in "iuf"
    if is_numeric and (variable := CfVariable(array, attributes, chunks)).changes_values:
        array = variable
    return array if array.shape and all(array.shape) else array[...]


def _with_default_fill(attributes: Mapping[str, Any], fill: Any) -> Mapping[str, Any]:
    """netCDF gives what was never written a fill value that no attribute names."""
    return (
        attributes
        if fill is None or "_Unsigned" in attributes
        else {"_FillValue": fill, **attributes}
    )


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


def _npy(file: Path, stack: ExitStack, library: Any, wanted: str | None) -> Variables:
    try:
        with np.errstate(over="raise"):
            array = np.lib.format.open_memmap(file, mode="r")
    except Exception as error:  # a header is parsed as Python, which fails in many ways
        words = getattr(error, "strerror", None) or f"its header is not valid ({error})"
        message = str(error).replace(str(file), "")
        reasons = (plain for sign, plain in NPY_REASONS.items() if sign in message)
        raise ValueError(next(reasons, words)) from error
    return {file.stem: Variable(lambda: array)}


def _npz(file: Path, stack: ExitStack, library: Any, wanted: str | None) -> Variables:
    archive = stack.enter_context(np.lib.npyio.NpzFile(stack.enter_context(file.open("rb"))))
    return {name: Variable(partial(archive.__getitem__, name)) for name in archive.files}


def _netcdf(file: Path, stack: ExitStack, netcdf: Any, wanted: str | None) -> Variables:
    def read(variable: Any, attributes: Mapping[str, Any]) -> Any:
        variable.set_auto_maskandscale(False)
        code = np.dtype(variable.dtype).str[1:]
        # As netCDF4 has it, a byte has a default fill only if the file's writer used it.
        is_byte = code in ("i1", "u1")
        fill = variable.get_fill_value() if is_byte else netcdf.default_fillvals.get(code)
        return _decoded(variable, _with_default_fill(attributes, fill), variable.chunking())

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
    return _described(members, read)


def _check_filters(dataset: Any, h5py: Any) -> None:
    properties = dataset.id.get_create_plist()
    for code, *_ in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            with suppress(ImportError):
                import_module("hdf5plugin")  # it registers its filters
        if not h5py.h5z.filter_avail(code):
            raise ValueError(
                f"it is compressed by HDF5 filter {code}, which is not installed: "
                "pip install hdf5plugin, or set HDF5_PLUGIN_PATH"
            )


def _hdf5(file: Path, stack: ExitStack, h5py: Any, wanted: str | None) -> Variables:
    root, members = stack.enter_context(h5py.File(file, "r")), {}

    def read(dataset: Any, attributes: Mapping[str, Any]) -> Any:
        _check_filters(dataset, h5py)
        is_filled = (
            dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
        )
        if "_NCProperties" in root.attrs and is_filled:
            attributes = _with_default_fill(attributes, dataset.fillvalue)
        return _decoded(dataset, attributes, dataset.chunks)

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            members[name] = item, dict(item.attrs), [name.rpartition("/")[2]] * item.is_scale

    root.visititems(visit)
    if wanted:  # The walk gives each dataset once, whatever other links it has.
        visit(wanted, root.get(wanted))
    return _described(members, read)


def _zarr(file: Path, stack: ExitStack, zarr: Any, wanted: str | None) -> Variables:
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
    return _described(members, lambda array, own: _decoded(array, own, array.chunks))


def _fits(file: Path, stack: ExitStack, fits: Any, wanted: str | None) -> Variables:
    stored = stack.enter_context(fits.open(file, do_not_scale_image_data=True))

    def read(number: int) -> Any:
        unit, header = stored[number], stored[number].header
        if not unit.is_image:
            raise ValueError(
                f"its extension {unit.name or number} is a table, and only images are read"
            )
        blank = header.get("BLANK") if header["BITPIX"] > 0 else None
        is_scaled = (header.get("BSCALE", 1), header.get("BZERO", 0)) != (1, 0)
        tiles = getattr(unit, "tile_shape", None)
        if blank is None and not is_scaled and tiles is None:
            return unit.data  # a memory map
        scaled = stack.enter_context(fits.open(file, ignore_blank=True))[number]
        # A section of a .gz file would unpack it from its start again and again.
        part = attrgetter("data" if file.suffix.lower() == ".gz" else "section")
        return FitsImage(part(scaled), part(unit), blank, tiles and tuple(map(int, tiles)))

    names = [unit.name for unit in stored]
    return {
        name if name and names.count(name) == 1 else str(number): Variable(
            partial(read, number), unit.is_image
        )
        for number, (name, unit) in enumerate(zip(names, stored, strict=True))
        if unit.size
    }


class Format(NamedTuple):
    name: str
    variables: Callable[[Path, ExitStack, Any, str | None], Variables]
    suffixes: str
    module: str = "numpy"


# By the name that --format takes, which is also that of the extra that a format needs.
FORMATS = {
    "npy": Format(".npy", _npy, ".npy"),
    "npz": Format(".npz", _npz, ".npz"),
    "netcdf": Format("netCDF", _netcdf, ".nc .nc3 .nc4 .cdf .netcdf", "netCDF4"),
    "hdf5": Format("HDF5", _hdf5, ".h5 .hdf5 .hdf .he5 .nxs", "h5py"),
    "zarr": Format("Zarr", _zarr, ".zarr", "zarr"),
    "fits": Format("FITS", _fits, ".fits .fit .fts .fz", "astropy.io.fits"),
}


TABLE_SUFFIXES = ".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet", ".feather", ".arrow", ".orc"


def format_of(file: Path) -> str:
    suffix = Path(file.name.lower().removesuffix(".gz").removesuffix(".zip")).suffix
    known = (name for name, kind in FORMATS.items() if suffix in kind.suffixes.split())
    if suffix in TABLE_SUFFIXES:
        raise ValueError(
            "it is a table, and only arrays are read: load it with pandas, and call sr.describe"
        )
    return next(known, "zarr" if file.is_dir() else "npy")


def _chosen(variables: Variables) -> str:
    choices = [candidate for candidate in variables if variables[candidate].is_data] or list(
        variables
    )
    if len(choices) != 1:
        listed = f"several variables; choose one with --var: {', '.join(choices)}"
        raise ValueError(f"it has {listed if choices else 'no array'}")
    return choices[0]


def open_variable(
    file: Path, wanted: str | None, file_format: str | None, stack: ExitStack
) -> tuple[Any, str | None]:
    """The array, and its name if it was chosen from among several without being asked for.

    It is read only as it is reduced, so the file stays open with the stack.
    """
    kind = FORMATS[file_format := file_format or format_of(file)]
    if not file.exists():
        raise ValueError("No such file or directory")
    wanted = wanted and wanted.removeprefix("/")
    try:
        # No library takes an absolute path for an address on a network.
        variables = kind.variables(file.absolute(), stack, import_module(kind.module), wanted)
        if (name := _chosen(variables) if wanted is None else wanted) not in variables:
            raise ValueError(f"it has no variable {name!r}, only: {', '.join(variables)}")
        array = variables[name].read()
    except ImportError:
        raise ValueError(f"{kind.name} needs: pip install 'sycl_reduce[{file_format}]'") from None
    return array, name if wanted is None and len(variables) > 1 else None
