"""Kernel sources.

The library imports `abi` and `catalog`, and to splice an expression, `packets`, `numerics` and
`elementwise`. The rest runs in the compiler process, which loads this package on its own, so
nothing here may import from outside it.
"""
