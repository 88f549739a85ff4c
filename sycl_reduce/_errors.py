"""The library's own exceptions. Bad arguments raise what NumPy raises."""


class DeviceError(RuntimeError):
    """There is no such device, or it cannot be used."""


class KernelError(RuntimeError):
    """A kernel is damaged, or could not be compiled."""
