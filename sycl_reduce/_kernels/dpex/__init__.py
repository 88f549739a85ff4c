"""All use of LLVM and of numba-dpex's internals."""
