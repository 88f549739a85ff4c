"""From a kernel's key to its binary: the shipped pack, the disk cache and the compiler."""
