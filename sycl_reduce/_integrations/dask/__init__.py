"""Calls as Dask graphs."""
