"""A file for each library that we patch. It is imported only once that library has been."""

# The names that `patch` takes, each with the libraries that do its arithmetic for it.
LIBRARIES = {
    "numpy": (),
    "scipy": (),
    "pandas": (),
    "astropy": (),
    "xarray": ("dask", "distributed", "flox", "numbagg"),
    "dpnp": (),
}
WITH_HELPERS = [each for name, helpers in LIBRARIES.items() for each in (name, *helpers)]
