"""The library's own exceptions. Bad arguments raise what NumPy raises."""


class DeviceError(RuntimeError):
    """There is no such device, or it cannot be used."""


def refuse_changed_data() -> RuntimeError:
    return RuntimeError("the data changed while it was reduced: two reads of it disagree")


class KernelError(RuntimeError):
    """A kernel is damaged, or could not be compiled."""
