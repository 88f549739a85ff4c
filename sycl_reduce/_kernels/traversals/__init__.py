"""Traversals: the numba-dpex kernels that walk an array and feed a reducer."""
