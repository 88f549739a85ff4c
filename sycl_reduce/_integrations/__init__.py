"""Other libraries, served by our kernels."""
