"""Kernel sources.

Only `abi` and `catalog` are imported by the library. The rest runs in the compiler process,
which loads this package on its own, so nothing here may import from outside it.
"""
