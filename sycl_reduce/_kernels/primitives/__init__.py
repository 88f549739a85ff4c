"""Kernels that are no reducer in a traversal: counting, scanning, sorting and selecting."""
