"""The `sycl-reduce` command."""
